"""Finds the syntax tree of a function, and makes sure that it is the code that Python runs."""

from __future__ import annotations

import ast
import bisect
import contextlib
import dis
import functools
import inspect
import linecache
import sys
import types
import warnings
import weakref
from collections import defaultdict
from typing import Any, TypeAlias

from anfjit.ir.errors import CompileError
from anfjit.ir.source import RECEIVED, Span
from anfjit.ir.types.markers import LIBRARY
from anfjit.passes.parse.scopes import children

Definition: TypeAlias = ast.FunctionDef | ast.Lambda

# These differ with what else was compiled at the same time, as in a notebook's cell.
_INCIDENTAL = frozenset({"PUSH_NULL", "EXTENDED_ARG", "NOP"})
_CALLING_FLAGS = inspect.CO_VARARGS | inspect.CO_VARKEYWORDS | inspect.CO_GENERATOR
# Functions that were compiled from a tree of ours, and so have no text: see `passes/split`.
OUTLINED: weakref.WeakKeyDictionary[types.FunctionType, Definition] = weakref.WeakKeyDictionary()


def is_library(function: types.FunctionType) -> bool:
    return str(function.__globals__.get("__name__")).startswith(LIBRARY)


def find_definition(function: types.FunctionType) -> Definition:
    if function in OUTLINED:
        return OUTLINED[function]
    code = function.__code__
    span = Span(code.co_filename, code.co_firstlineno, function=code.co_name)
    for refresh in (False, True):
        if refresh:
            linecache.checkcache(code.co_filename)
        lines = linecache.getlines(code.co_filename, function.__globals__)
        if code.co_filename == "<string>" and "-c" in sys.orig_argv[:-1]:
            lines = [sys.orig_argv[sys.orig_argv.index("-c") + 1]]
        texts = [_excerpt(lines, code), "".join(lines)] if any(lines) else _elsewhere(function)
        for text in filter(None, texts):
            with contextlib.suppress(SyntaxError, ValueError):
                definition = _locate(_definitions(text), code)
                if definition is not None and (
                    is_library(function) or _is_current(text, definition, code)
                ):
                    return definition
    if not any(lines):
        raise CompileError(
            f"cannot find the source of `{function.__qualname__}`",
            span,
            hint="define the function in a file or a notebook",
        )
    raise CompileError(
        f"the source of `{function.__qualname__}` is not the code that Python loaded",
        span,
        hint="the file may have changed since it was imported; import it again",
    )


def _elsewhere(function: types.FunctionType) -> list[str]:
    """Where a function that was pickled by value may be defined. Its code is checked against it."""
    script = function.__globals__.get("__file__")
    return ["".join(linecache.getlines(script)) if isinstance(script, str) else "", *RECEIVED]


def _excerpt(lines: list[str], code: types.CodeType) -> str:
    """A function at the top of its file, on its own lines, to spare parsing the rest.

    If this cuts a string or a bracket short, the text does not parse.
    """
    start = end = code.co_firstlineno - 1
    while end < len(lines) and lines[end].startswith("@"):
        end += 1
    if end >= len(lines) or not lines[end].startswith(f"def {code.co_qualname}("):
        return ""
    end += 1
    while end < len(lines) and (lines[end][:1].isspace() or lines[end][:1] in "#)"):
        end += 1
    return "\n" * start + "".join(lines[start:end])


@functools.lru_cache(maxsize=64)
def _definitions(text: str) -> dict[tuple[str, int], list[Definition]]:
    found = defaultdict(list)
    with warnings.catch_warnings(action="ignore"):
        tree = ast.parse(text)
    pending: list[ast.AST] = [tree]
    has_lambda = "lambda" in text
    for node in pending:
        if isinstance(node, ast.FunctionDef):
            first = min([node.lineno, *(decorator.lineno for decorator in node.decorator_list)])
            found[node.name, first].append(node)
        elif isinstance(node, ast.Lambda):
            found["<lambda>", node.lineno].append(node)  # type: ignore[arg-type]
        if has_lambda or not isinstance(node, ast.expr):
            pending.extend(children(node))
    return dict(found)  # type: ignore[arg-type]


def _locate(
    definitions: dict[tuple[str, int], list[Definition]], code: types.CodeType
) -> Definition | None:
    candidates = definitions.get((code.co_name, code.co_firstlineno), [])
    if len(candidates) > 1:
        # Several lambdas start on the line. The innermost that holds every instruction is ours.
        candidates = [n for n in candidates if isinstance(n, ast.Lambda) and _spans(n, code)]
    return candidates[-1] if candidates else None


def nested_code(outer: types.CodeType, tree: Definition) -> types.CodeType | None:
    """What Python made of a function that is defined inside another."""
    decorators = tree.decorator_list if isinstance(tree, ast.FunctionDef) else []
    wanted = getattr(tree, "name", "<lambda>"), min(node.lineno for node in (tree, *decorators))
    pending = [outer]
    for code in pending:
        if code is not outer and (code.co_name, code.co_firstlineno) == wanted:
            if isinstance(tree, ast.FunctionDef) or _spans(tree, code):
                return code
        pending.extend(item for item in code.co_consts if isinstance(item, types.CodeType))
    return None


def _spans(tree: ast.Lambda, code: types.CodeType) -> bool:
    places = [
        (line, column)
        for line, _, column, end in code.co_positions()
        if line is not None and column is not None and (column, end) != (0, 0)
    ]
    return bool(places) and all(_holds(tree.body, place) for place in places)


def _holds(node: ast.expr, place: tuple[int, int]) -> bool:
    end = node.end_lineno or 0, node.end_col_offset or 0
    return (node.lineno, node.col_offset) <= place < end


def _is_current(text: str, definition: Definition, code: types.CodeType) -> bool:
    """Whether Python compiles the definition to this code."""
    twins = _code_objects(text, _is_rewritten(code)).get((code.co_name, code.co_firstlineno), [])
    if len(twins) > 1:
        twins = [twin for twin in twins if _locate(_definitions(text), twin) is definition]
    return any(
        (twin == code and twin.co_exceptiontable == code.co_exceptiontable)
        or _fingerprint(twin) == _fingerprint(code)
        for twin in twins
    )


def _is_rewritten(code: types.CodeType) -> bool:
    """By pytest, which gives its own variables names that no source can."""
    inner = (item for item in code.co_consts if isinstance(item, types.CodeType))
    return any(name.startswith("@py") for name in code.co_names) or any(map(_is_rewritten, inner))


@functools.lru_cache(maxsize=64)
def _code_objects(text: str, is_rewritten: bool) -> dict[tuple[str, int], list[types.CodeType]]:
    with warnings.catch_warnings(action="ignore"):
        source: Any = text
        if is_rewritten and (rewriter := sys.modules.get("_pytest.assertion.rewrite")):
            rewriter.rewrite_asserts(source := ast.parse(text), text.encode())
        flags = ast.PyCF_ALLOW_TOP_LEVEL_AWAIT
        pending = [compile(source, "<source>", "exec", flags, dont_inherit=True)]
    found = defaultdict(list)
    for code in pending:
        found[code.co_name, code.co_firstlineno].append(code)
        pending.extend(item for item in code.co_consts if isinstance(item, types.CodeType))
    return dict(found)


def _fingerprint(code: types.CodeType) -> list[Any]:
    """All that decides what the code does. A place in it is the number of an instruction."""
    bytecode: Any = dis.Bytecode(code)
    instructions = [each for each in bytecode if each.opname not in _INCIDENTAL]
    place = functools.partial(bisect.bisect_left, [each.offset for each in instructions])

    def operand(instruction: dis.Instruction) -> Any:
        if instruction.opcode in dis.hasjrel:
            return place(instruction.argval)
        is_constant = instruction.opcode in dis.hasconst
        value = code.co_consts[instruction.arg or 0] if is_constant else instruction.argval
        if isinstance(value, types.CodeType):
            return _fingerprint(value)
        return sorted(map(repr, value)) if isinstance(value, frozenset) else repr(value)

    handlers = {
        position: (place(entry.target), entry.depth, entry.lasti)
        for entry in bytecode.exception_entries
        for position in range(place(entry.start), place(entry.end))
    }
    counts = code.co_argcount, code.co_posonlyargcount, code.co_kwonlyargcount
    steps = [(x.opname.replace("LOAD_METHOD", "LOAD_ATTR"), operand(x)) for x in instructions]
    return [counts, code.co_flags & _CALLING_FLAGS, code.co_varnames, handlers, steps]
