"""The derivatives of every row of `test_numpy.py` that takes floats, against finite differences.

A row's inputs move along two random directions, and all the floats that it gives or changes are
squashed into one number. CI takes the gradient of every row on `vm`, where the pass expands the
library's calls, and the seed picks those of the quick run. The other orders, back ends and dtypes
get a fixed sample. `ANFJIT_TEST_EXHAUSTIVE=1` runs them all.
"""

import numpy as np
import pytest

from support.derivatives import assert_gradient, assert_second_order
from support.sampling import is_drawn, slow_unless
from support.tables import ROWS, Row

SHARES = {("first", "vm"): 0.15, ("first", "native"): 0.02, ("second", "vm"): 0.015}
# Rows that finite differences cannot judge, or that have no derivative, by a part of their code.
LEFT_OUT = (
    *("float32", "complex64", "1e-310"),  # they round
    *("svd(wides)", "'raw'", "np.linalg.cond"),  # documented: see the rows below for the rest
    "tolist",  # `squashed` cannot follow nested lists
)
MORE_ROWS = [
    "np.linalg.svd(wides, False), np.linalg.svd(sq), np.linalg.svd(tall).Vh",
    "np.linalg.qr(tall), np.linalg.qr(wides), np.linalg.qr(tall, 'r'), np.linalg.cond(tall)",
    "np.modf(g), np.frexp(g), np.ldexp(g, k), v.tolist(), v[0].item()",
]

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def squashed(value):
    total = 0.0
    if isinstance(value, (tuple, list)):
        for item in value:
            total = 0.9 * total + squashed(item)
    elif isinstance(value, (np.ndarray, float, complex, np.inexact)):
        x = np.asarray(value)
        if x.dtype.kind in "fc":
            parts = np.ravel(x.real + 0.7 * x.imag if x.dtype.kind == "c" else x)
            terms = np.arctan(parts / 8) * np.cos(np.arange(len(parts)))
            total += float(np.sum(np.where(np.isfinite(parts), terms, 0.0)))
    return total


def move(t, inputs, directions):
    if inputs:
        if directions[0] is not None:
            inputs[0][...] += t[0] * directions[0][0] + t[1] * directions[0][1]
        move(t, inputs[1:], directions[1:])


def objective_of(row):
    def objective(t, inputs, directions):
        move(t, inputs, directions)
        return squashed(row(*inputs)) + squashed(inputs)

    return objective


def problem(row, dtype):
    inputs, directions = [], []
    for name in row.parameters:
        rng = np.random.default_rng(list(name.encode()))
        x = row.inputs[name](rng, dtype)
        moves = isinstance(x, np.ndarray) and x.dtype == dtype
        noise = rng.uniform(-1, 1, (3, *x.shape, 2)).view(complex)[..., 0] if moves else None
        noise = noise if noise is None or dtype.kind == "c" else noise.real.copy()
        inputs.append(np.asarray(x + 0.1 * noise[2]) if moves else x)  # which parts the ties
        directions.append(0.1 * noise[:2] if moves else None)
    return objective_of(row.function), (np.zeros(2), tuple(inputs), tuple(directions))


def succeeds(objective, args):
    try:
        with np.errstate(all="ignore"):
            objective(*args)
    except Exception:
        return False
    return any(direction is not None for direction in args[2])


def cases():
    plans = [(order, pipeline) for order in ("first", "second") for pipeline in ("vm", "native")]
    rows = [row for row in ROWS if not any(part in row.code for part in LEFT_OUT)]
    matrices = next(row.inputs for row in rows if "tall" in row.inputs)
    for row in [*rows, *(Row(code, "f", matrices) for code in MORE_ROWS)]:
        for dtype in (np.dtype(t) for t in (float, complex) if np.dtype(t).kind in row.kinds):
            for order, pipeline in plans:
                name = f"{order}-{pipeline}-{dtype}-{row.code}"
                share = SHARES.get((order, pipeline), 0) / (2 if dtype.kind == "c" else 1)
                is_main = (order, pipeline, dtype.kind) == ("first", "vm", "f")
                is_taken = is_drawn(name, 0.6) if is_main else is_drawn(name, share, seed=0)
                if is_taken and succeeds(*problem(row, dtype)):
                    marks = slow_unless(is_main and is_drawn(name, share))
                    yield pytest.param(row, dtype, order, pipeline, id=name, marks=marks)


@pytest.mark.parametrize(("row", "dtype", "order", "pipeline"), list(cases()))
def test_matches_finite_differences(row, dtype, order, pipeline):
    check = assert_gradient if order == "first" else assert_second_order
    check(*problem(row, dtype), pipeline)
