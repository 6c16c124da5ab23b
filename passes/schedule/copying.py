"""Copies loop IR, with fresh temporaries, variables and labels."""

from __future__ import annotations

import copy
from collections import Counter
from collections.abc import Container, Iterator
from dataclasses import replace

from anfjit.ir.loops import statements as st
from anfjit.ir.loops.node import Expr, Substitution, temporary
from anfjit.ir.loops.types import REF


def walk_usual(body: st.Body) -> Iterator[st.Statement]:
    """As `walk`, but not into what runs rarely, nor into bookkeeping."""
    pending = body[::-1]
    while pending:
        statement = pending.pop()
        yield statement
        if not is_check(statement) and not isinstance(statement, st.ColdBlock):
            for inner in reversed(statement.bodies):
                pending.extend(inner[::-1])


def is_check(statement: st.Statement) -> bool:
    return isinstance(statement, st.If) and statement.rare and not statement.otherwise


class Copier:
    """Leaves out the `dropped` statements. A variable that is then set only once is its value,
    if it `forwards`. For that each call of `copy` must get all the uses of what it declares."""

    def __init__(self, dropped: Container[st.Statement] = (), forwards: bool = True) -> None:
        self.dropped, self.forwards = dropped, forwards
        self.expr = Substitution({})
        self.renamed: dict[object, object] = {}
        self._values: dict[st.Variable, Expr] = {}
        self._sets: Counter[st.Variable] = Counter()

    def copy(self, body: st.Body) -> st.Body:
        pending = list(body) if self.forwards else []
        for statement in pending:
            if statement not in self.dropped:
                pending += [inner for nested in statement.bodies for inner in nested]
                if isinstance(statement, st.Set):
                    self._sets[statement.variable] += 1
        return self._body(body)

    def _body(self, body: st.Body) -> st.Body:
        declared = {s.variable for s in body if isinstance(s, st.Declare)}
        copied: st.Body = []
        for statement in body:
            match statement:
                case _ if statement in self.dropped:
                    pass
                case st.Set(variable=v) if (
                    v in declared and self._sets[v] == 1 and v.type is not REF
                ):
                    self._values[v] = self.expr(statement.value)
                case st.Get(variable=variable) if variable in self._values:
                    self.expr.done[statement.result] = self._values[variable]
                case _:
                    copied += self._statement(statement)
        return copied

    def fresh(self, old: Expr) -> Expr:
        new = self.expr.done[old] = temporary(old.type, old.depth, (old.lo, old.hi))
        new.value = old.value and tuple(map(self.expr, old.value))
        return new

    def _statement(self, old: st.Statement) -> st.Body:
        new = copy.copy(old)
        new.rewrite(self.expr)
        if isinstance(new, st.If) and new.test.is_const:
            return self._body(new.then if new.test.value else new.otherwise)
        if isinstance(new, st.Declare):
            self.renamed[new.variable] = copy.copy(new.variable)
        elif isinstance(new, st.Block):
            self.renamed[new.label] = st.Label()
        elif isinstance(new, st.For):
            new.index = self.fresh(new.index)
            new.reductions = tuple(
                replace(r, variable=self.renamed.get(r.variable, r.variable))  # type: ignore[arg-type]
                for r in new.reductions
            )
        for name in ("variable", "label"):
            if (found := self.renamed.get(getattr(new, name, None))) is not None:
                setattr(new, name, found)
        if new.defines is not None:
            new.result = self.fresh(new.defines)  # type: ignore[attr-defined]
        for name in new.BODIES:
            setattr(new, name, self._body(getattr(new, name)))
        return [new]


def read_ahead(loop: st.For) -> st.Body:
    """Takes out the reads of variables that the loop never sets, which other threads cannot see."""
    inside = list(walk_usual(loop.body))
    changing = {s.variable for s in inside if isinstance(s, st.Declare | st.Set)}
    reads: st.Body = [s for s in inside if isinstance(s, st.Get) and s.variable not in changing]
    for body in st.all_bodies(loop.body):
        body[:] = [statement for statement in body if statement not in reads]
    return reads
