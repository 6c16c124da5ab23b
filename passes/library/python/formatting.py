"""Formats numbers and strings in compiled code. What it does not cover is left to `str.format`."""

from __future__ import annotations

import re
import string
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from anfjit.ir import prim
from anfjit.ir.graph import Node
from anfjit.ir.types.abstract import FLOAT, INT, Abstract, Const, members_of, scalar_of
from anfjit.ir.types.kinds import Kind
from anfjit.passes.library.meta import S, is_string, kind_of
from anfjit.passes.library.registry import outlined

_SPECIFICATION = re.compile(
    r"(?:(?P<fill>[^{}])?(?P<align>[<>=^]))?(?P<sign>[-+ ]?)(?P<alternate>#?)(?P<zero>0?)"
    r"(?P<width>[0-9]{1,9}|\{\})?(?P<separator>[,_]?)(?:\.(?P<precision>[0-9]{1,4}|\{\}))?"
    r"(?P<style>[bdeEfFgGosxX%]?)",
    re.DOTALL,
)
_CONVERSION = re.compile(r"%(?P<flags>[-+ #0]*)(?P<width>[0-9]*)(?P<precision>\.[0-9]+)?(.?)", re.S)
_BITS = {"b": 1, "o": 3, "x": 4, "X": 4}
_MINUS, _CASE = ord("-"), np.uint32(ord("a") - ord("A"))


class Layout(NamedTuple):
    """What a specification says, but for its width and precision."""

    style: str
    fill: str
    align: str
    plus: str  # what stands before a number that is not negative
    prefix: str
    separator: str
    takes_sign: bool  # whether the minus of a negative width would be read as the option `-`


class Field(NamedTuple):
    """A replacement field, with its operands: the value, then any width and precision."""

    conversion: str | None
    specification: str
    operands: Sequence[Node]


def parse(template: str, values: Sequence[Node]) -> list[str | Field] | None:
    """The literal parts and the fields, if compiled code can format them all."""
    try:
        parsed = list(string.Formatter().parse(template))
    except ValueError:
        return None
    parts: list[str | Field] = []
    rest = list(values)
    for literal, name, specification, conversion in parsed:
        parts += [literal] * bool(literal)
        if name is None or specification is None:
            continue
        pieces = specification.replace("{:}", "{}").split("{}")
        if name or len(rest) < len(pieces) or "{" in "".join(pieces):
            return None
        operands, specification = [rest.pop(0)], pieces[0]
        for piece in pieces[1:]:
            nested = rest.pop(0)
            if isinstance(nested.type, Const) and type(nested.type.value) in (int, str):
                if "{" in str(nested.type.value):
                    return None
                specification += f"{nested.type.value}{piece}"
            elif scalar_of(nested.type) == INT:
                specification += "{}" + piece
                operands.append(nested)
            else:
                return None
        parts.append(field := Field(conversion, specification, operands))
        if not all(_plan(field, member) for member in members_of(operands[0].type)):
            return None
    return parts


def _plan(field: Field, kind: Abstract) -> tuple[Any, re.Match[str]] | None:
    """The class as which a value is formatted, and the parts of the specification."""
    found, scalar = _SPECIFICATION.fullmatch(field.specification), scalar_of(kind)
    if found is None or field.conversion not in (None, "s", "r"):
        return None
    is_word = field.conversion is not None or not field.specification
    cls: Any
    if is_string(kind):
        cls = str if field.conversion != "r" and kind_of(kind) != Kind.TEXT else None
    elif scalar is None or scalar.dtype.kind == "c" or scalar.dtype == np.uint64:
        cls = str if is_word and kind_of(kind) == Kind.NONE else None
    elif is_word:
        is_plain = scalar.python or field.conversion != "r"
        cls = str if is_plain and (scalar.dtype.kind != "f" or scalar.dtype == float) else None
    elif scalar.dtype.kind == "b" and not scalar.python:
        cls = None
    else:
        is_real = scalar.dtype.kind == "f" or (found["style"] and found["style"] in "eEfFgG%")
        cls = float if is_real else int
    is_padded_with_zeros = found["zero"] or found["fill"] == "0" or found["width"] == "{}"
    if cls is None or (found["separator"] and is_padded_with_zeros):
        return None
    try:
        format(cls(), field.specification.replace("{}", "1"))
    except ValueError:
        return None
    return None if cls is float and found["alternate"] else (cls, found)


def write(s: S, parts: list[str | Field]) -> Node:
    """The code points of the whole text."""

    def piece(part: str | Field) -> Node:
        if isinstance(part, str):
            return s.emit(prim.characters, part)
        value = part.operands[0]
        if scalar_of(value.type) == INT and part.specification in ("", "d"):
            return value
        return s.split([value], lambda one: _write_field(s, part, one))

    pieces = [piece(part) for part in parts or [""]]
    is_whole = len(pieces) == 1 and kind_of(pieces[0].type) == Kind.ARRAY
    return pieces[0] if is_whole else s.emit(prim.text_join, *pieces)


def _write_field(s: S, field: Field, value: Node) -> Node:
    plan = _plan(field, value.type)
    assert plan is not None
    (cls, found), nested = plan, iter(field.operands[1:])
    width, precision = (
        next(nested) if text == "{}" else text and int(text)
        for text in (found["width"], found["precision"])
    )
    is_number, style = cls is not str, found["style"]
    layout = Layout(
        style,
        found["fill"] or found["zero"] or " ",
        found["align"] or ("<" if not is_number else "=" if found["zero"] else ">"),
        found["sign"].strip("-"),
        f"0{style}" if found["alternate"] and style in _BITS else "",
        found["separator"],
        is_number and not (found["sign"] or found["alternate"] or found["zero"]),
    )
    if cls is str:
        return s.call(_string, _word(s, value), layout, width, precision)
    if cls is float:
        return s.call(_number, s.call(_real, s.call(float, value), style, precision), layout, width)
    return s.call(_number, s.call(_integer, s.call(int, value), style), layout, width)


def _word(s: S, value: Node) -> Node:
    """The code points of `str(value)`."""
    if isinstance(value.type, Const):
        return s.emit(prim.characters, str(value.type.value))
    if (scalar := scalar_of(value.type)) is None:
        return s.item(value, 0)
    if scalar.dtype.kind == "b":
        true, false = (lambda w=w: s.emit(prim.characters, w) for w in ("True", "False"))  # type: ignore[misc]
        return s.branch(s.call(bool, value), true, false)
    if scalar.dtype == FLOAT.dtype:
        return s.emit(prim.text_of_float, s.call(float, value), ord("r"), 0)
    return s.emit(prim.text_join, s.call(int, value))


def _string(points: Any, layout: Layout, width: Any, precision: Any) -> Any:
    if precision is not None:
        if precision < 0:
            raise ValueError("Format specifier missing precision")
        points = points[:precision]
    return points if width is None else _padded(points[:0], points, layout, width)


def _integer(number: int, style: str) -> Any:
    return prim.text_join(number) if style in ("", "d") else _in_base(number, style)


@outlined
def _in_base(number: int, style: str) -> Any:
    bits = 1 if style == "b" else 3 if style == "o" else 4
    digits = prim.characters("0123456789ABCDEF" if style == "X" else "0123456789abcdef")
    size, length = np.abs(np.int64(number)).astype(np.uint64), 1
    while size >> np.uint64(bits * length):
        length += 1
    result = np.empty(length + (number < 0), np.uint32)
    result[0] = _MINUS
    for back in range(length):
        result[-1 - back] = digits[size >> np.uint64(bits * back) & (1 << bits) - 1]
    return result


def _real(x: float, style: str, precision: Any) -> Any:
    if style == "" and precision is None:
        return prim.text_of_float(x, ord("r"), 0)
    places = 6 if precision is None else precision
    if style == "%":
        return prim.text_join(prim.text_of_float(x * 100, ord("f"), places), prim.characters("%"))
    points = prim.text_of_float(x, ord(style.lower() or " "), places)
    return points - _CASE * (points >= ord("a")) if style.isupper() else points


def _number(points: Any, layout: Layout, width: Any) -> Any:
    if width is None and not (layout.plus or layout.prefix or layout.separator):
        return points
    signs = int(points[0] == _MINUS)
    lead, digits = points[:signs], points[signs:]
    if layout.plus:
        lead = prim.characters("-" + layout.plus)[1 - signs : 2 - signs]
    if layout.prefix:
        lead = prim.text_join(lead, prim.characters(layout.prefix))
    if layout.separator:
        digits = _grouped(digits, ord(layout.separator), layout.style in ("b", "o", "x", "X"))
    return prim.text_join(lead, digits) if width is None else _padded(lead, digits, layout, width)


@outlined
def _grouped(points: Any, separator: int, by_fours: bool) -> Any:
    whole, size = 0, 4 if by_fours else 3
    while whole < len(points) and (by_fours or 48 <= points[whole] <= 57):
        whole += 1
    result, end = np.empty(len(points) + max(whole - 1, 0) // size, np.uint32), 0
    for position in range(len(points)):
        if 0 < position < whole and (whole - position) % size == 0:
            result[end], end = separator, end + 1
        result[end], end = points[position], end + 1
    return result


@outlined
def _padded(lead: Any, body: Any, layout: Layout, width: int) -> Any:
    if width < 0 and not layout.takes_sign:
        raise ValueError("Invalid format specifier")
    missing = max(abs(width) - len(lead) - len(body), 0)
    padding = _fill(layout.fill, missing)
    if layout.align == "=":
        return prim.text_join(lead, padding, body)
    before = missing if layout.align == ">" else missing >> 1 if layout.align == "^" else 0
    return prim.text_join(padding[:before], lead, body, padding[before:])


def _fill(character: str, count: int) -> Any:
    stock = prim.characters(character * 32)
    while len(stock) < count:
        stock = prim.text_join(stock, stock)
    return stock[:count]


def with_fields_in_order(
    template: str, values: Sequence[Node], named: dict[str, Node]
) -> tuple[str, list[Node]] | None:
    """The same text from a template whose fields are neither numbered nor named."""
    try:
        parsed = list(string.Formatter().parse(template))
    except ValueError:
        return None
    operands = {str(position): value for position, value in enumerate(values)} | named
    pieces, ordered = [], []
    for literal, name, specification, conversion in parsed:
        pieces.append(escaped(literal))
        if name is not None:
            if name not in operands or "{" in (specification or ""):
                return None
            pieces.append(f"{{{'!' + conversion if conversion else ''}:{specification}}}")
            ordered.append(operands[name])
    return "".join(pieces), ordered


def escaped(literal: str) -> str:
    return literal.replace("{", "{{").replace("}", "}}")


def from_percent(template: str, kinds: Sequence[Abstract]) -> str | None:
    """The template for `str.format` that gives what `template % values` does, if there is one."""
    pieces, rest, done = [], list(kinds), 0
    for found in _CONVERSION.finditer(template):
        pieces.append(escaped(template[done : found.start()]))
        done = found.end()
        field = "%" if found[0] == "%%" else rest and _percent_field(found, rest.pop(0))
        if not field:
            return None
        pieces.append(field)
    return None if rest else "".join(pieces) + escaped(template[done:])


def _percent_field(found: re.Match[str], kind: Abstract) -> str | None:
    flags, width, precision, style = found.groups("")
    scalars = [scalar_of(member) for member in members_of(kind)]
    letters = {scalar.dtype.kind if scalar else "O" for scalar in scalars}
    if style in ("s", "r"):
        is_plain = all(
            is_string(x) or kind_of(x) in (Kind.NUMBER, Kind.NONE) for x in members_of(kind)
        )
        align = "" if not width else "<" if "-" in flags else ">"
        return f"{{!{style}:{align}{width}{precision}}}" if is_plain else None
    if style in ("d", "i", "o", "x", "X") and letters <= {"i", "u"} and not precision:
        style = style.replace("i", "d")
    elif not (style and style in "eEfFgG" and letters <= {"i", "u", "f"}):
        return None
    sign = "+" if "+" in flags else " " * (" " in flags)
    zero = "0" * ("0" in flags and "-" not in flags)
    return f"{{:{'<' * ('-' in flags)}{sign}{'#' * ('#' in flags)}{zero}{width}{precision}{style}}}"
