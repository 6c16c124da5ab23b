"""What the two formats have in common."""

from __future__ import annotations

import contextlib
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from anfjit.ir.errors import FormatError
from anfjit.passes.importers.builder import Builder
from anfjit.passes.importers.table import Table

DTYPES = {0: "?", 1: "i2", 2: "i4", 3: "i8", 4: "f2", 5: "f4", 6: "f8", 20: "u1", 21: "i1"}


def dtype_of(given: Any) -> Any:
    """From Paddle's number or name. None stands for "that of the operand"."""
    if given is None or given == -1 or str(given).startswith("Undefined"):
        return None
    if isinstance(given, str) and given in {np.dtype(code).name for code in DTYPES.values()}:
        return np.dtype(given)
    if given not in DTYPES:
        raise FormatError(f"the data type {given!r} is not supported")
    return np.dtype(DTYPES[given])


class Kind(NamedTuple):
    dtype: Any
    shape: tuple[int | None, ...]

    @staticmethod
    def of(dtype: Any, extents: Sequence[int]) -> Kind:
        return Kind(dtype_of(dtype), tuple(None if n < 0 else int(n) for n in extents))


@dataclass
class Operator:
    """Inputs and outputs are lists of variables: by their slot's name in 2.x, by position in 3.x.

    `ranks` has what the file declares for the variables; for a list, that is its length.
    """

    name: str
    inputs: dict[Any, list[Hashable]]
    outputs: dict[Any, list[Hashable]]
    attributes: dict[str, Any]
    ranks: dict[Hashable, int]
    blocks: list[Block] = field(default_factory=list)


@dataclass
class Block:
    operators: list[Operator]
    arguments: list[Hashable] = field(default_factory=list)
    results: list[Hashable] = field(default_factory=list)

    def all_operators(self) -> Iterator[Operator]:
        for operator in self.operators:
            yield operator
            for block in operator.blocks:
                yield from block.all_operators()


@dataclass
class Program:
    body: Block
    inputs: dict[Hashable, tuple[str, Kind]]
    weights: dict[str, Kind]


@contextlib.contextmanager
def well_formed() -> Iterator[None]:
    try:
        yield
    except FormatError:
        raise
    except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError) as error:
        raise FormatError(f"the file is damaged, or is not a Paddle model: {error!r}") from None


@dataclass
class Scope:
    """The present value of each variable: a node, or a Python list of them."""

    b: Builder
    table: Table
    values: dict[Hashable, Any]

    def inner(self) -> Scope:
        return Scope(self.b, self.table, dict(self.values))

    def get(self, variable: Hashable) -> Any:
        if variable not in self.values or isinstance(self.values[variable], Deferred):
            raise FormatError(f"nothing gives the variable `{variable}` a value")
        return self.values[variable]

    def run(self, block: Block, arguments: Sequence[Any] = ()) -> list[Any]:
        self.values.update(zip(block.arguments, arguments, strict=True))
        for operator in block.operators:
            with self.b.converting(operator.name):
                call = Call(self, operator)
                call.assign(self.table[operator.name](self.b, call))
        return list(map(self.get, block.results))


@dataclass
class Deferred:
    """A variable that only one side of a conditional assigns. `select_input` joins the sides."""

    scope: Scope
    block: Block


_REQUIRED: Any = object()


@dataclass
class Call:
    """An operator as its converter sees it. Each accessor takes the names of both formats."""

    scope: Scope
    operator: Operator

    @property
    def is_old(self) -> bool:
        return all(isinstance(slot, str) for slot in self.operator.outputs)

    def tensor(self, *slots: Any) -> Any:
        """What the first of these slots holds, or None. One with several variables gives a list."""
        for slot in slots:
            if found := list(map(self.scope.get, self.operator.inputs.get(slot, ()))):
                return found if found[1:] else found[0]
        return None

    def tensors(self, *slots: Any) -> list[Any]:
        found = self.tensor(*slots)
        return found if isinstance(found, list) else [found]

    @property
    def x(self) -> Any:
        return self.tensor(0, "X", "Input", "Condition")

    @property
    def y(self) -> Any:
        return self.tensor(1, "Y")

    def rank(self, *slots: Any) -> int:
        inputs = self.operator.inputs
        return next(self.operator.ranks[inputs[slot][0]] for slot in slots if inputs.get(slot))

    @property
    def result_rank(self) -> int:
        outputs = self.operator.outputs
        return self.operator.ranks[(outputs.get(0) or outputs["Out"])[0]]

    @property
    def result_count(self) -> int:
        """Of an operator that gives a list."""
        outputs = self.operator.outputs
        return (
            self.operator.ranks[outputs[0][0]]
            if 0 in outputs
            else len(outputs.get("Out") or outputs["Y"])
        )

    def option(self, *names: Any, default: Any = _REQUIRED) -> Any:
        """An input or else an attribute, which may itself name variables. Constants are numbers."""
        found = self.tensor(*names)
        if found is None:
            attributes = self.operator.attributes
            found = next((attributes[name] for name in names if name in attributes), default)
        if found is _REQUIRED:
            raise FormatError(f"it lacks `{names[-1]}`")
        if isinstance(found, Variables):
            found = [self.scope.get(name) for name in found]
            found = found if found[1:] else found[0]
        literal = self.scope.b.literal
        return (
            tuple(_single(literal(x)) for x in found) if isinstance(found, list) else literal(found)
        )

    def number(self, *names: Any, default: Any = _REQUIRED) -> Any:
        return _single(self.option(*names, default=default))

    def flag(self, *names: str) -> bool:
        return bool(self.option(*names, default=False))

    def assign(self, results: Any) -> None:
        """A converter gives one result, or a dict by the slots of both formats."""
        outputs = self.operator.outputs
        if not isinstance(results, dict):
            results = {(0, "Out", "Output", "Y", "Result"): results}
        for slots, value in results.items():
            if (slot := next((own for own in slots if outputs.get(own)), None)) is None:
                continue
            is_spread = isinstance(value, list) and isinstance(slot, str)
            self.scope.values.update(
                zip(outputs[slot], value if is_spread else [value], strict=True)
            )


class Variables(tuple[str, ...]):
    """An attribute that names variables."""


def _single(found: Any) -> Any:
    return found[0] if isinstance(found, tuple) and len(found) == 1 else found
