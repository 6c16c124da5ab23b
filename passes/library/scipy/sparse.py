"""SciPy's CSR and CSC matrices and arrays. Compiled code holds one as it does any instance."""

from __future__ import annotations

import inspect
from typing import Any

import numpy as np
from scipy import sparse

from anfjit.ir import prim
from anfjit.ir.graph import Node, ValueNode
from anfjit.ir.types import classes
from anfjit.ir.types.kinds import Kind
from anfjit.passes.library.meta import S, class_of, is_opaque, is_sparse, kind, unsupported
from anfjit.passes.library.numpy.creation import cast
from anfjit.passes.library.numpy.pointwise import conjugated
from anfjit.passes.library.registry import (
    compile_time,
    expands,
    implements,
    linearizes,
    macro,
    transposes,
)

_PAIRS = ((sparse.csr_array, sparse.csc_array), (sparse.csr_matrix, sparse.csc_matrix))
_TRANSPOSED = {own: other for pair in _PAIRS for own, other in (pair, pair[::-1])}


def _members(name: str, owners: Any = _TRANSPOSED) -> list[Any]:
    found = (inspect.getattr_static(cls, name) for cls in owners)
    return list(dict.fromkeys(x.fget if isinstance(x, property) else x for x in found))


@compile_time
def _is_by_rows(cls: type) -> bool:
    return cls.__name__.startswith("csr")


@macro(sparse.issparse)
def _issparse(s: S, x: Node) -> Node:
    if is_opaque(x.type):
        s.call(unsupported, "`issparse` of {}", x)
    return ValueNode(s.bindings.is_instance(class_of(x.type), (sparse.sparray, sparse.spmatrix)))


@expands(*_members("shape"))
def _shape(a: Any) -> Any:
    if not is_sparse(a) or len(a._shape) != 2:
        unsupported("a sparse array that is not a CSR or CSC matrix")
    return a._shape


@expands(*_members("ndim"))
def _ndim(a: Any) -> int:
    return len(_shape(a))


@expands(*_members("dtype"))
def _dtype(a: Any) -> Any:
    return a.data.dtype


@expands(*_members("nnz"), *_members("size"))
def _nnz(a: Any) -> int:
    return int(a.indptr[-1])


@expands(*_members("format"))
def _format(a: Any) -> str:
    return "csr" if _is_by_rows(type(a)) else "csc"


@macro()
def _blank_transpose(s: S, a: Node) -> Node:
    cls = _TRANSPOSED[class_of(a.type)]
    return s.new_container(Kind.INSTANCE, classes.Fields(cls, classes.SPARSE_FIELDS))


@expands(*_members("T"), *_members("transpose"))
def _transpose(a: Any) -> Any:
    if isinstance(a, sparse.spmatrix) and a.indices.dtype != np.int32:
        unsupported("the transpose of a sparse matrix with 64-bit indices, which SciPy narrows")
    shape, count, turned = _shape(a), _nnz(a), _blank_transpose(a)
    turned._shape, turned.maxprint = shape[::-1], 50
    turned.indptr, turned.indices, turned.data = a.indptr, a.indices[:count], a.data[:count]
    return turned


def _product(data: Any, indices: Any, starts: Any, x: Any, rows: int, by_rows: bool) -> Any:
    """The terms are added in SciPy's order. `x` is a vector or a matrix, of the result's dtype."""
    result = np.zeros((rows,) + x.shape[1:], x.dtype)
    count = len(starts) - 1
    for line in range(count):
        start, stop = max(int(starts[line]), 0), min(int(starts[line + 1]), len(data), len(indices))
        if by_rows and x.ndim == 1:
            total = x.dtype.type(0)
            for k in range(start, stop):
                total += data[k] * x[_unsigned(indices[k])]
            result[line] = total
        elif x.ndim == 1:
            factor = x[line]
            for k in range(start, stop):
                result[_unsigned(indices[k])] += data[k] * factor
        else:
            for k in range(start, stop):
                target, source = (line, indices[k]) if by_rows else (indices[k], line)
                result[target] += data[k] * x[source]
    return result


def _unsigned(index: Any) -> Any:
    """One comparison then checks it."""
    return np.uint32(index) if index.dtype == np.int32 else np.uint64(index)


@linearizes(_product)
def _sparse_product(result: Any, operands: Any, changes: Any) -> Any:
    data, indices, starts, x, rows, by_rows = operands
    by_data = _product(changes[0], indices, starts, x, rows, by_rows)
    return by_data + _product(data, indices, starts, changes[3], rows, by_rows)


@transposes(_product, 3)
def _by_dense(
    cotangent: Any, data: Any, indices: Any, starts: Any, x: Any, rows: int, by_rows: bool
) -> Any:
    data, cotangent = conjugated(data), np.ascontiguousarray(cotangent)
    return _product(data, indices, starts, cotangent, len(x), not by_rows)


@transposes(_product, 0)
def _by_data(
    cotangent: Any, data: Any, indices: Any, starts: Any, x: Any, rows: int, by_rows: bool
) -> Any:
    found = np.zeros(len(data), x.dtype)
    for line in range(len(starts) - 1):
        for k in range(starts[line], starts[line + 1]):
            target, source = (line, indices[k]) if by_rows else (indices[k], line)
            found[k] = np.sum(prim.scale(cotangent[target], np.conjugate(x[source])))
    return found


def _times(a: Any, other: Any, is_transposed: bool) -> Any:
    if kind(other) not in (Kind.ARRAY, Kind.LIST, Kind.TUPLE) or np.ndim(other) not in (1, 2):
        unsupported("the product of a sparse matrix and {}", other)
    x, (rows, columns) = np.asarray(other), _shape(a)[:: -1 if is_transposed else 1]
    if len(x) != columns:
        raise ValueError("matmul: dimension mismatch")
    x = np.ascontiguousarray(cast(x, np.result_type(a.data.dtype, x.dtype)))
    return _product(a.data, a.indices, a.indptr, x, rows, _is_by_rows(type(a)) != is_transposed)


@implements(*_members("__matmul__"), *_members("dot"), *_members("__mul__", _PAIRS[1]))
def _matmul(a: Any, other: Any) -> Any:
    return _times(a, other, False)


@implements(*_members("__rmatmul__"))
def _rmatmul(a: Any, other: Any) -> Any:
    return _times(a, np.transpose(other) if kind(other) != Kind.INSTANCE else other, True).T


@implements(*_members("toarray"))
def _toarray(a: Any) -> Any:
    by_rows = _is_by_rows(type(a))
    lines = np.zeros(_shape(a)[:: 1 if by_rows else -1], a.data.dtype)
    data, indices, starts = a.data, a.indices, a.indptr
    for line in range(len(lines)):
        for k in range(starts[line], starts[line + 1]):
            lines[line, indices[k]] += data[k]
    return lines if by_rows else lines.T
