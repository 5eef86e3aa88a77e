"""Verdicts in words. Nothing here starts a process or opens a file."""
