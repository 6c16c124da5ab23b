"""Lowers selection and assignment under a mask.

Each block of the mask becomes a short list of positions, without a branch on its elements. The work
is then done at those positions alone, so a sparse mask costs little however costly an element is.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from anfjit.ir import prim
from anfjit.ir.abi import layout
from anfjit.ir.graph import CNode
from anfjit.ir.loops import numbers, ops
from anfjit.ir.loops.builder import Builder
from anfjit.ir.loops.node import Expr
from anfjit.ir.loops.types import I64, REF, U8, U64, number_type
from anfjit.ir.types.abstract import INT, Array
from anfjit.ir.types.values import known_value
from anfjit.passes.lower.array_values import ArrayValue, Index, Memory, Nest, dense_strides
from anfjit.passes.lower.context import Lowering, lowers
from anfjit.passes.lower.kernels.folds import Operation, fold
from anfjit.passes.lower.kernels.movement import write_hazard
from anfjit.passes.lower.kernels.nests import allocate, fill
from anfjit.passes.lower.kernels.sweeps import Part, part_of, quotient
from anfjit.passes.lower.kernels.views import check_writeable

BLOCK, RUN, GROUP = 1024, 32, 4  # flags that are listed, skipped and looked up together
LIGHT = 12  # the cost of an element, up to which a block that is all selected gets its own loop
_PLACE, _FLAGS = number_type("u", 2), number_type("u", GROUP)
_EACH_PLACE = sum(1 << 16 * place for place in range(GROUP))


class _Selection:
    """The elements of a mask that hold, counted along `order`."""

    def __init__(self, c: Lowering, mask: ArrayValue, order: tuple[int, ...]) -> None:
        self.c, self.order, self.size = c, order, ops.assume(mask.size, 0, 2**62)
        self.blocks = quotient(self.size + (BLOCK - 1), BLOCK)
        self.ranks: Memory | None = None  # of the first element that each block selects
        self.mask = mask
        if not self._is_flat(mask) and len(order) > 1:
            self.mask = allocate(
                c, Array.fresh(mask.type.dtype, mask.type.shape, order), mask.shape
            )
            fill(Nest(c.b), self.mask, mask)

    def _is_flat(self, array: ArrayValue) -> bool:
        return array.is_flat and array.type.order == self.order

    def index(self, array: ArrayValue, position: Expr) -> Index:
        index = [ops.ZERO] * len(self.order)
        *outer, last = [axis for axis in self.order if array.shape[axis] is not ops.ONE] or [0]
        axes = [last] if self._is_flat(array) else [*outer, last]
        for axis in axes[:0:-1]:
            rest = quotient(position, array.shape[axis])
            index[axis], position = position - rest * array.shape[axis], rest
        index[axes[0]] = position
        return index

    def _flag(self, k: Nest, position: Expr) -> Expr:
        flag = self.mask.at(k, self.index(self.mask, position))
        assert isinstance(flag, Expr)
        return flag

    def count(self) -> Expr:
        """How many there are. From then on each one's rank is known."""
        b, short = self.c.b, Operation(prim.add, np.dtype(np.uint16))
        self.ranks = ranks = allocate(self.c, Array.fresh(INT.dtype, (None,)), [self.blocks + 1])
        with b.count(0, self.blocks, independent=True) as block:
            k, (first, length) = Nest(b), part_of(self.size, ops.const(BLOCK), block)
            ranges = [(0, first, first + length)]
            [found] = fold(
                b, [short], lambda at: [ops.convert(self._flag(k, at[0]), _PLACE)], ranges, True
            )
            ranks.put(b, [block], numbers.cast(found, INT.dtype))
        total = b.variable_of(ops.ZERO, (0, min(self.size.hi, 2**48)))
        with b.count(0, self.blocks) as block:
            before, own = b.get(total), self._rank(block)
            ranks.put(b, [block], before)
            b.set(total, before + own)
        ranks.put(b, [self.blocks], count := b.get(total))
        return count

    def _rank(self, block: Expr) -> Expr:
        return ops.ZERO if self.ranks is None else self.c.b.load(I64, self.ranks.address([block]))

    def visit(self, body: Callable[[Nest, Expr, Expr], None], cost: int) -> None:
        """Run `body` on the position and the rank of each."""
        b = self.c.b
        if self.c.unit.device is not None:
            return self._test_each(body)
        table = b.words([ops.const(_places_of(bits), U64) for bits in range(1 << GROUP)])
        with b.count(0, self.blocks, independent=True) as block:
            part, rank = part_of(self.size, ops.const(BLOCK), block), self._rank(block)
            places, count = self._list(b, part, table)
            if self.ranks is not None:  # another thread may have changed the mask since
                count = ops.minimum(count, self._rank(block + 1) - rank)
            with b.nested() as all_of_them, b.count(0, count, independent=True) as i:
                if cost <= LIGHT:
                    body(Nest(b), part.first + i, rank + i)
            with b.nested() as some, b.count(0, count, independent=True) as i:
                place = ops.convert(b.load(_PLACE, ops.offset(places, 2 * i)), I64)
                body(Nest(b), part.first + place, rank + i)
            b.branch(count.eq(BLOCK) if cost <= LIGHT else ops.FALSE, all_of_them, some)

    def _test_each(self, body: Callable[[Nest, Expr, Expr], None]) -> None:
        """A branch costs a device little."""
        b = self.c.b
        if self.ranks is None:
            with b.count(0, self.size, independent=True) as i, b.when(self._flag(Nest(b), i)):
                body(Nest(b), i, ops.ZERO)
            return
        with b.count(0, self.blocks, independent=True) as block:
            first, count = part_of(self.size, ops.const(BLOCK), block)
            next_rank, stop = b.variable_of(self._rank(block)), self._rank(block + 1)
            with b.count(first, first + count) as i:
                rank = b.get(next_rank)
                with b.when(self._flag(Nest(b), i) & (rank < stop)):
                    body(Nest(b), i, rank)
                    b.set(next_rank, rank + 1)

    def _list(self, b: Builder, block: Part, table: Expr) -> tuple[Expr, Expr]:
        """The address of the places in a block that are selected, and their number."""
        flags, places, k = b.stack(BLOCK), b.stack(2 * (BLOCK + GROUP)), Nest(b)
        last_run = quotient(block.count - 1, RUN)
        for word in range(0, RUN, 8):
            b.store(ops.offset(flags, last_run * RUN + word), ops.ZERO)
        with b.count(0, block.count, independent=True) as i:
            b.store(ops.offset(flags, i), ops.convert(self._flag(k, block.first + i), U8))
        used = b.variable_of(ops.ZERO, (0, BLOCK))
        with b.count(0, last_run + 1) as run:
            words = [b.load(I64, ops.offset(flags, run * RUN + word)) for word in range(0, RUN, 8)]
            with (
                b.when((words[0] | words[1] | words[2] | words[3]).ne(0)),
                b.count(0, RUN // GROUP) as group,
            ):
                first, before = run * RUN + group * GROUP, b.get(used)
                own = b.load(_FLAGS, ops.offset(flags, first))
                # The top byte of these products has the four flags as bits, and their sum.
                bits, count = (ops.convert(own * x >> 24, I64) for x in (0x01020408, 0x01010101))
                found = b.load(I64, ops.offset(table, 8 * bits)) + first * _EACH_PLACE
                b.store(ops.offset(places, 2 * before), found)
                b.set(used, before + count)
        return places, b.get(used)


def _places_of(bits: int) -> int:
    """Those of the bits that are set, side by side in a word."""
    places = [place for place in range(GROUP) if bits >> place & 1]
    return sum(place << 16 * rank for rank, place in enumerate(places))


def _check_shape(c: Lowering, shape: Sequence[Expr], mask: ArrayValue) -> None:
    differs = ops.any_of(map(Expr.ne, shape, mask.shape))
    c.fail_if(differs, IndexError("boolean index did not match indexed array"))


def _c_order(array: ArrayValue) -> tuple[int, ...]:
    return tuple(range(array.type.ndim))


@lowers(prim.select_masked)
def _select(c: Lowering, node: CNode, source: ArrayValue, mask: ArrayValue) -> Memory:
    assert isinstance(node.type, Array)
    _check_shape(c, source.shape, mask)
    selection = _Selection(c, mask, _c_order(mask))
    result = allocate(c, node.type, [selection.count()], node)

    def move(k: Nest, position: Expr, rank: Expr) -> None:
        result.put(c.b, [rank], source.at(k, selection.index(source, position)))

    selection.visit(move, source.cost)
    return result


def _count_for(c: Lowering, selection: _Selection, values: ArrayValue) -> None:
    count, [given] = selection.count(), values.shape
    error = ValueError(
        "cannot assign {} input values to the {} output values where the mask is true"
    )
    c.fail_if(given.ne(count) & given.ne(1), error, given, count)


def _store(selection: _Selection, target: Memory, values: ArrayValue, is_packed: bool) -> None:
    def move(k: Nest, position: Expr, rank: Expr) -> None:
        if is_packed:
            index: Index = [rank * ops.convert(values.shape[0].ne(1), I64)]
        else:
            index = selection.index(values, position)
        value = numbers.cast(values.at(k, index), target.type.dtype)
        target.put(k.b, selection.index(target, position), value)

    selection.visit(move, values.cost)


@lowers(prim.spread_masked)
def _spread(c: Lowering, node: CNode, values: ArrayValue, mask: ArrayValue) -> Memory:
    assert isinstance(node.type, Array)
    selection = _Selection(c, mask, _c_order(mask))
    _count_for(c, selection, values)
    result = allocate(c, node.type, mask.shape, node, zeroed=True)
    _store(selection, result, values, is_packed=True)
    return result


@lowers(prim.assign_masked)
def _assign(
    c: Lowering, node: CNode, target: Memory, mask: ArrayValue, values: ArrayValue, _: Any
) -> None:
    """If what it reads overlaps the target, it works on a copy, which then replaces that."""
    b, is_packed = c.b, known_value(node.inputs[4].type)
    check_writeable(c, target)
    _check_shape(c, target.shape, mask)
    selection = _Selection(c, mask, _c_order(mask) if is_packed else target.type.order)
    if is_packed:
        _count_for(c, selection, values)
    else:
        _check_shape(c, values.shape, mask)
    reads = [
        *selection.mask.reads,
        *((x, aligned and not is_packed) for x, aligned in values.reads),
    ]
    hazard = ops.any_of(write_hazard(target, *read) for read in reads)
    if hazard is ops.FALSE:
        return _store(selection, target, values, is_packed)
    kind = Array.fresh(target.type.dtype, target.type.shape, target.type.order)
    holder, strides = b.variable(REF), dense_strides(kind, target.shape)
    with b.when(hazard):
        copy = allocate(c, kind, target.shape)
        fill(Nest(b), copy, target)
        b.set(holder, copy.owner)
    owner = b.get(holder)
    copy = Memory(kind, target.shape, ops.offset(owner, layout.BUFFER_DATA), strides, owner)
    data = ops.select(hazard, copy.data, target.data)
    strides = [ops.select(hazard, x, y) for x, y in zip(strides, target.strides, strict=True)]
    _store(selection, replace(target, data=data, strides=strides), values, is_packed)
    with b.when(hazard):
        fill(Nest(b), target, copy)
    b.set(holder, ops.NO_REF)
