"""A kernel and its parts."""

from __future__ import annotations

from dataclasses import dataclass, field

from anfjit.ir.kernels.schedule import Step
from anfjit.ir.loops import statements as st
from anfjit.ir.loops.buffers import Buffer
from anfjit.ir.loops.node import Expr
from anfjit.ir.loops.opcodes import Op
from anfjit.ir.source import Span


@dataclass(eq=False)
class Kernel:
    """Loop nests that allocate nothing and call nothing, and whose subscripts are all in range.

    A buffer that is written overlaps no other, nor itself. `temporaries` has the bytes of each
    buffer that lives only in the kernel, by the reference that owns it.
    """

    body: st.Body
    schedule: list[Step] = field(default_factory=list)
    temporaries: dict[Expr, Expr] = field(default_factory=dict)
    span: Span | None = None

    @property
    def loops(self) -> dict[str, st.For]:
        """By name, outer and earlier ones first."""
        return {loop.name: loop for loop in loops_in(self.body) if loop.name}

    def __str__(self) -> str:
        from anfjit.ir.kernels.text import to_text

        return to_text(self)


def loops_in(body: st.Body) -> list[st.For]:
    """At any depth, outer and earlier ones first."""
    return [statement for statement in st.walk(body) if isinstance(statement, st.For)]


def element_of(statement: st.Statement) -> Expr | None:
    """The element of a buffer that it loads or stores."""
    is_access = isinstance(statement, st.Load | st.Store) and statement.address.op is Op.ELEMENT
    return statement.address if is_access else None  # type: ignore[attr-defined]


def elements_in(body: st.Body, kind: type = st.Statement) -> list[Expr]:
    """The distinct elements that statements of a kind access."""
    found = (element_of(s) for s in st.walk(body) if isinstance(s, kind))
    return [element for element in dict.fromkeys(found) if element is not None]


def buffers_in(body: st.Body, kind: type = st.Statement) -> list[Buffer]:
    return list(dict.fromkeys(element.value for element in elements_in(body, kind)))
