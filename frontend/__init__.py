"""A just-in-time compiler for plain Python and NumPy."""

from anfjit._derivatives import (
    custom_vjp,
    grad,
    hessian,
    jacobian,
    jvp,
    stop_gradient,
    value_and_grad,
    vjp,
)
from anfjit._jit import jit
from anfjit._loading import load
from anfjit._mapping import prange, vmap
from anfjit._saving import export
from anfjit.backends.native.runtime.settings import set_num_threads
from anfjit.ir.errors import CompileError, FallbackWarning

__all__ = [
    "CompileError",
    "FallbackWarning",
    "custom_vjp",
    "export",
    "grad",
    "hessian",
    "jacobian",
    "jit",
    "jvp",
    "load",
    "prange",
    "set_num_threads",
    "stop_gradient",
    "value_and_grad",
    "vjp",
    "vmap",
]
