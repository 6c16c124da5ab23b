"""Primitives on the code points of strings. Nothing writes to those, so results may share them."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from anfjit.ir.errors import CompileError
from anfjit.ir.primitive import Primitive
from anfjit.ir.types import records
from anfjit.ir.types.abstract import BOOL, DTYPES, FLOAT, INT, Abstract, Array, scalar_of
from anfjit.ir.types.kinds import Kind

__all__ = [
    "text_compare",
    "text_count",
    "text_equal",
    "text_find",
    "text_join",
    "text_of_float",
    "text_replace",
    "text_rfind",
    "text_to_float",
]

CODES = Array(DTYPES["u32"], (None,), (0,), writeable=False)


def _fits(operand: Abstract, wanted: Abstract) -> bool:
    if wanted is not CODES:
        return scalar_of(operand) == wanted
    is_row = isinstance(operand, Array) and operand.ndim == 1 and operand.dense
    return is_row and operand.dtype == CODES.dtype  # type: ignore[attr-defined]


def _on_strings(function: Callable[..., Any]) -> Callable[..., Any]:
    def evaluate(*operands: Any) -> Any:
        given = (
            records.construct(Kind.STR, None, [x]) if isinstance(x, np.ndarray) else x
            for x in operands
        )
        result = function(*given)
        return records.fields(result)[0] if isinstance(result, str) else result

    return evaluate


def _define(
    name: str, signature: list[Abstract], function: Callable[..., Any], raises: bool = False
) -> Primitive:
    """The signature ends with the result."""

    def infer(*operands: Abstract) -> Abstract:
        if len(operands) != len(signature) - 1 or not all(map(_fits, operands, signature)):
            raise CompileError(f"`{name}` cannot take {', '.join(map(str, operands))}")
        return signature[-1]

    return Primitive(name, infer, _on_strings(function), raises=raises, reads=True)


def _infer_join(*pieces: Abstract) -> Abstract:
    if not pieces or not all(_fits(piece, CODES) or _fits(piece, INT) for piece in pieces):
        raise CompileError(f"`text_join` cannot take {', '.join(map(str, pieces))}")
    return CODES


def _of_float(x: float, style: int, precision: int) -> str:
    return repr(x) if chr(style) == "r" else format(x, f".{precision}{chr(style).strip()}")


def _to_float(text: str) -> float:
    if not text.isascii() or text.strip("0123456789.eE+-") or text.startswith(("+", "-")):
        return -1.0
    try:
        return float(text)
    except ValueError:
        return -1.0


# text_join(*pieces): strings, and integers in decimal. A growing first piece is seldom copied.
text_join = Primitive(
    "text_join", _infer_join, _on_strings(lambda *pieces: "".join(map(str, pieces))), reads=True
)
text_equal = _define("text_equal", [CODES, CODES, BOOL], str.__eq__)
# text_compare(a, b): -1, 0 or 1.
text_compare = _define("text_compare", [CODES, CODES, INT], lambda a, b: (a > b) - (a < b))
text_find = _define("text_find", [CODES, CODES, INT], str.find)
text_rfind = _define("text_rfind", [CODES, CODES, INT], str.rfind)
text_count = _define("text_count", [CODES, CODES, INT], str.count)
text_replace = _define("text_replace", [CODES, CODES, CODES, INT, CODES], str.replace)
# text_of_float(x, style, precision): the style is the code of `e`, `f` or `g`, of a space for a
# specification with no type, or of `r` for `repr`.
text_of_float = _define("text_of_float", [FLOAT, INT, INT, CODES], _of_float, raises=True)
# text_to_float(text): of digits with a point and an exponent at most; -1.0 for any other text.
text_to_float = _define("text_to_float", [CODES, FLOAT], _to_float)
