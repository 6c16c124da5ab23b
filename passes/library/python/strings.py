"""Strings. A constant is folded; any other is a record that holds an array of code points."""

from __future__ import annotations

import inspect
import operator
import string
import types
from functools import partial
from typing import Any

import numpy as np

from anfjit.ir import prim
from anfjit.ir.graph import Node, ValueNode
from anfjit.ir.types import classes
from anfjit.ir.types.abstract import (
    STR,
    Abstract,
    Const,
    Tuple,
    Union,
    has_memory,
    members_of,
    parts_of,
)
from anfjit.ir.types.kinds import Kind
from anfjit.ir.types.values import is_known, known_value
from anfjit.passes.analysis.passable import check_passable
from anfjit.passes.library.meta import (
    S,
    class_of,
    is_string,
    kind,
    kind_of,
    name_of,
    typeof,
    unsupported,
)
from anfjit.passes.library.python import formatting, instances
from anfjit.passes.library.python.containers import as_index, is_plain
from anfjit.passes.library.registry import expands, macro
from anfjit.passes.parse import intrinsics

_FEW = 4
_LATIN_1 = "".join(map(chr, range(256)))
_AS_TEXT = ("__str__", "__repr__")


@macro()
def as_text(s: S, text: Node) -> Node:
    if isinstance(text.type, Const):
        return s.record(Kind.STR, None, s.emit(prim.characters, text))
    if not isinstance(text.type, Tuple) or text.type.kind != Kind.TEXT:
        return text
    values = [
        s.call(as_text, value) if kind_of(value.type) == Kind.TEXT else value
        for value in s.items(text)
    ]
    if (parts := formatting.parse(text.type.label, values)) is not None:
        return s.record(Kind.STR, None, formatting.write(s, parts))
    return s.python(str.format, ValueNode(text.type.label), *values, result=STR)


@macro(keeps_unions=True)
def stored(s: S, value: Node) -> Node:
    """A value as a collection holds it: with all its strings of the one run-time type."""
    if not any(_has_no_codes(part) for part in parts_of(value.type)):
        return value
    match value.type:
        case Union():
            return s.split([value], lambda member: s.call(stored, member))
        case Tuple(kind=Kind.TUPLE, label=label):
            return s.record(Kind.TUPLE, label, *(s.call(stored, item) for item in s.items(value)))
    return s.call(as_text, value) if _has_no_codes(value.type) else value


def _has_no_codes(abstract: Abstract) -> bool:
    """A constant, or text that is still to be formatted."""
    return is_string(abstract) and kind_of(abstract) != Kind.STR


def is_unsettled(abstract: Abstract) -> bool:
    """Whether a variable has been so many different strings that it should hold code points."""
    return sum(map(_has_no_codes, parts_of(abstract))) > _FEW


def codes(text: Any) -> Any:
    if is_plain(text) and type(text) is not str:
        raise TypeError("the operand must be a string")
    if kind(text) == Kind.OBJECT or type(text) is not str:
        unsupported("a string operation on {}", text)
    return prim.tuple_get(as_text(text), 0)


def from_codes(points: Any) -> Any:
    return prim.make_record(Kind.STR, None, points if typeof(points).dense else points.copy())


def item(text: Any, key: Any) -> Any:
    if kind(key) == Kind.SLICE:
        return from_codes(codes(text)[key])
    return from_codes(codes(text)[as_index(key), None])


def equal(left: Any, right: Any) -> bool:
    return prim.text_equal(codes(left), codes(right))


def order(left: Any, right: Any, compare: Any) -> bool:
    return compare(prim.text_compare(codes(left), codes(right)), 0)


def concatenate(left: Any, right: Any) -> Any:
    return from_codes(prim.text_join(codes(left), codes(right)))


def repeat(text: Any, count: Any) -> Any:
    points, times = codes(text), max(as_index(count), 0)
    result = np.empty((times, len(points)), np.uint32)
    result[...] = points
    return from_codes(result.ravel())


def _searched(text: Any, start: Any, end: Any) -> tuple[Any, int]:
    """The code points between the bounds of a search, and where they start, or -1 if they cross."""
    points = codes(text)
    if start is None and end is None:
        return points, 0
    first = 0 if start is None else as_index(start)
    stop = len(points) if end is None else as_index(end)
    first = max(first + len(points), 0) if first < 0 else first
    stop = max(stop + len(points), 0) if stop < 0 else min(stop, len(points))
    return points[first:stop], first if first <= stop else -1


def _register_search(method: Any, raising: Any, primitive: Any) -> None:
    @expands(method)
    def search(text: Any, part: Any, start: Any = None, end: Any = None, /) -> int:
        points, first = _searched(text, start, end)
        position = primitive(points, codes(part))
        return first + position if first >= 0 and position >= 0 else -1

    @expands(raising)
    def index(text: Any, part: Any, start: Any = None, end: Any = None, /) -> int:
        if (position := method(text, part, start, end)) < 0:
            raise ValueError("substring not found")
        return position


_register_search(str.find, str.index, prim.text_find)
_register_search(str.rfind, str.rindex, prim.text_rfind)


def contains(text: Any, part: Any) -> bool:
    return prim.text_find(codes(text), codes(part)) >= 0


@expands(str.count)
def _count(text: Any, part: Any, start: Any = None, end: Any = None, /) -> int:
    points, first = _searched(text, start, end)
    return prim.text_count(points, codes(part)) if first >= 0 else 0


@expands(str.startswith)
def _startswith(text: Any, prefix: Any, start: Any = None, end: Any = None, /) -> bool:
    if kind(prefix) in (Kind.TUPLE, Kind.SEQUENCE):
        return any(tuple(text.startswith(option, start, end) for option in prefix))
    (points, first), wanted = _searched(text, start, end), codes(prefix)
    return first >= 0 and prim.text_equal(points[: len(wanted)], wanted)


@expands(str.endswith)
def _endswith(text: Any, suffix: Any, start: Any = None, end: Any = None, /) -> bool:
    if kind(suffix) in (Kind.TUPLE, Kind.SEQUENCE):
        return any(tuple(text.endswith(option, start, end) for option in suffix))
    (points, first), wanted = _searched(text, start, end), codes(suffix)
    return first >= 0 and prim.text_equal(points[max(len(points) - len(wanted), 0) :], wanted)


@expands(str.join)
def _join(separator: Any, parts: Any) -> Any:
    pieces, gap = parts if kind(parts) == Kind.LIST else list(parts), codes(separator)
    size = len(gap) * max(len(pieces) - 1, 0)
    for piece in pieces:
        size += len(codes(piece))
    result, end = np.empty(size, np.uint32), 0
    for position in range(len(pieces)):
        end = _put(result, _put(result, end, gap) if position else end, codes(pieces[position]))
    return from_codes(result)


def _put(result: Any, start: int, points: Any) -> int:
    if len(points) == 1:
        result[start] = points[0]
    else:
        result[start : start + len(points)] = points
    return start + len(points)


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
    if point < len(_LATIN_1):
        return from_codes(codes(_LATIN_1)[as_index(point), None])
    return from_codes(np.full(1, point, np.uint32))


@macro(intrinsics.format_text, str.format, keeps_unions=True)
def format_text(s: S, template: Node, /, *values: Node, **named: Node) -> Node:
    """The text is made only when it is needed, unless a value could have changed by then."""
    if isinstance(template.type, Const) and isinstance(template.type.value, str):
        if ordered := formatting.with_fields_in_order(template.type.value, values, named):
            template, values, named = ValueNode(ordered[0]), tuple(ordered[1]), {}
    if named:
        return s.python(str.format, template, *values, result=STR, **named)
    if isinstance(template.type, Const) and any(kind_of(x.type) == Kind.INSTANCE for x in values):
        template, values = _show_instances(s, template.type.value, values)
    if isinstance(template.type, Const):
        if all(is_known(value.type) for value in values):
            return s.fold(str.format, template, *values)
        if not any(has_memory(value.type) and kind_of(value.type) != Kind.STR for value in values):
            check_passable(values)
            text = s.record(Kind.TEXT, known_value(template.type), *values)
            # A bare number is seldom a message, and would else be formatted at every use.
            parts = formatting.parse(known_value(template.type), values)
            return s.call(as_text, text) if parts and len(parts) == 1 else text
    return s.python(intrinsics.format_text, template, *values, result=STR)


@macro(intrinsics.settled_field, keeps_unions=True)
def _settled_field(s: S, template: Node, value: Node) -> Node:
    if all(is_string(member) or not has_memory(member) for member in members_of(value.type)):
        return s.pack(template, value)
    return s.pack("{}", s.call(format_text, template, value))


def format_with_percent(s: S, template: Node, operand: Node) -> Node:
    values = s.items(operand) if kind_of(operand.type) == Kind.TUPLE else [operand]
    if isinstance(template.type, Const):
        kinds = [value.type for value in values]
        if (fields := formatting.from_percent(template.type.value, kinds)) is not None:
            return s.call(format_text, fields, *values)
    return s.python(operator.mod, template, operand, result=STR)


def _shown(s: S, value: Node, methods: tuple[str, ...]) -> Node:
    """The text that an instance's own method gives, if it has one; otherwise the value."""
    if kind_of(value.type) != Kind.INSTANCE:
        return value
    found = (s.bindings.member(class_of(value.type), name) for name in methods)
    method = next((method for method in found if isinstance(method, types.FunctionType)), None)
    is_own = method is not None and not classes.is_generated(inspect.unwrap(method))
    return s.split([s.call(method, value)], partial(_must_be_text, s)) if is_own else value


def _must_be_text(s: S, shown: Node) -> Node:
    if not is_string(shown.type) and kind_of(shown.type) != Kind.OBJECT:
        s.fail(TypeError(f"__str__ or __repr__ returned {name_of(shown.type)}, not a str"))
    return shown


def _show_instances(s: S, template: str, values: tuple[Node, ...]) -> tuple[Node, tuple[Node, ...]]:
    parts = list(string.Formatter().parse(template))
    fields = [(spec, how) for _, name, spec, how in parts if name == "" and "{" not in (spec or "")]
    if not len(fields) == len(values) == sum(name is not None for _, name, _, _ in parts):
        return ValueNode(template), values
    shown: list[Node] = []
    pieces = []
    for literal, name, spec, how in parts:
        pieces.append(formatting.escaped(literal))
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
        return format_text(template, number if kind(number) == Kind.UNSIGNED else as_index(number))


for _function, _template in ((bin, "{:#b}"), (oct, "{:#o}"), (hex, "{:#x}")):
    _register_base(_function, _template)


@macro(str)
def _str(s: S, value: Node | None = None) -> Node:
    if value is None or kind_of(value.type) == Kind.STR:
        return value or ValueNode("")
    return s.call(format_text, "{!s}", value)


@macro(repr)
def _repr(s: S, value: Node) -> Node:
    return s.call(format_text, "{!r}", value)


@expands(format)
def _format(value: Any, specification: Any = "") -> Any:
    if type(specification) is not str:
        raise TypeError("format() argument 2 must be str")
    return f"{value:{specification}}"


@macro(print, keeps_unions=True)
def _print(s: S, *values: Node, **options: Node) -> Node:
    s.python(print, *(_shown(s, value, _AS_TEXT) for value in values), result=None, **options)
    return ValueNode(None)
