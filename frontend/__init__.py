"""A just-in-time compiler for plain Python and NumPy."""

import importlib
from typing import Any

from anfjit._cell import Cell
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
from anfjit._mapping import vmap
from anfjit._parameter import Parameter
from anfjit._saving import export
from anfjit.backends import mpi as _mpi
from anfjit.backends.native.runtime.settings import set_num_threads
from anfjit.ir.abi import collectives as _collectives
from anfjit.ir.errors import CompileError, FallbackWarning
from anfjit.ir.types.markers import prange

_collectives.current_job = _mpi.join
_mpi.leave_at_exit()

__all__ = [
    "Cell",
    "CompileError",
    "FallbackWarning",
    "Parameter",
    "checkpoint",
    "custom_vjp",
    "distributed",
    "export",
    "grad",
    "hessian",
    "jacobian",
    "jit",
    "jvp",
    "load",
    "nn",
    "optim",
    "prange",
    "set_num_threads",
    "stop_gradient",
    "value_and_grad",
    "vjp",
    "vmap",
]


def __getattr__(name: str) -> Any:
    """The modules among the public names load the compiler, so they wait until they are used."""
    if name not in __all__:
        raise AttributeError(f"module 'anfjit' has no attribute {name!r}")
    return importlib.import_module(f"{__name__}.{name}")
