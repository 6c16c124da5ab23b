"""Lowers the primitives that create arrays, move their elements and assign to them."""

from __future__ import annotations

import itertools
from dataclasses import replace
from typing import Any

from anfjit.ir import prim
from anfjit.ir.abi import layout
from anfjit.ir.graph import CNode
from anfjit.ir.loops import numbers, ops
from anfjit.ir.loops.node import Expr, leaves, temporary
from anfjit.ir.loops.numbers import Number
from anfjit.ir.loops.types import I64, REF
from anfjit.ir.types.abstract import INT, Array
from anfjit.ir.types.values import known_value
from anfjit.passes.lower.array_values import (
    ArrayValue,
    Index,
    Lazy,
    Memory,
    Nest,
    Registers,
    dense_strides,
    scattered,
)
from anfjit.passes.lower.context import Lowering, as_index, lowers
from anfjit.passes.lower.kernels.elementwise import broadcast, broadcast_shape
from anfjit.passes.lower.kernels.nests import allocate, checked_extents, fill, place
from anfjit.passes.lower.kernels.reductions import reduce_all
from anfjit.passes.lower.kernels.views import check_writeable, out_of_bounds, wrap_index

_NEAR, _LARGE = 256, 4096  # bytes; elements


def _array_type(node: CNode) -> Array:
    assert isinstance(node.type, Array)
    return node.type


def _shape(c: Lowering, node: CNode, first: int) -> list[Expr]:
    return checked_extents(c, list(map(c.integer, node.inputs[first:])), _array_type(node))


@lowers(prim.empty)
def _empty(c: Lowering, node: CNode, *_: Any) -> Memory:
    return allocate(c, _array_type(node), _shape(c, node, 3), node)


@lowers(prim.full)
def _full(c: Lowering, node: CNode, *_: Any) -> ArrayValue:
    value, shape = c.number(node.inputs[1]), _shape(c, node, 3)
    if node.placement is None and all(p is ops.const(0, p.type) for p in numbers.parts(value)):
        return allocate(c, _array_type(node), shape, node, zeroed=True)
    return place(c, node, Lazy(_array_type(node), shape, lambda *_: value, flat=True))


@lowers(prim.iota)
def _iota(c: Lowering, node: CNode, _: Any) -> ArrayValue:
    return place(c, node, Lazy(_array_type(node), _shape(c, node, 1), lambda _, i: i[0], flat=True))


@lowers(prim.pack)
def _pack(c: Lowering, node: CNode, *_: Any) -> ArrayValue:
    shape = known_value(node.inputs[1].type)
    points = itertools.product(*map(range, shape))
    elements = dict(zip(points, map(c.number, node.inputs[2:]), strict=True))
    return place(c, node, Registers(_array_type(node), list(map(ops.const, shape)), elements))


@lowers(prim.rotate)
def _rotate(c: Lowering, node: CNode, array: ArrayValue, *_: Any) -> ArrayValue:
    axis = known_value(node.inputs[3].type)
    extent = array.shape[axis]
    shift = numbers.floor_divmod(c.integer(node.inputs[2]), ops.maximum(extent, 1))[1]

    def element(k: Nest, index: Index) -> Number:
        # `split_ranges` takes the comparison out of the loop, which leaves a unit stride.
        source = list(index)
        source[axis] += ops.select(index[axis] < shift, extent - shift, -shift)
        return array.at(k, source)

    result = Lazy(_array_type(node), array.shape, element, scattered(array), array.cost)
    return place(c, node, result)


@lowers(prim.embed)
def _embed(c: Lowering, node: CNode, array: ArrayValue, *_: Any) -> ArrayValue:
    starts, shape = (known_value(operand.type) for operand in node.inputs[2:])
    zero = numbers.literal(0, array.type.dtype)

    def element(k: Nest, index: Index) -> Number:
        # As for `rotate`, the comparisons leave the loop. Outside, element 0 is read in vain.
        tests = [~(i < start) & (i < n + start) for i, start, n in zip(index, starts, array.shape)]
        source = [ops.select(test, i - start, 0) for test, i, start in zip(tests, index, starts)]
        return numbers.choose(ops.all_of(tests), array.at(k, source), zero)

    extents = list(map(ops.const, shape))
    return place(
        c, node, Lazy(_array_type(node), extents, element, scattered(array), array.cost + 1)
    )


@lowers(prim.gather)
def _gather(c: Lowering, node: CNode, source: ArrayValue, *given: Any) -> ArrayValue:
    kind = _array_type(node)
    lead = kind.ndim - (source.type.ndim - len(given))
    arrays = [index for index in given if isinstance(index, ArrayValue)]
    shape = broadcast_shape(c, [array.shape for array in arrays], kind.shape[:lead], IndexError)
    like = Array.fresh(kind.dtype, kind.shape[:lead])
    indices: list[ArrayValue] = []
    for axis, (operand, index) in enumerate(zip(node.inputs[2:], given, strict=True)):
        if not isinstance(index, ArrayValue):
            index = Registers(Array.fresh(kind.dtype, ()), [], {(): c.integer(operand)})
        with c.b.when(ops.product(shape).ne(0) if index.shape else ops.TRUE):
            _check_indices(c, index, source.shape[axis], axis)
        indices.append(broadcast(index, like, shape))

    def element(k: Nest, index: Index) -> Number:
        chosen = [as_index(array.at(k, index[:lead])) for array in indices]
        return source.at(k, [*map(wrap_index, chosen, source.shape), *index[lead:]])

    shape = [*shape, *source.shape[len(given) :]]
    return place(c, node, Lazy(kind, shape, element, scattered(source, *indices), 4))


def _check_indices(c: Lowering, index: ArrayValue, extent: Expr, axis: int) -> None:
    def culprit(k: Nest, at: Index) -> Expr:
        """A bad index, or else the lowest integer."""
        value = as_index(index.at(k, at))
        bad = (value < -extent) | (value >= extent)
        return ops.select(bad, ops.maximum(value, -(2**62)), value.type.lowest)

    kind = replace(index.type, dtype=INT.dtype)
    worst = reduce_all(c, prim.maximum, Lazy(kind, index.shape, culprit, flat=index.is_flat))
    assert isinstance(worst, Expr)
    c.fail_if(worst.ne(worst.type.lowest), out_of_bounds(axis), worst, extent)


@lowers(prim.assign)
def _assign(c: Lowering, node: CNode, target: Memory, given: Any) -> None:
    check_writeable(c, target)
    dtype = target.type.dtype
    if not isinstance(given, ArrayValue):
        value = numbers.cast(c.number(node.inputs[2]), dtype)
        fill(Nest(c.b), target, Lazy(target.type, target.shape, lambda *_: value, flat=True))
        return
    wanted = [*[ops.ONE] * len(given.shape), *target.shape][len(target.shape) :]
    for own, other in zip(given.shape, wanted, strict=True):
        error = ValueError("could not broadcast an input of extent {} into one of extent {}")
        c.fail_if(own.ne(other) & own.ne(1), error, own, other)
    same_dtype = given.type.dtype == dtype
    if same_dtype and isinstance(given, Memory) and _coincide(given, target) is ops.TRUE:
        return
    spread = broadcast(given, target.type, target.shape)

    def element(k: Nest, index: Index) -> Number:
        return numbers.cast(spread.at(k, index), dtype)

    kind = replace(spread.type, dtype=dtype)
    source = Lazy(kind, target.shape, element, weight=spread.cost, flat=spread.is_flat)
    hazards = {read: write_hazard(target, *read) for read in spread.reads}
    hazard = ops.any_of(hazards.values())
    is_shifted = any(_is_shifted(target, *x) for x in hazards if hazards[x] is not ops.FALSE)
    uneven = _is_uneven(target, given) if isinstance(given, Memory) else ops.FALSE
    if hazard is ops.FALSE:
        fill(Nest(c.b), target, source)
    elif uneven is not ops.FALSE:
        with c.b.nested() as in_place:
            _copy_in_one_direction(c, target, given)  # type: ignore[arg-type]
        with c.b.nested() as with_care:
            _assign_with_care(c, target, source, hazard)
        c.b.branch(hazard & uneven, in_place, with_care, rare=True)
    elif hazard is ops.TRUE or is_shifted:
        # The schedule `Fuse` keeps only a few rows of the temporary.
        spare = allocate(c, Array.fresh(dtype, target.type.shape, target.type.order), target.shape)
        fill(Nest(c.b), spare, source)
        fill(Nest(c.b), target, spare)
    else:
        _assign_with_care(c, target, source, hazard)


def _is_shifted(target: Memory, read: Memory, aligned: bool) -> bool:
    """Whether `read` is the target's own array, a little further on, and so surely overlaps it."""
    (base, offset), (other, moved) = map(ops.base_and_offset, (target.data, read.data))
    is_alike = list(target.strides) == list(read.strides) and read.type.dtype == target.type.dtype
    if not (aligned and is_alike and base is other) or moved is offset:
        return False
    gap = (moved - offset).constant
    is_near = len(target.shape) > 1 or (gap is not None and abs(gap) <= _NEAR)
    return is_near and target.size.hi >= _LARGE


def _is_uneven(target: Memory, source: Memory) -> Expr:
    """Of two vectors that run the same way by different steps."""
    if not len(target.shape) == len(source.shape) == 1:
        return ops.FALSE
    step, other = target.strides[0], source.strides[0]
    is_same_way = ((step > 0) & (other > 0)) | ((step < 0) & (other < 0))
    return step.ne(other) & is_same_way & target.shape[0].eq(source.shape[0])


def _copy_in_one_direction(c: Lowering, target: Memory, source: Memory) -> None:
    """As NumPy does, which then reads some elements that it has already written."""
    is_downward = source.byte_range()[0] < target.byte_range()[0]
    is_reversed, count = is_downward.eq(target.strides[0] > 0), target.shape[0]
    with c.b.count(0, count) as turn:
        index = [ops.select(is_reversed, count - 1 - turn, turn)]
        target.put(c.b, index, numbers.cast(source.get(c.b, index), target.type.dtype))


def _coincide(a: Memory, b: Memory) -> Expr:
    if len(a.shape) != len(b.shape) or a.type.dtype.itemsize != b.type.dtype.itemsize:
        return ops.FALSE
    pairs = zip((a.data, *a.shape, *a.strides), (b.data, *b.shape, *b.strides), strict=True)
    return ops.all_of(x.eq(y) for x, y in pairs)


def write_hazard(target: Memory, read: Memory, aligned: bool) -> Expr:
    """Whether writing `target` could change an element of `read` before it has been used."""
    if target.alias_scope and read.alias_scope and target.alias_scope != read.alias_scope:
        return ops.FALSE
    overlap = ops.overlaps(*target.byte_range(), *read.byte_range()) & ~_differ_in_an_index(
        target, read
    )
    return overlap & ~_coincide(target, read) if aligned else overlap


def _differ_in_an_index(a: Memory, b: Memory) -> Expr:
    """As two columns of one matrix do, although their bytes are interleaved."""
    if ops.base_and_offset(a.data)[0] is not ops.base_and_offset(b.data)[0]:
        return ops.FALSE
    free = temporary(I64, 0)
    (whole, first), (other, second) = (x.in_whole([free] * len(x.shape)) for x in (a, b))
    is_same = whole.type.dtype == other.type.dtype and _coincide(whole, other) is ops.TRUE
    if not (is_same and whole.type.dense):
        return ops.FALSE
    return ops.any_of(x.ne(y) for x, y in zip(first, second) if free not in leaves([x, y]))


def _assign_with_care(c: Lowering, target: Memory, source: ArrayValue, hazard: Expr) -> None:
    """One copy of the loops writes either to the target or, if they overlap, to a temporary."""
    b, shape = c.b, target.shape
    kind = Array.fresh(target.type.dtype, target.type.shape, target.type.order)
    holder = b.variable(REF)
    with b.when(hazard):
        b.set(holder, allocate(c, kind, shape).owner)
    owner = b.get(holder)
    data = ops.offset(owner, layout.BUFFER_DATA)
    spare = Memory(
        kind, shape, data, dense_strides(kind, shape), owner, alias_scope=target.alias_scope
    )
    strides = [ops.select(hazard, x, y) for x, y in zip(spare.strides, target.strides)]
    fill(
        Nest(b),
        replace(target, data=ops.select(hazard, data, target.data), strides=strides),
        source,
    )
    with b.when(hazard):
        fill(Nest(b), target, spare)
    b.set(holder, ops.NO_REF)
