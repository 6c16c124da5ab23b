"""Reads the JSON of Paddle 3.x, in which each value has a number and is assigned once."""

from __future__ import annotations

import json
from collections.abc import Hashable
from typing import Any

from anfjit.ir.errors import FormatError
from anfjit.passes.importers.paddle.program import Block, Kind, Operator, Program, well_formed

_DTYPES = {
    **{f"i{bits}": f"int{bits}" for bits in (8, 16, 32, 64)},
    **{f"f{bits}": f"float{bits}" for bits in (16, 32, 64)},
    "ui8": "uint8",
}
_BUILTIN = "0"  # the dialect whose `split` and `slice` take a list of tensors apart


def read(data: bytes) -> Program:
    with well_formed():
        file = json.loads(data)
        if not isinstance(file, dict) or file.get("base_code", {}).get("magic") != "pir":
            raise FormatError("it is JSON, but not a Paddle model")
        reader = _Reader()
        body = reader.block(file["program"]["regions"][0]["blocks"][0])
        body.results = [value for _, value in sorted(reader.fetched)]
        return Program(body, reader.inputs, reader.weights)


class _Reader:
    def __init__(self) -> None:
        self.inputs: dict[Hashable, tuple[str, Kind]] = {}
        self.weights: dict[str, Kind] = {}
        self.fetched: list[tuple[int, Hashable]] = []
        self._ranks: dict[Hashable, int] = {}

    def block(self, given: Any) -> Block:
        block = Block([], [self._declare(own, "#") for own in given["args"]])
        for own in given["ops"]:
            if own["#"] == "p":
                name, value = str(own["A"][3]), self._declare(own["O"], "%")
                if own.get("OA", [1])[0]:  # else it is not stored, as the state of a dropout is not
                    self.weights[name] = _kind(own["O"])
                    block.operators.append(Operator("assign", {0: [name]}, {0: [value]}, {}, {}))
                continue
            dialect, _, name = own["#"].partition(".")
            name = f"builtin.{name}" if dialect == _BUILTIN else name.removesuffix("_")
            inputs = [int(item["%"]) for item in own["I"]]
            outputs = [self._declare(item, "%") for item in own["O"]]
            attributes = {item["N"]: _value(item["AT"]) for item in own.get("A", ())}
            if name in ("data", "feed"):
                self.inputs[outputs[0]] = str(attributes["name"]), _kind(own["O"][0])
            elif name == "fetch":
                self.fetched.append((int(attributes["col"]), inputs[0]))
            elif name == "yield":
                block.results = list(inputs)
            else:
                slots: list[Any] = [
                    {i: [x] for i, x in enumerate(s) if x} for s in (inputs, outputs)
                ]
                regions = [own["blocks"] for own in own.get("regions", ())]
                blocks = [self.block(found[0]) if found else Block([]) for found in regions]
                block.operators.append(
                    Operator(name, slots[0], slots[1], attributes, self._ranks, blocks)
                )
        return block

    def _declare(self, given: Any, key: str) -> int:
        if given["TT"]["#"].endswith("t_dtensor"):
            self._ranks[int(given[key])] = len(given["TT"]["D"][1])
        elif given["TT"]["#"].endswith("t_vec"):
            self._ranks[int(given[key])] = len(given["TT"]["D"])
        return int(given[key])


def _kind(given: Any) -> Kind:
    element, extents = given["TT"]["D"][:2]
    name = element["#"].partition("t_")[2]
    return Kind.of(_DTYPES.get(name, name), extents)


def _value(given: Any) -> Any:
    if "VD" in given:
        return float(given["VD"])
    value = given.get("D")
    if given["#"].endswith("a_array"):
        return tuple(map(_value, value))
    if given["#"].endswith("a_scalar"):
        return value[1]
    return tuple(value) if isinstance(value, list) else value
