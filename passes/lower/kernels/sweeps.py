"""Runs nests block by block of rows, so that each finds in the cache what the one before has read.

The rows are cut into chunks for the threads by the shape alone, so no result depends on how many
threads there are.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

from anfjit.ir.graph import CNode
from anfjit.ir.loops import ops
from anfjit.ir.loops.builder import Builder
from anfjit.ir.loops.node import Expr, Operand
from anfjit.passes.fusion.axes import moving_axes
from anfjit.passes.lower.array_values import ArrayValue
from anfjit.passes.lower.context import Lowering
from anfjit.passes.lower.kernels.folds import SERIAL_BLOCK

CHUNK_TERMS, WANTED_CHUNKS, CHUNK_ROWS = 1 << 14, 32, 32
BLOCK_BYTES, SHARED_BYTES = 16 << 10, 128 << 10  # that stay in the first cache, and in the second
MIN_HEIGHT, ROW_GROUP = 8, 4  # rows; a processor follows about so many streams of addresses


class Part(NamedTuple):
    """Of an axis."""

    first: Expr
    count: Expr  # type: ignore[assignment]


class RowBlock(NamedTuple):
    chunk: Expr
    rows: Part
    resumes: Expr = ops.FALSE  # whether an earlier block of the chunk has left partial results
    strip: Part | None = None  # of the columns


class Stage:
    """The nest of a node, which can also work through just a block of the rows of its `space`."""

    def __init__(self, node: CNode | None, space: ArrayValue) -> None:
        self.span, self.space = None if node is None else node.span, space
        self.axis = next(iter(moving_axes(space.type)), 0)

    def absorb(self, later: Stage) -> bool:
        """Take over the work of the next stage, if all their loops are the same."""
        return False

    def run_alone(self, c: Lowering) -> None:
        raise NotImplementedError

    def prepare(self, c: Lowering, chunks: Expr) -> None:
        pass

    def run(self, b: Builder, tile: RowBlock) -> None:
        raise NotImplementedError

    def finish(self, c: Lowering) -> None:
        pass


def join_sweep(c: Lowering, node: CNode, stage: Stage, value: Any) -> Any:
    """Returns the node's value. If that is a number, its stage supplies it once it has run."""
    key, c.values[node] = (node.graph, node.placement), value
    stages = c.waiting.setdefault(key, [])
    if not (stages and stages[-1].absorb(stage)):
        stages.append(stage)
    if node is next(n for n in reversed(node.graph.order) if n.placement == node.placement):
        _run_together(c, c.waiting.pop(key))
    return c.values[node]


def _run_together(c: Lowering, stages: list[Stage]) -> None:
    """Only now does it show whether extents that the types leave open are the same."""
    extents = {stage.space.shape[stage.axis] for stage in stages}
    if len(stages) == 1 or len(extents) > 1:
        for stage in stages:
            c.b.span = stage.span or c.b.span
            stage.run_alone(c)
        return
    (rows,), row, row_bytes = extents, ops.ONE, ops.ONE
    for stage in stages:
        own = ops.product(n for axis, n in enumerate(stage.space.shape) if axis != stage.axis)
        own = ops.assume(own, 0, 2**56)
        row = ops.maximum(row, own)
        row_bytes = ops.maximum(row_bytes, own * stage.space.type.dtype.itemsize)
    wanted = wanted_chunks(rows * row, ops.maximum(quotient(rows, CHUNK_ROWS), 2))
    is_wide = row_bytes > SHARED_BYTES // MIN_HEIGHT
    sweep(
        c, stages, rows, wanted, ops.select(is_wide, ops.const(ROW_GROUP), block_height(row_bytes))
    )


def quotient(count: Expr, divisor: Operand) -> Expr:
    """Of counts, which cannot be negative."""
    return ops.quotient(ops.assume(count, 0, 2**62), ops.maximum(ops.integer(divisor), 1))


def pieces(count: Expr, length: Operand) -> Expr:
    """How many of a length it takes to cover `count`; at least one."""
    return ops.maximum(quotient(count + (ops.integer(length) - 1), length), 1)


def part_of(count: Expr, length: Expr, number: Expr, first: Expr = ops.ZERO) -> Part:
    """One of the pieces of a range of `count` elements that starts at `first`."""
    return Part(first + number * length, ops.minimum(count - number * length, length))


def wanted_chunks(terms: Expr, most: Expr, limit: int = WANTED_CHUNKS) -> Expr:
    return ops.maximum(ops.minimum(ops.minimum(quotient(terms, CHUNK_TERMS), most), limit), 1)


def block_height(row_bytes: Expr) -> Expr:
    groups = ops.minimum(quotient(ops.const(BLOCK_BYTES // ROW_GROUP), row_bytes), 16)
    return ops.maximum(groups * ROW_GROUP, MIN_HEIGHT)


def sweep(
    c: Lowering,
    stages: Sequence[Stage],
    rows: Expr,
    wanted: Expr,
    height: Expr,
    strips: tuple[Expr, Expr] | None = None,
) -> None:
    """`strips` has the number of columns and the width of a strip, if the threads share those too.

    A chunk adds up its blocks without compensation, so a long range gets more than `wanted`.
    """
    b, outer = c.b, c.b.span
    blocks = ops.minimum(pieces(pieces(rows, wanted), height), SERIAL_BLOCK)
    chunks, across = pieces(rows, blocks * height), pieces(*strips) if strips else ops.ONE
    most = ops.maximum(wanted, pieces(rows, height * SERIAL_BLOCK)).hi
    chunks = ops.ONE if most == 1 else ops.assume(chunks, 1, most)
    for stage in stages:
        stage.prepare(c, chunks)
    with b.count(0, chunks * across, independent=True) as task:
        chunk = quotient(task, across)
        strip = part_of(*strips, task - chunk * across) if strips else None
        own = part_of(rows, blocks * height, chunk)
        with b.count(0, ops.minimum(pieces(own.count, height), blocks)) as block:
            tile = RowBlock(chunk, part_of(own.count, height, block, own.first), block > 0, strip)
            for stage in stages:
                b.span = stage.span or outer
                stage.run(b, tile)
            b.span = outer
    for stage in stages:
        stage.finish(c)
