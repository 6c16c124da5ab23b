"""`sum`, which compensates the rounding errors of as many kinds of number as this Python's does.

Its state is the total, the errors of its two parts, and whether it still compensates.
"""

from __future__ import annotations

from typing import Any

from anfjit.ir import prim
from anfjit.passes.library.registry import expands
from anfjit.passes.parse import intrinsics

_FLOATS = sum([1e100, 1.0, -1e100]) == 1  # since Python 3.12
_INTEGERS = sum([1e100, 1, -1e100]) == 1  # among floats, since 3.14
_COMPLEX = sum([1e100j, 1j, -1e100j]) == 1j  # since 3.14


@expands(sum)
def _sum(items: Any, /, start: Any = 0) -> Any:
    state = start, 0.0, 0.0, type(start) in (int, float, complex)
    for item in items:
        state = _add_to_sum(state, item)
    return _finish_sum(state)


@expands(intrinsics.add_to_sum)
def _add_to_sum(state: Any, item: Any) -> Any:
    total, real, imag, compensating = state
    if not _FLOATS:
        return total + item, real, imag, compensating
    return _add_with_care(total, real, imag, compensating, item)


def _add_with_care(total: Any, real: float, imag: float, compensating: bool, item: Any) -> Any:
    if _COMPLEX and type(total) is complex:
        if type(item) is complex or type(item) in (int, bool) or isinstance(item, float):
            if compensating:
                real += _lost(total.real, float(item.real))
                imag += _lost(total.imag, float(item.imag))
            return total + item, real, imag, compensating
    if type(item) not in (int, bool, float):
        goes_on = compensating if _COMPLEX and type(item) is complex else False
        return _corrected(total, real, imag) + item, 0.0, 0.0, goes_on
    if type(total) is float and (_INTEGERS or type(item) is float) and compensating:
        real += _lost(total, float(item))
    return total + item, real, imag, compensating


def _lost(a: float, b: float) -> float:
    large, small = (a, b) if abs(a) >= abs(b) else (b, a)
    return (large - (a + b)) + small


@expands(intrinsics.finish_sum)
def _finish_sum(state: Any) -> Any:
    return _corrected(state[0], state[1], state[2]) if _FLOATS else state[0]


def _corrected(total: Any, real: float, imag: float) -> Any:
    if _COMPLEX and type(total) is complex:
        return complex(_plus(total.real, real), _plus(total.imag, imag))
    return _plus(total, real) if type(total) is float else total


def _plus(total: float, error: float) -> float:
    return total + error if error and prim.isfinite(error) else total
