"""The kernel's means of holding a file operation, and of refusing one."""
