"""The fields of a MindIR file that anfjit reads or writes, and its constants."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import numpy as np

from anfjit.ir.errors import FormatError
from anfjit.passes.importers import weights
from anfjit.passes.importers.schema import Schema

SCHEMA = Schema(
    "mindir",
    {
        "Model": {
            "version": (1, "string"),
            "producer": (2, "string"),
            "release": (5, "string"),
            "graph": (7, "Graph"),
            "functions": (8, "Graph*"),
            "little_endian": (10, "bool"),
            "primitives": (12, "Primitive*"),
            "format": (13, "int64"),
        },
        "Primitive": {
            "name": (1, "string"),
            "operator": (2, "string"),
            "attributes": (3, "Attribute*"),
            "style": (5, "int32"),
        },
        "Graph": {
            "nodes": (1, "Node*"),
            "name": (2, "string"),
            "weights": (3, "Tensor*"),
            "inputs": (5, "Value*"),
            "outputs": (6, "Value*"),
        },
        "Node": {
            "inputs": (1, "string*"),
            "outputs": (2, "string*"),
            "name": (3, "string"),
            "operator": (4, "string"),
            "attributes": (5, "Attribute*"),
            "scope": (7, "string"),
        },
        "Value": {"name": (1, "string"), "tensors": (2, "Tensor*")},
        "Attribute": {
            "name": (1, "string"),
            "single": (2, "float"),
            "integer": (3, "int64"),
            "double": (4, "double"),
            "text": (5, "bytes"),
            "singles": (8, "float*"),
            "doubles": (9, "double*"),
            "integers": (10, "int64*"),
            "texts": (11, "bytes*"),
            "tensors": (12, "Tensor*"),
            "note": (15, "string"),
            "kind": (16, "int32"),
            "items": (17, "Attribute*"),
        },
        "Tensor": {
            "shape": (1, "int64*"),
            "element": (2, "int32"),
            "name": (7, "string"),
            "raw": (9, "bytes"),
            "external": (12, "External"),
            "key": (13, "string"),
            "compression": (16, "int32"),
        },
        "External": {"location": (1, "string"), "offset": (2, "int64"), "length": (3, "int64")},
    },
)

# The file numbers element types in one way, and the operands of its operators in another.
_ELEMENTS = {1: "f4", 2: "u1", 3: "i1", 4: "u2", 5: "i2", 6: "i4", 7: "i8", 9: "?", 10: "f2"}
_ELEMENTS |= {11: "f8", 12: "u4", 13: "u8", 14: "c8", 15: "c16", 17: "f8"}
_TYPE_IDS = {30: "?", 32: "i1", 33: "i2", 34: "i4", 35: "i8", 37: "u1", 38: "u2", 39: "u4"}
_TYPE_IDS |= {40: "u8", 42: "f2", 43: "f4", 44: "f8"}

# What orders MindSpore's effects. No supported operator has any.
MONAD: Any = Ellipsis


def dtype_of(element: int) -> np.dtype[Any]:
    if element not in _ELEMENTS:
        raise FormatError(f"the element type {element} is not supported")
    return np.dtype(_ELEMENTS[element])


def dtype_operand(given: Any) -> np.dtype[Any]:
    if not isinstance(given, np.dtype) and given not in _TYPE_IDS:
        raise FormatError(f"the type {given} is not supported")
    return given if isinstance(given, np.dtype) else np.dtype(_TYPE_IDS[given])


def read_tensor(tensor: Any, model: Path) -> Any:
    layout = dtype_of(tensor.element), tuple(tensor.shape), tensor.name
    if tensor.compression:
        raise FormatError("compressed weights are not supported")
    if tensor.HasField("external"):
        where = tensor.external
        return weights.from_file(model, where.location, where.offset, where.length, *layout)
    return weights.from_bytes(tensor.raw, *layout)


def read_attribute(attribute: Any, model: Path) -> Any:
    """Inside a tuple, a number or a string stands in a repeated field."""
    match attribute.kind:
        case 1:
            return (*attribute.singles, attribute.single)[0]
        case 11:
            return (*attribute.doubles, attribute.double)[0]
        case 2 | 3 | 4 | 5 | 6 | 7 | 12 | 13:
            return (*attribute.integers, attribute.integer)[0]
        case 8:
            return (*attribute.texts, attribute.text)[0].decode()
        case 9:
            return bool((*attribute.integers, attribute.integer)[0])
        case 17 | 19 if attribute.note.startswith("type"):
            return dtype_of(attribute.tensors[0].element)
        case 17 | 19:
            return read_tensor(attribute.tensors[0], model)
        case 20 | 21:
            return tuple(read_attribute(item, model) for item in attribute.items)
        case 23 | 24:
            return MONAD
        case 25:
            return None
    raise FormatError(f"the value `{attribute.name}` is of a kind that is not supported")
