"""Which variables are still needed after each statement, for each way of leaving it."""

from __future__ import annotations

import ast
import enum
from collections.abc import Mapping
from typing import TypeAlias

from anfjit.passes.parse.scopes import NOTHING, Names, own_nodes, walk


class Outcome(enum.IntEnum):
    """How a statement ends. A loop goes on while its body's outcome is below BREAK."""

    NEXT = 0
    CONTINUE = 1
    BREAK = 2
    DONE = 3  # the test of a `while` failed
    RETURN = 4


Live: TypeAlias = Mapping[Outcome, Names]


def used(*trees: ast.AST | None) -> Names:
    names = set()
    for node in (node for tree in trees if tree is not None for node in walk(tree)):
        if isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Store):
            names.add(node.id)
        elif isinstance(node, ast.AugAssign) and isinstance(node.target, ast.Name):
            names.add(node.target.id)
    return frozenset(names)


def _always_bound(target: ast.expr) -> Names:
    if isinstance(target, ast.Starred):
        return _always_bound(target.value)
    if isinstance(target, ast.Tuple | ast.List):
        return NOTHING.union(*map(_always_bound, target.elts))
    return frozenset({target.id}) if isinstance(target, ast.Name) else NOTHING


def is_endless(loop: ast.While) -> bool:
    return isinstance(loop.test, ast.Constant) and bool(loop.test.value)


class Liveness:
    """`after` a statement; `inside` a loop, at the end of its body; `on_error` in a `try`."""

    def __init__(self, body: list[ast.stmt]) -> None:
        self.after: dict[ast.stmt, Live] = {}
        self.inside: dict[ast.stmt, Live] = {}
        self.on_error: dict[ast.stmt, Names] = {}
        self.on_unwind: dict[ast.stmt, Names] = {}  # where `finally` starts
        self.at_start = self._block(body, dict.fromkeys(Outcome, NOTHING))

    def _block(self, body: list[ast.stmt], live: Live) -> Names:
        names = live[Outcome.NEXT]
        for statement in reversed(body):
            self.after[statement] = {**live, Outcome.NEXT: names}
            names = self._before(statement, self.after[statement])
        return names

    def _before(self, statement: ast.stmt, live: Live) -> Names:
        after = live[Outcome.NEXT]
        match statement:
            case ast.If(test=test, body=body, orelse=orelse):
                return used(test) | self._block(body, live) | self._block(orelse, live)
            case ast.While() | ast.For():
                return self._loop(statement, live)
            case ast.Try():
                return self._try(statement, live)
            case ast.With(items=items, body=body):  # which may swallow an exception
                return after | used(*items) | self._block(body, live)
            case ast.Break():
                return live[Outcome.BREAK]
            case ast.Continue():
                return live[Outcome.CONTINUE]
            case ast.Return():
                return live[Outcome.RETURN] | used(statement)
            case ast.Raise():
                return used(statement)
            case ast.Match() | ast.TryStar():  # any way out may be taken inside
                return used(statement).union(*live.values())
            case ast.Assign(targets=targets):
                return after.difference(*map(_always_bound, targets)) | used(statement)
        return after | used(statement)

    def _loop(self, loop: ast.While | ast.For, live: Live) -> Names:
        done = self._block(loop.orelse, live)
        if isinstance(loop, ast.For):
            head, bound = done | used(loop.target), _always_bound(loop.target)
        else:
            head, bound = NOTHING if is_endless(loop) else done | used(loop.test), NOTHING
        for _ in range(2):  # the second round sees what the first found live at the head
            self.inside[loop] = {
                Outcome.NEXT: head,
                Outcome.CONTINUE: head,
                Outcome.BREAK: live[Outcome.NEXT],
                Outcome.DONE: done,
                Outcome.RETURN: live[Outcome.RETURN],
            }
            if (grown := head | self._block(loop.body, self.inside[loop]) - bound) == head:
                break
            head = grown
        return head | used(loop.iter) if isinstance(loop, ast.For) else head

    def _try(self, statement: ast.Try, live: Live) -> Names:
        unwinding = NOTHING
        if statement.finalbody:
            anything = {**live, Outcome.NEXT: NOTHING.union(*live.values())}
            unwinding = self._block(statement.finalbody, anything)
            nodes = own_nodes(statement.finalbody)
            if not any(isinstance(node, ast.Break | ast.Continue | ast.Return) for node in nodes):
                unwinding &= used(*statement.finalbody)  # after it, only the exception goes on
            live = {outcome: names | unwinding for outcome, names in live.items()}
        self.inside[statement], self.on_unwind[statement] = live, unwinding
        self.on_error[statement] = NOTHING.union(
            *(self._block(clause.body, live) | used(clause.type) for clause in statement.handlers)
        )
        passed = {**live, Outcome.NEXT: self._block(statement.orelse, live)}
        return self._block(statement.body, passed) | self.on_error[statement] | unwinding
