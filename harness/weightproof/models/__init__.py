"""Whole models under test: those of transformers and PEFT, and a user's own.

They need no reference. Each operation is judged by the state before it and after it.
"""
