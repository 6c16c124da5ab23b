"""The derivative of a ufunc's inner loop, from a table of partial derivatives."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from anfjit.ir import prim
from anfjit.ir.errors import DerivativeError
from anfjit.ir.types.kinds import Kind
from anfjit.passes.library.autodiff.levels import NO_RULE_HINT, is_changing
from anfjit.passes.library.meta import dtype_of, kind, unrolled
from anfjit.passes.library.numpy.common import each
from anfjit.passes.library.numpy.creation import cast
from anfjit.passes.library.registry import compile_time, linearizes

# For each operand, library code of `(*operands, result)`, or None if there is no formula.
PARTIALS: dict[np.ufunc, tuple[Callable[..., Any] | None, ...]] = {}
ANALYTIC: set[np.ufunc] = set()  # those whose formulas hold for complex operands too


@compile_time
def _partial(ufunc: np.ufunc, place: int, dtype: np.dtype[Any]) -> Any:
    partial = PARTIALS[ufunc][place] if ufunc in PARTIALS else None
    if partial is not None and (dtype.kind != "c" or ufunc in ANALYTIC):
        return partial
    detail = " of a complex number" if partial else f" by its operand {place + 1}"
    what = f"`{ufunc.__name__}`{detail if ufunc in PARTIALS else ''}"
    raise DerivativeError(f"cannot differentiate {what}", hint=NO_RULE_HINT)


def _in_double(x: Any) -> Any:
    return cast(x, np.result_type(dtype_of(x), np.float64)) if dtype_of(x).kind in "fc" else x


def _plus(total: Any, change: Any, slope: Any, like: Any) -> Any:
    term = prim.scale(change, cast(slope, dtype_of(like)))
    return term if total is None else total + term


def change_of(ufunc: Any, result: Any, operands: Any, changes: Any) -> Any:
    """The formulas run in double precision, where a float32 has room for their cancellation."""
    results = result if kind(result) == Kind.TUPLE else (result,)
    dtype = dtype_of(results[0])
    if dtype in (np.float32, np.complex64):
        operands = each(_in_double, operands)
        result = ufunc(*operands)
    totals: Any = (None,) * len(results)
    for place in unrolled(len(operands)):
        if is_changing(changes[place]):
            slope = _partial(ufunc, place, dtype)(*operands, result)
            slopes, sums = slope if kind(result) == Kind.TUPLE else (slope,), ()
            for output in unrolled(len(results)):
                sums += (_plus(totals[output], changes[place], slopes[output], results[output]),)  # type: ignore[assignment]
            totals = sums
    return totals if kind(result) == Kind.TUPLE else totals[0]


@linearizes(prim.ufunc_loop)
def _ufunc_loop(result: Any, operands: Any, changes: Any) -> Any:
    return change_of(operands[0], result, operands[2:], changes[2:])
