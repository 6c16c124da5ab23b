"""The C library's elementary functions, for random draws, which must have its very bits."""

from __future__ import annotations

from typing import Any

import numpy as np

from anfjit.ir import prim
from anfjit.passes.library.registry import linearizes


def log(x: Any) -> Any:
    return prim.c_call((float(x),), "libm_log", np.float64)


def log1p(x: Any) -> Any:
    return prim.c_call((float(x),), "libm_log1p", np.float64)


def cos(x: Any) -> Any:
    return prim.c_call((float(x),), "libm_cos", np.float64)


def acos(x: Any) -> Any:
    return prim.c_call((float(x),), "libm_acos", np.float64)


def power(x: Any, y: Any) -> Any:
    return prim.c_call((float(x), float(y)), "libm_pow", np.float64)


def exp(x: Any) -> Any:
    return prim.c_call((float(x),), "libm_exp", np.float64)


@linearizes(exp)
def _libm_exp(result: Any, operands: Any, changes: Any) -> Any:
    return prim.scale(np.float64(changes[0]), result)
