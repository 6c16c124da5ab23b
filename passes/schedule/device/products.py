"""The kernel of a matrix product or a convolution.

A group computes one tile of the result. It stages a few terms of both operands at a time in shared
memory, from which each item adds to a block of sums in its registers.
"""

from __future__ import annotations

from collections.abc import Sequence

from anfjit.ir.kernels.device import BARRIER, ItemCode
from anfjit.ir.loops import ops
from anfjit.ir.loops.builder import Builder
from anfjit.ir.loops.node import Expr
from anfjit.ir.loops.opcodes import Op
from anfjit.passes.lower.device import Axis, Product

SIDE, BLOCK, DEPTH = 16, 4, 16  # items along a side of a tile, sums along that of a block, terms
TILE = SIDE * BLOCK
_PITCH = TILE + 1  # so that the items which stage one row meet in no bank
_LEFT, _RIGHT, _RESULT = 1, 2, 3


def count(axes: Sequence[Axis]) -> Expr:
    return ops.assume(ops.product(axis[0] for axis in axes), 0, 2**48)


def _offset(axes: Sequence[Axis], position: Expr, array: int) -> Expr:
    total = ops.ZERO
    for axis in axes[:0:-1]:
        rest = ops.quotient(position, ops.maximum(axis[0], 1))
        total, position = total + (position - rest * axis[0]) * axis[array], rest
    return total + position * axes[0][array] if axes else total


def product_code(product: Product) -> ItemCode:
    down, across = (ops.ceiling_quotient(count(x), TILE) for x in (product.rows, product.columns))
    groups = count(product.batch) * down * across
    code = ItemCode(SIDE * SIDE, groups, f"a group for each tile of {TILE} x {TILE} sums")
    strip = ops.quotient(code.group, ops.maximum(across, 1))
    batch = ops.quotient(strip, ops.maximum(down, 1))
    corner = (strip - batch * down) * TILE, (code.group - strip * across) * TILE
    _Tile(product, code, batch, *(ops.assume(x, 0, 2**48) for x in corner)).write()
    return code


def as_matrices(product: Product, operands: list[Expr]) -> list[Expr]:
    """The words by which a library may take it over, or none. See `Signature.is_product`."""
    one = ops.ONE, ops.ZERO, ops.ZERO, ops.ZERO
    groups = [[axis for axis in axes if axis[0] is not ops.ONE] or [one] for axes in product.groups]
    pointers = product.left, product.right, product.result
    roots = [own.args if own.op is Op.OFFSET else (own, ops.ZERO) for own in pointers]
    is_plain = all(len(axes) == 1 for axes in groups) and all(x in operands for x, _ in roots)
    if not is_plain or product.scales is not ops.FALSE:
        return []
    batch, rows, terms, columns = (axes[0] for axes in groups)
    words = [ops.const(product.zero.type.size), batch[0], rows[0], terms[0], columns[0]]
    sides = (_LEFT, rows, terms), (_RIGHT, terms, columns), (_RESULT, rows, columns)
    for (root, offset), (side, *axes) in zip(roots, sides, strict=True):
        words += [ops.const(operands.index(root)), offset, *(x[side] for x in (batch, *axes))]
    return words


class _Tile:
    def __init__(self, product: Product, code: ItemCode, batch: Expr, *corner: Expr) -> None:
        self.product, self.code, self.batch, self.b = product, code, batch, Builder.scratch()
        self.corner = dict(zip((_LEFT, _RIGHT), corner, strict=True))
        self.axes = {_LEFT: product.rows, _RIGHT: product.columns}
        self.type, self.terms = product.zero.type, count(product.terms)

    def write(self) -> None:
        b, code, zero = self.b, self.code, self.product.zero
        staged = {side: b.stack(DEPTH * _PITCH * self.type.size) for side in self.axes}
        code.shared.update(staged.values())
        down, across = ops.quotient(code.item, ops.const(SIDE)), code.item & (SIDE - 1)
        places = [(down + i * SIDE, across + j * SIDE) for i in range(BLOCK) for j in range(BLOCK)]
        sums = [b.variable_of(zero) for _ in places]
        with b.count(0, ops.ceiling_quotient(self.terms, DEPTH)) as step:
            b.run(BARRIER)
            for side, scratch in staged.items():
                self._stage(side, scratch, step * DEPTH)
            b.run(BARRIER)
            # Each step is summed by itself, which loses fewer digits than one long chain.
            parts = [b.variable_of(zero) for _ in places]
            with b.count(0, DEPTH) as term:
                left, right = (
                    {
                        x: b.load(self.type, self._slot(staged[side], term, x))
                        for x in dict.fromkeys(own)
                    }
                    for side, own in zip(staged, zip(*places), strict=True)
                )
                for part, (i, j) in zip(parts, places, strict=True):
                    term_ = ops.relaxed(Op.MUL, left[i], right[j])
                    b.set(part, ops.relaxed(Op.ADD, b.get(part), term_))
            for total, part in zip(sums, parts, strict=True):
                b.set(total, b.get(total) + b.get(part))
        results = b.stack(len(sums) * self.type.size)
        for number, total in enumerate(sums):
            b.store(ops.offset(results, number * self.type.size), b.get(total))
        with b.count(0, len(sums)) as position:
            row = self.corner[_LEFT] + down + ops.quotient(position, ops.const(BLOCK)) * SIDE
            column = self.corner[_RIGHT] + across + (position & (BLOCK - 1)) * SIDE
            self._deliver(
                row, column, b.load(self.type, ops.offset(results, position * self.type.size))
            )
        code.body = b.function.body

    def _slot(self, scratch: Expr, term: Expr, place: Expr) -> Expr:
        return ops.offset(scratch, (term * _PITCH + place) * self.type.size)

    def _element(self, side: int, place: Expr, term: Expr) -> Expr:
        product = self.product
        indices = (product.batch, self.batch), (self.axes[side], place), (product.terms, term)
        offset = sum((_offset(axes, at, side) for axes, at in indices), ops.ZERO)
        return self.b.load(self.type, ops.offset(product[side - 1], offset))  # type: ignore[arg-type]

    def _stage(self, side: int, scratch: Expr, first_term: Expr) -> None:
        """Neighbouring items take neighbouring elements. Beyond the edges there are zeros."""
        b, code = self.b, self.code
        follows_terms = self.product.terms[-1][side].constant == self.type.size
        fastest = DEPTH if follows_terms else TILE
        with b.count(0, TILE * DEPTH // code.group_size) as turn:
            number = code.item + turn * code.group_size
            slow, fast = ops.quotient(number, ops.const(fastest)), number & (fastest - 1)
            place, term = (slow, fast) if follows_terms else (fast, slow)
            at, value = (
                (self.corner[side] + place, first_term + term),
                b.variable_of(self.product.zero),
            )
            with b.when((at[0] < count(self.axes[side])) & (at[1] < self.terms)):
                b.set(value, self._element(side, *at))
            b.store(self._slot(scratch, term, place), b.get(value))

    def _deliver(self, row: Expr, column: Expr, total: Expr) -> None:
        b, product = self.b, self.product
        with b.when((row < count(product.rows)) & (column < count(product.columns))):
            own = b.variable_of(total)
            with b.when(product.scales & total.ne(total)):  # few sums are NaN, so those start over
                b.set(own, product.zero)
                with b.count(0, self.terms) as term:
                    x, y = self._element(_LEFT, row, term), self._element(_RIGHT, column, term)
                    b.set(own, b.get(own) + ops.select(x.eq(0) | y.eq(0), product.zero, x * y))
            indices = (product.batch, self.batch), (product.rows, row), (product.columns, column)
            offset = sum((_offset(axes, at, _RESULT) for axes, at in indices), ops.ZERO)
            b.store(ops.offset(product.result, offset), b.get(own))
