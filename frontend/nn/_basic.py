"""Dense layers, embeddings, and chains of layers."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from anfjit._cell import Cell
from anfjit.nn._checks import count
from anfjit.nn._random import normal, uniform


class Dense(Cell):
    """`x @ weight.T + bias`, along the last axis."""

    def __init__(
        self, inputs: int, outputs: int, bias: bool = True, dtype: Any = np.float32
    ) -> None:
        shape = count("outputs", outputs), count("inputs", inputs)
        self.weight = uniform(shape, inputs, dtype)
        self.bias = uniform(shape[:1], inputs, dtype) if bias else None

    def construct(self, x: Any) -> Any:
        x = np.asarray(x)
        if x.shape[-1] != self.weight.shape[1]:
            raise ValueError(f"the layer takes {self.weight.shape[1]} inputs, not {x.shape[-1]}")
        y = x @ self.weight.T
        return y if self.bias is None else y + self.bias


class Embedding(Cell):
    """A row of `weight` for each integer."""

    def __init__(self, rows: int, width: int, dtype: Any = np.float32) -> None:
        self.weight = normal((count("rows", rows), count("width", width)), dtype)

    def construct(self, indices: Any) -> Any:
        indices = np.asarray(indices)
        if indices.dtype.kind not in "iu":
            raise TypeError("the indices of an embedding must be integers")
        if np.any(indices < 0):
            raise IndexError("an index of an embedding is negative")
        return self.weight[indices]


class Flatten(Cell):
    """All the axes after the first become one."""

    def construct(self, x: Any) -> Any:
        return np.ascontiguousarray(x).reshape(len(x), math.prod(x.shape[1:]))


class Sequential(Cell):
    """Applies cells and functions in turn."""

    def __init__(self, *layers: Callable[[Any], Any]) -> None:
        for layer in layers:
            if not callable(layer) or isinstance(layer, type):
                raise TypeError(f"Sequential takes cells and functions, not {layer!r}")
        self.layers = list(layers)

    def construct(self, x: Any) -> Any:
        for layer in self.layers:
            x = layer(x)
        return x

    def _from_pytorch(self, state: dict[str, Any]) -> dict[str, Any]:
        places = {str(place) for place in range(len(self.layers))}
        return {"layers." * (x.partition(".")[0] in places) + x: y for x, y in state.items()}

    def __getitem__(self, position: int) -> Any:
        return self.layers[position]

    def __len__(self) -> int:
        return len(self.layers)

    def __iter__(self) -> Iterator[Any]:
        return iter(self.layers)
