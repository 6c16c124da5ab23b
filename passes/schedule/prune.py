"""Removes statements whose results nothing needs, and those that follow an exit."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Container

from anfjit.ir.loops import statements as st
from anfjit.ir.loops.node import Expr, postorder
from anfjit.ir.loops.opcodes import Op
from anfjit.ir.loops.types import REF

_STRUCTURES = (st.If, st.For, st.Block, st.ColdBlock)


def prune(module: st.Module) -> None:
    for function in module.functions:
        # A reference in a variable may be there only to keep its object alive.
        declared = (s.variable for s in st.walk(function.body) if isinstance(s, st.Declare))
        prune_body(function.body, {function.output, *(v for v in declared if v.type is REF)})


def prune_body(whole: st.Body, kept: Container[st.Variable]) -> None:
    for body in st.all_bodies(whole):
        exits = [position for position, s in enumerate(body) if isinstance(s, st.Exit)]
        del body[exits[0] + 1 if exits else len(body) :]

    parent: dict[st.Statement, st.Statement] = {}
    providers: defaultdict[object, list[st.Statement]] = defaultdict(list)
    pending: list[st.Statement] = []
    for statement in st.walk(whole):
        parent.update((inner, statement) for body in statement.bodies for inner in body)
        providers[statement.defines].append(statement)
        if isinstance(statement, st.Declare | st.Set):
            providers[statement.variable].append(statement)
            if statement.variable in kept:
                pending.append(statement)
        elif not isinstance(statement, (*_STRUCTURES, st.Get, st.Stack, st.Load)) or (
            isinstance(statement, st.Load) and statement.takes and statement.result.type is REF
        ):
            pending.append(statement)

    needed: set[st.Statement] = set()
    seen: set[Expr] = set()
    while pending:
        statement = pending.pop()
        if statement in needed:
            continue
        needed.add(statement)
        if statement in parent:
            pending.append(parent[statement])
        if isinstance(statement, st.Get):
            pending += providers.pop(statement.variable, ())
        elif isinstance(statement, st.For):
            for reduction in statement.reductions:
                pending += providers.pop(reduction.variable, ())
        for expr in list(postorder(statement.operands, seen)):
            seen.add(expr)
            if expr.op is Op.TEMP:
                pending += providers.get(expr, ())
    for body in st.all_bodies(whole):
        body[:] = [statement for statement in body if statement in needed]
