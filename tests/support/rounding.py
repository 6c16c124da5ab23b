"""Whether docs/semantics.md lets a program's floats differ from CPython's in their last bits."""

import numpy as np

import anfjit
from anfjit.ir import prim
from anfjit.ir.graph import FuncGraph, all_nodes
from anfjit.ir.prim.elementwise import Elementwise
from anfjit.ir.types.abstract import Array, Const, scalar_of

_TRANSCENDENTAL = """exp exp2 expm1 log log2 log10 log1p logaddexp logaddexp2 hypot cbrt power
    float_power sin cos tan sinh cosh tanh arcsin arccos arctan arctan2 arcsinh arccosh arctanh"""
_COMPLEX_ARITHMETIC = "multiply divide square reciprocal sqrt absolute sign"
# The library writes these as loops, where NumPy calls BLAS.
_IN_BLAS = (np.convolve, np.correlate, np.polymul, np.poly, np.linalg.solve, np.linalg.inv)


def must_be_exact(function, make_args):
    """Judged by the typed graph, with the bodies of the helpers and NumPy functions in it."""
    graph = anfjit.jit(function, pipeline="vm", strict=True).compile(*make_args()).graph
    return not may_round_differently(graph)


def may_round_differently(graph):
    return any(map(_may_round_differently, all_nodes(graph)))


def _kind(node):
    element = node.type if isinstance(node.type, Array) else scalar_of(node.type)
    return element and element.dtype.kind


def _may_round_differently(node):
    callee, kinds = node.callee, set(map(_kind, [node, *node.operands]))
    if isinstance(callee, FuncGraph):
        return callee.reference is not None and callee.reference.function in _IN_BLAS
    if callee in (prim.matmul, prim.solve, prim.lapack, prim.fourier, prim.c_math):
        return True
    if callee is prim.sigmoid or callee is prim.erf or callee.name.startswith("special_"):
        return True
    if kinds.isdisjoint("fc"):
        return False
    if callee is prim.reduce:
        return node.inputs[1].type == Const(prim.add)
    if not isinstance(callee, Elementwise):
        return False
    if "c" in kinds and callee.name in _COMPLEX_ARITHMETIC.split():
        return True
    is_square = callee is prim.power and "c" not in kinds and node.inputs[2].type == Const(2)
    return callee.name in _TRANSCENDENTAL.split() and not is_square
