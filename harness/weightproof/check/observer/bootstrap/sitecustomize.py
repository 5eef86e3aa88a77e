"""Python imports this as each process of a checked command starts, since it is on PYTHONPATH."""

import importlib.machinery
import os
import sys

if "WEIGHTPROOF_PLAN" in os.environ and sys.version_info >= (3, 10):
    from weightproof.check.observer import startup

    startup.install()

# The environment may have a sitecustomize of its own, which this one hides.
_elsewhere = [path for path in sys.path if path != os.path.dirname(__file__)]
if (_spec := importlib.machinery.PathFinder.find_spec(__name__, _elsewhere)) and _spec.loader:
    import importlib.util

    _spec.loader.exec_module(importlib.util.module_from_spec(_spec))
