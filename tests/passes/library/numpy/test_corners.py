"""The parts of the library whose hard cases a small table of values does not reach."""

import itertools

import numpy as np
import pytest

import anfjit
from support.compare import assert_matches, assert_same_outcome

PIPELINES = pytest.mark.parametrize("pipeline", ["native", "vm"])


@PIPELINES
def test_reshape_is_a_view_exactly_where_numpys_is(pipeline):
    def reshaped(a, first, second, third, rows, columns):
        return a[::first, ::second, ::third][:2, :3, :4].reshape(rows, columns, -1)

    compiled = anfjit.jit(reshaped, pipeline=pipeline, strict=True)
    for steps in itertools.product((1, -1, 2), repeat=3):
        for shape in ((1, 1), (2, 3), (6, 1), (2, 6), (6, 2), (3, 2), (1, 2), (5, 1)):
            assert_same_outcome(
                reshaped, compiled, lambda: (np.arange(48).reshape(4, 3, 4), *steps, *shape)
            )


def extremes(dtype):
    info = np.finfo(dtype)
    sizes = [0, info.smallest_subnormal, 3 * info.smallest_subnormal, info.tiny, 0.3, 1, 7]
    sizes = np.array([*sizes, info.max, np.inf, np.nan], dtype)
    return np.concatenate((sizes, -sizes))


@PIPELINES
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_taking_floats_apart_is_exact_over_the_whole_range(pipeline, dtype):
    def parts(x, n):
        return np.frexp(x), np.modf(x), np.ldexp(x[:, None], n), np.nextafter(x[:, None], x)

    counts = np.array([-(2**40), -2100, -1074, -149, -1, 0, 1, 200, 2000, 2**40])
    assert_matches(parts, lambda: (extremes(dtype), counts.copy()), pipeline)


@PIPELINES
@pytest.mark.parametrize("dtype", [np.complex64, np.complex128])
def test_complex_functions_are_within_four_ulps(pipeline, dtype):
    def functions(z, wide):
        circular = np.sin(z), np.cos(z), np.tan(z)
        return np.exp(z), np.sinh(z), np.cosh(z), np.tanh(z), circular, np.sqrt(wide), np.log(wide)

    def arguments():
        rng = np.random.default_rng(0)
        reach = np.finfo(dtype).maxexp - 2
        real, imag = rng.uniform(-2, 2, (2, 300))
        scales = 2.0 ** rng.integers(-reach, reach, 300)
        z = real + 1j * imag
        return (z * rng.choice([0.01, 1, 30], 300)).astype(dtype), np.r_[z * scales, z].astype(
            dtype
        )

    assert_matches(functions, arguments, pipeline, ulps=4)


def spread_over_the_plane(dtype, reach):
    rng = np.random.default_rng(reach)
    real, imag = rng.uniform(-2, 2, (2, 300))
    return ((real + 1j * imag) * 2.0 ** rng.integers(-reach, reach, 300)).astype(dtype)


@PIPELINES
@pytest.mark.parametrize("dtype", [np.complex64, np.complex128])
def test_complex_powers_and_inverse_functions_are_within_four_ulps(pipeline, dtype):
    def functions(z, w, wide):
        circular = np.arcsin(wide), np.arccos(wide), np.arctan(wide)
        hyperbolic = np.arcsinh(wide), np.arccosh(wide), np.arctanh(wide)
        return z**w, z**7, z**-13, z ** np.round(w.real), 2.5**w, np.exp2(w), circular, hyperbolic

    def arguments():
        z, wide = (spread_over_the_plane(dtype, n) for n in (1, np.finfo(dtype).maxexp - 2))
        on_the_cuts = np.add.outer(extremes(z.real.dtype) * 1j, extremes(z.real.dtype)).ravel()
        return z, z[::-1] * 10, np.r_[wide, z, on_the_cuts, on_the_cuts.conj()]

    with np.errstate(invalid="ignore"):
        assert_matches(functions, arguments, pipeline, ulps=4)


@PIPELINES
def test_powers_of_pythons_complex_numbers_are_within_four_ulps(pipeline):
    def powers(bases, exponents):
        return [(z**w, z**w.real, z**100, z**-7) for z, w in zip(bases, exponents)]

    z = spread_over_the_plane(complex, 1)
    assert_matches(powers, lambda: (z.tolist(), (z[::-1] * 30).tolist()), pipeline, ulps=4)


@pytest.mark.parametrize(
    "refused",
    [
        lambda a: np.pad(a, 1, lambda *_: None),
        lambda a: np.quantile(a, 0.5, method="inverted_cdf", weights=a),
        lambda a: np.histogram(a, "auto"),
    ],
)
def test_what_is_not_covered_is_refused(refused):
    with pytest.raises(anfjit.CompileError):
        anfjit.jit(refused, strict=True)(np.ones(3))


@PIPELINES
def test_new_arrays_lie_in_memory_as_numpys_do(pipeline):
    def strides(a, rows):
        results = a[rows], a[:, rows], a[a, 0, 0], np.delete(a, 1, 0), np.insert(a, 1, 0, 1)
        return [y.strides for y in (*results, np.choose(a, (a, 1)), np.packbits(a, 1))]

    def arguments():
        return np.ones((3, 4, 5), int, "F"), np.array([2, 0])

    assert_matches(strides, arguments, pipeline)


@pytest.mark.parametrize("strides", [(16,), (-8,), (4,)])
def test_as_strided_does_not_reach_outside_its_operand(strides):
    def view(x, strides):
        return np.lib.stride_tricks.as_strided(x, (3,), strides)

    with pytest.raises(OverflowError, match="as_strided"):
        anfjit.jit(view, strict=True)(np.ones(9)[3:6], strides)


@pytest.mark.parametrize("pipeline", ["vm", "native"])
def test_multiply_by_name_makes_nan_of_zero_times_infinity(pipeline):
    def products(x):
        return np.multiply(x, x[::-1]), np.multiply.reduce(x), np.prod(x), np.multiply.outer(x, x)

    assert_matches(products, lambda: (np.array([0.0, np.inf]),), pipeline)


def test_only_an_array_that_is_no_view_is_known_to_stay_writeable():
    def view_of_frozen():
        view = (base := np.zeros(3))[:]
        base.flags.writeable = False
        return (view,)

    with pytest.warns(anfjit.FallbackWarning, match="may be a view"):
        assert_matches(lambda x: x.setflags(write=True), view_of_frozen, strict=False)
    assert_matches(lambda x: np.array(x).setflags(write=True), view_of_frozen, "vm")


@pytest.mark.parametrize("knots", [3, 5, 40])
def test_interp_among_knots_out_of_order_finds_what_numpy_does(knots):
    def interpolate(x, xp, fp):
        return np.interp(x, xp, fp)

    def arguments():
        rng = np.random.default_rng(knots)
        xp = np.concatenate([[0.1], rng.random(knots - 2), [0.9]])
        return rng.random(3000), xp, rng.random(knots)

    assert_matches(interpolate, arguments, "native", exact=False)


@pytest.mark.skipif(not np.signbit(np.power([-0.0], 0.5)), reason="this NumPy's takes no root")
def test_a_power_of_one_half_at_run_time_is_a_root():
    def powers(x, k):
        scalars = np.power(x[0], k), np.power(x[1], k), x[0] ** k
        return x**k, np.signbit(x[1:] ** k), np.power(x, np.array([k])), x ** np.full(3, k), scalars

    assert_matches(powers, lambda: (np.array([-np.inf, -0.0, 4.0]), 0.5), "native")


def test_several_quantiles_of_an_empty_array_have_numpys_shape():
    def quartiles(x):
        return np.nanpercentile(x, [25, 75])

    assert_matches(quartiles, lambda: (np.empty(0),), "native", strict=False)
