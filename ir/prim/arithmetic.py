"""The elementwise primitives: operators and ufuncs."""

from __future__ import annotations

import math
import operator as _op
from collections.abc import Callable
from typing import Any

import numpy as np

from anfjit.ir.errors import CompileError, LeavesNativeRange
from anfjit.ir.loops import complex_math, float_bits, numbers, ops
from anfjit.ir.loops.node import Expr
from anfjit.ir.loops.numbers import Complex, Number
from anfjit.ir.loops.opcodes import Op
from anfjit.ir.loops.types import BOOL as _BOOL
from anfjit.ir.loops.types import F64, I64
from anfjit.ir.prim.activations import sigmoid
from anfjit.ir.prim.elementwise import (
    DType,
    Elementwise,
    Failures,
    Partials,
    Signature,
    sample,
    supported,
)
from anfjit.ir.prim.slopes import direction_cosine, over_length, tanh_slope
from anfjit.ir.types.abstract import DTYPES, Const, Scalar

_ALL = "biufc"
_TOO_LARGE = LeavesNativeRange("a Python int does not fit in 64 bits")


def _ufunc(ufunc: np.ufunc, scalar: Callable[..., Any], **rules: Any) -> Elementwise:
    return Elementwise(ufunc.__name__, ufunc=ufunc, scalar=scalar, **rules)


def _slope(value: complex) -> Callable[..., Any]:
    return lambda *_: value


_ONE = _slope(1)
_STEPS: Partials = (None, None)  # flat wherever it is smooth


def _choice(takes_first: Callable[[Any, Any], Any]) -> Partials:
    """Equal operands share the derivative."""
    return (
        lambda a, b, y: np.where(a == b, 0.5, takes_first(a, b)),
        lambda a, b, y: np.where(a == b, 0.5, takes_first(b, a)),
    )


def _elementary(ufunc: np.ufunc, *derivative: Callable[..., Any]) -> Elementwise:
    name = ufunc.__name__

    def scalar(*xs: Any) -> Any:
        if isinstance(xs[0], Complex):
            return complex_math.FUNCTIONS[name](*xs)
        return ops.math(name, *xs)

    kinds = _ALL if name in complex_math.FUNCTIONS else "biuf"
    in_math = ufunc is not np.hypot  # CPython has a `hypot` of its own
    return _ufunc(ufunc, scalar, cost=20, kinds=kinds, in_math=in_math, derivative=derivative)


def _sqrt(x: Number) -> Number:
    if isinstance(x, Complex):
        return complex_math.in_double(complex_math.sqrt)(x)
    return ops.float_op(Op.SQRT, x)


def _rounding(ufunc: np.ufunc) -> Elementwise:
    def scalar(x: Number) -> Number:
        parts = numbers.parts(x)
        return numbers.from_parts([ops.float_op(op, p) if _is_float(p) else p for p in parts])

    op = Op(ufunc.__name__)
    return _ufunc(ufunc, scalar, kinds=_ALL, derivative=_STEPS)


def _comparison(ufunc: np.ufunc, operator: Any, scalar: Any) -> Elementwise:
    return _ufunc(ufunc, scalar, operator=operator, compares=True, kinds=_ALL)


def _logical(ufunc: np.ufunc, combine: Any, **rules: Any) -> Elementwise:
    def scalar(*xs: Number) -> Any:
        return combine(*(numbers.cast(x, DTYPES["b8"]) for x in xs))

    return _ufunc(ufunc, scalar, kinds=_ALL, **rules)


def _has_kind(x: Number, kinds: str) -> bool:
    return isinstance(x, Expr) and x.type.kind in kinds


def _is_float(x: Number) -> bool:
    return _has_kind(x, "f")


def _overflow(op: Op) -> Callable[..., Failures]:
    def failures(_: Number, a: Any, b: Any) -> Failures:
        if _has_kind(a, "i"):
            yield ops.overflows(op, a, b), _TOO_LARGE

    return failures


def _lowest_fails(_: Number, x: Any) -> Failures:
    if _has_kind(x, "i"):
        yield x.eq(I64.lowest), _TOO_LARGE


def _absolute_fails(result: Number, x: Any) -> Failures:
    yield from _lowest_fails(result, x)
    if isinstance(x, Complex):
        too_large = numbers.is_infinite(result) & numbers.is_finite(x)
        yield too_large, OverflowError("absolute value too large")


def _zero_divisor(_: Number, a: Any, b: Any) -> Failures:
    yield b.eq(0), ZeroDivisionError("division by zero")


def _floor_divide_fails(result: Number, a: Any, b: Any) -> Failures:
    yield from _zero_divisor(result, a, b)
    if _has_kind(a, "i"):
        yield a.eq(I64.lowest) & b.eq(-1), _TOO_LARGE


def _shift_fails(_: Expr, a: Expr, count: Expr) -> Failures:
    yield count < 0, ValueError("negative shift count")


def _left_shift_fails(result: Expr, a: Expr, count: Expr) -> Failures:
    yield from _shift_fails(result, a, count)
    yield numbers.shift_right(result, count).ne(a), _TOO_LARGE


def _power(base: Any, exponent: Any, of_complex: Any = complex_math.power) -> Number:
    if not isinstance(base, Complex):
        return numbers.power(base, exponent)
    if exponent.imag.constant != 0 or exponent.real.constant not in range(5):
        return of_complex(base, exponent)
    return numbers.repeated_product(base, int(exponent.real.constant))


def _power_fails(result: Number, base: Any, exponent: Any) -> Failures:
    if _has_kind(base, "i"):
        yield exponent < 0, LeavesNativeRange("an int to a negative power is a float")
        yield numbers.power_overflows(base, exponent), _TOO_LARGE
        return
    finite = numbers.is_finite(base) & numbers.is_finite(exponent)
    if isinstance(base, Complex):
        pole = base.eq(0) & ((exponent.real < 0) | exponent.imag.ne(0))
        yield pole, ZeroDivisionError("zero to a negative or complex power")
        # With neither part finite, it depends on CPython's order of factors. The library decides.
        finite &= numbers.is_finite(result.real) | numbers.is_finite(result.imag)  # type: ignore
    if _is_float(base):
        pole = base.eq(0) & (exponent < 0) & finite
        yield pole, ZeroDivisionError("0.0 cannot be raised to a negative power")
        if exponent.constant is None or not exponent.constant.is_integer():
            is_complex = (base < 0) & ops.float_op(Op.FLOOR, exponent).ne(exponent) & finite
            yield is_complex, LeavesNativeRange("a negative float to this power is complex")
    yield numbers.is_infinite(result) & finite, OverflowError("Numerical result out of range")


def _equal(a: Any, b: Any) -> Expr:
    return a.eq(b) if isinstance(a, Complex) else numbers.compare(Op.EQ, a, b)


def _sign(x: Number) -> Number:
    if isinstance(x, Complex):
        return complex_math.sign(x)
    steps = ops.select(x > 0, ops.const(1, x.type), ops.select(x < 0, ops.const(-1, x.type), 0))
    return ops.select(numbers.is_nan(x), x, steps)


def _reciprocal(x: Number) -> Number:
    if isinstance(x, Complex):
        return complex_math.reciprocal(x)
    if _is_float(x):
        return 1 / x
    return numbers.cast(1 / ops.convert(x, F64), np.dtype(f"{x.type.kind}{x.type.size}"))


def _float_power(base: Any, exponent: Any) -> Number:
    if isinstance(base, Complex):
        return _power(base, exponent)
    return ops.math("power", base, exponent)


def _log_of_sum(ufunc: np.ufunc, exponential: np.ufunc, factor: float) -> Elementwise:
    def scalar(a: Expr, b: Expr) -> Expr:
        gap = ops.select(a.eq(b), ops.const(0, a.type), -numbers.absolute(a - b))
        ratio = ops.math(exponential.__name__, gap)
        return ops.select(a > b, a, b) + ops.math("log1p", ratio) * factor

    def share(a: Any, b: Any) -> Any:
        gap = np.where((a == b) & np.isinf(a), 0, a - b)
        return a.apply(sigmoid, gap if factor == 1 else gap / factor)

    shares = (lambda a, b, y: share(a, b), lambda a, b, y: share(b, a))
    return _ufunc(ufunc, scalar, cost=45, derivative=shares)


def _scale(a: Any, b: Any) -> Number:
    zero = numbers.from_parts([ops.const(0, part.type) for part in numbers.parts(a)])
    return numbers.choose(a.eq(0) | b.eq(0), zero, a * b)


_POWER_RULE: Partials = (
    lambda a, b, y: b.scale(a ** (b - 1)),
    lambda a, b, y: y.scale(np.log(a)),
)


def _one_minus_square(x: Any) -> Any:
    """The product is exact near 1, but its derivative cancels near 0."""
    return np.where(np.abs(x) < 0.5, 1 - x * x, (1 - x) * (1 + x))


def _arctan_slope(x: Any, y: Any) -> Any:
    return 1 / (1 + x * x) if x.is_complex else np.square(1 / np.hypot(1, x))


def _tanh_slope(x: Any, y: Any) -> Any:
    return np.square(1 / np.cosh(x)) if x.is_complex else x.apply(tanh_slope, x, y)


def _cosine(a: Any, b: Any) -> Any:
    return a.apply(direction_cosine, a, b)


def _heaviside(x: Expr, at_zero: Expr) -> Expr:
    return ops.select(
        numbers.is_nan(x), x, ops.select(x.eq(0), at_zero, ops.convert(x > 0, x.type))
    )


def _ignoring_nan(keeps_first: Callable[[Any, Any], Expr]) -> Callable[[Any, Any], Number]:
    return lambda a, b: numbers.choose(keeps_first(a, b) | numbers.is_nan(b), a, b)


def _extreme(highest: bool) -> Callable[[DType], Any]:
    def identity(dtype: DType) -> Any:
        if dtype.kind in "iu":
            return np.iinfo(dtype).max if highest else np.iinfo(dtype).min
        return highest if dtype.kind == "b" else np.inf if highest else -np.inf

    return identity


add = _ufunc(
    np.add,
    lambda a, b: a | b if _has_kind(a, "b") else a + b,
    operator=_op.add,
    failures=_overflow(Op.ADD),
    kinds=_ALL,
    identity=lambda _: 0,
    derivative=(_ONE, _ONE),
)
subtract = _ufunc(
    np.subtract,
    _op.sub,
    operator=_op.sub,
    failures=_overflow(Op.SUB),
    kinds=_ALL,
    derivative=(_ONE, _slope(-1)),
)
multiply = _ufunc(
    np.multiply,
    lambda a, b: a & b if _has_kind(a, "b") else a * b,
    operator=_op.mul,
    failures=_overflow(Op.MUL),
    kinds=_ALL,
    identity=lambda _: 1,
    derivative=(lambda a, b, y: b, lambda a, b, y: a),
)
# scale(a, b): a product in which a zero annihilates even a NaN or an infinity.
scale = Elementwise(
    "scale",
    ufunc=np.multiply,
    evaluate=lambda a, b: np.where((a == 0) | (b == 0), 0, np.multiply(a, b))[()],
    scalar=_scale,
    kinds=_ALL,
    cost=2,
    derivative=multiply.derivative,
)
divide = _ufunc(
    np.divide,
    _op.truediv,
    operator=_op.truediv,
    python=lambda a, b: numbers.integer_ratio(a, b) if _has_kind(a, "i") else a / b,
    failures=_zero_divisor,
    kinds=_ALL,
    cost=6,
    derivative=(lambda a, b, y: 1 / b, lambda a, b, y: -y / b),
)
floor_divide = _ufunc(
    np.floor_divide,
    lambda a, b: numbers.floor_divmod(a, b)[0],
    operator=_op.floordiv,
    failures=_floor_divide_fails,
    cost=20,
    derivative=_STEPS,
)
remainder = _ufunc(
    np.remainder,
    lambda a, b: numbers.floor_divmod(a, b)[1],
    operator=_op.mod,
    failures=_zero_divisor,
    cost=20,
    derivative=(_ONE, lambda a, b, y: -(a // b)),
)
fmod = _ufunc(
    np.fmod,
    lambda a, b: ops.math("fmod", a, b) if _is_float(a) else ops.remainder(a, b),
    cost=20,
    derivative=(_ONE, lambda a, b, y: np.rint((y - a) / b)),
)
power = _ufunc(
    np.power,
    _power,
    operator=_op.pow,
    python=lambda a, b: _power(a, b, complex_math.python_power),
    failures=_power_fails,
    kinds=_ALL,
    cost=40,
    cost_when=lambda _, n: 2 if isinstance(n, Const) and n.value in (2, 3, 4) else None,
    derivative=_POWER_RULE,
)
negative = _ufunc(
    np.negative,
    _op.neg,
    operator=_op.neg,
    failures=_lowest_fails,
    kinds=_ALL,
    derivative=(_slope(-1),),
)
positive = _ufunc(np.positive, lambda x: x, operator=_op.pos, kinds=_ALL, derivative=(_ONE,))
absolute = _ufunc(
    np.absolute,
    numbers.absolute,
    operator=abs,
    failures=_absolute_fails,
    kinds=_ALL,
    derivative=(lambda x, y: np.conjugate(np.sign(x)),),
)
fabs = _ufunc(np.fabs, numbers.absolute, derivative=absolute.derivative)
sign = _ufunc(np.sign, _sign, kinds=_ALL, cost=4, derivative=_STEPS)
square = _ufunc(np.square, lambda x: x * x, kinds=_ALL, derivative=(lambda x, y: 2 * x,))
reciprocal = _ufunc(
    np.reciprocal, _reciprocal, kinds=_ALL, cost=6, derivative=(lambda x, y: -y * y,)
)
conjugate = _ufunc(
    np.conjugate,
    lambda x: Complex(x.real, -x.imag) if isinstance(x, Complex) else x,
    kinds=_ALL,
    derivative=(_ONE,),
)
sqrt = _ufunc(np.sqrt, _sqrt, kinds=_ALL, cost=8, derivative=(lambda x, y: 0.5 / y,))
copysign = _ufunc(
    np.copysign,
    lambda a, b: ops.float_op(Op.COPYSIGN, a, b),
    derivative=(lambda a, b, y: np.sign(a) * np.sign(y), None),
)
signbit = _ufunc(np.signbit, lambda x: ops.float_op(Op.COPYSIGN, ops.const(1, x.type), x) < 0)
deg2rad = _ufunc(
    np.deg2rad, lambda x: x * (ops.const(np.pi, x.type) / 180), derivative=(_slope(np.pi / 180),)
)
rad2deg = _ufunc(
    np.rad2deg, lambda x: x * (180 / ops.const(np.pi, x.type)), derivative=(_slope(180 / np.pi),)
)
floor, ceil, trunc, rint = map(_rounding, (np.floor, np.ceil, np.trunc, np.rint))

maximum = _ufunc(
    np.maximum,
    numbers.maximum,
    identity=_extreme(False),
    kinds=_ALL,
    cost=2,
    derivative=_choice(_op.gt),
)
minimum = _ufunc(
    np.minimum,
    numbers.minimum,
    identity=_extreme(True),
    kinds=_ALL,
    cost=2,
    derivative=_choice(_op.lt),
)
fmax = _ufunc(
    np.fmax,
    _ignoring_nan(lambda a, b: numbers.ordered(Op.LE, b, a)),
    kinds=_ALL,
    cost=3,
    derivative=_choice(lambda a, b: (a > b) | np.isnan(b)),
)
fmin = _ufunc(
    np.fmin,
    _ignoring_nan(lambda a, b: numbers.ordered(Op.LE, a, b)),
    kinds=_ALL,
    cost=3,
    derivative=_choice(lambda a, b: (a < b) | np.isnan(b)),
)

exp = _elementary(np.exp, lambda x, y: y)
exp2 = _elementary(np.exp2, lambda x, y: y * np.log(2))
expm1 = _elementary(np.expm1, lambda x, y: np.exp(x))
log = _elementary(np.log, lambda x, y: 1 / x)
log2 = _elementary(np.log2, lambda x, y: 1 / np.log(2) / x)
log10 = _elementary(np.log10, lambda x, y: 1 / np.log(10) / x)
log1p = _elementary(np.log1p, lambda x, y: 1 / (1 + x))
sin = _elementary(np.sin, lambda x, y: np.cos(x))
cos = _elementary(np.cos, lambda x, y: -np.sin(x))
tan = _elementary(np.tan, lambda x, y: np.square(1 / np.cos(x)) if x.is_complex else 1 + y * y)
arcsin = _elementary(np.arcsin, lambda x, y: 1 / np.sqrt(_one_minus_square(x)))
arccos = _elementary(np.arccos, lambda x, y: -1 / np.sqrt(_one_minus_square(x)))
arctan = _elementary(np.arctan, _arctan_slope)
arctan2 = _elementary(
    np.arctan2,
    lambda a, b, y: over_length(_cosine(b, a), a, b),
    lambda a, b, y: -over_length(_cosine(a, b), a, b),
)
sinh = _elementary(np.sinh, lambda x, y: np.cosh(x))
cosh = _elementary(np.cosh, lambda x, y: np.sinh(x))
tanh = _elementary(np.tanh, _tanh_slope)
arcsinh = _elementary(np.arcsinh, lambda x, y: 1 / (np.cosh(y) if x.is_complex else np.hypot(1, x)))
arccosh = _elementary(np.arccosh, lambda x, y: 1 / np.sqrt(x - 1) / np.sqrt(x + 1))
arctanh = _elementary(np.arctanh, lambda x, y: 1 / _one_minus_square(x))
hypot = _elementary(np.hypot, lambda a, b, y: _cosine(a, b), lambda a, b, y: _cosine(b, a))
cbrt = _elementary(np.cbrt, lambda x, y: 1 / (3 * y * y))
float_power = _ufunc(
    np.float_power, _float_power, kinds=_ALL, cost=40, in_math=True, derivative=_POWER_RULE
)
logaddexp = _log_of_sum(np.logaddexp, np.exp, 1.0)
logaddexp2 = _log_of_sum(np.logaddexp2, np.exp2, 1 / np.log(2))
heaviside = _ufunc(np.heaviside, _heaviside, cost=4, derivative=(None, lambda x, h, y: x == 0))

gcd = _ufunc(np.gcd, numbers.gcd, cost=40)
lcm = _ufunc(np.lcm, numbers.lcm, cost=50)
bitwise_count = _ufunc(np.bitwise_count, numbers.bit_count, cost=20)
ldexp = _ufunc(
    np.ldexp, float_bits.ldexp, cost=30, derivative=(lambda x, n, y: np.exp2(n.like(y)), None)
)
nextafter = _ufunc(
    np.nextafter, float_bits.next_after, reads_bits=True, cost=10, derivative=(_ONE, None)
)
spacing = _ufunc(np.spacing, float_bits.spacing, reads_bits=True, cost=10, derivative=_STEPS)
float_exponent = Elementwise(
    "float_exponent",
    evaluate=lambda x: np.frexp(x)[1],
    scalar=float_bits.exponent_of,
    resolve=lambda x: Signature((x.dtype,), DTYPES["i32"]),
    cost=10,
)

equal = _comparison(np.equal, _op.eq, _equal)
not_equal = _comparison(np.not_equal, _op.ne, lambda a, b: ~_equal(a, b))
less = _comparison(np.less, _op.lt, lambda a, b: numbers.ordered(Op.LT, a, b))
less_equal = _comparison(np.less_equal, _op.le, lambda a, b: numbers.ordered(Op.LE, a, b))
greater = _comparison(np.greater, _op.gt, lambda a, b: numbers.ordered(Op.LT, b, a))
greater_equal = _comparison(np.greater_equal, _op.ge, lambda a, b: numbers.ordered(Op.LE, b, a))
isnan = _ufunc(np.isnan, numbers.is_nan, kinds=_ALL)
isinf = _ufunc(np.isinf, numbers.is_infinite, kinds=_ALL)
isfinite = _ufunc(np.isfinite, numbers.is_finite, kinds=_ALL)

bitwise_and = _ufunc(np.bitwise_and, _op.and_, operator=_op.and_, identity=lambda _: -1)
bitwise_or = _ufunc(np.bitwise_or, _op.or_, operator=_op.or_, identity=lambda _: 0)
bitwise_xor = _ufunc(np.bitwise_xor, _op.xor, operator=_op.xor, identity=lambda _: 0)
invert = _ufunc(np.invert, _op.invert, operator=_op.invert)
left_shift = _ufunc(
    np.left_shift, numbers.shift_left, operator=_op.lshift, failures=_left_shift_fails
)
right_shift = _ufunc(
    np.right_shift, numbers.shift_right, operator=_op.rshift, failures=_shift_fails
)
logical_and = _logical(np.logical_and, _op.and_, identity=lambda _: True)
logical_or = _logical(np.logical_or, _op.or_, identity=lambda _: False)
logical_xor = _logical(np.logical_xor, _op.xor, identity=lambda _: False)
logical_not = _logical(np.logical_not, _op.invert)


def _where_signature(_: Scalar, a: Scalar, b: Scalar) -> Signature:
    dtype = supported(np.result_type(sample(a), sample(b)))
    return Signature((DTYPES["b8"], dtype, dtype), dtype)


def _from_parts(real: Any, imag: Any) -> Any:
    z = np.array(real + imag, np.result_type(real, np.complex64))
    z.real, z.imag = real, imag
    return z[()]


def _part(name: str, scalar: Callable[[Complex], Expr], slope: complex) -> Elementwise:
    def signature(z: Scalar) -> Signature:
        return Signature((z.dtype,), z.dtype.type(0).real.dtype, z.python)

    def evaluate(z: Any) -> Any:
        part = getattr(z, name)
        return part.copy(order="K")[()] if isinstance(part, np.ndarray) else part

    return Elementwise(
        name, evaluate=evaluate, scalar=scalar, resolve=signature, derivative=(_slope(slope),)
    )


def _erf(x: Any) -> Any:
    x = np.asarray(x)
    result = np.empty_like(x, _erf_signature(Scalar(x.dtype)).output)
    result[...] = np.frompyfunc(math.erf, 1, 1)(x)
    return result[()]


def _erf_signature(x: Scalar) -> Signature:
    if x.dtype.kind == "c":
        raise CompileError(f"cannot compile `erf` on {x.dtype}")
    dtype = x.dtype if x.dtype.kind == "f" else DTYPES["f64"]
    return Signature((dtype,), dtype)


erf = Elementwise(
    "erf",
    evaluate=_erf,
    scalar=lambda x: ops.math("erf", x),
    resolve=_erf_signature,
    cost=20,
    derivative=(lambda x, y: 2 / math.sqrt(math.pi) * np.exp(-x * x),),
)
where = Elementwise(
    "where",
    evaluate=lambda test, a, b: np.asarray(np.where(test, a, b))[()],
    scalar=numbers.choose,
    resolve=_where_signature,
    derivative=(None, lambda test, a, b, y: test, lambda test, a, b, y: ~test),
)
real = _part("real", lambda z: z.real, 1)
imag = _part("imag", lambda z: z.imag, -1j)
make_complex = Elementwise(
    "make_complex",
    evaluate=complex,
    scalar=Complex,
    resolve=lambda *_: Signature((DTYPES["f64"],) * 2, DTYPES["c128"], True),
    derivative=(_ONE, _slope(1j)),
)
from_parts = Elementwise(
    "from_parts",
    evaluate=_from_parts,
    scalar=Complex,
    resolve=lambda x, _: Signature((x.dtype,) * 2, np.result_type(x.dtype, np.complex64)),
    derivative=make_complex.derivative,
)
not_ = Elementwise(
    "not_",
    evaluate=_op.not_,
    scalar=lambda x: ~ops.convert(x, _BOOL),
    resolve=lambda _: Signature((DTYPES["b8"],), DTYPES["b8"], True),
)
