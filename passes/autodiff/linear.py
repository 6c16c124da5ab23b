"""The primitives that are linear in some operand, and their transposes.

Forward mode applies such a primitive to the tangent. Reverse mode applies the transpose, which is
library code of `(cotangent, *operands)`, to the cotangent.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from anfjit.ir import prim
from anfjit.ir.graph import CNode
from anfjit.ir.types.values import known_value
from anfjit.passes.library.autodiff import collectives, convolution, transposes

Transposes = dict[int, Callable[..., Any] | None]  # by operand; None stands for the identity

PRODUCTS = (prim.matmul, prim.scaled_matmul)
_TRANSPOSES: dict[Any, Transposes] = {
    prim.astype: {0: None},
    prim.as_element: {0: None},
    prim.as_python: {0: None},
    prim.with_derivative: {1: None},
    prim.full: {0: None},
    prim.rotate: {0: transposes.rotate},
    **{own: {0: transposes.left_factor, 1: transposes.right_factor} for own in PRODUCTS},
    prim.correlate: {0: convolution.by_image, 1: convolution.by_kernel},
    prim.all_reduce: {0: collectives.all_reduce},
    prim.all_gather: {0: collectives.all_gather},
    prim.broadcast: {0: collectives.broadcast},
    prim.fourier: {0: transposes.fourier},
    prim.embed: {0: transposes.embed},
    prim.solve: {1: transposes.solve},
}
_SUMS: dict[Any, Transposes] = {
    prim.reduce: {1: transposes.total},
    prim.scan: {1: transposes.running_total},
}


def transposes_of(node: CNode) -> Transposes:
    callee = node.callee
    if callee in _SUMS:
        return _SUMS[callee] if known_value(node.inputs[1].type) is prim.add else {}
    return _TRANSPOSES.get(callee, {})
