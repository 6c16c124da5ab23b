"""A kernel as a device runs it: the code of one work-item."""

from __future__ import annotations

from dataclasses import dataclass, field

from anfjit.ir.abi.devices import Signature
from anfjit.ir.loops.node import Expr, temporary
from anfjit.ir.loops.statements import Body, Function, If, Statement
from anfjit.ir.loops.types import I64, PTR
from anfjit.ir.source import Span

# All that a work-item may call. CLAIM swaps a number into a word, and says if it had 0 or that.
BARRIER, CLAIM = "barrier", "claim"
MAX_GROUPS = 2**31 - 1


@dataclass(eq=False)
class ItemCode:
    """`groups` work-groups of `group_size` items each run `body`.

    The scratch memory in `shared` is one for each group. An item that cannot go on as the host
    would stores 1 at `failed`; the launch is then undone, and the host runs the loops.
    """

    group_size: int
    groups: Expr
    mapping: str  # in words
    body: Body = field(default_factory=list)
    shared: set[Expr] = field(default_factory=set)

    def __post_init__(self) -> None:
        self.item = temporary(I64, 0, (0, self.group_size - 1))
        self.group = temporary(I64, 0, (0, min(max(self.groups.hi - 1, 0), MAX_GROUPS)))
        self.failed = temporary(PTR, 0)


@dataclass(eq=False)
class DeviceKernel:
    """Item code whose only other inputs are `buffers` and `words`, as its signature lists them."""

    code: ItemCode
    buffers: list[Expr]
    words: list[Expr]
    signature: Signature
    span: Span | None


@dataclass(eq=False)
class Offloading:
    """A module's link to its device."""

    request: Function  # takes the call record, a `Request` and its words; gives -1 on an exception
    server: int  # the place among the module's objects of the Python callable that it calls
    state: int  # the field of the call record that has the last `Answer`
    kernels: list[DeviceKernel] = field(default_factory=list)
    transfers: list[tuple[Span, str]] = field(default_factory=list)  # that may happen, in words
    outcomes: set[Expr] = field(default_factory=set)  # whether each launch has run

    def usual_bodies(self, statement: Statement) -> list[Body]:
        """Less what runs rarely, and the host's own version of what is launched."""
        if isinstance(statement, If) and (statement.rare or ~statement.test in self.outcomes):
            return [statement.otherwise]
        is_launch = isinstance(statement, If) and statement.test in self.outcomes
        return statement.bodies[: 1 if is_launch else None]
