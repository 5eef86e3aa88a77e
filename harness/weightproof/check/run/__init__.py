"""Starting the user's code and recording what it does. Nothing here judges."""
