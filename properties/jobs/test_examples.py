"""Real training code resumes exactly, checked as its owners would check it."""

import pytest

import weightproof

test_torch = weightproof.suite("torch_loop.py:job")
test_jax = pytest.mark.nightly(weightproof.suite("jax_optax.py:job"))
test_keras = pytest.mark.nightly(weightproof.suite("keras_fit.py:job"))
test_lightning = pytest.mark.nightly(weightproof.suite("lightning_fit.py:job"))
test_accelerate = pytest.mark.nightly(weightproof.suite("accelerate_loop.py:job"))
test_transformers = pytest.mark.nightly(weightproof.suite("transformers_trainer.py:job"))
