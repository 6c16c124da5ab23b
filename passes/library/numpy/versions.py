"""Where releases of NumPy differ. The installed one is asked, and never its version number.

Library code calls these, and so each is settled while compiling. A comment names a release that
answers otherwise than NumPy 2.4.
"""

from __future__ import annotations

import functools
import inspect
import types
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np

from anfjit.passes.library.registry import compile_time

_BYTES: Any = np.ones(1, np.uint8)
_NUMBER: Any = np.True_
_SINGLES: Any = np.ones(2, np.float32)


def if_present(name: str) -> list[Any]:
    """For `@implements`: a function that not every release has."""
    return [getattr(np, name)] if hasattr(np, name) else []


@functools.cache
def installed_signature(target: Any) -> inspect.Signature | None:
    """Of a function that is written in Python. Ours may take what only a later release does."""
    is_known = isinstance(getattr(target, "__wrapped__", None), types.FunctionType)
    return inspect.signature(target) if is_known else None


def _question(sample: Callable[[], Any]) -> Callable[[], bool]:
    """The answer is no if the sample raises."""

    @functools.cache
    def ask() -> bool:
        try:
            with warnings.catch_warnings(action="ignore"):
                return bool(sample())
        except (ArithmeticError, LookupError, TypeError, ValueError):
            return False

    return compile_time(lambda: ask())


def _accepts(call: Callable[[], Any]) -> Callable[[], bool]:
    return _question(lambda: [call()])


# Python's integers that the other operand's dtype cannot hold
fills_wrap = _accepts(lambda: np.full(1, 300, np.uint8))  # 2.0
clip_takes_any_integer = _accepts(lambda: np.clip(_BYTES, -1, 300))  # 2.0
where_wraps = _accepts(lambda: np.where(True, _BYTES, 300))  # 2.5
choose_wraps = _accepts(lambda: np.choose([0], [_BYTES, 300]))  # 2.6
at_wraps = _accepts(lambda: np.add.at(_BYTES.copy(), 0, 300))  # 2.6

# Other arguments
bool_is_an_index = _accepts(lambda: range(_NUMBER))  # 2.0
empty_is_false = _accepts(lambda: bool(np.zeros(0)))  # 2.0
clip_needs_no_bound = _accepts(lambda: np.clip(_BYTES, None, None))  # 2.0
size_takes_axes = _accepts(lambda: np.size(_BYTES, (0,)))  # 2.0
astype_takes_scalars = _accepts(lambda: np.astype(_NUMBER, int))  # 2.0
norm_takes_empty = _accepts(lambda: np.linalg.norm(np.zeros(0), np.inf))  # 2.0
rank_takes_empty = _accepts(lambda: np.linalg.matrix_rank(np.zeros((0, 1))))  # 2.0
digitize_takes_nan = _accepts(lambda: np.digitize(1, [0, np.nan]))  # 2.6
pinv_promotes_first = _accepts(lambda: np.linalg.pinv([[1]], rtol=None))  # type: ignore  # 2.6
cond_takes_singular = _accepts(lambda: np.linalg.cond([[0.0]], "nuc"))  # 2.5
insert_wraps_twice = _accepts(lambda: np.insert([1, 2, 3], [-4, 0], 9))  # 2.6
bins_may_be_empty = _accepts(lambda: np.histogram_bin_edges([1e20], 2))  # 2.0
times_wrap = _accepts(lambda: np.array([2**62], "m8[s]") * 4)  # 2.5

# Types and shapes of results
count_is_an_int = _question(lambda: type(np.count_nonzero(_BYTES)) is int)  # 2.0
round_copies = _question(lambda: np.round(_BYTES) is not _BYTES)  # 2.0
powers_promote = _question(lambda: (np.ones(1, "f") ** np.float64(2)).dtype == float)  # 2.0
cond_is_real = _question(lambda: np.isrealobj(np.linalg.cond([[1j]], 1)))  # 2.0
cov_turns_one_row = _question(lambda: np.ndim(np.cov([[1, 2]], rowvar=False)))  # 2.0
inverse_is_flat = _question(lambda: np.unique([[1]], False, True, axis=0)[1].ndim == 1)  # 2.0.0
intersects_as_integers = _question(  # 2.6
    lambda: np.intersect1d([1], np.ones(1, np.uint64)).dtype.kind == "i"
)

# Values
unique_joins_nan = _question(lambda: len(np.unique([np.nan, np.nan], axis=0)) == 1)  # 2.0
closest_is_even = _question(  # 2.0.0
    lambda: np.quantile([1, 2, 3, 4], 0.375, method="closest_observation") == 2
)
sinc_of_halves_is_whole = _question(lambda: np.sinc(np.float16(0)) == 1)  # 2.0
linspace_spans_infinity = _question(lambda: np.linspace(np.inf, np.inf, 2)[0] > 0)  # 2.6
i0_reaches_infinity = _question(lambda: np.i0(np.inf) > 0)  # 2.6
power_takes_roots = _question(lambda: np.isnan(np.power([-np.inf] * 2, 0.5)[0]))  # 2.0
quantile_narrows = _question(lambda: np.quantile(_SINGLES, np.float64(0.5)).dtype == "f")  # 2.0
quantile_widens_halves = _question(  # 2.6
    lambda: np.quantile(np.arange(1000.0), np.float16(0.333)) != 332.75
)
unwrap_is_a_ufunc = _question(lambda: np.unwrap(np.ones((2, 2)), axis=0).flags.fnc)  # 2.6
gradient_subtracts_integers = _question(  # 2.6
    lambda: np.gradient([0, 1], np.array([0, 1]) + 2**60)[0] == 1
)


@compile_time
def split_error() -> type[Exception]:
    """For an axis that the array lacks."""
    try:
        np.array_split(_BYTES, 1, 1)
    except np.exceptions.AxisError:  # 2.6
        return np.exceptions.AxisError
    except IndexError:
        pass
    return IndexError
