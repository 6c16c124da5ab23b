"""Elementwise primitives that NumPy lacks."""

from __future__ import annotations

from typing import Any

import numpy as np

from anfjit.ir.loops import ops
from anfjit.ir.prim.elementwise import Elementwise

__all__ = ["sigmoid"]


def _sigmoid(x: Any) -> Any:
    with np.errstate(over="ignore"):
        return 1 / (1 + np.exp(-np.asarray(x, np.result_type(x, np.float16))))


# As one node, its derivative needs only its result.
sigmoid = Elementwise(
    "sigmoid",
    ufunc=np.exp,
    evaluate=_sigmoid,
    scalar=lambda x: 1 / (ops.math("exp", -x) + 1),
    kinds="biuf",
    cost=24,
    derivative=(lambda x, y: y * (1 - y),),
)
