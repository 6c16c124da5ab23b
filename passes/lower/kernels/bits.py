"""Lowers the packing of bits, which takes each eight bytes as one word."""

from __future__ import annotations

from typing import Any

from anfjit.ir import prim
from anfjit.ir.graph import CNode
from anfjit.ir.loops import ops
from anfjit.ir.loops.node import Expr
from anfjit.ir.loops.types import U8, U64
from anfjit.ir.types.abstract import Array
from anfjit.ir.types.values import known_value
from anfjit.passes.lower.array_values import Index, Lazy, Memory, Nest
from anfjit.passes.lower.context import Lowering, lowers
from anfjit.passes.lower.kernels.nests import allocate, fill, in_c_order

_LOW_BITS = 0x7F7F7F7F7F7F7F7F
# A product with one of these has the lowest bit of each byte in its top byte.
_LITTLE, _BIG = 0x0102040810204080, 0x8040201008040201


@lowers(prim.pack_bits)
def _pack_bits(c: Lowering, node: CNode, x: Memory, _: Any) -> Memory:
    assert isinstance(node.type, Array)
    source, shape = in_c_order(c, x), [x.shape[0], x.shape[1] >> 3]
    gather = _LITTLE if known_value(node.inputs[2].type) else _BIG

    def element(k: Nest, index: Index) -> Expr:
        word = k.b.load(U64, source.address([index[0], index[1] * 8]), source.alias_scope)
        tops = ((word & _LOW_BITS) + _LOW_BITS | word) & ~_LOW_BITS  # of the bytes that are not 0
        return ops.convert((tops >> 7) * gather >> 56, U8)

    result = allocate(c, node.type, shape, node)
    fill(Nest(c.b), result, Lazy(node.type, shape, element, weight=8))
    return result
