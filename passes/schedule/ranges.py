"""Bounds on integers over all the iterations of a loop nest, as expressions known ahead of it."""

from __future__ import annotations

from anfjit.ir.loops import linear, ops
from anfjit.ir.loops import statements as st
from anfjit.ir.loops.node import Expr, postorder
from anfjit.ir.loops.opcodes import Op
from anfjit.ir.loops.types import I64, U64

# With the parts of a bound held within these, computing it cannot wrap.
_TERM, _COEFFICIENT, _FACTOR = 2**50, 2**8, 2**29


class Unbounded(Exception):
    pass


class Ranges:
    def __init__(self, loop: st.For) -> None:
        self._varies = dict.fromkeys(st.defined_in(loop.body) | {loop.index}, True)
        self._guards: list[Expr] = []

    def varies(self, root: Expr) -> bool:
        known = self._varies
        if root not in known:
            for expr in postorder([root], known):
                known[expr] = any(known[arg] for arg in expr.args)
        return known[root]

    def at_most(self, a: Expr, b: Expr, gap: int = 0) -> Expr:
        """A test, ahead of the loop, that `a + gap <= b` throughout it. Raises `Unbounded`."""
        self._guards = []
        form = linear.combine(linear.form_of(a), linear.form_of(b), -1)
        return self._not_above(self._extreme(form, True), -gap)

    def exceeds(self, high: Expr, low: Expr, gap: Expr) -> Expr:
        """Likewise that the most of `high`, plus `gap`, is at most the least of `low`."""
        self._guards = []
        top, bottom = (
            self._extreme(linear.form_of(high), True),
            self._extreme(linear.form_of(low), False),
        )
        return self._not_above(top - bottom + self._extreme(linear.form_of(gap), True), 0)

    def span(self, offsets: list[tuple[Expr, int]]) -> tuple[Expr, Expr, Expr]:
        """Where accesses of these sizes start and end in all, and a test that this holds."""
        self._guards = []
        low = [self._extreme(linear.form_of(offset), False) for offset, _ in offsets]
        high = [self._extreme(linear.form_of(offset), True) + size for offset, size in offsets]
        return (
            _outermost(low, False),
            _outermost(high, True),
            ops.all_of(dict.fromkeys(self._guards)),
        )

    def _not_above(self, value: Expr, limit: int) -> Expr:
        if value.is_const:
            return ops.const(value.value <= limit, ops.TRUE.type)
        return ops.all_of([value <= limit, *dict.fromkeys(self._guards)])

    def _limited(self, value: Expr, limit: int) -> Expr:
        if value.is_const and abs(value.value) > limit:
            raise Unbounded
        self._guards += [value >= -limit, value <= limit]
        return value

    def _extreme(self, form: linear.Form, highest: bool) -> Expr:
        """Inner indices give way to their limits first, which keeps what they have in common."""
        if abs(form[1]) > 2**63:
            raise Unbounded
        while moving := [term for term in form[0] if self.varies(term)]:
            term = max(moving, key=lambda term: term.serial)
            coefficient = form[0][term]
            limit = self._limit(term, highest == (coefficient > 0))
            form = linear.combine(form, ({term: 1}, 0), -coefficient)
            form = linear.combine(form, linear.form_of(limit), coefficient)
        if len(form[0]) > ops.MAX_TERMS or (form[0] and abs(form[1]) > 2**58):
            raise Unbounded
        total = ops.const(max(min(form[1], 2**62), -(2**62)))
        for term, coefficient in form[0].items():
            if abs(coefficient) > _FACTOR:
                raise Unbounded
            total += (
                self._limited(term, _TERM if abs(coefficient) <= _COEFFICIENT else _FACTOR)
                * coefficient
            )
        return total

    def _limit(self, term: Expr, highest: bool) -> Expr:
        """One step towards a bound: it may still vary, but only with what was defined earlier."""

        def bound(expr: Expr, upper: bool = highest) -> Expr:
            return self._extreme(linear.form_of(expr), upper)

        static, args = term.hi if highest else term.lo, term.args
        match term.op:
            case Op.TEMP if term.value is not None:
                return term.value[1] - 1 if highest else term.value[0]
            case Op.ASSUME if not 0 < abs(static) < _FACTOR:
                try:
                    return bound(args[0])
                except Unbounded:
                    pass
            case Op.ADD | Op.SUB if term.type is I64:
                other = bound(args[1], highest == (term.op is Op.ADD))
                return bound(args[0]) + other if term.op is Op.ADD else bound(args[0]) - other
            case Op.MUL if term.type is I64:
                return self._product(args[0], args[1], highest)
            case Op.MIN | Op.MAX if (term.op is Op.MIN) == highest:
                found = []
                for arg in args:  # either operand is a bound
                    try:
                        found.append(bound(arg))
                    except Unbounded:
                        continue
                if found:
                    return _outermost(found, not highest)
            case Op.MIN | Op.MAX:
                return _outermost([bound(arg) for arg in args], highest)
            case Op.REM if term.lo >= 0 and highest and args[1].lo >= 0:
                return ops.maximum(bound(args[1]) - 1, 0)
            case Op.QUOT if (args[1].constant or 0) > 0:
                return ops.quotient(bound(args[0]), args[1])
        if abs(static) >= _FACTOR:
            raise Unbounded
        return ops.const(static)

    def _product(self, a: Expr, b: Expr, highest: bool) -> Expr:
        def ends(factor: Expr) -> list[Expr]:
            found = (self._extreme(linear.form_of(factor), upper) for upper in (False, True))
            return [self._limited(end, _FACTOR) for end in dict.fromkeys(found)]

        a, b = (b, a) if self.varies(a) else (a, b)
        if not self.varies(a) and a.lo >= 0:
            end = self._limited(self._extreme(linear.form_of(b), highest), _FACTOR)
            return distributed(self._limited(a, _FACTOR), end)
        return _outermost([distributed(x, y) for x in ends(a) for y in ends(b)], highest)

    def never(self, test: Expr, holds: bool = True) -> Expr:
        """A test, ahead of the loop, that `test` never `holds` in it. Raises `Unbounded`."""
        if not self.varies(test):
            return ~test if holds else test
        args = test.args
        match test.op:
            case Op.NOT:
                return self.never(args[0], not holds)
            case Op.OR | Op.AND if (test.op is Op.OR) == holds:
                return self.never(args[0], holds) & self.never(args[1], holds)
            case Op.LE if args[0].type is U64 and holds:  # an index against an extent
                extent, index = map(_signed, args)
                return self.at_most(ops.ZERO, index) & self.at_most(index, extent, 1)
            case Op.LT | Op.LE if args[0].type is I64:
                low, high = args[::-1] if holds else args
                return self._ordered(low, high, int((test.op is Op.LE) == holds))
            case Op.EQ if args[0].type is I64 and holds:
                return self.at_most(args[0], args[1], 1) | self.at_most(args[1], args[0], 1)
            case Op.OVERFLOWS if holds and args[0].type is I64:
                limit = 2**31 if test.value is Op.MUL else 2**57
                return ops.all_of(
                    self.at_most(ops.const(-limit), x) & self.at_most(x, ops.const(limit))
                    for x in args
                )
        raise Unbounded

    def _ordered(self, low: Expr, high: Expr, gap: int) -> Expr:
        for fixed in (low, high):  # a limit of the type itself is too large to compute with
            if abs(fixed.constant or 0) > 2**57:
                clamped = ops.const(2**57 if fixed.value > 0 else -(2**57))
                if (fixed is high) != (fixed.value > 0):
                    raise Unbounded
                low, high = (clamped, high) if fixed is low else (low, clamped)
        return self.at_most(low, high, gap)


def _signed(value: Expr) -> Expr:
    if value.is_const and value.value <= I64.highest:
        return ops.const(value.value)
    if value.op is Op.CONVERT and value.args[0].type is I64:
        return value.args[0]
    raise Unbounded


def distributed(a: Expr, b: Expr) -> Expr:
    """`a * b` term by term, so that equal products cancel."""
    (left, j), (right, k) = linear.form_of(a), linear.form_of(b)
    if len(left) * len(right) > 4:
        return a * b
    terms = [x * y * (m * n) for x, m in left.items() for y, n in right.items()]
    return sum(terms, a * k + (b - k) * j)


def _outermost(values: list[Expr], highest: bool) -> Expr:
    """Of those that differ only by a constant, one is enough."""
    best: dict[Expr, Expr] = {}
    for value in values:
        key = value - linear.form_of(value)[1]
        if key not in best or ((value - best[key]).value > 0) == highest:
            best[key] = value
    found = list(best.values())
    for other in found[1:]:
        found[0] = ops.maximum(found[0], other) if highest else ops.minimum(found[0], other)
    return found[0]
