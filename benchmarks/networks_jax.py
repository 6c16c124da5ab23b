"""A training step in JAX: one jitted function, which is given its state to overwrite."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from networks import HEADS, LEARNING_RATE

Weights = dict[str, jax.Array]


def dense(w: Weights, name: str, x: jax.Array) -> jax.Array:
    """These matrices are stored transposed, as is usual in JAX."""
    return x @ w[f"{name}.weight"] + w[f"{name}.bias"]


def norm(w: Weights, name: str, x: jax.Array) -> jax.Array:
    return jax.nn.standardize(x, epsilon=1e-5) * w[f"{name}.weight"] + w[f"{name}.bias"]


def mlp(w: Weights, x: jax.Array) -> jax.Array:
    for name in ("layers.0", "layers.2"):
        x = jax.nn.relu(dense(w, name, x))
    return dense(w, "layers.4", x)


def lstm(w: Weights, x: jax.Array) -> jax.Array:
    def advance(state: Any, driven: jax.Array) -> Any:
        i, f, g, o = jnp.split(driven + state[0] @ w["lstm.weight_hh"], 4, -1)
        c = jax.nn.sigmoid(f) * state[1] + jax.nn.sigmoid(i) * jnp.tanh(g)
        h = jax.nn.sigmoid(o) * jnp.tanh(c)
        return (h, c), h

    start = jnp.zeros((len(x), len(w["lstm.weight_hh"])))
    driven = x.swapaxes(0, 1) @ w["lstm.weight_ih"] + w["lstm.bias"]
    return dense(w, "head", jax.lax.scan(advance, (start, start), driven)[1].swapaxes(0, 1))


def convnet(w: Weights, x: jax.Array) -> jax.Array:
    x, axes = x.transpose(0, 2, 3, 1), ("NHWC", "HWIO", "NHWC")
    for name in ("layers.0", "layers.2"):
        x = jax.lax.conv_general_dilated(x, w[f"{name}.weight"], (1, 1), "SAME", None, None, axes)
        x = jax.nn.relu(x + w[f"{name}.bias"])
    x = jax.lax.reduce_window(x, -jnp.inf, jax.lax.max, (1, 2, 2, 1), (1, 2, 2, 1), "VALID")
    x = x.transpose(0, 3, 1, 2).reshape(len(x), -1)
    return dense(w, "layers.8", jax.nn.relu(dense(w, "layers.6", x)))


def transformer(w: Weights, codes: jax.Array) -> jax.Array:
    x = w["letters.weight"][codes] + w["places.weight"]
    for block in ("blocks.0", "blocks.1"):
        seen = norm(w, f"{block}.first_norm", x)
        parts = (dense(w, f"{block}.attention.{own}", seen) for own in ("query", "key", "value"))
        heads = (part.reshape(*codes.shape, HEADS, -1) for part in parts)
        mixed = jax.nn.dot_product_attention(*heads, is_causal=True).reshape(x.shape)
        x = x + dense(w, f"{block}.attention.output", mixed)
        wide = dense(w, f"{block}.widen", norm(w, f"{block}.second_norm", x))
        x = x + dense(w, f"{block}.narrow", jax.nn.gelu(wide, approximate=False))
    return dense(w, "head", norm(w, "norm", x))


def _laid_out(name: str, weight: np.ndarray) -> np.ndarray:
    if weight.ndim == 4:
        return weight.transpose(2, 3, 1, 0)
    return weight if name.startswith(("letters", "places")) else weight.T


def make_step(name: str, weights: dict, x: np.ndarray, y: np.ndarray) -> Callable[[], float]:
    def loss(w: Weights, batch: jax.Array, labels: jax.Array) -> jax.Array:
        logs = jax.nn.log_softmax(globals()[name](w, batch))
        return -jnp.take_along_axis(logs, labels[..., None], -1).mean()

    @functools.partial(jax.jit, donate_argnums=0)
    def adam(state: Any, batch: jax.Array, labels: jax.Array) -> Any:
        w, means, squares, count = state
        value, gradients = jax.value_and_grad(loss)(w, batch, labels)
        means = jax.tree.map(lambda m, g: 0.9 * m + 0.1 * g, means, gradients)
        squares = jax.tree.map(lambda v, g: 0.999 * v + 0.001 * g * g, squares, gradients)
        rate, unbiased = LEARNING_RATE / (1 - 0.9**count), 1 / jnp.sqrt(1 - 0.999**count)
        w = {k: w[k] - rate * means[k] / (jnp.sqrt(squares[k]) * unbiased + 1e-8) for k in w}
        return (w, means, squares, count + 1), value

    first = {key: jnp.array(_laid_out(key, value)) for key, value in weights.items()}
    state = first, *(jax.tree.map(jnp.zeros_like, first) for _ in range(2)), jnp.float32(1)
    batch, labels = jnp.array(x), jnp.array(y)

    def step() -> float:
        nonlocal state
        state, value = jax.block_until_ready(adam(state, batch, labels))
        return float(value)

    return step
