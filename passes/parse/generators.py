"""Rewrites a generator as a closure that runs on to the next `yield` each time it is called.

The generator's variables become the closure's cells. To resume, the closure walks down to the
`yield` where it stopped, skipping the statements on the way; so its control flow stays structured.
"""

from __future__ import annotations

import ast
from collections.abc import Callable

from anfjit.ir.errors import CompileError
from anfjit.passes.parse import intrinsics, scopes, trees
from anfjit.passes.parse.trees import all_of, any_of, assign, call, compare, load, placed, when

RESUME = "resume."
_STATE, _SEEKING, _ITEM, _CURRENT = ".state", ".seeking", ".item", "item."
_FINISHED, RUNNING = -1, -2  # any other state is the number of a `yield`, or 0 at the start


def is_generator(body: list[ast.stmt]) -> bool:
    return any(isinstance(node, ast.Yield | ast.YieldFrom) for node in scopes.own_nodes(body))


def from_expression(tree: ast.GeneratorExp) -> ast.FunctionDef:
    """The function that a generator expression stands for. It takes the outermost cursor."""
    body: list[ast.stmt] = [ast.Expr(ast.Yield(tree.elt))]
    for clause in reversed(tree.generators):
        body = [when(all_of(clause.ifs), body)] if clause.ifs else body
        items = load(".cursor") if clause is tree.generators[0] else clause.iter
        body = [placed(ast.For(clause.target, items, body, []), clause.target)]
    return placed(trees.function("<genexpr>", [".cursor"], body), tree)


def as_closure(
    body: list[ast.stmt], parameters: list[str], refuse: Callable[[ast.AST, str], CompileError]
) -> list[ast.stmt]:
    steps = _Rewriter(refuse).block(body)
    outer = scopes.declared(body, ast.Nonlocal) | scopes.declared(body, ast.Global)
    own = sorted((scopes.assigned(steps) | {_STATE, _ITEM}) - {_SEEKING} - outer)
    resume = [
        ast.Nonlocal(own),
        assign(_SEEKING, load(_STATE)),
        ast.Expr(call(intrinsics.check_resumable, load(_SEEKING))),
        when(compare(load(_SEEKING), ast.Lt, 0), [ast.Return(trees.value(False))]),
        assign(_STATE, RUNNING),  # which it stays if the body raises
        *steps,
        *_finish(),
    ]
    result = [
        *(ast.AnnAssign(trees.store(n), trees.value(None), None, 1) for n in own),
        assign(_STATE, 0),
        trees.function(RESUME, [], resume),
        trees.function(_CURRENT, [], [ast.Return(load(_ITEM))]),
        ast.Return(call(intrinsics.generator, load(RESUME), load(_CURRENT))),
    ]
    return [placed(statement, body[0]) for statement in result]


def _finish() -> list[ast.stmt]:
    return [assign(_STATE, _FINISHED), ast.Return(trees.value(False))]


class _Returns(ast.NodeTransformer):
    """A generator's `return` reports that there is no item."""

    def visit_Return(self, node: ast.Return) -> list[ast.stmt]:
        effects = [ast.Expr(node.value)] if node.value else []
        return [placed(s, node) for s in (*effects, *_finish())]

    def visit_FunctionDef(self, node: ast.FunctionDef) -> ast.AST:
        return node


class _Rewriter:
    """Yields are numbered from 1 in source order. `_SEEKING` is 0 once the right one is found."""

    def __init__(self, refuse: Callable[[ast.AST, str], CompileError]) -> None:
        self.refuse = refuse
        self.count = 0

    def block(self, body: list[ast.stmt]) -> list[ast.stmt]:
        running = compare(load(_SEEKING), ast.Eq, 0)
        result: list[ast.stmt] = []
        plain: list[ast.stmt] | None = None
        for tree in body:
            if is_generator([tree]):
                before = self.count
                steps = self.statement(tree, running)
                result.append(placed(when(any_of([running, self.since(before)]), steps), tree))
                plain = None
            else:
                if plain is None:
                    result.append(placed(when(running, plain := []), tree))
                plain += _Returns().visit(ast.Module([tree], [])).body
        return result

    def since(self, before: int) -> ast.expr:
        """Whether the yield that is sought is one of those numbered after `before`, up to now."""
        seeking = load(_SEEKING)
        return all_of([compare(seeking, ast.Gt, before), compare(seeking, ast.LtE, self.count)])

    def part(self, body: list[ast.stmt]) -> tuple[list[ast.stmt], ast.expr]:
        before = self.count
        return self.block(body), self.since(before)

    def statement(self, tree: ast.stmt, running: ast.expr) -> list[ast.stmt]:
        match tree:
            case ast.Expr(value=ast.Yield(value=item)) if not is_generator([item] if item else []):  # type: ignore[list-item]
                self.count += 1
                pause = [assign(_ITEM, item), assign(_STATE, self.count)]
                return [when(running, [*pause, ast.Return(trees.value(True))]), assign(_SEEKING, 0)]
            case ast.Expr(value=ast.YieldFrom(value=items)):
                name = trees.hidden("each", tree)
                loop = ast.For(trees.store(name), items, [ast.Expr(ast.Yield(load(name)))], [])
                return self.statement(placed(loop, tree), running)
            case ast.If(test=test, body=body, orelse=orelse) if not is_generator([test]):  # type: ignore[list-item]
                then, inside = self.part(body)
                return [when(ast.IfExp(running, test, inside), then, self.block(orelse))]
            case ast.While(test=test, body=body, orelse=orelse) if not is_generator([test]):  # type: ignore[list-item]
                steps, inside = self.part(body)
                return [ast.While(ast.IfExp(running, test, inside), steps, self.block(orelse))]
            case ast.For(iter=items) if not is_generator([items]):  # type: ignore[list-item]
                return self.loop(tree, running)
            case ast.Try(body=body, handlers=handlers, orelse=[], finalbody=[]):
                if not is_generator(handlers):  # type: ignore[arg-type]
                    clauses = [_Returns().visit(handler) for handler in handlers]
                    return [ast.Try(self.block(body), clauses, [], [])]
        raise self.refuse(tree, "a `yield` whose value is used, or one under `finally` or `with`")

    def loop(self, tree: ast.For, running: ast.expr) -> list[ast.stmt]:
        cursor, position = trees.hidden("cursor", tree), trees.hidden("position", tree)
        is_started = isinstance(tree.iter, ast.Name) and tree.iter.id == ".cursor"
        cursor = ".cursor" if is_started else cursor
        item = call(intrinsics.item_at, load(cursor), load(position))
        onward = call(intrinsics.successor, load(position))
        step = [
            placed(s, tree) for s in (ast.Assign([tree.target], item), assign(position, onward))
        ]
        test = call(intrinsics.has_more, load(cursor), load(position))
        loop = placed(ast.While(test, step + tree.body, tree.orelse), tree)
        start = [assign(cursor, call(intrinsics.cursor, tree.iter)), assign(position, 0)]
        return [when(running, start[is_started:]), *self.statement(loop, running)]
