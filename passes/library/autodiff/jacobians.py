"""`jacobian` and `hessian`: one matrix, filled by columns or by rows, then cut into blocks."""

from __future__ import annotations

from typing import Any

import numpy as np

from anfjit.ir import prim
from anfjit.ir.types.abstract import Marker
from anfjit.ir.types.kinds import Kind
from anfjit.passes.library.autodiff.gradients import (
    as_asked,
    chosen,
    grad,
    positions,
    pull_back,
    push_forward,
    with_chosen,
)
from anfjit.passes.library.autodiff.levels import check_input, forward_if_possible
from anfjit.passes.library.autodiff.trees import copy_of, like, shape_of, tree_map
from anfjit.passes.library.meta import dtype_of, kind, unsupported
from anfjit.passes.library.numpy.common import product
from anfjit.passes.library.registry import expands


def _claim(cursor: Any, leaf: Any) -> Any:
    """The next stretch of a flat vector."""
    start = int(cursor[0])
    cursor[0] += product(shape_of(leaf))
    return slice(start, int(cursor[0]))


def _size(tree: Any) -> int:
    cursor = np.zeros(1, np.int64)

    def count(leaf: Any) -> None:
        if dtype_of(leaf).kind == "c":
            unsupported("a Jacobian with complex arguments or results")
        _claim(cursor, leaf)

    tree_map(count, tree)
    return int(cursor[0])


def _unit(tree: Any, size: int, position: int) -> Any:
    vector, cursor = np.zeros(size), np.zeros(1, np.int64)
    vector[position] = 1.0
    return tree_map(lambda leaf: vector[_claim(cursor, leaf)].reshape(shape_of(leaf)), tree)


def _write(vector: Any, tree: Any) -> None:
    cursor = np.zeros(1, np.int64)

    def write(leaf: Any) -> None:
        vector[_claim(cursor, leaf)] = np.ravel(leaf)

    tree_map(write, tree)


def _fill_columns(matrix: Any, fn: Any, inputs: Any) -> None:
    for column in range(matrix.shape[1]):
        direction = _unit(inputs, matrix.shape[1], column)
        _write(matrix[:, column], push_forward(fn, inputs, direction, True)[1])


def _fill_rows(matrix: Any, fn: Any, inputs: Any, outputs: Any) -> None:
    for row in range(len(matrix)):
        _write(matrix[row], pull_back(fn, inputs, _unit(outputs, len(matrix), row))[1])


def _blocks(matrix: Any, outputs: Any, inputs: Any) -> Any:
    rows = np.zeros(1, np.int64)

    def band(output: Any) -> Any:
        own, columns = matrix[_claim(rows, output)], np.zeros(1, np.int64)

        def block(leaf: Any) -> Any:
            shape = shape_of(output) + shape_of(leaf)
            found = np.empty(shape, dtype_of(leaf))
            found[...] = np.ascontiguousarray(own[:, _claim(columns, leaf)]).reshape(shape)
            return found if kind(output) == Kind.ARRAY else like(leaf, found)

        return tree_map(block, inputs)

    return tree_map(band, outputs)


def _jacobian(fn: Any, argnums: Any, is_square: bool, /, *args: Any, **kwargs: Any) -> Any:
    places = positions(argnums, len(args))
    inputs = tree_map(check_input, chosen(args, places))

    def call(*values: Any) -> Any:
        return fn(*with_chosen(args, places, values), **kwargs)

    outputs = as_asked(argnums, inputs) if is_square else call(*tree_map(copy_of, inputs))
    matrix = np.empty((_size(outputs), _size(inputs)))
    by_rows = prim.partial(_fill_rows, matrix, call, inputs, outputs)
    if not is_square and len(matrix) < matrix.shape[1]:
        by_rows()
    else:
        forward_if_possible(prim.partial(_fill_columns, matrix, call, inputs), by_rows)
    return _blocks(matrix, outputs, as_asked(argnums, inputs))


@expands(Marker("jacobian"))
def jacobian(fn: Any, argnums: Any = 0) -> Any:
    return prim.partial(_jacobian, fn, argnums, False)


@expands(Marker("hessian"))
def hessian(fn: Any, argnums: Any = 0) -> Any:
    return prim.partial(_jacobian, grad(fn, argnums), argnums, True)
