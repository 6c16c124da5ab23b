"""`math.gamma` and `math.lgamma`, which CPython does not take from the C library.

They use Lanczos's approximation, with CPython's parameters and in its order of rounding, so that
the bits are the same. The caller deals with the poles.
"""

from __future__ import annotations

import functools
import math

from anfjit.ir.loops import numbers, ops
from anfjit.ir.loops.builder import Builder
from anfjit.ir.loops.node import Expr
from anfjit.ir.loops.opcodes import Op
from anfjit.ir.loops.statements import Function
from anfjit.ir.loops.types import F64, I64

_G = 6.024680040776729583740234375
# Lanczos's sum as a ratio of polynomials, with the lowest power first.
# fmt: off
_ABOVE = (
    23531376880.410759688572, 42919803642.649098768958, 35711959237.355668049440,
    17921034426.037209699920, 6039542586.3520280050643, 1439720407.3117216736632,
    248874557.86205415651146, 31426415.585400194380614, 2876370.6289353724412254,
    186056.26539522349504029, 8071.6720023658162106380, 210.82427775157934587251,
    2.5066282746310002701649,
)
_BELOW = (
    0, 39916800, 120543840, 150917976, 105258076, 45995730, 13339535, 2637558, 357423, 32670,
    1925, 66, 1,
)
# fmt: on
_TINY, _LAST_EXACT, _HALVED_FROM, _OUT_OF_RANGE = 1e-20, 23, 140, 200


def _lanczos_sum(b: Builder, x: Expr) -> Expr:
    zero, found = ops.const(0, F64), b.variable(F64)
    with b.when(x < 5):
        above, below = (
            functools.reduce(lambda t, c: t * x + c, p[::-1], zero) for p in (_ABOVE, _BELOW)
        )
        b.set(found, above / below)
    with b.when(~(x < 5)):
        above, below = (functools.reduce(lambda t, c: t / x + c, p, zero) for p in (_ABOVE, _BELOW))
        b.set(found, above / below)
    return b.get(found)


def _sin_pi(size: Expr) -> Expr:
    """From the nearest multiple of a half."""
    turn = ops.math("fmod", size, ops.const(2, F64))
    halves = ops.float_op(Op.FLOOR, turn * 2 + 0.5)
    rest = ops.select(halves.eq(2), 1 - turn, turn - halves * 0.5) * math.pi
    sine, cosine = ops.libm("sin", rest), ops.libm("cos", rest)
    return ops.select(halves.eq(1), cosine, ops.select(halves.eq(3), -cosine, sine))


@functools.cache
def gamma() -> Function:
    b = Builder("gamma", [F64], F64)
    [x], result = b.function.parameters, b.function.output
    size = numbers.absolute(x)
    with b.block() as done:

        def give(test: Expr, value: Expr) -> None:
            with b.when(test):
                b.set(result, value)
                b.exit(done)

        with b.when(ops.float_op(Op.FLOOR, x).eq(x) & (x > 0) & (x <= _LAST_EXACT)):
            b.set(result, 1)
            with b.count(2, ops.convert(x, I64)) as factor:
                b.set(result, b.get(result) * ops.convert(factor, F64))
            b.exit(done)
        give(size < _TINY, 1 / x)
        give(x > _OUT_OF_RANGE, ops.const(math.inf, F64))
        give(x < -_OUT_OF_RANGE, 0 / -_sin_pi(size))
        base, series = size + (_G - 0.5), _lanczos_sum(b, size)
        rounding = ops.select(size > _G - 0.5, base - size - (_G - 0.5), base - (_G - 0.5) - size)
        correction, growth = rounding * _G / base, ops.libm("exp", base)
        is_halved = size >= _HALVED_FROM
        power = ops.libm("pow", base, ops.select(is_halved, size / 2 - 0.25, size - 0.5))
        again = ops.select(is_halved, power, 1)
        reflected = -math.pi / _sin_pi(size) / size * growth / series
        give(x < 0, (reflected - correction * reflected) / power / again)
        direct = series / growth
        b.set(result, (direct + correction * direct) * power * again)
    return b.function


@functools.cache
def lgamma() -> Function:
    b = Builder("lgamma", [F64], F64)
    [x], result = b.function.parameters, b.function.output
    size = numbers.absolute(x)
    direct = ops.libm("log", _lanczos_sum(b, size)) - _G
    direct += (size - 0.5) * (ops.libm("log", size + _G - 0.5) - 1)
    b.set(result, ops.select(x.eq(1) | x.eq(2), ops.const(0, F64), direct))
    with b.when(x < 0):
        sine = ops.libm("log", numbers.absolute(_sin_pi(size)))
        b.set(result, math.log(math.pi) - sine - ops.libm("log", size) - direct)
    with b.when((size < _TINY) | size.eq(math.inf), rare=True):
        b.set(result, numbers.absolute(ops.libm("log", size)))
    return b.function
