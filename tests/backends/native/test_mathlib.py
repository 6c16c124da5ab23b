"""The elementary functions are accurate, agree with C on special values, and ignore lane count."""

import ctypes
import functools
import itertools
import math
import re

import mpmath
import numpy as np
import pytest

from anfjit.backends.native import mathlib, target
from anfjit.backends.native.engine import compile_module

DTYPES = {"f32": np.float32, "f64": np.float64}
# The oldest x86-64 has no FMA.
CPUS = ["", "x86-64"] if target.host().is_x86 else [""]
NAMES = sorted(mathlib.FUNCTIONS)
# Units in the last place, from the true value.
BOUNDS = dict.fromkeys(NAMES, 2.0) | {"exp": 1.0, "log": 1.0, "fmod": 0.0}
BOUNDS |= {"arcsin": 2.2, "sinh": 2.2, "tanh": 2.5, "tan": 3.0}

every_variant = pytest.mark.parametrize(("dtype", "cpu"), list(itertools.product(DTYPES, CPUS)))
every_function = pytest.mark.parametrize("name", NAMES)


@pytest.fixture(autouse=True)
def quiet_numpy():
    with np.errstate(all="ignore"):
        yield


def c_erf(x):
    """NumPy has none."""
    return np.frompyfunc(math.erf, 1, 1)(x.astype(float)).astype(x.dtype)


c_erf.nin = 1


def ufunc_of(name):
    return c_erf if name == "erf" else getattr(np, name)


def kernel_text(name, dtype, lanes):
    item = {"f32": "float", "f64": "double"}[dtype]
    vector = item if lanes == 1 else f"<{lanes} x {item}>"
    arguments = ", ".join(f"{vector} %{v}" for v in "xy"[: ufunc_of(name).nin])
    return f"""
        define void @{name}{lanes}(ptr %xs, ptr %ys, ptr %out, i64 %n) #0 {{
        entry:
          br label %loop
        loop:
          %i = phi i64 [0, %entry], [%next, %loop]
          %px = getelementptr {item}, ptr %xs, i64 %i
          %py = getelementptr {item}, ptr %ys, i64 %i
          %pr = getelementptr {item}, ptr %out, i64 %i
          %x = load {vector}, ptr %px, align 1
          %y = load {vector}, ptr %py, align 1
          %r = call {vector} @{mathlib.symbol(name, dtype, lanes)}({arguments})
          store {vector} %r, ptr %pr, align 1
          %next = add i64 %i, {lanes}
          %more = icmp slt i64 %next, %n
          br i1 %more, label %loop, label %done
        done:
          ret void
        }}"""


@functools.cache
def compiled(name, dtype, cpu, widths):
    machine = target.named(cpu)
    requests = [(name, dtype, lanes) for lanes in widths]
    text = "".join(kernel_text(*request) for request in requests)
    text += f"\nattributes #0 = {{ {machine.function_attributes} }}"
    return compile_module(text + mathlib.definitions(requests, machine), machine)


def evaluate(name, dtype, cpu, *arguments, lanes=8, widths=(1, 8)):
    arguments = np.broadcast_arrays(*[np.asarray(a, DTYPES[dtype]) for a in arguments])
    size = arguments[0].size
    padded = [np.resize(a, size + -size % lanes) for a in arguments]
    out = np.empty_like(padded[0])
    address = compiled(name, dtype, cpu, widths).address(f"{name}{lanes}")
    kernel = ctypes.CFUNCTYPE(None, *[ctypes.c_int64] * 4)(address)
    kernel(padded[0].ctypes.data, padded[-1].ctypes.data, out.ctypes.data, out.size)
    return out[:size].reshape(arguments[0].shape)


def special_values(dtype):
    info = np.finfo(DTYPES[dtype])
    tiny = [0, info.smallest_subnormal, info.smallest_normal, info.eps]
    ordinary = [0.5, 1 - info.epsneg, 1, 1 + info.eps, 1.5, 2, 3, 1001, 1e4]
    large = [1 / info.eps - 0.5, 1 / info.eps, 1 / info.eps + 1, 2 / info.eps + 2, info.max]
    values = np.array([*tiny, *ordinary, *large, np.inf, np.nan], info.dtype)
    return np.concatenate([values, -values])


def samples(name, dtype, count, seed=0):
    """Return arguments from the whole range, and from where each method is under most strain."""
    rng, info = np.random.default_rng(seed), np.finfo(DTYPES[dtype])

    def draw():
        sign = rng.choice([-1.0, 1.0], count)
        edges = [np.log(info.max), np.log(info.smallest_normal), info.maxexp, info.minexp]
        groups = [
            np.frombuffer(rng.bytes(count * info.dtype.itemsize), info.dtype),
            sign * info.smallest_normal * 2 ** rng.uniform(-info.nmant, 2, count),
            sign * 2 ** rng.uniform(-30, 45, count),
            sign * (1 + rng.normal(size=count) * 2 ** rng.uniform(-info.nmant, 0, count)),
            rng.choice(edges, count) + rng.normal(size=count) * rng.choice([0.5, 30], count),
            np.round(2 ** rng.uniform(0, 41, count)) * (np.pi / 2),
            *(rng.uniform(-width, width, count) for width in (1, 4, 40)),
        ]
        return np.concatenate(groups).astype(info.dtype)

    x = draw()
    if ufunc_of(name).nin == 1:
        return [x]
    if name == "power":
        spanning = rng.uniform(info.minexp - info.nmant - 3, info.maxexp + 3, x.size)
        related = spanning / np.log2(np.abs(x))
        related = np.where(x < 0, np.round(related), related)
    else:
        related = x * rng.uniform(-3, 3, x.size)
    return [np.tile(x, 3), np.concatenate([draw(), rng.permutation(x), related]).astype(x.dtype)]


def errors(actual, expected):
    """Return distances in units of the last place, after checking what must agree exactly."""
    rounded = expected.astype(actual.dtype)
    np.testing.assert_array_equal(np.isnan(actual), np.isnan(rounded))
    np.testing.assert_array_equal(np.isinf(actual), np.isinf(rounded))
    assert np.all((np.signbit(actual) == np.signbit(rounded)) | np.isnan(rounded))
    info = np.finfo(actual.dtype)
    exponent = np.frexp(np.maximum(np.abs(expected), info.smallest_normal))[1]
    distance = np.ldexp(np.abs(actual - expected), info.nmant + 1 - exponent)
    return np.where(np.isfinite(rounded), distance, 0)


@functools.cache
def reference(name, dtype):
    """Return arguments, NumPy's results in its widest type, and how far off those may be."""
    arguments = samples(name, dtype, 4000)
    wide = np.float64 if dtype == "f32" else np.longdouble
    finest = np.finfo(float if name == "erf" else wide).eps
    slack = 0.01 if finest < np.finfo(DTYPES[dtype]).eps else 1.0
    return arguments, ufunc_of(name)(*[a.astype(wide) for a in arguments]), slack


@every_variant
@every_function
def test_results_are_close_to_the_true_value_and_to_numpy(name, dtype, cpu):
    arguments, expected, slack = reference(name, dtype)
    actual = evaluate(name, dtype, cpu, *arguments)
    assert errors(actual, expected).max() <= BOUNDS[name] + slack
    assert errors(actual, ufunc_of(name)(*arguments)).max() <= 4


@every_variant
@every_function
def test_special_values_follow_c(name, dtype, cpu):
    ufunc = ufunc_of(name)
    arguments = [a.ravel() for a in np.meshgrid(*[special_values(dtype)] * ufunc.nin)]
    actual = evaluate(name, dtype, cpu, *arguments)
    expected = ufunc(*[a.astype(np.longdouble) for a in arguments]).astype(actual.dtype)
    assert errors(actual, expected).max() <= 2
    is_limit = np.any([(a == 0) | np.isinf(a) for a in arguments], axis=0)
    np.testing.assert_array_equal(actual[is_limit], expected[is_limit])


def assert_same_bits(first, second):
    np.testing.assert_array_equal(first, second)
    assert np.all((np.signbit(first) == np.signbit(second)) | np.isnan(first))


@every_variant
@every_function
def test_scalars_and_vectors_give_the_same_bits(name, dtype, cpu):
    order = np.random.default_rng(1).permutation(len(reference(name, dtype)[0][0]))
    arguments = [a[order] for a in reference(name, dtype)[0]]
    assert_same_bits(*(evaluate(name, dtype, cpu, *arguments, lanes=n) for n in (1, 8)))


@pytest.mark.parametrize(("name", "dtype"), [("sin", "f64"), ("tan", "f32"), ("power", "f32")])
def test_every_width_gives_the_same_bits(name, dtype):
    arguments, widths = reference(name, dtype)[0], (2, 4, 16, 32, 64)
    expected = evaluate(name, dtype, "", *arguments)
    for lanes in widths:
        actual = evaluate(name, dtype, "", *arguments, lanes=lanes, widths=widths)
        assert_same_bits(actual, expected)


def test_all_functions_fit_in_one_module():
    requests = list(itertools.product(NAMES, DTYPES, (1, 4))) * 2
    text = kernel_text("sin", "f64", 4) + "attributes #0 = { nounwind }"
    assert compile_module(text + mathlib.definitions(requests, target.host())).address("sin4")


@every_variant
def test_representable_results_are_exact(dtype, cpu):
    info = np.finfo(DTYPES[dtype])

    def check(name, *arguments, equals):
        actual = evaluate(name, dtype, cpu, *arguments)
        np.testing.assert_array_equal(actual, np.asarray(equals, info.dtype), err_msg=name)

    exponents = np.arange(info.minexp - info.nmant, info.maxexp)
    check("exp2", exponents, equals=np.ldexp(1.0, exponents))
    check("power", 2, exponents, equals=np.ldexp(1.0, exponents))
    check("log2", np.ldexp(1.0, exponents), equals=exponents)
    decades = range(-int(np.log10(info.max)) + 1, int(np.log10(info.max)) + 1)
    check("log10", [float(f"1e{n}") for n in decades], equals=decades)
    pairs = itertools.product(range(-300, 300), range(54))
    powers = [(x, n, x**n) for x, n in pairs if abs(x**n) < 2 ** (info.nmant + 1)]
    bases, counts, values = zip(*powers)
    check("power", bases, counts, equals=values)
    check("power", 10, range(11), equals=[10**n for n in range(11)])
    n = np.arange(1.0, min(2 ** (info.nmant // 3), 5000))
    check("power", n * n, 0.5, equals=n)
    check("cbrt", -n * n * n, equals=-n)
    check("hypot", 3 * n, 4 * n, equals=5 * n)
    x = np.abs(reference("log", dtype)[0][0])
    check("power", x, 1, equals=x)
    check("hypot", x, 0, equals=x)
    for name, argument, value in [
        ("log", 1, 0),
        ("exp", 0, 1),
        ("sin", np.pi / 2, 1),
        ("cos", np.pi, -1),
        ("tanh", 30, 1),
        ("arcsin", 1, np.pi / 2),
        ("arccos", 1, 0),
        ("arccos", -1, np.pi),
        ("arctan", 1, np.pi / 4),
        ("arccosh", 1, 0),
    ]:
        check(name, argument, equals=value)


@every_variant
@pytest.mark.parametrize("name", ["sin", "cos", "tan"])
def test_the_floats_nearest_to_multiples_of_half_pi(name, dtype, cpu):
    """Continued fractions find, in each binade, a float that all but cancels in the reduction."""
    bits = np.finfo(DTYPES[dtype]).nmant + 1
    with mpmath.workprec(400):
        hardest = []
        for exponent in range(1, 27):
            rest, previous, numerator = mpmath.ldexp(mpmath.pi / 2, bits - exponent), 0, 1
            while (following := int(rest) * numerator + previous) < 2**bits:
                rest, previous, numerator = 1 / mpmath.frac(rest), numerator, following
            hardest.append(float(mpmath.ldexp(numerator, exponent - bits)))
        expected = np.array([float(getattr(mpmath, name)(x)) for x in hardest])
    assert errors(evaluate(name, dtype, cpu, hardest), expected).max() <= BOUNDS[name]


@every_function
def test_only_trigonometry_and_fmod_reach_libm(name):
    text = mathlib.definitions([(name, dtype, 4) for dtype in DTYPES], target.host())
    reaches_libm = bool(re.search(r"\b(declare|frem)\b", text))
    assert reaches_libm == (name in ("sin", "cos", "tan", "fmod"))


@pytest.mark.parametrize(
    ("request_", "message"),
    [
        (("gamma", "f64", 1), "gamma"),
        (("exp", "f16", 1), "f16"),
        (("exp", "f32", 3), "power of two"),
    ],
)
def test_a_bad_request_names_its_fault(request_, message):
    with pytest.raises(ValueError, match=message):
        mathlib.definitions([request_], target.host())
