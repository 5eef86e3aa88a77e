"""The findings that ship with weightproof, and those that a user has accepted."""
