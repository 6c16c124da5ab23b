"""The functions of `scipy.special` that have a vector form here, and so fuse and vectorise.

Their derivatives are in the library, beside those of SciPy's other functions.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from anfjit.ir.abi.libraries import scipy_module
from anfjit.ir.loops import numbers, ops
from anfjit.ir.loops.node import Expr
from anfjit.ir.loops.types import F64
from anfjit.ir.prim.elementwise import Elementwise, Signature

__all__ = ["special_erfc", "special_gammaln", "special_logit", "special_ndtr", "special_xlogy"]


def _special(name: str, scalar: Callable[..., Expr], cost: int) -> Elementwise:
    """Its operands are floats of one dtype."""
    return Elementwise(
        f"special_{name}",
        evaluate=lambda *operands: getattr(scipy_module("special"), name)(*operands),
        scalar=scalar,
        resolve=lambda *xs: Signature((xs[0].dtype,) * len(xs), xs[0].dtype),
        cost=cost,
    )


def _in_double(name: str) -> Callable[[Expr], Expr]:
    return lambda x: ops.convert(ops.math(name, ops.convert(x, F64)), x.type)


def _logit(p: Any) -> Expr:
    near_half = ops.math("log1p", (p - 0.5) * 2 / (1 - p))
    return ops.select((p < 0.3) | (p > 0.65), ops.math("log", p / (1 - p)), near_half)


def _xlogy(x: Expr, y: Expr) -> Expr:
    return ops.select(x.ne(0) | numbers.is_nan(y), x * ops.math("log", y), 0)


special_erfc = _special("erfc", _in_double("erfc"), 70)
special_ndtr = _special("ndtr", _in_double("ndtr"), 70)
special_gammaln = _special("gammaln", _in_double("gammaln"), 100)
special_logit = _special("logit", _logit, 55)
special_xlogy = _special("xlogy", _xlogy, 25)
