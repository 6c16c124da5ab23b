"""`datetime64` and `timedelta64`: arithmetic on their counts, in which the least is NaT."""

from __future__ import annotations

from fractions import Fraction
from typing import Any

import numpy as np

from anfjit.ir import prim
from anfjit.ir.errors import CompileError
from anfjit.ir.prim.elementwise import element_type, is_numeric, weak_type
from anfjit.ir.types.abstract import Abstract, Tuple
from anfjit.ir.types.kinds import Kind
from anfjit.passes.library.meta import dtype_of, is_constant, kind, name_of, typeof, unsupported
from anfjit.passes.library.numpy import versions
from anfjit.passes.library.numpy.creation import cast
from anfjit.passes.library.numpy.wrapping import core, label_of, wrap, wrapping
from anfjit.passes.library.registry import compile_time, expands

NAT, _LARGEST = np.int64(-(2**63)), np.int64(2**63 - 1)
_COUNT = np.dtype(np.int64)
_DAYS, _MONTHS = np.dtype("M8[D]"), np.dtype("M8[M]")
_IN_MONTHS = {"Y": Fraction(12), "M": Fraction(1)}
_IN_SECONDS = {"W": Fraction(604800), "D": Fraction(86400), "h": Fraction(3600), "m": Fraction(60)}
_IN_SECONDS |= {f"{x}s": Fraction(1, 1000**n) for n, x in enumerate(("", *"munpfa"))}
# Counted from March of the year 0, a leap day ends its year, and 400 years repeat.
_EPOCH_DAY, _EPOCH_MONTH, _ERA = 719468, 1970 * 12 - 2, 146097


def is_time(x: Any) -> bool:
    return kind(x) == Kind.WRAPPED and label_of(x).dtype.kind in "mM"


@compile_time
def _is_by_calendar(dtype: np.dtype[Any]) -> bool:
    return np.datetime_data(dtype)[0] in _IN_MONTHS


@compile_time
def _scale(source: np.dtype[Any], target: np.dtype[Any]) -> tuple[int, int] | None:
    """None between the calendar's units and the clock's."""
    (unit, count), (other, other_count) = map(np.datetime_data, (source, target))
    if "generic" in (unit, other):
        return 1, 1
    for lengths in (_IN_MONTHS, _IN_SECONDS):
        if unit in lengths and other in lengths:
            ratio = lengths[unit] * count / (lengths[other] * other_count)
            if max(ratio.as_integer_ratio()) > 10**15:
                raise CompileError(f"cannot compile a conversion from {source} to {target}")
            return ratio.as_integer_ratio()
    return None


def _month_of(days: Any) -> Any:
    era, day = divmod(days + _EPOCH_DAY, _ERA)
    year = (day - day // 1460 + day // 36524 - day // 146096) // 365
    day_of_year = day - (365 * year + year // 4 - year // 100)
    return (era * 400 + year) * 12 + (5 * day_of_year + 2) // 153 - _EPOCH_MONTH


def _first_day_of(months: Any) -> Any:
    year, month = divmod(months + _EPOCH_MONTH, 12)
    return 365 * year + year // 4 - year // 100 + year // 400 + (153 * month + 2) // 5 - _EPOCH_DAY


def _check_range(overflows: Any) -> None:
    if np.any(overflows):
        raise OverflowError("a date or a duration does not fit in 64 bits")


def _in_units(counts: Any, source: Any, target: Any) -> Any:
    scale = _scale(source, target)
    if scale is not None:
        return counts * scale[0] // scale[1]
    if source.kind == "m":
        unsupported("a conversion between months or years and a fixed length of time")
    if _is_by_calendar(source):
        return _in_units(_first_day_of(_in_units(counts, source, _MONTHS)), _DAYS, target)
    return _in_units(_month_of(_in_units(counts, source, _DAYS)), _MONTHS, target)


def counts_in(x: Any, dtype: Any) -> Any:
    """Of a time, an integer or a constant string, in the units of `dtype`."""
    if is_constant(x) and type(x) is str:
        return counts_in(_parsed(dtype.type, x), dtype)
    if kind(x) in (Kind.NUMBER, Kind.ARRAY) and dtype_of(x).kind in "biu":
        return cast(x, _COUNT)
    if not is_time(x) or label_of(x).dtype.kind != dtype.kind:
        unsupported("{} as a date or a duration", x)
    counts, source = cast(core(x), _COUNT), label_of(x).dtype
    scale = _scale(source, dtype)
    if scale == (1, 1):
        return counts
    if scale is not None and scale[0] > 1 and not versions.times_wrap():
        _check_range((counts != NAT) & (abs(counts) > _LARGEST // scale[0]))
    return prim.where(counts == NAT, NAT, _in_units(counts, source, dtype))


@compile_time
def _parsed(cls: Any, *given: Any) -> Any:
    if str(given[0]).lower() in ("now", "today"):
        raise CompileError("cannot compile a date that depends on the clock")
    return cls(*given)


@compile_time
def _with_unit(cls: Any, *unit: Any) -> np.dtype[Any]:
    return cls(0, *unit).dtype


def _register(cls: Any) -> None:
    @expands(cls)
    def make(value: Any, /, *unit: Any) -> Any:
        if is_constant(value):
            return _parsed(cls, value, *unit)
        if is_time(value) and not unit and type(value) is cls:
            return value
        counts = int if cls is np.datetime64 else (int, np.integer)
        if not (type(value) is cls or isinstance(value, counts)):
            unsupported("a date or a duration made of {}", value)
        dtype = _with_unit(cls, *unit)
        return wrap(counts_in(value, dtype), dtype)


_register(np.datetime64)
_register(np.timedelta64)


@compile_time
def _loop(ufunc: np.ufunc, operands: Tuple) -> tuple[np.dtype[Any], ...]:
    def dtype(operand: Abstract) -> Any:
        if (label := wrapping(operand)) is None and not is_numeric(operand):
            raise CompileError(f"cannot compile `{ufunc.__name__}` on {name_of(operand)}")
        return label.dtype if label else weak_type(element_type(operand))

    try:
        found = ufunc.resolve_dtypes((*map(dtype, operands.items), *[None] * ufunc.nout))
    except (TypeError, OverflowError):
        found = ()
    if ufunc not in _RULES or not found or any(own.kind in "OV" for own in found):
        raise CompileError(f"cannot compile `{ufunc.__name__}` on these dates or structured data")
    return tuple(np.dtype(own.str) for own in found)  # `int64`, and not its twin `longlong`


@compile_time
def _rule(ufunc: np.ufunc) -> Any:
    return _RULES[ufunc]


def apply(ufunc: Any, *operands: Any) -> Any:
    dtypes = _loop(ufunc, typeof(operands))
    given = tuple(
        counts_in(x, dtype) if dtype.kind in "mM" else cast(x, dtype)
        for x, dtype in zip(operands, dtypes)
    )
    result = _rule(ufunc)(ufunc, dtypes, *given)
    return wrap(result, dtypes[-1]) if dtypes[-1].kind in "mM" else result


def _unless_missing(a: Any, b: Any, result: Any, otherwise: Any) -> Any:
    return prim.where((a == NAT) | (b == NAT), otherwise, result)


def _combine(ufunc: Any, dtypes: Any, a: Any, b: Any) -> Any:
    result = ufunc(a, b)
    if (ufunc is np.add or ufunc is np.subtract) and not versions.times_wrap():
        wraps = (a ^ result) & ((b ^ result) if ufunc is np.add else (a ^ b)) < 0
        _check_range((wraps | (result == NAT)) & (a != NAT) & (b != NAT))
    return _unless_missing(a, b, result, NAT)


def _compare(ufunc: Any, dtypes: Any, a: Any, b: Any) -> Any:
    return _unless_missing(a, b, ufunc(a, b), np.bool_(ufunc is np.not_equal))


def _truncated(real: Any) -> Any:
    return prim.where(np.isfinite(real), prim.astype(real, _COUNT), NAT)


def _multiply(ufunc: Any, dtypes: Any, a: Any, b: Any) -> Any:
    counts, factor = (a, b) if dtypes[0].kind == "m" else (b, a)
    product = counts * factor
    if product.dtype.kind != "f" and not versions.times_wrap():
        limit = prim.where(factor == NAT, 0, _LARGEST // np.maximum(abs(factor), 1))
        _check_range((counts != NAT) & (abs(counts) > limit))
    return prim.where(
        counts == NAT, NAT, _truncated(product) if product.dtype.kind == "f" else product
    )


def _divide(ufunc: Any, dtypes: Any, a: Any, b: Any) -> Any:
    """By a number, both kinds of division cut towards zero."""
    if dtypes[1].kind == "m":
        return _unless_missing(
            a, b, ufunc(a, b), np.int64(0) if ufunc is np.floor_divide else np.nan
        )
    if dtypes[1].kind == "f":
        return prim.where(a == NAT, NAT, _truncated(a / b))
    return prim.where((a == NAT) | (b == 0), NAT, (a - np.fmod(a, b)) // b)


def _remainder(ufunc: Any, dtypes: Any, a: Any, b: Any) -> Any:
    return _unless_missing(a, b, prim.where(b == 0, NAT, a % b), NAT)


_RULES: dict[np.ufunc, Any] = {
    **dict.fromkeys((np.add, np.subtract, np.minimum, np.maximum), _combine),
    **dict.fromkeys((np.equal, np.less, np.less_equal), _compare),
    **dict.fromkeys((np.not_equal, np.greater, np.greater_equal), _compare),
    **dict.fromkeys((np.divide, np.floor_divide), _divide),
    **dict.fromkeys((np.negative, np.positive, np.absolute), lambda ufunc, _, a: ufunc(a)),
    **dict.fromkeys((np.isnat, np.isnan), lambda ufunc, _, a: a == NAT),
    np.isfinite: lambda ufunc, _, a: a != NAT,
    np.multiply: _multiply,
    np.remainder: _remainder,
}
