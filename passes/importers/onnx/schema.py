"""The fields of an ONNX file that the importer reads, and its tensors."""

from __future__ import annotations

import math
from pathlib import Path
from typing import Any

import numpy as np

from anfjit.ir.errors import FormatError
from anfjit.passes.importers import weights
from anfjit.passes.importers.schema import Schema

SCHEMA = Schema(
    "onnx",
    {
        "Model": {"graph": (7, "Graph"), "opsets": (8, "Opset*"), "functions": (25, "Function*")},
        "Opset": {"domain": (1, "string"), "version": (2, "int64")},
        "Graph": {
            "nodes": (1, "Node*"),
            "weights": (5, "Tensor*"),
            "inputs": (11, "Value*"),
            "outputs": (12, "Value*"),
            "sparse_weights": (15, "Sparse*"),
        },
        "Function": {
            "name": (1, "string"),
            "inputs": (4, "string*"),
            "outputs": (5, "string*"),
            "nodes": (7, "Node*"),
            "opsets": (9, "Opset*"),
            "domain": (10, "string"),
            "defaults": (11, "Attribute*"),
            "overload": (13, "string"),
        },
        "Node": {
            "inputs": (1, "string*"),
            "outputs": (2, "string*"),
            "name": (3, "string"),
            "operator": (4, "string"),
            "attributes": (5, "Attribute*"),
            "domain": (7, "string"),
            "overload": (8, "string"),
        },
        "Attribute": {
            "name": (1, "string"),
            "real": (2, "float"),
            "integer": (3, "int64"),
            "text": (4, "bytes"),
            "tensor": (5, "Tensor"),
            "graph": (6, "Graph"),
            "reals": (7, "float*"),
            "integers": (8, "int64*"),
            "texts": (9, "bytes*"),
            "kind": (20, "int32"),
            "refers_to": (21, "string"),
            "sparse": (22, "Sparse"),
        },
        "Tensor": {
            "shape": (1, "int64*"),
            "element": (2, "int32"),
            "floats": (4, "float*"),
            "int32s": (5, "int32*"),
            "int64s": (7, "int64*"),
            "name": (8, "string"),
            "raw": (9, "bytes"),
            "doubles": (10, "double*"),
            "uint64s": (11, "uint64*"),
            "external": (13, "Entry*"),
            "location": (14, "int32"),
        },
        "Sparse": {"values": (1, "Tensor"), "indices": (2, "Tensor"), "shape": (3, "int64*")},
        "Entry": {"key": (1, "string"), "value": (2, "string")},
        "Value": {"name": (1, "string"), "type": (2, "Type")},
        "Type": {"tensor": (1, "TensorType")},
        "TensorType": {"element": (1, "int32"), "shape": (2, "Shape")},
        "Shape": {"axes": (1, "Axis*")},
        "Axis": {"extent": (1, "int64")},
    },
)

# By the number of an element type: its dtype, the field that lists such elements, and their dtype.
_ELEMENTS = {
    1: ("f4", "floats", "f4"),
    2: ("u1", "int32s", "u1"),
    3: ("i1", "int32s", "i1"),
    4: ("u2", "int32s", "u2"),
    5: ("i2", "int32s", "i2"),
    6: ("i4", "int32s", "i4"),
    7: ("i8", "int64s", "i8"),
    9: ("?", "int32s", "?"),
    10: ("f2", "int32s", "u2"),
    11: ("f8", "doubles", "f8"),
    12: ("u4", "uint64s", "u4"),
    13: ("u8", "uint64s", "u8"),
    14: ("c8", "floats", "f4"),
    15: ("c16", "doubles", "f8"),
}
_OTHERS = {8: "string", 16: "bfloat16", 21: "uint4", 22: "int4"}
_OTHERS |= dict.fromkeys((17, 18, 19, 20, 24), "float8")
_EXTERNAL = 1


def dtype_of(element: int) -> np.dtype[Any]:
    if element not in _ELEMENTS:
        raise FormatError(f"the element type {_OTHERS.get(element, element)} is not supported")
    return np.dtype(_ELEMENTS[element][0])


def read_tensor(tensor: Any, model: Path) -> Any:
    dtype, shape, name = dtype_of(tensor.element), tuple(tensor.shape), tensor.name
    if tensor.location == _EXTERNAL:
        where = {entry.key: entry.value for entry in tensor.external}
        offset, length = int(where.get("offset", 0)), where.get("length")
        location = where.get("location", "")
        return weights.from_file(
            model, location, offset, length and int(length), dtype, shape, name
        )
    if tensor.HasField("raw"):
        return weights.from_bytes(tensor.raw, dtype, shape, name)
    _, field, stored = _ELEMENTS[tensor.element]
    listed = np.array(getattr(tensor, field), {"int32s": "i4"}.get(field, stored)).astype(stored)
    weights.check_size(listed.nbytes, dtype.itemsize, shape, name)
    return listed.view(dtype).reshape(shape)


def read_sparse(sparse: Any, model: Path) -> Any:
    values, indices = read_tensor(sparse.values, model), read_tensor(sparse.indices, model)
    shape = tuple(sparse.shape)
    dense = np.zeros(math.prod(shape), values.dtype)
    dense[indices if indices.ndim == 1 else np.ravel_multi_index(indices.T, shape)] = values
    return dense.reshape(shape)


def read_attribute(attribute: Any, model: Path) -> Any:
    match attribute.kind:
        case 1:
            return attribute.real
        case 2:
            return attribute.integer
        case 3:
            return attribute.text.decode()
        case 4:
            return read_tensor(attribute.tensor, model)
        case 5:
            return attribute.graph
        case 6:
            return tuple(attribute.reals)
        case 7:
            return tuple(attribute.integers)
        case 8:
            return tuple(text.decode() for text in attribute.texts)
        case 11:
            return read_sparse(attribute.sparse, model)
        case 13:  # the type that an absent value would have had
            return None
    raise FormatError(f"the attribute `{attribute.name}` is of a kind that is not supported")
