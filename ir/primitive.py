"""What the compiler knows of one operation."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

from anfjit.ir.types.abstract import Abstract


@dataclass(eq=False, repr=False)
class Primitive:
    """An operation, with its type rule, its reference evaluation and its effects.

    `infer` maps operand types to the result type. It raises `AlwaysRaises` if the operation
    cannot succeed, and `CompileError` if it cannot be compiled. Primitives with regions, and
    those that the specialiser removes, have neither `infer` nor `evaluate`.
    """

    name: str
    infer: Callable[..., Abstract] | None = None
    evaluate: Callable[..., Any] | None = None
    raises: bool | Callable[..., bool] = False  # a function takes the operand types
    reads: bool = False  # the memory of its operands
    writes: bool = False  # the memory of its first operand
    keeps: bool = False  # its operands stay reachable from a container, or from Python
    opaque: bool = False  # runs Python code, which may do anything
    # Where the memory of the result comes from.
    result: Literal["fresh", "operands", "contents"] = "fresh"

    def may_raise(self, operands: list[Abstract]) -> bool:
        return self.raises if isinstance(self.raises, bool) else self.raises(*operands)

    def __call__(self, *operands: Any) -> Any:
        """Library code applies primitives like functions."""
        if self.evaluate is None:
            raise TypeError(f"`{self.name}` has no meaning outside a graph")
        return self.evaluate(*operands)

    def __repr__(self) -> str:
        return f"prim.{self.name}"
