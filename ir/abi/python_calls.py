"""The callee of a `py_call` that is fallback, which lets the run time see what Python does."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

from anfjit.ir import prim
from anfjit.ir.graph import CNode, Node
from anfjit.ir.source import Span


@dataclass(eq=False)
class CallSite:
    """`site(function, *arguments)` gives `(result,)`, or None if compiled code must stop.

    The `unbox` that follows fails on None, in a way that no handler of the user's can catch.
    """

    name: str
    span: Span | None
    key: Hashable  # the same in every compilation of a function
    result: Any  # the type that the code after it counts on
    is_repeated: bool = False  # once for each row of a Jacobian, say
    only_reads: bool = False  # a derivative counts on that
    is_self_contained: bool = False  # so it uses no weight, unseen by a derivative

    def __call__(self, function: Any, /, *args: Any, **kwargs: Any) -> tuple[Any] | None:
        if (observe := observer.get()) is None:
            return (function(*args, **kwargs),)
        return observe(self, function, args, kwargs)

    def __repr__(self) -> str:
        return f"<call of {self.name}>"


observer: ContextVar[Callable[..., tuple[Any] | None] | None] = ContextVar("observer", default=None)


def site_of(node: CNode) -> CallSite | None:
    callee = getattr(node.inputs[1], "value", None) if node.callee is prim.py_call else None
    return callee if isinstance(callee, CallSite) else None


def called(call: CNode) -> tuple[Any, list[Node]]:
    """The function of a `py_call` if that is a constant, and all that Python is given."""
    given = call.operands[2:] if site_of(call) else [call.operands[0], *call.operands[2:]]
    return getattr(given[0], "value", None), given
