"""Outlines a stretch of statements as a function of its live variables.

The function gives `(how it ended, a value, *the variables that it may have assigned)`. A variable
that has no value goes in and out as UNBOUND.
"""

from __future__ import annotations

import ast
import copy
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from anfjit.ir.types.abstract import UNBOUND
from anfjit.passes.parse import intrinsics, scopes, trees
from anfjit.passes.parse.liveness import Liveness, Outcome, used
from anfjit.passes.parse.scopes import NOTHING, Names
from anfjit.passes.parse.trees import assign, call, load, placed
from anfjit.passes.split.variables import Variables, deleted, written

# How a region ends. The side exits are numbered from the last of these on.
FINISHED, RETURNED, RAISED, SIDE_EXIT = range(4)
_HIDDEN, _ERROR = "_anfjit_", ".error"
_LOOPS = (ast.For, ast.While)


@dataclass(frozen=True)
class Region:
    tree: ast.FunctionDef
    given: list[str]  # the parameters that are sure to have a value; they come first
    unsure: list[str]
    results: list[str]
    dropped: list[str]  # assigned but never read again; the host unbinds them, so none is stale
    returns: bool
    catches: bool  # it hands back an exception, since the host needs the variables even then


def hidden(purpose: str, near: ast.stmt) -> str:
    """The name of a variable of the host's own that a region may take."""
    return f"{_HIDDEN}{purpose}{near.lineno}_{near.col_offset}"


def outline(
    name: str,
    variables: Variables,
    place: list[ast.stmt],
    stretch: list[ast.stmt],
    exits: Mapping[ast.stmt, int],
    also_out: Names = NOTHING,
) -> Region | None:
    """`stretch` stands for the statements of `place`. It ends before any of the `exits`."""
    bound, after = variables.bound[place[0]], variables.live_after(place[-1], Outcome.NEXT)
    live = after.union(also_out, *(used(x) | variables.live_after(x, *Outcome) for x in exits))
    compiled = _Rewriter(exits, [], NOTHING).block(stretch)
    if (helpers := _private_functions(variables, compiled, bound)) is None:
        return None
    whole = [*helpers, *compiled]
    if any(map(_belongs_to_the_method, used(*whole) | written(whole))):
        return None
    reads = {n for n in Liveness(whole).at_start if n in variables.local or n.startswith(_HIDDEN)}
    reads -= written(helpers) - NOTHING.union(*map(scopes.rebound_inside, helpers))
    writes = (
        written(compiled) | NOTHING.union(*map(scopes.rebound_inside, helpers))
    ) & variables.local
    # What looks into the host's frame, as `DataFrame.query` does, finds a loop's running totals.
    results = sorted(writes & (live | bound if isinstance(place[0], _LOOPS) else live))
    if variables.are_watched(place, frozenset(reads), writes) or deleted(whole) & {
        *reads,
        *results,
    }:
        return None
    given = sorted(n for n in reads if n in bound or n.startswith(_HIDDEN))
    unsure = sorted(reads.difference(given))
    rewriter = _Rewriter(exits, results, frozenset(unsure))
    body = [*rewriter.block([*helpers, *stretch]), rewriter.ending(FINISHED)]
    if catches := not variables.on_error[place[0]].isdisjoint(writes):
        ending = rewriter.ending(RAISED, load(_ERROR))
        body = [
            ast.Try(body, [ast.ExceptHandler(trees.value(BaseException), _ERROR, [ending])], [], [])
        ]
    unset = [assign(result, UNBOUND) for result in results if result not in reads]
    tree = trees.function(name, [*given, *unsure], [*variables.declarations, *unset, *body])
    returns = any(isinstance(node, ast.Return) for node in scopes.own_nodes(stretch))
    dropped = sorted(writes.difference(results))
    return Region(placed(tree, place[0]), given, unsure, results, dropped, returns, catches)


def side_exits(region: ast.AST) -> Iterator[ast.stmt]:
    """Each has the place of the statement that it leaves to the host."""
    for node in ast.walk(region):
        match node:
            case ast.Return(value=ast.Tuple(elts=[ast.Constant(value=int(how)), *_])):
                yield from [node] * (how >= SIDE_EXIT)


def _belongs_to_the_method(name: str) -> bool:
    return name == "super" or (name.startswith("__") and not name.endswith("__"))


def _private_functions(
    variables: Variables, stretch: list[ast.stmt], bound: Names
) -> list[ast.stmt] | None:
    """Python makes a nested function anew in each call, so passing it in would compile anew."""
    inside = written(stretch)
    names = [name for name in variables.private if name in used(*stretch) - inside]
    for name in names:
        needed = used(variables.private[name]) - inside
        names += [other for other in variables.private if other in needed and other not in names]
    if not bound.issuperset(names):
        return None
    return sorted((variables.private[name] for name in names), key=lambda tree: tree.lineno)


class _Rewriter:
    """Copies statements. The trees of a file are shared, so they are never changed."""

    def __init__(self, exits: Mapping[ast.stmt, int], results: list[str], unsure: Names) -> None:
        self._exits, self._results, self._unsure = exits, results, unsure
        self._depth = 0  # of nested functions

    def ending(self, how: int, value: ast.expr | None = None) -> ast.stmt:
        results = (trees.Unchecked(name, ast.Load()) for name in self._results)
        items = [trees.value(how), value or trees.value(None), *results]
        return ast.Return(ast.Tuple(items, ast.Load()))

    def block(self, body: list[ast.stmt]) -> list[ast.stmt]:
        result: list[ast.stmt] = []
        for tree in body:
            if tree in self._exits:
                return [*result, placed(self.ending(self._exits[tree]), tree)]
            if isinstance(tree, ast.AugAssign) and isinstance(tree.target, ast.Name):
                if tree.target.id in self._unsure:
                    result.append(placed(ast.Expr(self._checked(tree.target)), tree))
            result.append(self._copy(tree))
        return result

    def _checked(self, name: ast.Name) -> ast.expr:
        return placed(call(intrinsics.check_bound, load(name.id), name.id), name)

    def _copy(self, tree: Any) -> Any:
        if isinstance(tree, list):
            is_block = tree and isinstance(tree[0], ast.stmt)
            return self.block(tree) if is_block else list(map(self._copy, tree))
        if isinstance(tree, ast.Name) and isinstance(tree.ctx, ast.Load):
            return self._checked(tree) if tree.id in self._unsure else tree
        if not isinstance(tree, ast.AST) or isinstance(tree, ast.Constant):
            return tree
        twin = copy.copy(tree)
        self._depth += isinstance(tree, ast.FunctionDef)
        for name, child in ast.iter_fields(tree):
            setattr(twin, name, self._copy(child))
        self._depth -= isinstance(tree, ast.FunctionDef)
        if isinstance(twin, ast.Return) and not self._depth:
            return placed(self.ending(RETURNED, twin.value), twin)
        return twin
