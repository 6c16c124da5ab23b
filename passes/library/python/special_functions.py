"""The rest of `math`, on integers and on sequences; and `cmath`."""

from __future__ import annotations

import cmath
import math
from typing import Any

import numpy as np

from anfjit.ir import prim
from anfjit.ir.types.kinds import Kind
from anfjit.passes.library.meta import kind, unrolled
from anfjit.passes.library.python.containers import as_index
from anfjit.passes.library.python.mathematics import length_of, real
from anfjit.passes.library.registry import expands


def _from_c(function: Any, name: str, has_poles: bool) -> None:
    @expands(function)
    def apply(x: Any, /) -> float:
        x = real(x)
        if has_poles and x <= 0 and np.floor(x) == x and (name == "gamma" or x != -math.inf):
            raise ValueError("math domain error")
        result = prim.c_math(name, x)
        if math.isinf(result) and math.isfinite(x):
            raise OverflowError("math range error")
        return result


for _name in ("erf", "erfc", "gamma", "lgamma"):
    _from_c(getattr(math, _name), _name, has_poles="gamma" in _name)


@expands(math.gcd)
def gcd(*numbers: Any) -> int:
    result = 0
    for number in numbers:
        other = abs(as_index(number))
        while other:
            result, other = other, result % other
    return result


@expands(math.lcm)
def _lcm(*numbers: Any) -> int:
    result = 1
    for number in numbers:
        other = abs(as_index(number))
        result = result // gcd(result, other) * other if result and other else 0
    return result


@expands(math.isqrt)
def _isqrt(n: Any, /) -> int:
    n = as_index(n)
    if n < 0:
        raise ValueError("isqrt() argument must be nonnegative")
    root = int(math.sqrt(n))  # rounding can leave it one too high or too low
    if root and root > n // root:
        return root - 1
    return root + 1 if root + 1 <= n // (root + 1) else root


@expands(math.factorial)
def _factorial(n: Any, /) -> int:
    return _perm(n)


@expands(math.perm)
def _perm(n: Any, k: Any = None, /) -> int:
    n, k = as_index(n), as_index(n if k is None else k)
    if n < 0 or k < 0:
        raise ValueError("the arguments must be non-negative integers")
    result = int(k <= n)
    for factor in range(n - min(k, n) + 1, n + 1) if k <= n else range(0):
        result *= factor
    return result


@expands(math.comb)
def _comb(n: Any, k: Any, /) -> int:
    n, k = as_index(n), as_index(k)
    if n < 0 or k < 0:
        raise ValueError("the arguments must be non-negative integers")
    result = int(k <= n)
    for step in range(1, min(k, n - k) + 1):
        common = gcd(result, step)  # dividing first keeps every product within the result
        result = result // common * ((n - step + 1) // (step // common))
    return result


@expands(math.prod)
def _prod(items: Any, /, *, start: Any = 1) -> Any:
    for item in items:
        start = start * item
    return start


@expands(math.fsum)
def _fsum(items: Any, /) -> float:
    """Keeps the exact sum as floats that do not overlap, and rounds it once."""
    parts: Any = [0.0]
    special = 0.0
    for item in items:
        x, kept = real(item), 0
        if not math.isfinite(x):
            if math.isinf(x) and special == -x:
                raise ValueError("-inf + inf in fsum")
            special += x
            continue
        for part in parts:
            x, error = _two_sum(x, part)
            if error:
                parts[kept], kept = error, kept + 1
        if not math.isfinite(x):
            raise OverflowError("intermediate overflow in fsum")
        del parts[kept:]
        parts.append(x)
    total, error = parts.pop(), 0.0
    while parts and not error:
        total, error = _two_sum(total, parts.pop())
    # What is still below decides an apparent tie.
    if (
        parts
        and error
        and (error < 0) == (parts[-1] < 0)
        and total + 2 * error - total == 2 * error
    ):
        total += 2 * error
    return special or total


def _two_sum(a: float, b: float) -> tuple[float, float]:
    total = a + b
    return total, b - (total - a) if abs(a) >= abs(b) else a - (total - b)


@expands(math.dist)
def _dist(p: Any, q: Any, /) -> float:
    if len(p) != len(q):
        raise ValueError("both points must have the same number of dimensions")
    if kind(p) == Kind.TUPLE:
        gaps: Any = ()
        for position in unrolled(len(p)):
            gaps += (real(p[position]) - real(q[position]),)
    else:
        gaps = [real(p[position]) - real(q[position]) for position in range(len(p))]
    return length_of(gaps)


@expands(math.isclose)
def _isclose(a: Any, b: Any, *, rel_tol: float = 1e-09, abs_tol: float = 0.0) -> bool:
    a, b = real(a), real(b)
    if rel_tol < 0 or abs_tol < 0:
        raise ValueError("tolerances must be non-negative")
    if a == b or math.isinf(a) or math.isinf(b):
        return a == b
    return abs(a - b) <= max(real(rel_tol) * max(abs(a), abs(b)), real(abs_tol))


@expands(math.fmod)
def _fmod(x: Any, y: Any, /) -> float:
    x, y = real(x), real(y)
    result = float(prim.fmod(x, y))
    if math.isnan(result) and not (math.isnan(x) or math.isnan(y)):
        raise ValueError("math domain error")
    return result


@expands(math.modf)
def _modf(x: Any, /) -> tuple[float, float]:
    x = real(x)
    whole = float(prim.trunc(x))
    return math.copysign(0.0 if math.isinf(x) else x - whole, x), whole


def _complex_function(function: Any, ufunc: np.ufunc) -> None:
    @expands(function)
    def apply(z: Any, /) -> complex:
        result = ufunc(np.complex128(z))
        if np.isfinite(z) and not np.isfinite(result):
            if z == 0:
                raise ValueError("math domain error")
            raise OverflowError("math range error")
        return complex(result)


for _name in ("sqrt", "exp", "log", "log10", "sin", "cos", "tan", "sinh", "cosh", "tanh"):
    _complex_function(getattr(cmath, _name), getattr(np, _name))


@expands(cmath.phase)
def _phase(z: Any, /) -> float:
    return math.atan2(complex(z).imag, complex(z).real)


@expands(cmath.polar)
def _polar(z: Any, /) -> tuple[float, float]:
    return abs(complex(z)), _phase(z)


@expands(cmath.rect)
def _rect(r: Any, phi: Any, /) -> complex:
    return complex(real(r) * math.cos(phi), real(r) * math.sin(phi))


def _complex_test(function: Any, ufunc: np.ufunc) -> None:
    @expands(function)
    def apply(z: Any, /) -> bool:
        return bool(ufunc(complex(z)))


for _name in ("isnan", "isinf", "isfinite"):
    _complex_test(getattr(cmath, _name), getattr(np, _name))
