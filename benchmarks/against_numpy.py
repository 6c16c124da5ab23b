"""Time the calls in the library's test tables under a plain `jit`, beside NumPy.

The small size is the table's own. For the large one, the inputs of each call grow until NumPy takes
a millisecond. The exit status is 1 if a call loses, or if its answer differs from NumPy's.
"""

import argparse
import ast
import copy
import dataclasses
import functools
import math
import pickle
import re
import statistics
import sys
import time
import warnings
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from processes import add_choice, environment
from report import duration
from worker import compare, summary

import anfjit

from support import tables  # isort: skip  (`worker` has made it importable)

SIZES = ("small", "large")
LEAST_LEAD, ALLOWANCE = 0.9, 1e-6  # a call may take 10% and a microsecond longer than NumPy's
ENOUGH_TIME, MAX_ELEMENTS = 1e-3, 3_000_000
MIN_CALLS = 4

Arguments = tuple[Any, ...]


def calls_in(row: tables.Row) -> list[tables.Row]:
    """Each item of a row that is a tuple, so that a quick call hides no slow one."""
    match ast.parse(row.code).body:
        case [ast.Expr(value=ast.Tuple(elts=items))]:
            return [dataclasses.replace(row, code=ast.unparse(item)) for item in items]
    return [row]


def grown(name: str, x: Any, scale: int) -> Any:
    """An input like `x`, whose last two axes are `scale` times as long."""
    if not isinstance(x, np.ndarray) or x.size == 0:
        return x
    rng, shape = np.random.default_rng(list(name.encode())), grown_shape(x, scale)
    if name not in tables.INPUTS and x.ndim > 1:  # a matrix keeps its full rank, and its symmetry
        blocks = np.kron(np.diag(np.linspace(1, 2, scale)) + 0.1 / scale, x)
        return (blocks + rng.uniform(0, 1, shape) * (shape[-1] != shape[-2])).astype(x.dtype)
    values = rng.choice(x.ravel(), shape)
    if x.dtype.kind in "fc":
        values = (values + rng.uniform(0, 0.25, shape)).astype(x.dtype)
    return np.sort(values) if x.ndim == 1 and (np.sort(x) == x).all() else values


def grown_shape(x: Any, scale: int) -> tuple[int, ...]:
    return (*np.shape(x)[:-2], *(extent * scale for extent in np.shape(x)[-2:]))


def larger_numbers(arguments: Arguments, scale: int) -> Arguments:
    return tuple(x * scale if type(x) is int else x for x in arguments)


def sets_the_size(row: tables.Row, arguments: Arguments) -> bool:
    given = (copy.deepcopy(larger_numbers(arguments, scale)) for scale in (1, 16))
    try:
        small, large = (len(pickle.dumps(row.function(*own))) for own in given)
    except Exception:
        return False
    return large > small + 16


def large_arguments(row: tables.Row, dtype: np.dtype[Any]) -> Arguments | None:
    """None if the call suits no larger inputs. A number grows only if it sets the result's size."""
    small, found = row.arguments(dtype), None
    arrays = [x for x in small if isinstance(x, np.ndarray) and x.size]
    if not arrays and not sets_the_size(row, small):
        return None
    for scale in (1 << step for step in range(2, 22, 1 + all(x.ndim < 2 for x in arrays))):
        if sum(math.prod(grown_shape(x, scale)) for x in arrays) > MAX_ELEMENTS:
            break
        if arrays:
            given = tuple(grown(name, x, scale) for name, x in zip(row.parameters, small))
        else:
            given = larger_numbers(small, scale)
        try:
            seconds = min(one_call(row.function, copy.deepcopy(given)) for _ in range(2))
        except Exception:
            break
        found = given if seconds > 20 * ALLOWANCE else None
        if seconds > ENOUGH_TIME:
            break
    return found


def afresh(arguments: Arguments) -> Arguments:
    np.random.seed(0)  # some calls draw from the shared state
    return copy.deepcopy(arguments)


def one_call(function: Callable[..., Any], arguments: Arguments) -> float:
    start = time.perf_counter()
    function(*arguments)
    return time.perf_counter() - start


def best_times(row: tables.Row, jitted: Any, arguments: Arguments, seconds: float) -> list[float]:
    """NumPy's and anfjit's, in turns. A call that changes its arrays gets new ones each time."""
    used = copy.deepcopy(arguments)
    row.function(*used)
    pairs = ((x, y) for x, y in zip(arguments, used) if isinstance(x, np.ndarray))
    changes = any(x.tobytes() != y.tobytes() for x, y in pairs)
    best = [math.inf, math.inf]
    for side in (1, 0, 1, 0):
        stop, calls = time.perf_counter() + seconds / 4, 0
        while calls < MIN_CALLS or time.perf_counter() < stop:
            given = copy.deepcopy(arguments) if changes else arguments
            best[side] = min(best[side], one_call((row.function, jitted)[side], given))
            calls += 1
    return best


def trials(options: argparse.Namespace) -> Iterator[tuple[tables.Row, str, Arguments]]:
    calls = {call.code: call for row in tables.ROWS for call in calls_in(row)}
    chosen = [call for code, call in calls.items() if re.search(options.calls, code)]
    for call in chosen[options.part[0] - 1 :: options.part[1]]:
        dtype = call.main_dtype if options.dtype is None else options.dtype
        if dtype not in call.dtypes or call.raises(dtype):
            continue
        if "small" in options.sizes:
            yield call, "small", call.arguments(dtype)
        if "large" in options.sizes and (large := large_arguments(call, dtype)):
            yield call, "large", large


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--calls", default="", metavar="REGEX", help="of their code (default: all)")
    add_choice(parser, "--sizes", SIZES)
    parser.add_argument("--dtype", type=np.dtype, help="default: the widest float that a row takes")
    parser.add_argument(
        "--part", nargs=2, type=int, default=(1, 1), metavar=("K", "N"), help="the Kth of N parts"
    )
    parser.add_argument("--seconds", type=float, default=0.04, help="of warm calls (default 0.04)")
    parser.add_argument("--all", action="store_true", help="list the calls that win too")
    return parser.parse_args()


def main() -> int:
    options, failures = parse_options(), 0
    warnings.simplefilter("ignore")
    leads: dict[str, list[float]] = {size: [] for size in SIZES}
    print(environment())
    print("\n| Call | Size | Inputs | NumPy | anfjit | Lead |\n|---|---|---|--:|--:|--:|")
    for call, size, arguments in trials(options):
        jitted = anfjit.jit(call.function, cache=False)
        inputs = " ".join("x".join(map(str, np.shape(x))) for x in arguments if np.ndim(x))
        label = f"| `{call.code}` | {size} | {inputs} |"
        try:
            fresh = functools.partial(afresh, arguments)
            compare.assert_same_outcome(call.function, jitted, fresh, exact=False)
        except AssertionError as error:
            print(f"{label} | differs: {summary(error)} | |", flush=True)
            failures += 1
        plain, own = best_times(call, jitted, arguments, options.seconds)
        leads[size].append(plain / own)
        failures += (loses := own > plain / LEAST_LEAD + ALLOWANCE)
        if loses or options.all:
            print(f"{label} {duration(plain)} | {duration(own)} | {plain / own:.3g} |", flush=True)
    for size, found in leads.items():
        if found:
            mean = statistics.geometric_mean(found)
            print(f"| Geometric mean of {len(found)} | {size} | | | | {mean:.3g} |")
    return int(failures > 0)


if __name__ == "__main__":
    sys.exit(main())
