"""The variables that a loop hands from iteration to iteration only to add to them, or as flags."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass

from anfjit.ir.loops import linear, ops
from anfjit.ir.loops import statements as st
from anfjit.ir.loops.builder import Builder
from anfjit.ir.loops.node import Expr, Substitution, postorder
from anfjit.ir.loops.opcodes import Op
from anfjit.ir.loops.types import BOOL, U8, Type
from anfjit.passes.schedule.copying import walk_usual
from anfjit.passes.schedule.dependence import MissedOptimization

_CARRIED = "a variable carries a value from one iteration to the next"


@dataclass(frozen=True)
class Accumulator:
    """A sum; or, with a `flag`, a variable that is left alone or set to that constant.

    Under `fastmath`, a sum or product of floats is `relaxed`: that is its ADD or MUL.
    """

    variable: st.Variable
    flag: Expr | None
    relaxed: Op | None = None

    @property
    def keeps_order(self) -> bool:
        return self.variable.type.kind == "f" and self.relaxed is None

    @property
    def neutral(self) -> Expr:
        kind = self.variable.type
        if self.flag is not None:
            return self.flag ^ 1
        if self.relaxed is Op.MUL:
            return ops.const(1, kind)
        return ops.const(-0.0 if kind.kind == "f" else 0, kind)

    def combine(self, total: Expr, term: Expr) -> Expr:
        """`term` is what one iteration leaves in the variable if it finds `neutral` there."""
        if self.relaxed is not None:
            return ops.relaxed(self.relaxed, total, term)
        return (
            total + term if self.flag is None else ops.select(term.eq(self.flag), self.flag, total)
        )


def accumulators(loop: st.For) -> list[Accumulator]:
    """Adding the terms of the iterations in order then gives every bit of the loop's own result."""
    statements = [s for s in walk_usual(loop.body) if not isinstance(s, st.ColdBlock)]
    own = {s.variable for s in statements if isinstance(s, st.Declare)}
    shared = dict.fromkeys(
        s.variable for s in statements if isinstance(s, st.Set) and s.variable not in own
    )
    return [_latch(loop, x) or _Web(loop, x, own).accumulator() for x in shared]


def _latch(loop: st.For, variable: st.Variable) -> Accumulator | None:
    """A bit that stays as it is once it has one value: the tag of a sum that starts as `0.0`."""
    uses = [s for s in st.walk(loop.body) if getattr(s, "variable", None) is variable]
    match uses:
        case [st.Get() as get, st.Set() as put] if variable.bounds == (0, 1) and put in loop.body:
            others = (x for s in st.walk(loop.body) if s is not put for x in s.operands)
            for flag in () if get.result in postorder(others) else (ops.ZERO, ops.ONE):
                if Substitution({get.result: flag})(put.value) is flag:
                    return Accumulator(variable, flag)
    return None


class _Web:
    """The variables and values that hold one accumulator at some point of an iteration."""

    def __init__(self, loop: st.For, variable: st.Variable, own: set[st.Variable]) -> None:
        self.loop, self.variable = loop, variable
        self.statements = list(st.walk(loop.body))
        self.variables = {variable}
        self.values: set[Expr] = set()
        self.flags: set[Expr] = set()
        self.additions: set[Expr] = set()
        sets = defaultdict(list)
        for statement in self.statements:
            if isinstance(statement, st.Set):
                sets[statement.variable].append(statement.value)
        self.sources = {s.result: s.variable for s in self.statements if isinstance(s, st.Get)}
        self.reaches = self._reaches(sets)
        pending = [variable]
        for current in pending:
            for value in sets[current]:
                for source in self._follow(value):
                    if source not in self.variables:
                        if source not in own:
                            raise MissedOptimization(_CARRIED)
                        self.variables.add(source)
                        pending.append(source)

    def _reaches(self, sets: dict[st.Variable, list[Expr]]) -> set[object]:
        """All that is computed from the variable."""
        found: set[object] = {self.variable}
        exprs = list(postorder(value for values in sets.values() for value in values))
        while True:
            count = len(found)
            for expr in exprs:
                if self.sources.get(expr) in found or not found.isdisjoint(expr.args):
                    found.add(expr)
            found.update(v for v, values in sets.items() if not found.isdisjoint(values))
            if len(found) == count:
                return found

    def _follow(self, value: Expr) -> list[st.Variable]:
        """The variables from which a new value of the accumulator comes."""
        if value.is_const:
            self.flags.add(value)
            return []
        self.values.add(value)
        if value in self.sources:
            return [self.sources[value]]
        inside = [arg for arg in value.args if arg in self.reaches]
        if value.op is Op.SELECT and value.args[0] not in inside:
            return self._follow(value.args[1]) + self._follow(value.args[2])
        is_added = len(inside) == 1 and (
            value.op is Op.ADD
            or (value.op is Op.MUL and value.value == ops.RELAXED)
            or (value.op is Op.SUB and inside[0] is value.args[0])
            or (value.op is Op.SUM and linear.form_of(value)[0][inside[0]] == 1)
        )
        if not is_added:
            raise MissedOptimization(_CARRIED)
        self.additions.add(value)
        return self._follow(inside[0])

    def accumulator(self) -> Accumulator:
        held = {
            value for value, source in self.sources.items() if source in self.variables
        } | self.values
        for statement in self.statements:
            if not (isinstance(statement, st.Set) and statement.variable in self.variables):
                if not held.isdisjoint(postorder(statement.operands)):
                    raise MissedOptimization(_CARRIED)
        if self.flags:
            if self.additions or len(self.flags) > 1 or self.variable.type.kind not in "bi":
                raise MissedOptimization(_CARRIED)
            return Accumulator(self.variable, next(iter(self.flags)))
        steps = {Op.MUL if step.op is Op.MUL else Op.ADD for step in self.additions}
        if len(steps) == 1 and all(step.value == ops.RELAXED for step in self.additions):
            return Accumulator(self.variable, None, steps.pop())
        if Op.MUL in steps:
            raise MissedOptimization(_CARRIED)
        if self.variable.type.kind == "f" and self._most_additions(self.loop.body) > 1:
            raise MissedOptimization(
                "its iterations add to one float several times, and the order must stay"
            )
        if self.variable.type.kind not in "iuf":
            raise MissedOptimization(_CARRIED)
        return Accumulator(self.variable, None)

    def _most_additions(self, body: st.Body) -> int:
        def depth(value: Expr) -> int:
            inside = (depth(arg) for arg in value.args if arg in self.values)
            return (value in self.additions) + max(inside, default=0)

        total = 0
        for statement in body:
            if isinstance(statement, st.Set) and statement.variable in self.variables:
                total += depth(statement.value)
            inner = max(map(self._most_additions, statement.bodies), default=0)
            total += 2 * inner if isinstance(statement, st.For | st.Loop) else inner
        return total


def leaving_term(body: st.Body, total: Accumulator, buffer: Expr, position: Expr) -> st.Body:
    """`body` with a variable of its own for the total, whose term it leaves in the buffer."""
    b, own = Builder.scratch(), st.Variable(total.variable.type)
    for statement in st.walk(body):
        if isinstance(statement, st.Get | st.Set) and statement.variable is total.variable:
            statement.variable = own
    b.emit(st.Declare(own))
    b.set(own, total.neutral)
    b.bodies[-1] += body
    b.store(ops.offset(buffer, position * own.type.size), ops.convert(b.get(own), _stored(total)))
    return b.function.body


def add_terms(b: Builder, totals: list[Accumulator], buffers: list[Expr], count: Expr) -> None:
    with b.count(0, count) as position:
        for total, buffer in zip(totals, buffers, strict=True):
            kind = total.variable.type
            term = b.load(_stored(total), ops.offset(buffer, position * kind.size))
            b.set(total.variable, total.combine(b.get(total.variable), ops.convert(term, kind)))


def _stored(total: Accumulator) -> Type:
    return U8 if total.variable.type is BOOL else total.variable.type
