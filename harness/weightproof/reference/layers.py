"""Each layer as a function that returns its output and the way back for gradients."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from weightproof.program.dialect import Dialect
from weightproof.program.history import Array
from weightproof.program.spec import Layer

ROUNDING = 2.0**-24
"""The largest relative error of one float32 operation."""
KINK = 1e-5

Backward = Callable[[Array], Array]


@dataclass
class Pass:
    """One trip through a model, forward and back, in float64.

    With `noise`, every intermediate is disturbed as float32 rounding might disturb it.
    """

    weights: dict[str, Array]
    """By owner. Statistics are replaced as the pass updates them."""
    dialect: Dialect
    training: bool
    noise: np.random.Generator | None = None
    masks: dict[str, np.random.Generator] = field(default_factory=dict)
    gradients: dict[str, Array] = field(default_factory=dict)
    near_kink: bool = False
    """Rounding could decide on which side of a ReLU some value falls."""

    def rounded(self, value: Array, magnitude: Array | None = None) -> Array:
        """For a sum, `magnitude` is the sum of its terms' sizes, since they may cancel."""
        if self.noise is None:
            return value
        size = np.abs(value) if magnitude is None else magnitude
        signs = self.noise.integers(0, 2, np.shape(value)) * 2 - 1
        return np.asarray(value + signs * ROUNDING * size)

    def matmul(self, a: Array, b: Array) -> Array:
        return a @ b if self.noise is None else self.rounded(a @ b, np.abs(a) @ np.abs(b))

    def sum(self, value: Array, axis: int) -> Array:
        total = value.sum(axis, keepdims=True)
        return self.rounded(total, np.abs(value).sum(axis, keepdims=True))

    def kernel(self, layer: str) -> Array:
        kernel = self.weights[f"{layer}.kernel"]
        return kernel.T if self.dialect.transposed_kernels else kernel

    def add_gradient(self, owner: str, gradient: Array) -> None:
        """Gradients add up, since a layer can be called more than once."""
        if owner.endswith(".kernel") and self.dialect.transposed_kernels:
            gradient = gradient.T
        gradient = gradient.reshape(self.weights[owner].shape)
        self.gradients[owner] = self.gradients.get(owner, 0.0) + gradient


def affine(run: Pass, name: str, x: Array) -> tuple[Array, Backward]:
    """y = x K + b. A kernel with more than two axes has its leading ones merged."""
    shape = run.kernel(name).shape
    kernel, bias = run.kernel(name).reshape(-1, shape[-1]), run.weights.get(f"{name}.bias")

    def backward(dy: Array) -> Array:
        run.add_gradient(f"{name}.kernel", run.matmul(x.T, dy).reshape(shape))
        if bias is not None:
            run.add_gradient(f"{name}.bias", run.sum(dy, 0))
        return run.matmul(dy, kernel.T)

    y = run.matmul(x, kernel)
    return (y if bias is None else run.rounded(y + bias)), backward


def dense(run: Pass, layer: Layer, x: Array) -> tuple[Array, Backward]:
    z, back = affine(run, layer.name, x)
    match layer.options.get("activation"):
        case "relu":
            run.near_kink |= bool(np.any((np.abs(z) < KINK) & x.any(axis=1, keepdims=True)))
            return np.maximum(z, 0), lambda dy: back(np.where(z > 0, dy, 0))
        case "tanh":
            y = run.rounded(np.tanh(z), 4 * np.abs(np.tanh(z)))  # vectorized tanh is approximate
            return y, lambda dy: back(run.rounded(dy * (1 - y * y), np.abs(dy)))
        case "sigmoid":
            y = run.rounded(1 / (1 + np.exp(-z)), np.full_like(z, 2))
            return y, lambda dy: back(run.rounded(dy * y * (1 - y), np.abs(dy)))
    return z, back


def conv(run: Pass, layer: Layer, x: Array) -> tuple[Array, Backward]:
    """The features as 2 positions of 2 channels, under a kernel of size 3 with zero padding."""
    padded = np.pad(x, ((0, 0), (2, 2)))
    windows = np.stack([padded[:, :6], padded[:, 2:]], axis=1)
    y, back = affine(run, layer.name, windows.reshape(-1, 6))

    def backward(dy: Array) -> Array:
        dwindows = back(dy.reshape(-1, 2)).reshape(-1, 2, 6)
        return np.asarray(dwindows[:, 0, 2:] + dwindows[:, 1, :4])

    return y.reshape(x.shape), backward


def embedding(run: Pass, name: str, tokens: Array) -> tuple[Array, Backward]:
    table = run.weights[f"{name}.embeddings"]
    picks = np.eye(len(table))[tokens.ravel()]

    def backward(dy: Array) -> Array:
        run.add_gradient(f"{name}.embeddings", run.matmul(picks.T, dy.reshape(len(picks), -1)))
        return np.zeros(tokens.shape)

    return table[tokens].reshape(len(tokens), -1), backward


def _moments(run: Pass, x: Array, axis: int) -> tuple[Array, Array]:
    mean = run.sum(x, axis) / x.shape[axis]
    # Frameworks may take it as E[x²] - E[x]², which rounds at the size of E[x²].
    size = 2 * (x * x).mean(axis, keepdims=True)
    return mean, run.rounded(x.var(axis, keepdims=True), size)


def _normalize(
    run: Pass, name: str, x: Array, mean: Array, variance: Array, axis: int | None
) -> tuple[Array, Backward]:
    """y = gamma (x - mean) / sqrt(variance + eps) + beta, with moments of x along `axis`."""
    gamma, beta = run.weights[f"{name}.gamma"], run.weights[f"{name}.beta"]
    scale = run.rounded(1 / np.sqrt(variance + run.dialect.norm_epsilon))
    size = (np.abs(x) + np.abs(mean)) * scale
    unit = run.rounded((x - mean) * scale, size)

    def backward(dy: Array) -> Array:
        run.add_gradient(f"{name}.gamma", run.sum(run.rounded(dy * unit, np.abs(dy) * size), 0))
        run.add_gradient(f"{name}.beta", run.sum(dy, 0))
        du = dy * gamma
        if axis is None:
            return run.rounded(du * scale)
        along = run.sum(run.rounded(du * unit, np.abs(du) * size), axis)
        shared = (run.sum(du, axis) + unit * along) / x.shape[axis]
        magnitude = np.abs(du) + np.abs(shared) + size * np.abs(along) / x.shape[axis]
        return run.rounded((du - shared) * scale, magnitude * scale)

    return run.rounded(unit * gamma + beta, np.abs(unit * gamma) + np.abs(beta)), backward


def batch_norm(run: Pass, layer: Layer, x: Array) -> tuple[Array, Backward]:
    names = f"{layer.name}.moving_mean", f"{layer.name}.moving_variance"
    if not run.training or (layer.frozen and run.dialect.frozen_norm_infers):
        return _normalize(run, layer.name, x, run.weights[names[0]], run.weights[names[1]], None)
    mean, variance = _moments(run, x, 0)
    correction = len(x) / (len(x) - 1) if run.dialect.unbiased_variance else 1
    kept = run.dialect.norm_momentum
    for name, value in zip(names, (mean, variance * correction), strict=True):
        run.weights[name] = run.rounded(kept * run.weights[name]) + (1 - kept) * value[0]
    return _normalize(run, layer.name, x, mean, variance, 0)


def layer_norm(run: Pass, layer: Layer, x: Array) -> tuple[Array, Backward]:
    return _normalize(run, layer.name, x, *_moments(run, x, 1), 1)


def dropout(run: Pass, layer: Layer, x: Array) -> tuple[Array, Backward]:
    mask = 2.0 * run.masks[layer.name].integers(0, 2, x.shape) if run.training else 1.0
    return x * mask, lambda dy: dy * mask


LAYERS = {layer.__name__: layer for layer in (dense, conv, batch_norm, layer_norm, dropout)}
