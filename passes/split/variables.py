"""What a function's variables do around each statement, as far as cutting it there needs."""

from __future__ import annotations

import ast
import re
from collections import Counter
from collections.abc import Iterable, Iterator

from anfjit.passes.parse import scopes
from anfjit.passes.parse.liveness import Liveness, Outcome, used
from anfjit.passes.parse.scopes import NOTHING, Names


def _bindings(trees: list[ast.stmt]) -> Iterator[str]:
    """A name for each place that binds one, in the statements that the parser refuses too."""
    yield from (name for name, _ in scopes.bindings(trees))
    for node in scopes.own_nodes(trees):
        match node:
            case ast.alias(name=name, asname=alias):
                yield alias or name.partition(".")[0]
            case (
                ast.ClassDef(name=name)
                | ast.AsyncFunctionDef(name=name)
                | ast.MatchAs(name=str(name))
                | ast.MatchStar(name=str(name))
                | ast.MatchMapping(rest=str(name))
            ):
                yield name


def written(trees: list[ast.stmt]) -> Names:
    """What the statements may bind, themselves or through functions that they define."""
    return frozenset(_bindings(trees)).union(*map(scopes.rebound_inside, trees))


def deleted(trees: Iterable[ast.AST]) -> Names:
    return frozenset(
        node.id if isinstance(node, ast.Name) else node.name or ""
        for tree in trees
        for node in scopes.walk(tree)
        if isinstance(node, ast.ExceptHandler)
        or (isinstance(node, ast.Name) and isinstance(node.ctx, ast.Del))
    )


class Variables:
    """A *private* function is a nested one that is only ever called by name, so a region may have
    a copy of it. Any other nested scope may look at the variables that it captures at any time."""

    def __init__(self, tree: ast.FunctionDef, is_builtin: scopes.IsBuiltin) -> None:
        body, parameters = tree.body, scopes.parameter_names(tree.args)
        self.declarations = [
            x for x in scopes.own_nodes(body) if isinstance(x, ast.Global | ast.Nonlocal)
        ]
        outer = {name for declaration in self.declarations for name in declaration.names}
        counts = Counter([*parameters, *_bindings(body)])
        self.local = frozenset(counts) - outer
        self._deleted, self._liveness = deleted(body), Liveness(body)
        self._scopes = [
            *scopes.lasting_functions(body, is_builtin),
            *(
                x
                for x in scopes.own_nodes(body)
                if isinstance(x, ast.ClassDef | ast.AsyncFunctionDef)
            ),
        ]
        self.private = self._private_functions(tree, {n for n in self.local if counts[n] == 1})
        self._always_live = _named_in_text(tree).union(*map(used, self._scopes))
        self.bound: dict[ast.stmt, Names] = {}  # for sure, before the statement
        self.on_error: dict[ast.stmt, Names] = {}  # what may be read after it has raised
        self._survey(body, frozenset(parameters), NOTHING)

    def keep_all(self) -> None:
        self._always_live = self.local

    def live_after(self, statement: ast.stmt, *outcomes: Outcome) -> Names:
        after = self._liveness.after[statement]
        return self._always_live.union(self.on_error[statement], *(after[x] for x in outcomes))

    def are_watched(self, stretch: list[ast.stmt], reads: Names, writes: Names) -> bool:
        """Whether code that the stretch may call could tell its copies from the variables."""
        inside = {node for tree in stretch for node in scopes.walk(tree)}
        inside.update(node for tree in self.private.values() for node in scopes.walk(tree))
        return any(
            writes & _captured(scope) or reads & scopes.rebound_inside(scope)
            for scope in self._scopes
            if scope not in inside
        )

    def _private_functions(self, tree: ast.FunctionDef, once: set[str]) -> dict[str, ast.stmt]:
        nodes = scopes.walk(tree)
        called = {node.func for node in nodes if isinstance(node, ast.Call)}
        loaded = (x for x in nodes if isinstance(x, ast.Name) and isinstance(x.ctx, ast.Load))
        passed = {node.id for node in loaded if node not in called}
        found: dict[str, ast.stmt] = {}
        for node in scopes.own_nodes(tree.body):
            match node:
                case (
                    ast.FunctionDef(name=name, args=given, decorator_list=[])
                    | ast.Assign(targets=[ast.Name(id=name)], value=ast.Lambda(args=given))
                ):
                    defaults = filter(None, (*given.defaults, *given.kw_defaults))
                    is_fixed = all(isinstance(default, ast.Constant) for default in defaults)
                    if name in once - passed and is_fixed:
                        found[name] = node
        while True:
            own = {node for definition in found.values() for node in scopes.walk(definition)}
            reached = NOTHING.union(*(used(scope) for scope in self._scopes if scope not in own))
            if reached.isdisjoint(found):
                return found
            found = {name: node for name, node in found.items() if name not in reached}

    def _survey(self, body: list[ast.stmt], bound: Names, on_error: Names) -> None:
        live = self._liveness
        for tree in body:
            self.bound[tree], self.on_error[tree] = bound - self._deleted, on_error
            match tree:
                case ast.For():
                    self._survey(tree.body, bound | scopes.assigned([tree.target]), on_error)
                    self._survey(tree.orelse, bound, on_error)
                case ast.If() | ast.While():
                    self._survey(tree.body, bound, on_error)
                    self._survey(tree.orelse, bound, on_error)
                case ast.With():  # which may swallow the exception
                    self._survey(tree.body, bound, on_error | live.after[tree][Outcome.NEXT])
                case ast.Try():
                    unwinding = on_error | live.on_unwind[tree]
                    self._survey(tree.body, bound, unwinding | live.on_error[tree])
                    for block in (*(clause.body for clause in tree.handlers), tree.orelse):
                        self._survey(block, bound, unwinding)
                    self._survey(tree.finalbody, bound, on_error)
                case ast.Assign(targets=targets):
                    bound |= scopes.assigned(targets)
                case ast.FunctionDef(name=name):
                    bound |= {name}


def _captured(scope: ast.AST) -> Names:
    return scopes.free_names(scope) if isinstance(scope, scopes.FUNCTIONS) else used(scope)


def _named_in_text(tree: ast.AST) -> Names:
    """Libraries of formulas look up in their caller's frame what a string names."""
    calls = (node for node in scopes.walk(tree) if isinstance(node, ast.Call))
    given = (x for call in calls for x in (*call.args, *(k.value for k in call.keywords)))
    stored = (node.value for node in scopes.walk(tree) if isinstance(node, ast.Assign))
    parts = (y for x in (*given, *stored) for y in (x.values if type(x) is ast.JoinedStr else [x]))
    texts = (x.value for x in parts if isinstance(x, ast.Constant))
    return frozenset(word for x in texts if isinstance(x, str) for word in re.findall(r"\w+", x))
