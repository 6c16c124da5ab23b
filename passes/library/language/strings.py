"""Strings. A constant is folded; any other is a record that holds an array of code points."""

from __future__ import annotations

import inspect
import string
import types
from typing import Any

import numpy as np

from anfjit.ir import classes, prim
from anfjit.ir.abstract import STR, Abstract, Const, Tuple, Union, has_memory, parts_of
from anfjit.ir.graph import Node, ValueNode
from anfjit.ir.values import is_known, known_value
from anfjit.passes import intrinsics
from anfjit.passes.library.language import instances
from anfjit.passes.library.language.containers import as_index
from anfjit.passes.library.meta import S, class_of, is_string, kind, kind_of, typeof, unsupported
from anfjit.passes.library.registry import expands, macro, outlined

_FEW = 4
_AS_TEXT = ("__str__", "__repr__")


@macro()
def as_text(s: S, text: Node) -> Node:
    if isinstance(text.type, Const):
        return s.record("str", None, s.emit(prim.characters, text))
    return s.python(str, text, result=STR) if kind_of(text.type) == "text" else text


@macro(keeps_unions=True)
def stored(s: S, value: Node) -> Node:
    """A value as a collection holds it: with all its strings of the one run-time type."""
    if not any(_has_no_codes(part) for part in parts_of(value.type)):
        return value
    match value.type:
        case Union():
            return s.split([value], lambda member: s.call(stored, member))
        case Tuple(kind="tuple", label=label):
            return s.record("tuple", label, *(s.call(stored, item) for item in s.items(value)))
    return s.call(as_text, value) if _has_no_codes(value.type) else value


def _has_no_codes(abstract: Abstract) -> bool:
    """A constant, or text that is still to be formatted."""
    return is_string(abstract) and kind_of(abstract) != "str"


def is_unsettled(abstract: Abstract) -> bool:
    """Whether a variable has been so many different strings that it should hold code points."""
    return sum(map(_has_no_codes, parts_of(abstract))) > _FEW


def codes(text: Any) -> Any:
    if kind(text) == "object" or type(text) is not str:
        unsupported("a string operation on {}", text)
    return prim.tuple_get(as_text(text), 0)


def from_codes(points: Any) -> Any:
    return prim.make_record("str", None, points if typeof(points).dense else points.copy())


def item(text: Any, key: Any) -> Any:
    if kind(key) == "slice":
        return from_codes(codes(text)[key])
    return from_codes(codes(text)[as_index(key), None])


@outlined
def matches(a: Any, start: int, b: Any) -> bool:
    for position in range(len(b)):  # noqa: SIM110
        if a[start + position] != b[position]:
            return False
    return True


def equal(left: Any, right: Any) -> bool:
    a, b = codes(left), codes(right)
    return len(a) == len(b) and matches(a, 0, b)


@outlined
def order(left: Any, right: Any, compare: Any) -> bool:
    a, b = codes(left), codes(right)
    for position in range(min(len(a), len(b))):
        if a[position] != b[position]:
            return bool(compare(a[position], b[position]))
    return compare(len(a), len(b))


@outlined
def concatenate(left: Any, right: Any) -> Any:
    return from_codes(np.concatenate((codes(left), codes(right))))


def repeat(text: Any, count: Any) -> Any:
    points, times = codes(text), max(as_index(count), 0)
    result = np.empty((times, len(points)), np.uint32)
    result[...] = points
    return from_codes(result.ravel())


@expands(str.find)
def find(text: Any, part: Any, start: int = 0) -> int:
    a, b = codes(text), codes(part)
    first = max(start + len(a), 0) if start < 0 else start
    for position in range(first, len(a) - len(b) + 1):
        if matches(a, position, b):
            return position
    return -1


@expands(str.count)
def _count(text: Any, part: Any) -> int:
    found, position = 0, find(text, part)
    while position >= 0:
        found, position = found + 1, find(text, part, position + max(len(part), 1))
    return found


@expands(str.startswith)
def _startswith(text: Any, prefix: Any) -> bool:
    if kind(prefix) == "tuple":
        return any(tuple(text.startswith(option) for option in prefix))
    return len(prefix) <= len(text) and equal(text[: len(prefix)], prefix)


@expands(str.endswith)
def _endswith(text: Any, suffix: Any) -> bool:
    if kind(suffix) == "tuple":
        return any(tuple(text.endswith(option) for option in suffix))
    return len(suffix) <= len(text) and equal(text[len(text) - len(suffix) :], suffix)


@expands(str.join)
def _join(separator: Any, parts: Any) -> Any:
    pieces, gap = [codes(part) for part in parts], codes(separator)
    size = len(gap) * max(len(pieces) - 1, 0)
    for piece in pieces:
        size += len(piece)
    result, end = np.empty(size, np.uint32), 0
    for position in range(len(pieces)):
        for piece in (gap if position else gap[:0], pieces[position]):
            result[end : end + len(piece)] = piece
            end += len(piece)
    return from_codes(result)


@expands(ord)
def _ord(character: Any) -> int:
    points = codes(character)
    if len(points) != 1:
        raise TypeError("ord() expected a character")
    return int(points[0])


@expands(chr)
def _chr(point: Any) -> Any:
    if not 0 <= as_index(point) < 0x110000:
        raise ValueError("chr() arg not in range(0x110000)")
    return from_codes(np.full(1, point, np.uint32))


@macro(intrinsics.format_text, str.format, keeps_unions=True)
def format_text(s: S, template: Node, /, *values: Node, **named: Node) -> Node:
    """The text is made only when it is needed, unless a value could have changed by then."""
    if named:
        return s.python(str.format, template, *values, result=STR, **named)
    if isinstance(template.type, Const) and any(kind_of(x.type) == "instance" for x in values):
        template, values = _show_instances(s, template.type.value, values)
    if isinstance(template.type, Const):
        if all(is_known(value.type) for value in values):
            return s.fold(str.format, template, *values)
        if not any(has_memory(value.type) and kind_of(value.type) != "str" for value in values):
            s.check_passable(values)
            return s.record("text", known_value(template.type), *values)
    return s.python(intrinsics.format_text, template, *values, result=STR)


def _shown(s: S, value: Node, methods: tuple[str, ...]) -> Node:
    """The text that an instance's own method gives, if it has one; otherwise the value."""
    if kind_of(value.type) != "instance":
        return value
    found = (s.bindings.member(class_of(value.type), name) for name in methods)
    method = next((method for method in found if isinstance(method, types.FunctionType)), None)
    is_own = method is not None and not classes.is_generated(inspect.unwrap(method))
    return s.call(method, value) if is_own else value


def _show_instances(s: S, template: str, values: tuple[Node, ...]) -> tuple[Node, tuple[Node, ...]]:
    parts = list(string.Formatter().parse(template))
    fields = [(spec, how) for _, name, spec, how in parts if name == "" and "{" not in (spec or "")]
    if not len(fields) == len(values) == sum(name is not None for _, name, _, _ in parts):
        return ValueNode(template), values
    shown: list[Node] = []
    pieces = []
    for literal, name, spec, how in parts:
        pieces.append(literal.replace("{", "{{").replace("}", "}}"))
        if name is not None:
            value = values[len(shown)]
            is_plain = not spec and not how and not instances.special(s, value, "__format__")
            methods = _AS_TEXT if is_plain or how == "s" else _AS_TEXT[1:] if how == "r" else ()
            shown.append(_shown(s, value, methods))
            conversion = f"!{how}" if how and shown[-1] is value else ""
            pieces.append(f"{{{conversion}:{spec}}}")
    return ValueNode("".join(pieces)), tuple(shown)


def _register_base(function: Any, template: str) -> None:
    @expands(function)
    def in_base(number: Any, /) -> Any:
        return format_text(template, as_index(number))


for _function, _template in ((bin, "{:#b}"), (oct, "{:#o}"), (hex, "{:#x}")):
    _register_base(_function, _template)


@macro(str)
def _str(s: S, value: Node | None = None) -> Node:
    if value is None or kind_of(value.type) == "str":
        return value or ValueNode("")
    return s.call(format_text, "{!s}", value)


@macro(repr)
def _repr(s: S, value: Node) -> Node:
    return s.call(format_text, "{!r}", value)


@expands(format)
def _format(value: Any, specification: Any = "") -> Any:
    return f"{value:{specification}}"


@macro(print, keeps_unions=True)
def _print(s: S, *values: Node, **options: Node) -> Node:
    s.python(print, *(_shown(s, value, _AS_TEXT) for value in values), result=None, **options)
    return ValueNode(None)
