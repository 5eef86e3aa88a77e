"""Property-based checks that training state means the same after any sequence of operations."""
