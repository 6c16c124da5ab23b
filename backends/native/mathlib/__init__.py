"""Elementary functions on SIMD vectors, as LLVM text to append to a module.

A lane's result depends on that lane's arguments alone, so it is the same at every vector width.
"""

import functools
from collections.abc import Callable, Iterable

from anfjit.backends.native.mathlib import (
    exponential,
    inverse_trigonometric,
    libm,
    logarithm,
    powers,
    special,
    trigonometric,
)
from anfjit.backends.native.mathlib.vectors import F32, F64, Body, Float
from anfjit.backends.native.target import Target

__all__ = ["FUNCTIONS", "definitions", "symbol"]

_SPECIAL = ("erfc", "ndtr", "gammaln")  # these follow SciPy, and only in double precision
_BUILDERS: dict[str, Callable[..., Float]] = {
    name: getattr(module, name)
    for module, names in (
        (exponential, ("exp", "exp2", "expm1", "sinh", "cosh", "tanh", "tanh_slope", "erf")),
        (logarithm, ("log", "log2", "log10", "log1p", "arcsinh", "arccosh", "arctanh")),
        (trigonometric, ("sin", "cos", "tan")),
        (inverse_trigonometric, ("arcsin", "arccos", "arctan", "arctan2")),
        (powers, ("power", "hypot", "cbrt")),
        (libm, ("fmod",)),
        (special, _SPECIAL),
    )
    for name in names
}
_FORMATS = {format.name: format for format in (F32, F64)}
_LANES = (1, 2, 4, 8, 16, 32, 64)

FUNCTIONS = frozenset(_BUILDERS).difference(_SPECIAL, ["tanh_slope"])  # the elementary ones


def symbol(name: str, dtype: str, lanes: int) -> str:
    """Return the name, without its `@`, under which `definitions` defines a function."""
    if name not in _BUILDERS:
        raise ValueError(f"the math library has no function {name!r}")
    if dtype not in _FORMATS:
        raise ValueError(f"dtype must be 'f32' or 'f64'; got {dtype!r}")
    if lanes not in _LANES:
        raise ValueError(f"lanes must be a power of two up to {_LANES[-1]}; got {lanes!r}")
    return f"anfjit.{name}.{dtype}x{lanes}"


def definitions(requests: Iterable[tuple[str, str, int]], target: Target) -> str:
    """Return the text that defines each requested (name, dtype, lanes), and what those need."""
    pieces = (piece for request in sorted(set(requests)) for piece in _define(*request, target))
    return "".join(f"\n{piece}\n" for piece in dict.fromkeys(pieces))


@functools.cache
def _define(name: str, dtype: str, lanes: int, target: Target) -> tuple[str, ...]:
    defined = symbol(name, dtype, lanes)
    builder, body = _BUILDERS[name], Body(lanes, target.has_fma)
    names = builder.__code__.co_varnames[: builder.__code__.co_argcount]
    parameters = [Float(body, _FORMATS[dtype], f"%{parameter}") for parameter in names]
    result = builder(*parameters)
    signature = f"{result.type} @{defined}({', '.join(map(str, parameters))})"
    body.line(f"ret {result}")
    header = f"internal {signature} alwaysinline {target.function_attributes}"
    return (*body.support, body.definition(header))
