"""What runs in the user's own processes, where only NumPy can be counted on."""
