"""The package in which the class of JAX's arrays is defined."""

from weightproof.state.libraries import jax
from weightproof.state.support import Support

SUPPORT = Support(arrays=jax.ARRAYS)
