"""Checks and unboxes the entry's arguments, and the outside values that follow them."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from typing import Any

from anfjit.ir.graph import Node
from anfjit.ir.loops import ops
from anfjit.ir.loops.node import Expr
from anfjit.ir.loops.statements import Label
from anfjit.ir.loops.types import BOOL, PTR, REF
from anfjit.ir.types.abstract import Array
from anfjit.passes.analysis.outside import input_place
from anfjit.passes.lower.array_values import WHOLE, Memory, dense_strides
from anfjit.passes.lower.boundary import fetching, ledger
from anfjit.passes.lower.context import Lowering
from anfjit.passes.lower.objects.unboxing import Unboxer, borrowed_header

_MANY_INPUTS = 16  # beyond this, as with a network's weights, a loop checks the arrays of one type
_ROW_BYTES = 32  # of the table that the loop fills: a header, and the address of the elements


def unbox_inputs(c: Lowering, arguments: Expr, mismatch: Label) -> list[Any]:
    def likeness(node: Node) -> object:
        kind = node.type
        is_fixed = isinstance(kind, Array) and kind.dense and kind.size is not None
        if is_fixed and kind.writeable is not None and len(c.unit.inputs) > _MANY_INPUTS:  # type: ignore[attr-defined]
            return kind, c.unit.effects.to_save(input_place(node))
        return node

    given: list[Any] = []
    for _, alike in itertools.groupby(c.unit.inputs, likeness):
        first, *others = alike
        unboxer = Unboxer(c, mismatch, borrowed=True, place=input_place(first))
        objects = ops.offset(arguments, 8 * len(given))
        if others:
            given += _unbox_arrays(unboxer, objects, first.type, 1 + len(others))
        else:
            given.append(unboxer.unbox(c.b.load(PTR, objects), first.type))
    if not c.unit.crossing.is_lazy:
        linked = (use for use in c.unit.crossing.uses if use.is_linked and use.is_read)
        ledger.for_each(c, linked, lambda use, proxy: fetching.fetch_all(c, use, proxy))
    return given


def _unbox_arrays(unboxer: Unboxer, objects: Expr, kind: Any, count: int) -> Iterator[Memory]:
    b = unboxer.b
    table = b.stack(_ROW_BYTES * count)
    with b.count(0, count) as position:
        obj = b.load(PTR, ops.offset(objects, 8 * position))
        row = [*borrowed_header(obj), unboxer.unbox(obj, kind).data]
        for place, word in enumerate(row):
            b.store(ops.offset(table, _ROW_BYTES * position + 8 * place), word)
    shape, writeable = list(map(ops.const, kind.shape)), ops.const(kind.writeable, BOOL)
    for start in range(0, _ROW_BYTES * count, _ROW_BYTES):
        owner = ops.convert(ops.offset(table, start), REF)
        data = ops.anchor(b.load(PTR, ops.offset(table, start + _ROW_BYTES - 8)), owner)
        yield Memory(kind, shape, data, dense_strides(kind, shape), owner, writeable, WHOLE)
