"""Layers for sequences, whose axes are (batch, time, features)."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from anfjit._cell import Cell
from anfjit.nn._activations import sigmoid, softmax
from anfjit.nn._basic import Dense
from anfjit.nn._checks import count
from anfjit.nn._random import uniform
from anfjit.passes.library.nn.attention import by_head, side_by_side
from anfjit.passes.library.nn.lstm import lstm


def _check_sequences(x: Any, features: int) -> None:
    if x.ndim != 3 or x.shape[-1] != features:
        raise ValueError(f"the layer takes the shape (batch, time, {features}), not {x.shape}")


def _first_layer(state: dict[str, Any]) -> dict[str, Any]:
    return {name.removesuffix("_l0"): array for name, array in state.items()}


class LSTM(Cell):
    """One layer. It gives `(outputs, (h, c))`, and takes such a pair to go on from."""

    def __init__(self, inputs: int, hidden: int, dtype: Any = np.float32) -> None:
        gates = 4 * count("hidden", hidden)  # input, forget, candidate and output
        self.weight_ih = uniform((gates, count("inputs", inputs)), hidden, dtype)
        self.weight_hh = uniform((gates, hidden), hidden, dtype)
        self.bias = uniform((gates,), hidden, dtype)

    def construct(self, x: Any, state: Any = None) -> Any:
        _check_sequences(x, self.weight_ih.shape[1])
        driven = x @ self.weight_ih.T + self.bias
        shape, dtype = (len(x), self.weight_hh.shape[1]), driven.dtype
        h, c = (np.zeros(shape, dtype), np.zeros(shape, dtype)) if state is None else state
        if h.shape != shape or c.shape != shape:
            raise ValueError(f"the state must be two arrays of shape {shape}")
        weight = np.asarray(self.weight_hh.value, dtype)
        outputs, h, c = lstm(driven, weight, np.asarray(h, dtype), np.asarray(c, dtype))
        return outputs, (h, c)

    def _from_pytorch(self, state: dict[str, Any]) -> dict[str, Any]:
        state = _first_layer(state)
        if "bias_ih" in state and "bias_hh" in state:
            state["bias"] = state.pop("bias_ih") + state.pop("bias_hh")
        return state


class GRU(Cell):
    """One layer. It gives `(outputs, h)`, and takes such an `h` to go on from."""

    def __init__(self, inputs: int, hidden: int, dtype: Any = np.float32) -> None:
        gates = 3 * count("hidden", hidden)  # reset, update and candidate
        self.weight_ih = uniform((gates, count("inputs", inputs)), hidden, dtype)
        self.weight_hh = uniform((gates, hidden), hidden, dtype)
        self.bias_ih, self.bias_hh = (uniform((gates,), hidden, dtype) for _ in range(2))

    def construct(self, x: Any, state: Any = None) -> Any:
        _check_sequences(x, self.weight_ih.shape[1])
        driven, size = x @ self.weight_ih.T + self.bias_ih, self.weight_hh.shape[1]
        outputs = np.empty((len(x), x.shape[1], size), driven.dtype)
        h = np.zeros((len(x), size), driven.dtype)
        if state is not None:
            if state.shape != h.shape:
                raise ValueError(f"the state must have the shape {h.shape}")
            h[...] = state
        for step in range(x.shape[1]):
            fed, recalled = driven[:, step], h @ self.weight_hh.T + self.bias_hh
            gates = sigmoid(fed[:, : 2 * size] + recalled[:, : 2 * size])
            news = np.tanh(fed[:, 2 * size :] + gates[:, :size] * recalled[:, 2 * size :])
            outputs[:, step] = h = news + gates[:, size:] * (h - news)
        return outputs, h

    def _from_pytorch(self, state: dict[str, Any]) -> dict[str, Any]:
        return _first_layer(state)


class MultiHeadAttention(Cell):
    """Attention of `x` to itself, or to `context`.

    causal: a position sees only those up to its own
    """

    def __init__(
        self, width: int, heads: int, causal: bool = False, dtype: Any = np.float32
    ) -> None:
        self.heads, self.causal = count("heads", heads), bool(causal)
        if count("width", width) % heads:
            raise ValueError(f"{heads} heads do not divide a width of {width}")
        self.query, self.key, self.value, self.output = (
            Dense(width, width, dtype=dtype) for _ in range(4)
        )

    def construct(self, x: Any, context: Any = None, mask: Any = None) -> Any:
        """`mask`, True where a key is seen, broadcasts to (batch, heads, queries, keys)."""
        context = x if context is None else context
        width = len(self.query.weight)
        _check_sequences(x, width)
        _check_sequences(context, width)
        queries, keys = by_head(self.query(x), self.heads), by_head(self.key(context), self.heads)
        scores = queries @ keys.transpose(0, 1, 3, 2) * (1 / math.sqrt(width // self.heads))
        if self.causal:
            own = np.arange(x.shape[1], dtype=np.int32)[:, None]
            scores = np.where(np.arange(context.shape[1], dtype=np.int32) <= own, scores, -np.inf)
        if mask is not None:
            if mask.dtype.kind != "b":
                raise TypeError("the mask of attention must hold booleans")
            scores = np.where(mask, scores, -np.inf)
        mixed = softmax(scores) @ by_head(self.value(context), self.heads)
        return self.output(side_by_side(mixed))

    def _from_pytorch(self, state: dict[str, Any]) -> dict[str, Any]:
        state = {name.replace("out_proj.", "output.", 1): array for name, array in state.items()}
        for part in ("weight", "bias"):
            if (joined := state.pop(f"in_proj_{part}", None)) is not None:
                names = (f"{name}.{part}" for name in ("query", "key", "value"))
                state.update(zip(names, np.array_split(joined, 3)))
        return state
