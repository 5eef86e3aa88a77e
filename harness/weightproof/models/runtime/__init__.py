"""What runs in the worker. Each module has `recipe(model, options)` and `leaves(model)`.

As with the adapters' runtimes, a script gets a copy of the definitions that it uses.
"""
