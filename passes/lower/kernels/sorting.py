"""Lowers sorts and partitions to calls of the runtime."""

from __future__ import annotations

from typing import Any

from anfjit.ir import prim
from anfjit.ir.abi import layout, sorts
from anfjit.ir.graph import CNode
from anfjit.ir.loops import ops
from anfjit.ir.loops.types import I64, PTR, REF
from anfjit.ir.types.abstract import Array
from anfjit.ir.types.values import known_value
from anfjit.passes.lower.array_values import WHOLE, Memory, dense_strides
from anfjit.passes.lower.boundary import gil
from anfjit.passes.lower.context import Lowering, lowers
from anfjit.passes.lower.kernels.nests import allocate, in_c_order

_SORT_WORK, _PARTITION_WORK = 40, 10  # operations per element
_SMALL = 1 << 14  # elements


@lowers(prim.sort, prim.argsort)
def _sort(c: Lowering, node: CNode, x: Memory, _: Any) -> Memory:
    assert isinstance(node.type, Array)
    method = sorts.METHODS[node.callee is prim.argsort, bool(known_value(node.inputs[2].type))]
    # A call that sees only its iteration's own memory leaves a loop free to go to threads.
    source = in_c_order(c, x, always_copies=x.size.hi <= _SMALL)
    result = allocate(c, node.type, x.shape, node)
    arguments = source.data, result.data, ops.product(x.shape[:-1]), x.shape[-1]
    routine = f"anfjit_sort_{method}_{x.type.dtype.name}"
    status = c.b.call(I64, routine, *arguments, work=x.size * _SORT_WORK)
    c.fail_if(status.ne(layout.OK), MemoryError("cannot allocate working memory"))
    return result


@lowers(prim.partition, prim.argpartition)
def _partition(c: Lowering, node: CNode, x: Memory, kth: Memory) -> Memory:
    b, kind = c.b, node.type
    assert isinstance(kind, Array)
    source, ranks = in_c_order(c, x), in_c_order(c, kth)
    rows = [source.data, c.object(source.type.dtype), ops.product(x.shape[:-1])]
    rows += [ops.const(kind.ndim), b.words(list(x.shape))]
    options: list[Any] = [int(node.callee is prim.argpartition), ops.convert(gil.is_held(c), I64)]
    out, work = b.stack(16), x.size * _PARTITION_WORK
    status = b.call(I64, "anfjit_partition", *rows, ranks.data, kth.size, *options, out, work=work)
    owner = b.load(REF, out, takes=True)
    error = ValueError("kth is out of bounds ({})")
    c.fail_if(status.eq(layout.OUT_OF_BOUNDS), error, x.shape[-1])
    c.fail_if(status.ne(layout.OK), MemoryError("cannot allocate working memory"))
    data = ops.anchor(b.load(PTR, ops.offset(out, 8)), owner)
    return Memory(kind, x.shape, data, dense_strides(kind, x.shape), owner, identity=WHOLE)
