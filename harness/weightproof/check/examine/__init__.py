"""Deciding which starts a question needs, and handing their recordings to the judges."""
