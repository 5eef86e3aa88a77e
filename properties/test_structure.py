"""The model keeps its shape.

- Rebuilding, reloading, copying or calling it again adds and removes no variable.
- Weights that were tied stay tied.
- Weights that are frozen stay frozen through the routes that promise it, and do not train.
"""


def test_variables_are_neither_added_nor_lost(target, holds):
    holds("structure")
