"""`anfjit.numba`, and helpers that Numba itself has wrapped."""

import math
import operator
import pickle
import subprocess
import sys

import numba
import numpy as np
import pytest

import anfjit
from anfjit.numba import (
    boolean,
    float32,
    float64,
    guvectorize,
    int32,
    int64,
    njit,
    prange,
    typed,
    types,
    uint8,
    vectorize,
    void,
)
from anfjit.numba.experimental import jitclass
from support.compare import assert_matches, assert_same_outcome

BACKENDS = pytest.mark.parametrize("pipeline", ["vm", "native"])
X = np.linspace(-1, 2, 12).reshape(3, 4)
ROW = float64[:]


def test_it_does_not_import_numba():
    code = "import sys, anfjit.numba as n; n.njit('f8(i4)')(abs_ := lambda x: x)"
    subprocess.run([sys.executable, "-c", f"{code}; assert 'numba' not in sys.modules"], check=True)


@BACKENDS
def test_a_program_for_numba_compiles_with_its_options(pipeline):
    @njit(parallel=True, fastmath={"nsz"}, cache=True, nogil=True, pipeline=pipeline, strict=True)
    def summary(x):
        total, rows, seen = np.zeros(4, float32), typed.List(), typed.Dict.empty(int64, ROW)
        for i in prange(len(x)):
            total += x[i].astype(float32)
            rows.append(uint8(100 * i + 100))
            seen[i] = x[i]
        return total, rows, seen

    assert_same_outcome(summary.py_func, summary, lambda: (X,))
    assert summary(X)[1] == [100, 200, 44]


@BACKENDS
@pytest.mark.parametrize(
    ("signature", "arguments", "expected"),
    [
        ("f8(i4, i4)", (2.7, 2**32 + 2**30), 2.0**31),
        (uint8(float64, boolean), (200, 7), 200),
        (
            ["i8(i8, i8)", float32(float32, float32)],
            (np.float32(0.1), np.int8(1)),
            0.10000000149011612,
        ),
        ([int32(int64, int64), "f8(f8, f8)"], (2**16, 2**15), -(2**31)),
        ((float64, float64), (2, 3), 6.0),
    ],
)
def test_a_signature_casts_arguments_and_result(signature, arguments, expected, pipeline):
    product = njit(signature, pipeline=pipeline, strict=True)(lambda a, b: a * b)
    caller = anfjit.jit(lambda a, b: product(b=b, a=a), pipeline, strict=True)
    assert repr(product(*arguments)) == repr(caller(*arguments)) == repr(expected)


@njit(types.UniTuple(int64, 2)(int64, types.optional(float64[:, ::1])), strict=True)
def fibonacci(n, trace=None):
    """Two in a row."""
    if trace is not None:
        trace[0, 0] += 1
    return (0, 1.5) if n == 0 else (fibonacci(n - 1, trace)[1], sum(fibonacci(n - 1)))


def test_a_function_with_a_signature_may_recurse_and_be_pickled():
    trace = np.zeros((1, 1))
    assert (fibonacci(6, trace), trace[0, 0], fibonacci.__doc__) == ((8, 13), 7, "Two in a row.")
    assert pickle.loads(pickle.dumps(fibonacci)) is fibonacci
    with pytest.raises(TypeError, match=r"No matching definition .* int64, float32\[:, :\]"):
        fibonacci(1, trace.astype("f"))


@pytest.mark.filterwarnings("ignore::anfjit.FallbackWarning")
def test_the_casts_hold_where_python_takes_over():
    assert njit("i8(i8)")(lambda n: n * n * n)(2**22 + 1) == (2**22 + 1) ** 3 % 2**64
    halved = vectorize(lambda x: float(str(x)[:3]) / 2 if x > 0 else 0)
    assert halved([-1, 0.25]).tolist() == [0, 0.1]


@BACKENDS
def test_numpys_error_model_divides_by_zero(pipeline):
    def ratio(a, b):
        return a / b, a // b

    assert njit(ratio, error_model="numpy", pipeline=pipeline)(1, 0) == (math.inf, 0)
    with pytest.raises(ZeroDivisionError):
        njit(ratio, pipeline=pipeline)(1, 0)


@pytest.mark.parametrize(
    ("decorate", "complaint"),
    [
        (lambda: njit(paralel=True), "`paralel` is no option"),
        (lambda: njit("print(f8)"), "`print` is no type"),
        (lambda: njit(float64), "is no signature"),
        (lambda: njit(void(int64, int64))(lambda x: x), "has 2 arguments"),
        (lambda: guvectorize("(n)->(m)"), "dimension `m`"),
        (lambda: guvectorize("n->n"), "is no layout"),
    ],
)
def test_a_mistake_in_a_decorator_is_named(decorate, complaint):
    with pytest.raises((TypeError, ValueError, NameError), match=complaint):
        decorate()


def leaky(x, slope):
    return x * x if x > 0 else 0 if slope == 0 else slope * x


@BACKENDS
@pytest.mark.parametrize("signatures", [None, ["f4(f4, f4)", float64(float64, float64)]])
def test_vectorize_broadcasts_and_differentiates(signatures, pipeline):
    ufunc, slopes = vectorize(signatures, pipeline=pipeline, strict=True)(leaky), np.arange(3.0)
    expected, out = np.where(X.T > 0, X.T * X.T, slopes * X.T), np.empty((4, 3))
    assert ufunc(X.T, slopes, out=out) is out and np.array_equal(out, expected)
    assert repr(ufunc(-2.0, 0)) == "np.float64(0.0)"
    gradient = anfjit.jit(anfjit.grad(lambda x: ufunc(x, 0.5).sum()), pipeline, strict=True)
    np.testing.assert_allclose(gradient(X), np.where(X > 0, 2 * X, 0.5))


def test_vectorize_takes_the_first_safe_signature():
    ufunc = vectorize(["i4(i4, i4)", "f4(f4, f4)"], pipeline="vm", strict=True)(leaky)
    assert ufunc(np.int8([100]), 2).tolist() == [10_000]
    assert ufunc(np.float32([1]), 0.1).dtype == np.float32
    with pytest.raises(TypeError, match="float64"):
        ufunc(X, 1)


@BACKENDS
def test_guvectorize_loops_over_all_but_the_core_dimensions(pipeline):
    @guvectorize(["f8[:], f8, f8[:], f8[:]"], "(n),()->(n),()", pipeline=pipeline, strict=True)
    def shifted(x, by, moved, total):
        moved[:] = x + by
        total[0] = moved.sum()

    by = np.array([[1], [2]])
    moved, total = shifted(X, by)
    np.testing.assert_allclose(moved, X + by[..., None])
    np.testing.assert_allclose(total, moved.sum(-1))
    assert shifted([1, 2], 1)[1] == 5
    with pytest.raises(ValueError, match="shape"):
        shifted(X, 1.0, np.empty((3, 5)), np.empty(3))


def test_a_jitclass_is_a_plain_class_with_compiled_methods():
    @jitclass([("total", float64)])
    class Sum:
        def __init__(self):
            self.total = 0.0

        def add(self, x):
            self.total += x.sum()

    (own := Sum()).add(X)
    assert own.total == pytest.approx(X.sum()) and Sum.add.explain(own, X)


# CPython hands these to Numba itself, so Numba says what they mean.


@numba.extending.register_jitable
def brightness(pixels):
    return (pixels[0] + pixels[1]) * 0.25


@numba.njit
def digest(pixels, weights, divisor):
    code, total = 7, 0
    for i in numba.prange(len(pixels)):
        code = code * 1_000_003**2 + pixels[i]
        total += weights[i] * 0.1
    marks = np.zeros(1, numba.uint8)
    marks[0] = 300
    return code, total, brightness(pixels), marks, math.sqrt(-weights[0]), weights[0] / divisor


@numba.njit("f4(i4, f8[:])", error_model="numpy")
def share(part, whole):
    return part / len(whole)


@numba.vectorize(["i2(i2)", "f8(f8)"])
def doubled(x):
    return x + x


@BACKENDS
def test_helpers_keep_the_meaning_that_numba_gives_them(pipeline):
    def caller(pixels, weights, divisor):
        shares = [share(2.5, X[0, :count]) for count in numba.prange(0, 4, 3)]
        return digest(pixels, weights, divisor), shares, doubled(pixels), doubled(2)

    compiled, given = anfjit.jit(caller, pipeline, strict=True), np.uint8([200, 100, 3])
    for divisor in 3, 0:
        assert_same_outcome(caller, compiled, lambda: (given, np.float32([1, 2, 3]), divisor))


@numba.njit
def narrow(pixel, count, weight):
    return ~pixel, -pixel, int(count) * count >> 1, max(weight, 0) * weight, float(weight) * weight


@BACKENDS
def test_a_helper_widens_narrow_numbers_just_where_numba_does(pipeline):
    given = np.uint8(200), np.uint32(4 * 10**9), np.float32(2.1)
    assert_matches(lambda *numbers: narrow(*numbers), lambda: given, pipeline)


@numba.njit
def by_name(a, b):
    of_integers = pow(a, 2), operator.mul(a, b), sum((a, b, b)), np.int8(b), np.full(1, a) ** 2
    return (
        divmod(a, b),
        of_integers,
        np.maximum(a, b),
        np.sqrt(a),
        math.fabs(a) * a,
        math.pow(-b, 0.5),
        math.cos(b),
    )


@BACKENDS
def test_a_helpers_builtins_promote_as_numbas_do(pipeline):
    def caller(pairs):
        return by_name(*pairs[0]), by_name(*pairs[1]), by_name(*pairs[2])

    pairs = (np.uint64(2**30 + 5), 300), (np.uint8(200), np.uint8(199)), (np.float32(2.1), 0.3)
    assert_matches(caller, lambda: (pairs,), pipeline)


def successor(x):
    """Numba runs the overload in its place."""


numba.extending.overload(successor)(lambda x: lambda x: x + 1)


@pytest.mark.parametrize(
    ("helper", "reason"),
    [
        (numba.njit(lambda x: successor(x)), "has an `overload`"),
        (numba.njit(lambda x: round(x, 1)), "`round` to some digits"),
    ],
)
def test_a_helper_whose_meaning_only_numba_has_is_left_to_it(helper, reason):
    with pytest.warns(anfjit.FallbackWarning, match=reason):
        assert_matches(lambda x: helper(x), lambda: (7,), strict=False)


def test_a_helper_that_draws_is_left_to_numba():
    @numba.njit
    def first_draw(seed):
        np.random.seed(seed)
        return np.random.rand()

    def caller(rng):
        np.random.seed(1)
        return first_draw(2), np.random.rand()

    with pytest.warns(anfjit.FallbackWarning, match="Numba's own stream"):
        assert_matches(caller, lambda: (None,), strict=False)
