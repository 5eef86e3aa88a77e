"""Running a worker on other releases or another interpreter, leaving the user's own untouched."""

from weightproof.environments.pins import verify
from weightproof.environments.resolution import resolve

__all__ = ["resolve", "verify"]
