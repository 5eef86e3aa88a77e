"""Warm processes that run source code beside a framework, and report what happened."""
