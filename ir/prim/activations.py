"""Elementwise primitives that NumPy lacks."""

from __future__ import annotations

from typing import Any

import numpy as np

from anfjit.ir.loops import ops
from anfjit.ir.prim.elementwise import Elementwise
from anfjit.ir.prim.slopes import sigmoid_slope

__all__ = ["sigmoid"]


def _sigmoid(x: Any) -> Any:
    with np.errstate(over="ignore"):
        return 1 / (1 + np.exp(-np.asarray(x, np.result_type(x, np.float16))))


sigmoid = Elementwise(
    "sigmoid",
    ufunc=np.exp,
    evaluate=_sigmoid,
    scalar=lambda x: 1 / (ops.math("exp", -x) + 1),
    kinds="biuf",
    cost=24,
    derivative=(lambda x, y: x.apply(sigmoid_slope, x),),
)
