"""Which values of compiled code mean the same to Python."""

from __future__ import annotations

import inspect
import types
from collections.abc import Sequence

from anfjit.ir.errors import CompileError
from anfjit.ir.graph import Node
from anfjit.ir.types import classes, records
from anfjit.ir.types.abstract import (
    OUTSIDE,
    UNBOUND,
    Abstract,
    Const,
    Container,
    Tuple,
    members_of,
    parts_of,
)
from anfjit.ir.types.contents import recursive_type_of
from anfjit.ir.types.kinds import Kind
from anfjit.passes.analysis.crossing import containers_in, shown


def hidden_record(abstract: Abstract) -> str | None:
    """The kind of a record in `abstract` that Python would not see as compiled code does."""
    held = [shown(container) for container in containers_in([abstract])]
    parts = [part for kind in (abstract, *held) for part in parts_of(kind)]
    kinds = (part.kind for part in parts if isinstance(part, Tuple))
    linked = "linked structure" if any(map(recursive_type_of, held)) else None
    return next((kind for kind in kinds if kind not in records.VISIBLE), linked)


def check_passable(nodes: Sequence[Node]) -> None:
    """For Python code that only reads the values, and so can be given copies."""
    for node in nodes:
        parts = parts_of(node.type)
        mutable: list[str] = [
            p.kind for p in parts if isinstance(p, Container) and not _prints_as_data(p)
        ]
        mutable += ["linked structure"] * any(map(recursive_type_of, parts))
        if kind := hidden_record(node.type) or next(iter(mutable), None):
            raise CompileError(f"cannot pass a value of type `{kind}` from compiled code to Python")
        if Const(UNBOUND) in members_of(node.type):
            raise CompileError("cannot pass a variable that may be unbound to Python")


def _prints_as_data(container: Container) -> bool:
    """Printing any other instance runs the user's code, or shows its address."""
    if container.kind != Kind.INSTANCE:
        return True
    if (cls := container.label.cls) is types.SimpleNamespace:
        return OUTSIDE not in container.sites  # the caller's may have attributes that we lack
    if cls is dict:
        return True
    is_plain = cls.__str__ is object.__str__ and cls.__format__ is object.__format__
    return is_plain and classes.is_generated(inspect.unwrap(cls.__repr__))


def check_exception_arguments(nodes: Sequence[Node]) -> None:
    """The exception keeps them, so a copy of a container will not do."""
    check_passable(nodes)
    for part in (part for node in nodes for part in parts_of(node.type)):
        if isinstance(part, Container) and part.kind != Kind.SEQUENCE:
            raise CompileError(f"cannot compile an exception that holds a {part.kind}")
