"""Statements, functions and modules of the loop IR."""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, ClassVar, Self, TypeAlias

from anfjit.ir.loops.hardware import Hardware
from anfjit.ir.loops.node import Expr
from anfjit.ir.loops.types import Type
from anfjit.ir.source import Span

if TYPE_CHECKING:
    from anfjit.ir.kernels.device import Offloading

Body: TypeAlias = "list[Statement]"


@dataclass(eq=False)
class Variable:
    """A mutable local. One of type `ref` starts as null and owns what it holds."""

    type: Type
    bounds: tuple[int, int] | None = None


class Label:
    """The end of a `Block`."""


class Statement:
    """USES names the fields that hold operands, and BODIES those that hold statements."""

    USES: ClassVar[tuple[str, ...]] = ()
    BODIES: ClassVar[tuple[str, ...]] = ()
    origin: Span | None = None  # for dumps. Without one, it is that of the statement before

    @property
    def defines(self) -> Expr | None:
        return getattr(self, "result", None)

    @property
    def operands(self) -> list[Expr]:
        found: list[Expr] = []
        for name in self.USES:
            value = getattr(self, name)
            if isinstance(value, list):
                found.extend(value)
            elif value is not None:
                found.append(value)
        return found

    @property
    def bodies(self) -> list[Body]:
        return [getattr(self, name) for name in self.BODIES]

    def replaced(self, **fields: Any) -> Self:
        """A copy that keeps its origin."""
        new = copy.copy(self)
        vars(new).update(fields)
        return new

    def rewrite(self, change: Callable[[Expr], Expr]) -> None:
        for name in self.USES:
            value = getattr(self, name)
            if isinstance(value, list):
                setattr(self, name, [change(item) for item in value])
            elif value is not None:
                setattr(self, name, change(value))


@dataclass(eq=False)
class Declare(Statement):
    """Starts the life of a variable, which lasts to the end of the body."""

    variable: Variable


@dataclass(eq=False)
class Get(Statement):
    result: Expr
    variable: Variable
    borrows: bool = False  # the variable's count on a reference, and takes none of its own


@dataclass(eq=False)
class Set(Statement):
    variable: Variable
    value: Expr
    USES = ("value",)


@dataclass(eq=False)
class Load(Statement):
    """Accesses in different nonzero `alias_scope`s never overlap.

    A loaded reference is counted anew, unless the load `takes` it over from the memory, or
    `borrows` it while the memory is sure to keep it. Where a `mask` is false, nothing is accessed.
    Lowering notes which `element` of which array it is, for the pass that finds kernels.
    """

    result: Expr
    address: Expr
    alias_scope: int = 0
    takes: bool = False
    mask: Expr | None = None
    borrows: bool = False
    element: Any = None
    USES = ("address", "mask")


@dataclass(eq=False)
class Store(Statement):
    """Memory does not count a stored reference; a `Retain` beside the store must."""

    address: Expr
    value: Expr
    alias_scope: int = 0
    mask: Expr | None = None
    element: Any = None
    USES = ("address", "value", "mask")


@dataclass(eq=False)
class Stack(Statement):
    """Scratch memory that lasts to the end of the body."""

    result: Expr
    size: int


@dataclass(eq=False)
class Call(Statement):
    """A call of a module's function or a C function. It borrows references and returns one.

    `work` counts the arithmetic operations of a call that does many.
    """

    result: Expr | None
    callee: Function | str
    arguments: list[Expr]
    work: Expr | None = None
    span: Span | None = None
    USES = ("arguments", "work")


@dataclass(eq=False)
class Retain(Statement):
    value: Expr
    USES = ("value",)


@dataclass(eq=False)
class Drop(Statement):
    """Ends the function's own count on a temporary, or on what a variable holds.

    One that `moves` the count to where the reference was just stored does nothing at run time.
    """

    owner: Expr | Variable
    moves: bool = False


@dataclass(eq=False)
class If(Statement):
    test: Expr
    then: Body
    otherwise: Body = field(default_factory=list)
    rare: bool = False
    USES = ("test",)
    BODIES = ("then", "otherwise")


@dataclass(eq=False)
class Reduction:
    """A variable that a loop only updates as `v = combine(v, x)`, in any grouping."""

    variable: Variable
    combine: Callable[[Expr, Expr], Expr]
    identity: Expr


@dataclass(eq=False)
class For(Statement):
    """Counts `index` from `start` up to `stop`.

    `independent` promises that iterations share only `reductions`, and that none leaves the loop.
    A loop with a `grain` runs on the thread pool, in multiples of that many iterations. A `simd`
    loop runs in vector lanes when that test holds. If it is not independent too, its body says how
    the lanes combine (see `ops.across_lanes`), and branches only on what they all agree on.
    """

    index: Expr
    start: Expr
    stop: Expr
    body: Body
    independent: bool = False
    reductions: tuple[Reduction, ...] = ()
    grain: Expr | None = None
    simd: Expr | None = None
    lanes: int = 0  # of a `simd` loop that is exactly one vector long
    name: str = ""  # by which a kernel's schedule knows it
    span: Span | None = None
    is_user_loop: bool = False  # as a loop in Python, and not to work through an array
    is_prange: bool = False  # by `prange`
    # No dependence is carried between its iterations, but for sums. They may still raise.
    is_dependence_free: bool = False
    lockstep: Expr | None = None  # while this holds, no dependence forbids vector lanes
    is_fallback: bool = False  # it runs only where a faster version cannot
    while_waiting: Function | None = None  # the caller calls this on `watched` until threads end
    watched: Expr | None = None
    USES = ("start", "stop", "grain", "simd", "lockstep", "watched")
    BODIES = ("body",)


@dataclass(eq=False)
class Loop(Statement):
    """Repeats until an `Exit` leaves it."""

    body: Body
    BODIES = ("body",)


@dataclass(eq=False)
class Block(Statement):
    label: Label
    body: Body
    catches: bool = False  # an exception inside leaves by its label
    BODIES = ("body",)


@dataclass(eq=False)
class ColdBlock(Statement):
    """Bookkeeping: a poll for Ctrl-C, or else a note that the call has had an effect."""

    body: Body
    is_poll: bool
    BODIES = ("body",)


@dataclass(eq=False)
class Exit(Statement):
    """Jumps to the end of an enclosing block, after it `drops` what dies on the way."""

    label: Label
    drops: tuple[Expr | Variable, ...] = ()


@dataclass(eq=False)
class Function:
    """It borrows its parameters, and returns what its `output` variable holds at the end.

    One that `is_cold` is rarely called, and touches no memory of the program's but its arguments'.
    """

    name: str
    parameters: list[Expr]
    output: Variable
    body: Body = field(default_factory=list)
    is_cold: bool = False
    is_crossing: bool = False  # it moves items between Python's objects and their proxies
    draws: bool = False  # a random number; it is short, and is inlined
    is_shared: bool = False  # its alias scopes are one call's, so it must not be inlined
    polls: bool = False  # for Ctrl-C, whenever it is called
    record: Expr | None = None  # the call record, where failures are noted

    @property
    def result(self) -> Type:
        return self.output.type


@dataclass(eq=False)
class Module:
    """Functions, of which the first is the entry.

    The entry is a CPython fast-call function. Its `self` is the tuple of `objects`, so the code
    holds no address of this process. Its arguments are the graph's, then the `externals`.
    """

    functions: list[Function]
    objects: list[Any]
    externals: list[Callable[[], Any]]
    counted: bool = False  # whether reference counts have been added
    is_split: bool = False  # whether the back end has made a function of each loop
    has_handlers: bool = False  # whether the program can catch an exception
    private_scopes: frozenset[int] = frozenset()  # those that nothing sees after an exception
    crossings: list[str] = field(default_factory=list)  # with Python, in words
    kernels: dict[Any, Any] = field(default_factory=dict)  # each `Kernel`, and where it stands
    has_kernels_pending: bool = False  # they have been found, and not yet lowered
    device: Offloading | None = None
    hardware: Hardware = field(default_factory=Hardware)
    # The places whose nodes run the code of another, and that one.
    shared_places: dict[Span, Span | None] = field(default_factory=dict)
    # What a pass left undone and why, by source line and outcome.
    remarks: dict[tuple[Span, str], str] = field(default_factory=dict)

    def remark(self, span: Span | None, outcome: str, reason: str) -> None:
        if span is not None:
            self.remarks.setdefault((span, outcome), reason)

    def kernels_text(self) -> str:
        return "\n".join(map(str, self.kernels))

    def __str__(self) -> str:
        from anfjit.ir.loops.text import to_text

        return to_text(self)


def on_variable(access: Statement, variable: Variable) -> Statement:
    """What a load or a store becomes when a variable stands for its memory."""
    if isinstance(access, Store):
        return Set(variable, access.value)
    assert isinstance(access, Load)
    return Get(access.result, variable)


MAX_LANES = 64  # of any vector loop


def walk(body: Body) -> Iterator[Statement]:
    """Every statement in `body`, at any depth, in order."""
    pending = body[::-1]
    while pending:
        statement = pending.pop()
        yield statement
        for inner in reversed(statement.bodies):
            pending.extend(inner[::-1])


def all_bodies(body: Body) -> list[Body]:
    """`body` and those nested in it, outer ones first."""
    return [body, *(inner for statement in walk(body) for inner in statement.bodies)]


def defined_in(body: Body) -> set[Expr]:
    found = {s.index if isinstance(s, For) else s.defines for s in walk(body)}
    return {leaf for leaf in found if leaf is not None}
