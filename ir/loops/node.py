"""The node of a pure expression, and walks over expressions."""

from __future__ import annotations

import itertools
import weakref
from collections.abc import Container, Iterable, Iterator
from typing import Any, TypeAlias

from anfjit.ir.loops.opcodes import COSTS, Op
from anfjit.ir.loops.types import Type
from anfjit.ir.source import Span

_serials = itertools.count()
_interned: weakref.WeakValueDictionary[Any, Expr] = weakref.WeakValueDictionary()


class Expr:
    """A pure, total operation. Equal expressions are one object, so `==` is identity.

    An integer lies in [lo, hi]. `depth` is the nesting depth of the deepest temporary in it.
    The operators build expressions through `ops`, which folds and normalises them.
    Its `origin` is the place in the source that first asked for it, for dumps and profiles.
    """

    __slots__ = (
        "__weakref__",
        "args",
        "depth",
        "hi",
        "is_const",
        "lo",
        "op",
        "origin",
        "serial",
        "type",
        "value",
    )

    def __init__(
        self,
        op: Op,
        type: Type,
        args: tuple[Expr, ...] = (),
        value: Any = None,
        bounds: tuple[int, int] | None = None,
    ) -> None:
        self.op, self.type, self.args, self.value = op, type, args, value
        self.is_const = op is Op.CONST
        if bounds is None or bounds[0] < type.lowest or bounds[1] > type.highest:
            bounds = type.lowest, type.highest
        self.lo, self.hi = bounds
        self.depth: int = max([arg.depth for arg in args]) if args else 0
        self.serial = next(_serials)
        self.origin: Span | None = None

    @property
    def constant(self) -> Any:
        """The value of a constant; None for any other expression."""
        return self.value if self.is_const else None

    def __bool__(self) -> bool:
        raise TypeError("an expression has no truth value until the program runs")

    def __repr__(self) -> str:
        return repr(self.value) if self.is_const else f"<{self.op} #{self.serial}>"

    def __add__(self, other: Operand) -> Expr:
        return ops.add(self, ops.like(other, self))

    def __radd__(self, other: Operand) -> Expr:
        return ops.add(ops.like(other, self), self)

    def __sub__(self, other: Operand) -> Expr:
        return ops.subtract(self, ops.like(other, self))

    def __rsub__(self, other: Operand) -> Expr:
        return ops.subtract(ops.like(other, self), self)

    def __mul__(self, other: Operand) -> Expr:
        return ops.multiply(self, ops.like(other, self))

    def __rmul__(self, other: Operand) -> Expr:
        return ops.multiply(ops.like(other, self), self)

    def __truediv__(self, other: Operand) -> Expr:
        return ops.divide(self, ops.like(other, self))

    def __rtruediv__(self, other: Operand) -> Expr:
        return ops.divide(ops.like(other, self), self)

    def __neg__(self) -> Expr:
        return ops.negate(self)

    def __and__(self, other: Operand) -> Expr:
        return ops.bitwise(Op.AND, self, ops.like(other, self))

    def __or__(self, other: Operand) -> Expr:
        return ops.bitwise(Op.OR, self, ops.like(other, self))

    def __xor__(self, other: Operand) -> Expr:
        return ops.bitwise(Op.XOR, self, ops.like(other, self))

    def __invert__(self) -> Expr:
        return ops.invert(self)

    def __lshift__(self, other: Operand) -> Expr:
        return ops.shift(Op.SHL, self, ops.like(other, self))

    def __rshift__(self, other: Operand) -> Expr:
        return ops.shift(Op.SHR, self, ops.like(other, self))

    def __lt__(self, other: Operand) -> Expr:
        return ops.compare(Op.LT, self, ops.like(other, self))

    def __le__(self, other: Operand) -> Expr:
        return ops.compare(Op.LE, self, ops.like(other, self))

    def __gt__(self, other: Operand) -> Expr:
        return ops.compare(Op.LT, ops.like(other, self), self)

    def __ge__(self, other: Operand) -> Expr:
        return ops.compare(Op.LE, ops.like(other, self), self)

    def eq(self, other: Operand) -> Expr:
        return ops.compare(Op.EQ, self, ops.like(other, self))

    def ne(self, other: Operand) -> Expr:
        return ~self.eq(other)


Operand: TypeAlias = Expr | int | float


def make(
    op: Op,
    type: Type,
    args: tuple[Expr, ...] = (),
    value: Any = None,
    bounds: tuple[int, int] | None = None,
) -> Expr:
    """The one expression with these parts."""
    key = op, type, args, value.hex() if isinstance(value, float) else value
    found = _interned.get(key)
    if found is None:
        found = _interned[key] = Expr(op, type, args, value, bounds)
    return found


def temporary(type: Type, depth: int, bounds: tuple[int, int] | None = None) -> Expr:
    """A leaf that one statement defines. The `value` of an index is its (start, stop)."""
    leaf = Expr(Op.TEMP, type, bounds=bounds)
    leaf.depth = depth
    return leaf


def postorder(roots: Iterable[Expr], done: Container[Expr] = ()) -> Iterator[Expr]:
    """Each expression under `roots` once, operands first, leaving out those in `done`."""
    seen: set[Expr] = set()
    pending = [(root, False) for root in roots][::-1]
    while pending:
        expr, ready = pending.pop()
        if ready:
            yield expr
        elif expr not in seen and expr not in done:
            seen.add(expr)
            pending.append((expr, True))
            pending.extend((arg, False) for arg in reversed(expr.args))


def leaves(roots: Iterable[Expr]) -> list[Expr]:
    return [expr for expr in postorder(roots) if expr.op is Op.TEMP]


def credit(root: Expr, origin: Span | None) -> Expr:
    """Give an origin to the operations under `root` that have none."""
    pending = [root] if origin else []
    while pending:
        if (expr := pending.pop()).args and expr.origin is None:
            expr.origin = origin
            pending += expr.args
    return root


def cost_of(exprs: Iterable[Expr]) -> int:
    """A rough count of the instructions that they take."""
    return sum(COSTS.get(expr.op, 1) for expr in exprs)


class Substitution:
    """A function that rebuilds an expression with the replacements in `done` applied."""

    def __init__(self, replacements: dict[Expr, Expr]) -> None:
        self.done = dict(replacements)

    def __call__(self, root: Expr) -> Expr:
        done = self.done
        for expr in postorder([root], done):
            args = tuple(done[arg] for arg in expr.args)
            done[expr] = expr if args == expr.args else ops.rebuild(expr, args)
        return done[root]


from anfjit.ir.loops import ops  # noqa: E402  (the operators above and `ops` need each other)
