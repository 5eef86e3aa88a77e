"""One module for each supported library, under the name of its package. See `support.py`."""
