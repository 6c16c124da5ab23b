"""Dependences between the iterations of a kernel, as distance vectors."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from enum import StrEnum
from typing import NamedTuple, TypeAlias

from anfjit.ir.kernels.kernel import element_of
from anfjit.ir.loops import linear, ops
from anfjit.ir.loops import statements as st
from anfjit.ir.loops.node import Expr
from anfjit.ir.loops.opcodes import Op
from anfjit.passes.schedule.copying import is_check, walk_usual
from anfjit.passes.schedule.ranges import Ranges

_LARGEST_STEP = 1 << 10  # of a subscript per iteration; a larger one might wrap


class IllegalSchedule(Exception):
    """Why a step of a schedule cannot be applied to its kernel."""


class Direction(StrEnum):
    """In place of a distance that is not a constant."""

    FORWARD = "+"
    ANY = "*"


Distance: TypeAlias = tuple[int | Direction, ...]
Gaps: TypeAlias = list[frozenset[int] | None]  # the values that each coordinate's may have, or any


class Reference(NamedTuple):
    """An access to a buffer, a variable or scratch memory, or a jump to a label.

    `point` has its coordinates in the space where distances are measured. Each is the index of a
    loop around it, or else the value at which it counts as running.
    """

    memory: object
    subscripts: tuple[Expr, ...]
    writes: bool
    point: tuple[Expr, ...]


class Dependence(NamedTuple):
    source: Reference
    sink: Reference
    distance: Distance


def references(
    body: st.Body, point: Sequence[Expr], private: Sequence[Expr] = ()
) -> list[Reference]:
    """What `body` declares is its own in each iteration of the loops around the declaration, so
    their indices are its subscripts. `private` has those of the loops around `body`."""
    homes: dict[object, tuple[Expr, ...]] = {}
    found: dict[Reference, None] = {}

    def visit(body: st.Body, around: tuple[Expr, ...]) -> None:
        for statement in body:
            memory: object = None
            match statement:
                case st.Declare(variable=own) | st.Stack(result=own) | st.Block(label=own):
                    homes[own] = around
                case st.Get(variable=memory) | st.Set(variable=memory) | st.Exit(label=memory):
                    pass
                case st.Load(address=address) | st.Store(address=address):
                    memory = ops.base_and_offset(address)[0]
            if memory is not None:
                subscripts = homes.get(memory, ())
                if (element := element_of(statement)) is not None:
                    memory, subscripts = element.value, element.args
                writes = not isinstance(statement, st.Load | st.Get)
                found[Reference(memory, subscripts, writes, tuple(point))] = None
            inside = (*around, statement.index) if isinstance(statement, st.For) else around
            for inner in () if is_check(statement) else statement.bodies:
                visit(inner, inside)

    visit(body, tuple(private))
    return list(found)


def conflicts(
    firsts: Sequence[Reference], seconds: Sequence[Reference], ranges: Ranges
) -> Iterator[tuple[Reference, Reference, Gaps]]:
    """The pairs that may touch one element, with a write, and how far on the second then is."""
    for a, b in itertools.product(firsts, seconds):
        if (a.writes or b.writes) and a.memory == b.memory:
            if (found := gaps(a, b, ranges)) is not None:
                yield a, b, found


def gaps(a: Reference, b: Reference, ranges: Ranges) -> Gaps | None:
    """`b.point - a.point` wherever both touch one element; None if they never do.

    Each pair of subscripts that follows one coordinate fixes the gap in that. Of a gap that is only
    known modulo a period, the values nearest to zero stand for all.
    """
    found: Gaps = [None] * len(a.point)
    for pair in zip(a.subscripts, b.subscripts):
        (x, period), (y, other) = map(_periodic, pair)
        if period != other:
            continue
        if not period and _always_differ(x, y, ranges):
            return None
        for position, (p, q) in enumerate(zip(a.point, b.point, strict=True)):
            for step in {linear.form_of(x)[0].get(p, 1), linear.form_of(y)[0].get(q, 1)}:
                rest = x - p * step
                gap = (rest - (y - q * step)).constant
                if gap is None or ranges.varies(rest) or abs(step) > _LARGEST_STEP:
                    continue
                if period:
                    own = {d for d in range(-period, period + 1) if (d * step - gap) % period == 0}
                else:
                    own = set() if gap % step else {gap // step}
                known = found[position]
                found[position] = frozenset(own) if known is None else _common(known, own, period)
    return None if frozenset() in found else found


def _common(known: frozenset[int], own: set[int], period: int) -> frozenset[int]:
    """Values that stand for others cannot rule any out."""
    if period:
        return known
    return frozenset(own) if len(known) > 1 else known & own


def _always_differ(x: Expr, y: Expr, ranges: Ranges) -> bool:
    return not (ranges.varies(x) and ranges.varies(y)) and x.eq(y) is ops.FALSE


def _periodic(subscript: Expr) -> tuple[Expr, int]:
    """As a value and its modulus, which is 0 if it has none."""
    value = ops.affine(subscript)
    if value.op in (Op.REM, Op.AND) and 0 < (last := value.args[1].constant or 0) <= 8:
        if value.op is Op.REM or (last + 1).bit_count() == 1:
            return ops.affine(value.args[0]), last + (value.op is Op.AND)
    return value, 0


def coincide(a: Expr, b: Expr) -> bool:
    """Whether two subscripts are surely equal."""
    (x, period), (y, other) = _periodic(a), _periodic(b)
    gap = (x - y).constant
    return gap is not None and period == other and (gap % period if period else gap) == 0


def dependences(found: Sequence[Reference], ranges: Ranges) -> Iterator[Dependence]:
    """Those from one point to a later one."""
    for source, sink, gap in conflicts(found, found, ranges):
        if _is_earlier(sink, source, ranges):
            continue
        for vector in itertools.product(*([None] if own is None else own for own in gap)):
            for distance in _forward(vector):
                yield Dependence(source, sink, distance)


def _is_earlier(sink: Reference, source: Reference, ranges: Ranges) -> bool:
    """As a store to `x[i]` is, than any load of the same element as `x[j]` with `j < i`."""
    for x, y in zip(source.subscripts, sink.subscripts):
        rest = ops.affine(y) - sink.point[0]
        if not ranges.varies(rest) and (x < source.point[0] + rest) is ops.TRUE:
            return True
    return False


def _forward(vector: tuple[int | None, ...]) -> Iterator[Distance]:
    for position, gap in enumerate(vector):
        rest = (Direction.ANY if own is None else own for own in vector[position + 1 :])
        if gap is None or gap > 0:
            yield (*[0] * position, gap or Direction.FORWARD, *rest)
        if gap:
            return


def distances(nest: Sequence[st.For]) -> set[Distance]:
    """Between the iterations of nested loops, within one iteration of all the loops around them."""
    found = references(nest[0].body, [loop.index for loop in nest], [nest[0].index])
    vectors = {own.distance for own in dependences(found, Ranges(nest[0]))}
    return {own for own in vectors if not _carries_nothing(nest[carrier(own)])}


def _carries_nothing(loop: st.For) -> bool:
    return loop.independent and not loop.reductions


def carrier(distance: Distance) -> int:
    """The position of the loop that carries it."""
    return next(position for position, own in enumerate(distance) if own != 0)


def never_backward(gap: int | Direction) -> bool:
    return gap is Direction.FORWARD or (isinstance(gap, int) and gap >= 0)


def may_raise(body: st.Body) -> bool:
    return any(map(is_check, walk_usual(body)))
