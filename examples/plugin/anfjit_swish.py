"""The activation x / (1 + exp(-x)) as one primitive, whose gradient holds far from zero too."""

from typing import Any

import numpy as np

from anfjit.extend import X, elementwise, rewrite
from anfjit.ir import prim


def _sigmoid(x: Any) -> Any:
    small = np.exp(-np.abs(x))
    return np.where(x < 0, small, 1) / (1 + small)


swish = elementwise(
    "swish",
    lambda x: x * _sigmoid(x),
    derivatives=[lambda x, y: y + _sigmoid(x) * (1 - y)],
)

_DECAY = prim.exp, (prim.negative, X)


@rewrite((prim.divide, X, (prim.add, 1, _DECAY)), (prim.divide, X, (prim.add, _DECAY, 1)))
def find_swish(node: Any, x: Any, same: Any) -> Any:
    """Use `swish` where it is spelt out."""
    return (swish, x) if x is same and node.type.dtype == x.type.dtype else None
