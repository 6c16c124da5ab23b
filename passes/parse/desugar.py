"""Rewrites `match`, `with` and `import` as plainer statements."""

from __future__ import annotations

import ast
import importlib.util
import operator
import sys
from collections.abc import Callable

from anfjit.ir.errors import CompileError
from anfjit.passes.parse import intrinsics, trees
from anfjit.passes.parse.trees import all_of, assign, call, compare, load, placed, when

Refuse = Callable[[ast.AST, str], CompileError]


def desugar(body: list[ast.stmt], refuse: Refuse, package: str | None) -> list[ast.stmt]:
    """The statements, with those that hold others copied: the trees are shared by every parse."""
    result: list[ast.stmt] = []
    for tree in body:
        match tree:
            case ast.Match():
                result += desugar([placed(s, tree) for s in _match(tree)], refuse, package)
            case ast.With():
                result += desugar(
                    [placed(s, tree) for s in _with(tree, tree.items)], refuse, package
                )
            case ast.Import() | ast.ImportFrom():
                result += [placed(s, tree) for s in _import(tree, refuse, package)]
            case ast.If() | ast.For() | ast.While() | ast.Try() | ast.ExceptHandler():
                parts = {name: getattr(tree, name) for name in tree._fields}
                for name in parts.keys() & {"body", "orelse", "finalbody", "handlers"}:
                    parts[name] = desugar(parts[name], refuse, package)
                result.append(ast.copy_location(type(tree)(**parts), tree))
            case ast.FunctionDef():
                parts = {name: getattr(tree, name) for name in tree._fields}
                parts["body"] = desugar(tree.body, refuse, package)
                result.append(ast.copy_location(ast.FunctionDef(**parts), tree))
            case _:
                result.append(tree)
    return result


def _import(
    tree: ast.Import | ast.ImportFrom, refuse: Refuse, package: str | None
) -> list[ast.stmt]:
    """Only a module that is loaded already, since importing one could have effects."""
    result = []
    for alias in tree.names:
        name = alias.name if isinstance(tree, ast.Import) else tree.module or ""
        if isinstance(tree, ast.ImportFrom) and tree.level:
            try:
                name = importlib.util.resolve_name("." * tree.level + name, package)
            except ImportError:
                raise refuse(tree, "a relative import outside a package") from None
        if name not in sys.modules:
            raise refuse(tree, f"the first import of `{name}`")
        if isinstance(tree, ast.ImportFrom):
            found = call(getattr, call(intrinsics.module, name), alias.name)
            result.append(assign(alias.asname or alias.name, found))
        else:
            name = name if alias.asname else name.partition(".")[0]
            result.append(assign(alias.asname or name, call(intrinsics.module, name)))
    return result


def _with(tree: ast.With, items: list[ast.withitem]) -> list[ast.stmt]:
    if not items:
        return tree.body
    item = items[0]
    manager, failed, error = (
        trees.hidden(n, item.context_expr) for n in ("with", "failed", "error")
    )
    entered = call(intrinsics.enter, load(manager))
    suppressed = call(intrinsics.leave, load(manager), load(error))
    handler = ast.ExceptHandler(
        None, error, [assign(failed, True), when(suppressed, [ast.Pass()], [ast.Raise()])]
    )
    left = when(load(failed), [ast.Pass()], [ast.Expr(call(intrinsics.leave, load(manager), None))])
    return [
        assign(manager, item.context_expr),
        ast.Assign([item.optional_vars], entered) if item.optional_vars else ast.Expr(entered),
        assign(failed, False),
        ast.Try(_with(tree, items[1:]), [handler], [], [left]),
    ]


def _match(tree: ast.Match) -> list[ast.stmt]:
    subject = trees.hidden("subject", tree)
    chain: list[ast.stmt] = []
    for case in reversed(tree.cases):
        bindings: list[ast.expr] = []
        test = _pattern(case.pattern, load(subject), bindings)
        whole = all_of([test, *bindings, *([case.guard] if case.guard else [])])
        chain = [placed(when(whole, case.body, chain), case.pattern)]
    return [assign(subject, tree.subject), *chain]


def _bind(name: str | None, item: ast.expr, bindings: list[ast.expr]) -> None:
    if name is not None:
        bindings.append(call(intrinsics.always, ast.NamedExpr(trees.store(name), item)))


def _pattern(pattern: ast.pattern, subject: ast.expr, bindings: list[ast.expr]) -> ast.expr:
    """The pattern's test. Names are bound only once all of it holds, by `bindings`."""
    tests: list[ast.expr] = []

    def inner(part: ast.pattern, item: ast.expr) -> None:
        tests.append(_pattern(part, item, bindings))

    match pattern:
        case ast.MatchValue(value=value):
            return compare(subject, ast.Eq, value)
        case ast.MatchSingleton(value=constant):
            return compare(subject, ast.Is, constant)
        case ast.MatchAs(pattern=part, name=name):
            _bind(name, subject, bindings)
            return _pattern(part, subject, bindings) if part else trees.value(True)
        case ast.MatchOr(patterns=options):
            for option in options:
                own: list[ast.expr] = []
                tests.append(all_of([_pattern(option, subject, own), *own]))
            return trees.any_of(tests)
        case ast.MatchSequence(patterns=parts):
            stars = [i for i, part in enumerate(parts) if isinstance(part, ast.MatchStar)]
            tests.append(call(intrinsics.is_sequence, subject))
            length = len(parts) - len(stars)
            tests.append(compare(call(len, subject), ast.GtE if stars else ast.Eq, length))
            for position, part in enumerate(parts):
                if isinstance(part, ast.MatchStar):
                    middle = slice(position, position - length or None)
                    _bind(part.name, call(list, call(operator.getitem, subject, middle)), bindings)
                else:
                    index = position - len(parts) if stars and position > stars[0] else position
                    inner(part, call(operator.getitem, subject, index))
        case ast.MatchMapping(keys=keys, patterns=parts, rest=rest):
            tests.append(call(intrinsics.is_mapping, subject))
            for key, part in zip(keys, parts, strict=True):
                tests.append(call(operator.contains, subject, key))
                inner(part, call(operator.getitem, subject, key))
            _bind(rest, call(intrinsics.without_keys, subject, *keys), bindings)
        case ast.MatchClass(cls=cls, patterns=parts, kwd_attrs=names, kwd_patterns=named):
            tests.append(call(isinstance, subject, cls))
            for position, part in enumerate(parts):
                inner(part, call(intrinsics.match_argument, subject, cls, position))
            for name, part in zip(names, named, strict=True):
                tests.append(call(hasattr, subject, name))
                inner(part, call(getattr, subject, name))
    return all_of(tests)
