"""The shared training implementation, in NumPy: pure functions over named state."""
