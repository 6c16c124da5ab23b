"""The methods of a string that is not a constant: splitting, trimming, case and classes."""

from __future__ import annotations

import functools
import sys
from collections.abc import Iterator
from typing import Any

import numpy as np

from anfjit.ir import prim
from anfjit.ir.errors import LeavesNativeRange
from anfjit.passes.library.python.containers import as_index
from anfjit.passes.library.python.strings import codes, from_codes
from anfjit.passes.library.registry import compile_time, expands, outlined

_ASCII, _LATIN_1, _LETTERS = 128, 256, 26
_CAPITAL_SIGMA = 0x3A3
_MAX_EXPANSION = 3  # no character becomes more than this many in another case


def _frozen(values: Any) -> Any:
    array = np.array(values, np.int64)
    array.flags.writeable = False
    return array


def _everything() -> Iterator[str]:
    return map(chr, range(sys.maxunicode + 1))


@compile_time
def _edges(test: str) -> Any:
    return _find_edges(test)


@functools.cache
def _find_edges(test: str) -> Any:
    """The code points at which this Python's answer to a test such as `isdigit` changes."""
    answers = np.fromiter(map(getattr(str, test), _everything()), bool)
    return _frozen(np.flatnonzero(np.diff(answers, prepend=False)))


def _rank(table: Any, point: Any) -> int:
    """How many entries of a sorted table are at most `point`."""
    low, high = 0, len(table)
    while low < high:
        middle = (low + high) >> 1
        low, high = (middle + 1, high) if table[middle] <= point else (low, middle)
    return low


@compile_time
def _answers(test: str) -> str:
    return "".join(chr(getattr(chr(point), test)()) for point in range(_LATIN_1))


@outlined
def _is(test: str, point: Any) -> bool:
    if point < _LATIN_1:
        return bool(prim.characters(_answers(test))[point])
    return _rank(_edges(test), point) & 1 == 1


def _register_test(test: str) -> None:
    @expands(getattr(str, test))
    def holds_for_all(text: Any) -> bool:
        for point in codes(text):
            if not _is(test, point):
                return False
        return len(text) > 0


for _test in ("isalnum", "isalpha", "isdecimal", "isdigit", "isnumeric", "isspace"):
    _register_test(_test)


def _is_all_in_case(text: Any, test: str, opposite: str) -> bool:
    """Among single characters, `istitle` holds for upper case and for title case."""
    found = False
    for point in codes(text):
        if _is(test, point):
            found = True
        elif _is(opposite, point) or _is("istitle", point):
            return False
    return found


@expands(str.islower)
def _islower(text: Any) -> bool:
    return _is_all_in_case(text, "islower", "isupper")


@expands(str.isupper)
def _isupper(text: Any) -> bool:
    return _is_all_in_case(text, "isupper", "islower")


@compile_time
def _mapping(method: str) -> Any:
    return _find_mapping(method)


@functools.cache
def _find_mapping(method: str) -> Any:
    """Rows of a code point and of what it becomes, padded with zeros."""
    pairs = zip(_everything(), map(getattr(str, method), _everything()), strict=True)
    changed = (old + new.ljust(_MAX_EXPANSION, "\0") for old, new in pairs if old != new)
    return _frozen([list(map(ord, row)) for row in changed])


@outlined
def _in_case(text: Any, method: str) -> Any:
    points, table = codes(text), _mapping(method)
    if np.bitwise_or.reduce(points) < _ASCII:
        is_letter = points - np.uint32(ord("A" if method == "lower" else "a")) < _LETTERS
        return from_codes(np.where(is_letter, points ^ np.uint32(ord("a") - ord("A")), points))
    result, end = np.empty(_MAX_EXPANSION * len(points), np.uint32), 0
    for point in points:
        if method == "lower" and point == _CAPITAL_SIGMA:
            raise LeavesNativeRange("the lower case of a sigma depends on the letters around it")
        row = table[max(_rank(table[:, 0], point) - 1, 0)]
        if row[0] != point:
            result[end], end = point, end + 1
            continue
        for new in row[1:]:
            if new:
                result[end], end = new, end + 1
    return from_codes(result[:end].copy())


@expands(str.lower)
def _lower(text: Any) -> Any:
    return _in_case(text, "lower")


@expands(str.upper)
def _upper(text: Any) -> Any:
    return _in_case(text, "upper")


def _is_among(point: Any, characters: Any) -> bool:
    if characters is None:
        return _is("isspace", point)
    for own in codes(characters):  # noqa: SIM110
        if own == point:
            return True
    return False


@expands(str.lstrip)
def _lstrip(text: Any, characters: Any = None, /) -> Any:
    points, first = codes(text), 0
    while first < len(points) and _is_among(points[first], characters):
        first += 1
    return from_codes(points[first:])


@expands(str.rstrip)
def _rstrip(text: Any, characters: Any = None, /) -> Any:
    points = codes(text)
    stop = len(points)
    while stop > 0 and _is_among(points[stop - 1], characters):
        stop -= 1
    return from_codes(points[:stop])


@expands(str.strip)
def _strip(text: Any, characters: Any = None, /) -> Any:
    return _lstrip(_rstrip(text, characters), characters)


@expands(str.split)
def _split(text: Any, /, sep: Any = None, maxsplit: Any = -1) -> Any:
    points, most = codes(text), as_index(maxsplit)
    if sep is None:
        return _words(points, most)
    separator, first = codes(sep), 0
    if len(separator) == 0:
        raise ValueError("empty separator")
    parts: Any = []
    while len(parts) != most and (length := prim.text_find(points[first:], separator)) >= 0:
        parts.append(from_codes(points[first : first + length]))
        first += length + len(separator)
    parts.append(from_codes(points[first:]))
    return parts


@outlined
def _words(points: Any, most: int) -> Any:
    parts: Any = []
    first = 0
    while first < len(points):
        stop = first
        while stop < len(points) and not _is("isspace", points[stop]):
            stop = len(points) if len(parts) == most else stop + 1
        if stop > first:
            parts.append(from_codes(points[first:stop]))
        first = stop + 1
    return parts


def _ends_line(point: Any) -> bool:
    return (point < 32 or point > 127) and _is_among(point, "\n\v\f\r\x1c\x1d\x1e\x85\u2028\u2029")


@expands(str.splitlines)
def _splitlines(text: Any) -> Any:
    points, first, lines = codes(text), 0, []
    while first < len(points):
        stop = first
        while stop < len(points) and not _ends_line(points[stop]):
            stop += 1
        lines.append(from_codes(points[first:stop]))
        is_pair = stop + 1 < len(points) and points[stop] == 13 and points[stop + 1] == 10
        first = stop + (2 if is_pair else 1)
    return lines


@expands(str.replace)
def _replace(text: Any, old: Any, new: Any, count: Any = -1, /) -> Any:
    return from_codes(prim.text_replace(codes(text), codes(old), codes(new), as_index(count)))


@expands(str.partition)
def _partition(text: Any, separator: Any, /) -> Any:
    points, gap = codes(text), codes(separator)
    position = prim.text_find(points, gap)
    return _around(points, position, gap, len(points))


@expands(str.rpartition)
def _rpartition(text: Any, separator: Any, /) -> Any:
    points, gap = codes(text), codes(separator)
    return _around(points, prim.text_rfind(points, gap), gap, 0)


def _around(points: Any, position: int, separator: Any, otherwise: int) -> Any:
    if len(separator) == 0:
        raise ValueError("empty separator")
    first, stop = (otherwise, otherwise) if position < 0 else (position, position + len(separator))
    return from_codes(points[:first]), from_codes(points[first:stop]), from_codes(points[stop:])


@expands(str.removeprefix)
def _removeprefix(text: Any, prefix: Any, /) -> Any:
    return from_codes(codes(text)[len(codes(prefix)) if text.startswith(prefix) else 0 :])


@expands(str.removesuffix)
def _removesuffix(text: Any, suffix: Any, /) -> Any:
    stop = len(text) - (len(codes(suffix)) if text.endswith(suffix) else 0)
    return from_codes(codes(text)[:stop])


def _padding(text: Any, width: Any, fill: Any) -> Any:
    if len(codes(fill)) != 1:
        raise TypeError("The fill character must be exactly one character long")
    return fill * (as_index(width) - len(text))


@expands(str.ljust)
def _ljust(text: Any, width: Any, fill: Any = " ", /) -> Any:
    return text + _padding(text, width, fill)


@expands(str.rjust)
def _rjust(text: Any, width: Any, fill: Any = " ", /) -> Any:
    return _padding(text, width, fill) + text


@expands(str.zfill)
def _zfill(text: Any, width: Any, /) -> Any:
    signs = int(text.startswith(("+", "-")))
    return text[:signs] + _padding(text, width, "0") + text[signs:]


def _numeral(text: Any) -> tuple[Any, int]:
    """The code points without the spaces around them, and how many of them are a sign."""
    for point in codes(text):
        if point >= _ASCII:
            raise LeavesNativeRange("`int` and `float` parse only ASCII text")
    points = codes(_strip(text, " \t\n\v\f\r"))
    return points, int(len(points) > 0 and points[0] in (43, 45))


@outlined
def parse_float(text: Any) -> float:
    points, signs = _numeral(text)
    size = prim.text_to_float(points[signs:])
    if size < 0:
        size = _unusual_float(points[signs:])
    if size < 0:
        raise ValueError(f"could not convert string to float: {text!r}")
    return -size if points[0] == 45 else size


def _unusual_float(points: Any) -> float:
    """A word, or digits with underscores. Any other text gives a negative number."""
    word = from_codes(points | np.uint32(ord("a") - ord("A")))
    if word in ("inf", "infinity", "nan"):
        return np.nan if word == "nan" else np.inf
    for position in range(len(points)):
        if points[position] == 95 and not (
            0 < position < len(points) - 1
            and 48 <= points[position - 1] <= 57
            and 48 <= points[position + 1] <= 57
        ):
            return -1.0
    return prim.text_to_float(prim.text_replace(points, codes("_"), codes(""), -1))


@outlined
def parse_integer(text: Any) -> int:
    points, signs = _numeral(text)
    value, after_digit = 0, False  # negative, since that side of zero reaches further
    for point in points[signs:]:
        if not (48 <= point <= 57 or (point == 95 and after_digit)):
            after_digit = False
            break
        after_digit = int(point) != 95
        value = value * 10 - (int(point) - 48) if after_digit else value
    if not after_digit:
        raise ValueError(f"invalid literal for int() with base 10: {text!r}")
    return value if points[0] == 45 else -value
