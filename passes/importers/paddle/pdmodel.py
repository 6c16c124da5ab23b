"""Reads the protocol buffer of Paddle 2.x, in which variables are assigned many times."""

from __future__ import annotations

from typing import Any

from anfjit.ir.errors import FormatError
from anfjit.passes.importers.paddle.program import (
    Block,
    Kind,
    Operator,
    Program,
    Variables,
    well_formed,
)
from anfjit.passes.importers.schema import Schema

# By the number of an attribute's type: its field, that field's number and its type.
_FIELDS = {
    0: ("i", 3, "int32"),
    1: ("f", 4, "float"),
    2: ("s", 5, "string"),
    3: ("ints", 6, "int32*"),
    4: ("floats", 7, "float*"),
    5: ("strings", 8, "string*"),
    6: ("b", 10, "bool"),
    7: ("bools", 11, "bool*"),
    8: ("block", 12, "int32"),
    9: ("long", 13, "int64"),
    10: ("blocks", 14, "int32*"),
    11: ("longs", 15, "int64*"),
    12: ("doubles", 16, "double*"),
    13: ("variable", 17, "string"),
    14: ("variables", 18, "string*"),
    15: ("double", 19, "double"),
    16: ("scalar", 20, "Scalar"),
    17: ("scalars", 21, "Scalar*"),
}
SCHEMA = Schema(
    "paddle",
    {
        "Program": {"blocks": (1, "Block*")},
        "Block": {"variables": (3, "Variable*"), "operators": (4, "Operator*")},
        "Variable": {"name": (1, "string"), "type": (2, "Type"), "persists": (3, "bool")},
        "Type": {"code": (1, "int32"), "dense": (3, "Dense")},
        "Dense": {"tensor": (1, "Tensor")},
        "Tensor": {"dtype": (1, "int32"), "extents": (2, "int64*")},
        "Operator": {
            "inputs": (1, "Slot*"),
            "outputs": (2, "Slot*"),
            "name": (3, "string"),
            "attributes": (4, "Attribute*"),
        },
        "Slot": {"name": (1, "string"), "variables": (2, "string*")},
        "Attribute": {
            "name": (1, "string"),
            "type": (2, "int32"),
            **{name: (number, kind) for name, number, kind in _FIELDS.values()},
        },
        "Scalar": {"type": (1, "int32"), "b": (2, "bool"), "i": (3, "int64"), "r": (4, "double")},
    },
)
_DENSE = 7


def read(data: bytes) -> Program:
    blocks = SCHEMA.decode("Program", data).blocks
    with well_formed():
        dense = [own for block in blocks for own in block.variables if own.type.code == _DENSE]
        tensors = {own.name: own.type.dense.tensor for own in dense}
        ranks = {name: len(tensor.extents) for name, tensor in tensors.items()}
        body = _block(blocks, 0, ranks, set())

        def ends(name: str, side: str, slot: str) -> list[Any]:
            found = [own for own in body.operators if own.name == name]
            body.operators = [own for own in body.operators if own.name != name]
            found.sort(key=lambda own: own.attributes["col"])
            return [getattr(own, side)[slot][0] for own in found]

        def kind(name: str) -> Kind:
            return Kind.of(tensors[name].dtype, tensors[name].extents)

        inputs = {name: (name, kind(name)) for name in ends("feed", "outputs", "Out")}
        body.results = ends("fetch", "inputs", "X")
        return Program(body, inputs, {own.name: kind(own.name) for own in dense if own.persists})


def _block(blocks: Any, index: int, ranks: Any, seen: set[int]) -> Block:
    if index in seen or not 0 <= index < len(blocks):
        raise FormatError(f"its block {index} is missing, or is used twice")
    seen.add(index)
    operators: list[Operator] = []
    for own in blocks[index].operators:
        attributes = {attribute.name: _value(attribute) for attribute in own.attributes}
        inputs, outputs = (
            {s.name: list(s.variables) for s in x} for x in (own.inputs, own.outputs)
        )
        last = operators[-1] if operators else None
        if (
            last
            and own.name == last.name == "select_input"
            and inputs["Mask"] == last.inputs["Mask"]
        ):
            last.inputs["X"] += inputs["X"]
            last.outputs["Out"] += outputs["Out"]
            continue
        operators.append(operator := Operator(own.name, inputs, outputs, attributes, ranks))
        if "sub_block" in attributes:
            operator.blocks = [_block(blocks, attributes["sub_block"], ranks, seen)]
    return Block(operators)


def _value(attribute: Any) -> Any:
    name, _, kind = _FIELDS[attribute.type]
    value = getattr(attribute, name)
    items = list(value) if kind.endswith("*") else [value]
    if name.startswith("variable"):
        return Variables(items)
    if name.startswith("scalar"):
        items = [{1: own.b, 2: own.i, 3: own.r}[own.type] for own in items]
    return tuple(items) if kind.endswith("*") else items[0]
