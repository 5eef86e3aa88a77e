"""Pure functions of recordings. Nothing here starts a process or opens a file."""
