"""Adds reference counting. Up to here the loop IR is written as if memory were collected.

A function owns each reference that a statement gives it, and drops it after the last statement
of that body which mentions it. A variable owns what it holds until its body ends. An exit drops
all that is owned inside the block that it leaves, so an exception leaks nothing.
"""

from __future__ import annotations

from collections import defaultdict

from anfjit.ir.loops import ops
from anfjit.ir.loops import statements as st
from anfjit.ir.loops.node import Expr, postorder, temporary
from anfjit.ir.loops.types import REF

_Owner = Expr | st.Variable
_NOTHING: frozenset[Expr] = frozenset()


def count_references(module: st.Module) -> None:
    if not module.counted:
        for function in module.functions:
            _Counter().body(function.body)
        module.counted = True


class _Counter:
    def __init__(self) -> None:
        self.owned: list[_Owner] = []
        self.owned_at: dict[st.Label, int] = {}
        self._in_expr: dict[Expr, frozenset[Expr]] = {}
        self._in_statement: dict[st.Statement, frozenset[Expr]] = {}

    def mentions(self, statement: st.Statement) -> frozenset[Expr]:
        if statement not in self._in_statement:
            known = self._in_expr
            for expr in postorder(statement.operands, known):
                own = frozenset([expr]) if expr.op == "temp" and expr.type is REF else _NOTHING
                known[expr] = own.union(*(known[arg] for arg in expr.args))
            self._in_statement[statement] = _NOTHING.union(
                *(known[expr] for expr in statement.operands),
                *(self.mentions(inner) for body in statement.bodies for inner in body),
            )
        return self._in_statement[statement]

    def body(self, body: st.Body) -> None:
        last: dict[Expr, st.Statement] = {}
        for statement in body:
            last.update((ref, statement) for ref in self.mentions(statement) if ref in last)
            if (result := statement.defines) is not None and result.type is REF:
                last[result] = statement
        dying: defaultdict[st.Statement, list[Expr]] = defaultdict(list)
        for ref, statement in last.items():
            dying[statement].append(ref)

        outer, counted = len(self.owned), []
        for statement in body:
            counted += self.statement(statement)
            if isinstance(statement, st.Exit):
                break
            for ref in dying[statement]:
                self.owned.remove(ref)
                counted.append(st.Drop(ref))
        else:
            counted += [st.Drop(variable) for variable in reversed(self.owned[outer:])]
        del self.owned[outer:]
        body[:] = counted

    def statement(self, statement: st.Statement) -> st.Body:
        match statement:
            case st.Declare(variable=variable) if variable.type is REF:
                self.owned.append(variable)
            case st.Set(variable=variable, value=value) if variable.type is REF:
                old = temporary(REF, 0)  # reading it without a count takes over the variable's
                retain = [st.Retain(value)] * (value is not ops.NO_REF)
                return [*retain, st.Get(old, variable), statement, st.Drop(old)]
            case st.Exit(label=label):
                statement.drops = tuple(reversed(self.owned[self.owned_at[label] :]))
            case st.Block(label=label):
                self.owned_at[label] = len(self.owned)
        for inner in statement.bodies:
            self.body(inner)
        result = statement.defines
        if result is None or result.type is not REF:
            return [statement]
        self.owned.append(result)
        shares = isinstance(statement, st.Get) or (
            isinstance(statement, st.Load) and not statement.takes
        )
        return [statement, st.Retain(result)] if shares else [statement]
