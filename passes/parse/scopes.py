"""Which names a function binds, which it takes from outside, and which live in cells."""

from __future__ import annotations

import ast
import functools
import itertools
from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeAlias

Names: TypeAlias = frozenset[str]
IsBuiltin: TypeAlias = Callable[[str], bool]
NOTHING: Names = frozenset()

FUNCTIONS = (ast.FunctionDef, ast.Lambda, ast.GeneratorExp)
COMPREHENSIONS = (ast.ListComp, ast.SetComp, ast.DictComp)
_LOOPS = (ast.For, ast.While, *COMPREHENSIONS)

# They are done with a generator or a key function when they return.
EAGER_BUILTINS = frozenset(
    {"all", "any", "dict", "list", "max", "min", "set", "sorted", "sum", "tuple"}
)


@functools.cache
def _branches(kind: type[ast.AST]) -> tuple[str, ...]:
    leaves = ("ctx", "op", "ops", "id", "attr", "type_comment")
    return () if kind is ast.Constant else tuple(x for x in kind._fields if x not in leaves)


def children(node: ast.AST) -> list[ast.AST]:
    """Those of `ast.iter_child_nodes` but for contexts and operators, several times sooner."""
    found = []
    for name in _branches(type(node)):  # type: ignore[arg-type]
        child = getattr(node, name, None)
        if isinstance(child, ast.AST):
            found.append(child)
        elif type(child) is list:
            found += [item for item in child if isinstance(item, ast.AST)]
    return found


def walk(tree: ast.AST) -> list[ast.AST]:
    nodes = [tree]
    for node in nodes:
        nodes += children(node)
    return nodes


def own_nodes(trees: Iterable[ast.AST]) -> Iterator[ast.AST]:
    """Walk, but stop at nested functions."""
    pending = list(trees)
    for node in pending:
        yield node
        if not isinstance(node, FUNCTIONS):
            pending.extend(children(node))


def bindings(trees: Iterable[ast.AST]) -> Iterator[tuple[str, ast.AST]]:
    pending = list(trees)
    for node in pending:
        if isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Load):
            yield node.id, node
        elif isinstance(node, ast.ExceptHandler | ast.FunctionDef) and node.name:
            yield node.name, node
        if isinstance(node, ast.comprehension):
            pending += [node.iter, *node.ifs]
        elif not isinstance(node, FUNCTIONS):
            pending.extend(children(node))


def assigned(trees: Iterable[ast.AST]) -> Names:
    """The variables of this function that `trees` may bind or delete."""
    return frozenset(name for name, _ in bindings(trees))


def parameter_names(arguments: ast.arguments) -> list[str]:
    found = [*arguments.posonlyargs, *arguments.args, arguments.vararg, *arguments.kwonlyargs]
    return [argument.arg for argument in (*found, arguments.kwarg) if argument is not None]


def _own_statements(body: list[ast.stmt]) -> list[ast.AST]:
    """As `own_nodes`, without the expressions."""
    nodes: list[ast.AST] = list(body)
    for node in nodes:
        if not isinstance(node, FUNCTIONS):
            for name in ("body", "orelse", "finalbody", "handlers", "cases"):
                nodes += getattr(node, name, ())
    return nodes


def declared(body: list[ast.stmt], kind: type[ast.Global | ast.Nonlocal]) -> Names:
    found = (node for node in _own_statements(body) if isinstance(node, kind))
    return frozenset(name for node in found for name in node.names)


def free_names(tree: ast.AST) -> Names:
    """What a function or a comprehension mentions of the scopes around it."""
    own = NOTHING
    if isinstance(tree, ast.FunctionDef | ast.Lambda):
        body = tree.body if isinstance(tree, ast.FunctionDef) else []
        own = assigned(body) - declared(body, ast.Nonlocal) | declared(body, ast.Global)
        own |= frozenset(parameter_names(tree.args))
    elif isinstance(tree, (*COMPREHENSIONS, ast.GeneratorExp)):
        own = assigned(clause.target for clause in tree.generators)
    found, pending = set(), list(children(tree))
    for node in pending:
        if isinstance(node, ast.Name):
            found.add(node.id)
        elif isinstance(node, (*FUNCTIONS, *COMPREHENSIONS)):
            found |= free_names(node) | _evaluated_outside(node)
        elif not isinstance(node, ast.arguments):
            pending.extend(children(node))
    return frozenset(found - own)


def _evaluated_outside(tree: ast.AST) -> Names:
    if isinstance(tree, ast.FunctionDef | ast.Lambda):
        parts: list[ast.AST] = [tree.args]
    else:
        parts = [tree.generators[0].iter]  # type: ignore[attr-defined]
    return frozenset(n.id for part in parts for n in walk(part) if isinstance(n, ast.Name))


def rebound_inside(function: ast.AST) -> Names:
    found = (node for node in walk(function) if isinstance(node, ast.Nonlocal))
    return frozenset(name for node in found for name in node.names)


def lasting_functions(trees: Iterable[ast.AST], is_builtin: IsBuiltin) -> Iterator[ast.AST]:
    """The nested functions that may still be called after the expression that makes them."""
    nodes = list(own_nodes(trees))
    taken = [
        argument
        for node in nodes
        if isinstance(node, ast.Call) and isinstance(node.func, ast.Name)
        if node.func.id in EAGER_BUILTINS and is_builtin(node.func.id)
        for argument in (*node.args[:1], *(k.value for k in node.keywords if k.arg == "key"))
    ]
    taken += [node.value for node in nodes if isinstance(node, ast.Starred)]
    # What it yields could be a function in its turn.
    brief = {x for x in taken if not any(isinstance(y, ast.Lambda) and y is not x for y in walk(x))}
    return (node for node in nodes if isinstance(node, FUNCTIONS) and node not in brief)


def function_groups(body: list[ast.stmt]) -> dict[ast.AST, tuple[ast.FunctionDef, ...]]:
    """Adjacent definitions of which one uses a later one. They are made as one, with no cells."""
    groups: dict[ast.AST, tuple[ast.FunctionDef, ...]] = {}
    fields = (
        value
        for node in _own_statements(body)
        if not isinstance(node, FUNCTIONS)
        for _, value in ast.iter_fields(node)
    )
    for block in (body, *(value for value in fields if isinstance(value, list))):
        for is_plain, found in itertools.groupby(block, _is_plain_definition):
            run: tuple[Any, ...] = tuple(found) if is_plain else ()
            names = [tree.name for tree in run]
            looks_ahead = any(free_names(tree) & set(names[i + 1 :]) for i, tree in enumerate(run))
            in_defaults = NOTHING.union(*map(_evaluated_outside, run))
            if looks_ahead and len(set(names)) == len(names) and in_defaults.isdisjoint(names):
                groups.update(dict.fromkeys(run, run))
    return groups


def _is_plain_definition(tree: object) -> bool:
    if not isinstance(tree, ast.FunctionDef) or tree.decorator_list:
        return False
    return not any(isinstance(node, ast.Call) for node in walk(tree.args))


def cell_names(body: list[ast.stmt], is_builtin: IsBuiltin) -> Names:
    """The variables that can change after a nested function has captured them.

    Also those that `:=` binds in a comprehension, whose loop carries no variables.
    """
    nodes = list(own_nodes(body))
    cells = set(assigned(node for node in nodes if isinstance(node, COMPREHENSIONS)))
    has_any = any(isinstance(node, FUNCTIONS) for node in nodes)
    functions = list(lasting_functions(body, is_builtin)) if has_any else []
    if not functions:
        return frozenset(cells)
    loops = [set(walk(node)) for node in nodes if isinstance(node, _LOOPS)]
    places, groups = list(bindings(body)), function_groups(body)
    for function in functions:
        captured = free_names(function)
        cells |= rebound_inside(function) & captured
        for name, place in places:
            if name in captured and place is function and getattr(place, "decorator_list", None):
                cells.add(name)  # it calls what the decorator makes of it
            elif name in captured and place is not function:
                repeats = any(function in loop and place in loop for loop in loops)
                is_beside = place in groups.get(function, ())
                if repeats or not (is_beside or _is_complete_before(place, function, body)):
                    cells.add(name)
    return frozenset(cells)


def _is_complete_before(binding: ast.AST, function: ast.AST, body: list[ast.stmt]) -> bool:
    """In `f = lambda: f()`, the target comes first in the text but is bound last."""
    holders = [s for s in own_nodes(body) if isinstance(s, ast.stmt) and _holds(s, binding)]
    innermost = holders[-1] if holders else binding
    if isinstance(innermost, ast.stmt) and not hasattr(innermost, "body"):
        binding = innermost
    return _end(binding) <= _start(function)


def _start(node: ast.AST) -> tuple[int, int]:
    return getattr(node, "lineno", 0), getattr(node, "col_offset", 0)


def _end(node: ast.AST) -> tuple[int, int]:
    return getattr(node, "end_lineno", None) or 0, getattr(node, "end_col_offset", None) or 0


def _holds(outer: ast.AST, inner: ast.AST) -> bool:
    return _start(outer) <= _start(inner) and _end(inner) <= _end(outer)
