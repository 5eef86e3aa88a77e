"""Finding the state of a run without changing it. It needs only NumPy, and imports no framework."""
