"""What the compiler knows of one operation."""

from __future__ import annotations

import pkgutil
from collections.abc import Callable, Collection
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any, TypeAlias

from anfjit.ir.types.abstract import Abstract
from anfjit.ir.types.markers import PRIMITIVES

Axes: TypeAlias = tuple[int, ...]


class Result(Enum):
    """Where the memory of a result comes from."""

    FRESH = auto()
    OPERANDS = auto()
    CONTENTS = auto()  # of some container, or of Python


@dataclass(frozen=True)
class IndexMap:
    """Which elements of an operand go into one element of the result.

    `axes` has, for each axis of the operand, the axis of the result that it follows, or None.
    """

    axes: tuple[int | None, ...]
    shifted: Collection[int] = ()  # these follow with an offset or a step
    reduced: Axes | None = None  # of a reduction: these are read whole
    operand: int = 0


@dataclass(eq=False, repr=False)
class Primitive:
    """An operation, with its type rule, its reference evaluation, its effects and its traits.

    `infer` maps operand types to the result type. It raises `AlwaysRaises` if the operation
    cannot succeed, and `CompileError` if it cannot be compiled. Primitives with regions, and
    those that the specialiser removes, have neither `infer` nor `evaluate`. A trait that is a
    function takes the operand types too, unless its comment says otherwise.
    """

    name: str
    infer: Callable[..., Abstract] | None = None
    evaluate: Callable[..., Any] | None = None

    # Effects and aliasing.
    raises: bool | Callable[..., bool] = False
    reads: bool = False  # the memory of its operands
    writes: bool = False  # the memory of its first operand
    keeps: bool = False  # its operands stay reachable from a container, or from Python
    opaque: bool = False  # runs Python code, which may do anything
    communicates: bool = False  # with the other ranks, so it keeps its place among its like
    in_python: bool = False  # native code calls its `evaluate`
    draws: bool = False  # makes a random generator, or uses its state
    result: Result = Result.FRESH

    # Control flow, records and containers.
    is_loop: bool = False  # its last operands are its body and the first values that it carries
    first_item: int | None = None  # it makes a record of its operands from this one on
    stores_item: bool = False  # puts its last operand into a container
    gives_item: bool = False  # of a container

    # Arrays.
    is_view: bool = False  # of its first operand
    selects: bool = False  # each element of the result is one of the first operand's, unchanged
    is_cast: bool = False  # gives its first operand in another type
    is_fusible: bool = False  # an element of the result can be computed alone, where it is read
    needs_address: bool = False  # its operands must be stored, but it keeps no reference to them
    takes_any_storage: bool = False  # unaligned, byte-swapped and float16 arrays need no conversion
    index_map: Callable[..., IndexMap] | None = None
    cost: int = 1  # about the number of instructions for an element
    cost_when: Callable[..., int | None] | None = None  # a lower one for some operands

    # For a primitive whose last operand is a tuple of axes: functions of such tuples.
    batch: Callable[[Axes], Axes] | None = None  # the axes once the array has a new first one
    compose: Callable[[Axes, Axes], Axes] | None = None  # those that do the work of two in a row
    invert: Callable[[Axes], Axes] | None = None  # those that undo it

    # Derivatives. The transposes of linear primitives are in `passes/library/autodiff`.
    linear: Axes | Callable[..., Axes] = ()  # the operands in which it is linear
    is_cheap: bool = False  # reverse mode repeats it rather than save its result, if `cost` is low

    @property
    def is_irreversible(self) -> bool:
        """Whether the world outside may see it happen, so that it cannot be undone or repeated."""
        return self.opaque or self.communicates

    def may_raise(self, operands: list[Abstract]) -> bool:
        return self.raises if isinstance(self.raises, bool) else self.raises(*operands)

    def linear_in(self, operands: list[Abstract]) -> Axes:
        return self.linear(*operands) if callable(self.linear) else self.linear

    def cost_for(self, operands: list[Abstract]) -> int:
        return (self.cost_when and self.cost_when(*operands)) or self.cost

    def __call__(self, *operands: Any) -> Any:
        """Library code applies primitives like functions."""
        if self.evaluate is None:
            raise TypeError(f"`{self.name}` has no meaning outside a graph")
        return self.evaluate(*operands)

    def __repr__(self) -> str:
        return f"prim.{self.name}"

    def __reduce__(self) -> Any:
        return _named, (self.name,)


def _named(name: str) -> Any:
    """For `pickle`. The table is built on this module, so it is found by name."""
    found = pkgutil.resolve_name("anfjit.ir.prim:BY_NAME").get(name) or PRIMITIVES.get(name)
    if found is None:
        raise ValueError(f"there is no primitive `{name}`; import the plug-in that defines it")
    return found
