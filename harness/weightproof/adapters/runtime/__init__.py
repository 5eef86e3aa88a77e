"""What the source written by adapters can call.

The controller never imports these modules. It sends their text to workers, and copies the
definitions that a standalone script uses into it. Imports between them are resolved by inlining,
and a module's own definition or import of a name wins over an inlined one.
"""
