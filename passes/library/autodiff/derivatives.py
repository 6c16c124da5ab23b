"""Derivatives of the primitives that partial derivatives do not cover.

Forward mode applies a linear primitive to the tangent. Reverse mode applies its transpose, which is
library code of `(cotangent, *operands)`, to the cotangent. The others are linearised first.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from anfjit.ir import prim
from anfjit.ir.types.kinds import Kind
from anfjit.passes.library.autodiff import collectives, convolution, transposes
from anfjit.passes.library.meta import kind, with_new_axes
from anfjit.passes.library.numpy.common import from_lanes, lanes
from anfjit.passes.library.registry import linearizes

PRODUCTS = (prim.matmul, prim.scaled_matmul)
# These give the values of their linear operand, cast or broadcast.
IDENTITIES = {prim.with_derivative, prim.full, *(p for p in prim.BY_NAME.values() if p.is_cast)}
# One for each operand in which the primitive is linear.
TRANSPOSES: dict[Any, list[Any]] = {
    **{own: [transposes.left_factor, transposes.right_factor] for own in PRODUCTS},
    prim.correlate: [convolution.by_image, convolution.by_kernel],
    prim.all_reduce: [collectives.all_reduce],
    prim.all_gather: [collectives.all_gather],
    prim.broadcast: [collectives.broadcast],
    prim.rotate: [transposes.rotate],
    prim.fourier: [transposes.fourier],
    prim.embed: [transposes.embed],
    prim.select_masked: [transposes.select_masked],
    prim.spread_masked: [transposes.spread_masked],
    prim.solve: [transposes.solve],
    prim.reduce: [transposes.total],
    prim.scan: [transposes.running_total],
}


@linearizes(prim.reduce)
def _reduce(result: Any, operands: Any, changes: Any) -> Any:
    operation, x, axes = operands
    if operation is prim.multiply:
        return _product(changes[1], axes)
    winners = x == (result[with_new_axes(axes, x.ndim)] if kind(result) == Kind.ARRAY else result)
    count = prim.reduce(prim.add, prim.astype(winners, x.dtype), axes)
    return prim.reduce(prim.add, prim.where(winners, changes[1], 0), axes) / count


def _product(x: Any, axes: Any) -> Any:
    """Factor by factor, since dividing the result by one of them would fail at a zero."""
    rows, outer = lanes(x, axes)
    results = np.empty(len(rows), x.dtype)
    for row in range(len(rows)):
        running = x.dtype.type(1)
        for factor in rows[row]:
            running = running * factor
        results[row] = running
    return results.reshape(outer)


@linearizes(prim.scan)
def _scan(result: Any, operands: Any, changes: Any) -> Any:
    operation, x, axis = changes
    rows, outer = lanes(x, axis)
    for row in rows:
        for position in range(1, len(row)):
            row[position] = operation(row[position - 1], row[position])
    return from_lanes(rows, outer, axis)


@linearizes(prim.solve)
def _solve_primitive(x: Any, operands: Any, changes: Any) -> Any:
    return prim.solve(operands[0], changes[1] - prim.matmul(changes[0], x))


@linearizes(prim.conjugate)
def _conjugate(result: Any, operands: Any, changes: Any) -> Any:
    z = prim.astype(changes[0], np.result_type(result))
    return prim.from_parts(prim.real(z), -prim.imag(z))


@linearizes(prim.sign)
def _complex_sign(result: Any, operands: Any, changes: Any) -> Any:
    return prim.scale(changes[0], np.where(operands[0] == 0, 0, 1 / np.abs(changes[0])))


@linearizes(prim.c_math)
def _special(result: Any, operands: Any, changes: Any) -> Any:
    name, x = operands[0], np.float64(operands[1])
    if name in ("erf", "erfc"):
        slope = (2 if name == "erf" else -2) / math.sqrt(math.pi) * np.exp(-x * x)
    else:
        slope = _digamma(x) * (result if name == "gamma" else 1.0)
    return prim.scale(np.float64(changes[1]), slope)


def _digamma(x: Any) -> Any:
    """By reflection, then recurrence up to where the asymptotic series has converged."""
    total = np.float64(0)
    if x < 0:
        total, x = -np.pi / np.tan(np.pi * (x - np.rint(x))), 1 - x
    while x < 16:
        total, x = total - 1 / x, x + 1
    u = 1 / (x * x)
    series = u * (1 / 12 - u * (1 / 120 - u * (1 / 252 - u * (1 / 240 - u * (1 / 132)))))
    return total + np.log(x) - 0.5 / x - series
