"""The open-addressed index that leads from a hash to an entry of a dict or set.

A cell holds an entry's position plus 1. The index of a set of integers, or of tuples of them, is
probed and resized exactly as CPython's is, so its cells give CPython's order. Any other table is
visited in the order of its entries. A *place* is a cell in the first case, and else an entry.
"""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from anfjit.ir.abi import layout
from anfjit.ir.loops import ops
from anfjit.ir.loops.builder import Builder
from anfjit.ir.loops.node import Expr
from anfjit.ir.loops.statements import Label, Variable
from anfjit.ir.loops.types import I32, I64, PTR, REF, U64
from anfjit.ir.prim.containers import is_in_hash_order
from anfjit.ir.types.abstract import Tuple
from anfjit.ir.types.kinds import Kind
from anfjit.passes.lower.context import HEADER_SCOPE, ITEM_SCOPE, TABLE_SCOPE, Lowering
from anfjit.passes.lower.objects import keys
from anfjit.passes.lower.objects.containers import Items

# The words before the cells. BOOKMARK is a place, with the number of keys before it in its upper
# half. It is one word so that threads which only read the table may all move it. FINGER is where a
# set's `pop` goes on. FREE is the position plus 1 of a set's latest gap. LOST says that a key was
# removed since the last loop over a dict began.
SIZE, FILL, BOOKMARK, FINGER, FREE, LOST, _CELLS = range(
    layout.BUFFER_DATA, layout.BUFFER_DATA + 56, 8
)
EMPTY, VACATED = 0, -1  # cells
LOW_HALF, MAX_ENTRIES = 2**32 - 1, 2**30
_FIRST_SIZE = 16
# CPython's rules for a set.
_FIRST_SET_SIZE, _NEIGHBOURS, _PERTURBATION_SHIFT, _LARGE_SET = 8, 9, 5, 50000


class Index:
    """That of a table as it is now. It is null until the first entry."""

    def __init__(self, items: Items) -> None:
        self.items, self.b = items, items.b
        self.in_hash_order = is_in_hash_order(items.kind)
        address = self.b.load(PTR, ops.offset(items.ref, layout.LIST_EXTRA), HEADER_SCOPE)
        self.address = ops.anchor(address, items.ref)

    def exists(self) -> Expr:
        return self.address.ne(ops.NULL)

    def __getitem__(self, field: int) -> Expr:
        return self.b.load(I64, ops.offset(self.address, field), TABLE_SCOPE)

    def __setitem__(self, field: int, value: Expr) -> None:
        self.b.store(ops.offset(self.address, field), value, TABLE_SCOPE)

    def cell(self, slot: Expr) -> Expr:
        address = ops.offset(self.address, slot * 4 + _CELLS)
        return ops.convert(self.b.load(I32, address, TABLE_SCOPE), I64)

    def set_cell(self, slot: Expr, value: Expr) -> None:
        address = ops.offset(self.address, slot * 4 + _CELLS)
        self.b.store(address, ops.convert(value, I32), TABLE_SCOPE)

    def places(self) -> Expr:
        return self[SIZE] if self.in_hash_order else self.items.length()

    def position_at(self, place: Expr) -> Expr:
        """Of the entry there; negative if there is none."""
        if self.in_hash_order:
            return self.cell(place) - 1
        return ops.select(is_gap(self.items, place), ops.const(-1), place)

    def count_at(self, place: Expr, change: int) -> None:
        """Keep the bookmark true as a key comes or goes."""
        mark = self[BOOKMARK]
        self[BOOKMARK] = ops.select(place < (mark & LOW_HALF), mark + (change << 32), mark)

    @contextmanager
    def probing(self, start: Expr) -> Iterator[tuple[Expr, Label]]:
        """A loop over the slots where a key may be. `start` comes from `start_of`."""
        b, mask = self.b, self[SIZE] - 1
        if not self.in_hash_order:
            # The top bits of the hash put keys that are close together in different cells.
            slot = b.variable_of((start * (mask + 1)) >> 32)
            with b.loop() as done:
                yield b.get(slot), done
                b.set(slot, (b.get(slot) + 1) & mask)
            return
        slot = b.variable_of(ops.convert(start, I64) & mask)
        first, perturbation = b.variable_of(b.get(slot)), b.variable_of(ops.convert(start, U64))
        with b.loop() as done:
            yield b.get(slot), done
            b.set(slot, b.get(slot) + 1)
            last = b.get(first) + _NEIGHBOURS
            with b.when((last > mask) | (b.get(slot) > last)):
                b.set(perturbation, b.get(perturbation) >> _PERTURBATION_SHIFT)
                b.set(first, (b.get(first) * 5 + 1 + ops.convert(b.get(perturbation), I64)) & mask)
                b.set(slot, b.get(first))

    def start_of(self, c: Lowering, position: Expr) -> Expr:
        """Where the search for an entry's key starts."""
        items = self.items
        if not self.in_hash_order:
            return self.b.load(I64, items.entry(position), ITEM_SCOPE) & LOW_HALF
        assert isinstance(items.kind.item, Tuple)
        kind = items.kind.item.items[0]
        return keys.digest(c, c.load_value(items.item(position), kind, ITEM_SCOPE), kind)


def is_gap(items: Items, position: Expr) -> Expr:
    return items.b.load(I64, items.entry(position), ITEM_SCOPE) < 0


def live(items: Items) -> Expr:
    return items.length() - items.header(layout.LIST_SPARE)


def call(c: Lowering, routine: Callable[..., Expr], items: Items, *arguments: Expr) -> Expr:
    """Call `routine(c, items, *arguments)` as a function that tables of one layout share."""
    kind = items.kind
    key = routine, kind.kind, kind.item if is_in_hash_order(kind) else items.words
    if key not in c.unit.functions:
        inner = copy.copy(c)
        inner.b = b = Builder(routine.__name__, [REF, *(I64 for _ in arguments)], I64)
        c.unit.functions[key] = b.function
        ref, *given = b.function.parameters
        b.set(b.function.output, routine(inner, Items(b, ref, kind), *given))
    return items.b.call(I64, c.unit.functions[key], items.ref, *arguments)


def enter(c: Lowering, items: Items, position: Expr) -> Expr:
    """Give a cell to an entry whose key is new. Gives 1 if there is no memory."""
    b = c.b
    failed = b.variable_of(ops.ZERO)
    with b.block() as done:
        _create(items, failed, done)
        index = Index(items)
        slot = _free_slot(index, index.start_of(c, position))
        index.count_at(slot if index.in_hash_order else position, 1)
        # In a dict every entry counts, so that its gaps are closed from time to time.
        is_fresh = index.cell(slot).eq(EMPTY) if index.in_hash_order else ops.TRUE
        index[FILL] = fill = index[FILL] + ops.convert(is_fresh, I64)
        index.set_cell(slot, position + 1)
        with b.when(is_fresh & _is_full(index, fill), rare=True):
            count = live(items)
            growth = ops.select(count > _LARGE_SET, ops.const(2), ops.const(4))
            least = count * growth if index.in_hash_order else _cells_for(count + (count >> 1))
            b.set(failed, call(c, _resize, items, least))
    return b.get(failed)


def make_room(c: Lowering, items: Items, more: Expr) -> Expr:
    """As CPython does before it adds the keys of one set to another. Gives 1 on failure."""
    b = c.b
    failed = b.variable_of(ops.ZERO)
    with b.block() as done:
        _create(items, failed, done)
        index = Index(items)
        with b.when(_is_full(index, index[FILL] + more)):
            count = live(items) + more
            least = count * 2 if index.in_hash_order else _cells_for(count)
            b.set(failed, call(c, _resize, items, least))
    return b.get(failed)


def _is_full(index: Index, fill: Expr) -> Expr:
    size = index[SIZE]
    return fill * 5 >= (size - 1) * 3 if index.in_hash_order else _cells_for(fill) > size


def _cells_for(count: Expr) -> Expr:
    """While the index fits in a cache, a collision costs more than empty cells do."""
    return count * ops.select(count > _LARGE_SET, ops.const(2), ops.const(3))


def _create(items: Items, failed: Variable, done: Label) -> None:
    b = items.b
    with b.when(~Index(items).exists()):
        size = _FIRST_SET_SIZE if is_in_hash_order(items.kind) else _FIRST_SIZE
        first = _allocate(b, ops.const(size))
        b.set(failed, ops.convert(first.eq(ops.NO_REF), I64))
        b.exit_if(first.eq(ops.NO_REF), done, rare=True)
        items.overwrite(ops.offset(items.ref, layout.LIST_EXTRA), [first], HEADER_SCOPE)


def _free_slot(index: Index, start: Expr) -> Expr:
    """CPython takes the last vacated cell on the way to an empty one."""
    b = index.b
    found = b.variable_of(ops.const(-1))
    with index.probing(start) as (slot, done):
        cell = index.cell(slot)
        takes = cell.eq(VACATED) | (cell.eq(EMPTY) & (b.get(found) < 0))
        b.set(found, ops.select(takes, slot, b.get(found)))
        b.exit_if(cell.eq(EMPTY) if index.in_hash_order else takes, done)
    return b.get(found)


def _allocate(b: Builder, size: Expr) -> Expr:
    header = _CELLS - layout.BUFFER_DATA
    wanted = ops.select(size > 2 * MAX_ENTRIES, ops.const(-1), size * 4 + header)
    buffer = b.call(REF, "anfjit_buffer", wanted, 1)
    with b.when(buffer.ne(ops.NO_REF)):
        b.store(ops.offset(buffer, SIZE), size, TABLE_SCOPE)
    return buffer


def _resize(c: Lowering, items: Items, least: Expr) -> Expr:
    """To more than `least` cells."""
    b, old = c.b, Index(items)
    size = b.variable_of(ops.const(_FIRST_SET_SIZE if old.in_hash_order else _FIRST_SIZE))
    with b.loop() as enough:
        b.exit_if(b.get(size) > least, enough)
        b.set(size, b.get(size) * 2)
    buffer = _allocate(b, b.get(size))
    with b.when(buffer.ne(ops.NO_REF)):
        new = copy.copy(old)
        new.address = ops.offset(buffer, 0)
        for field in (FINGER, FREE, LOST):
            new[field] = old[field]
        if items.kind.kind == Kind.DICT:
            _close_gaps(items)
        _enter_all(c, old, new)
        items.overwrite(ops.offset(items.ref, layout.LIST_EXTRA), [buffer], HEADER_SCOPE)
    return ops.convert(buffer.eq(ops.NO_REF), I64)


def _enter_all(c: Lowering, old: Index, new: Index) -> None:
    b = c.b
    with b.count(0, old.places()) as place:
        position = old.position_at(place)
        with b.when(position >= 0):
            new.set_cell(_free_slot(new, new.start_of(c, position)), position + 1)
    new[FILL] = live(new.items)


def _close_gaps(items: Items) -> None:
    b = items.b
    with b.when(items.header(layout.LIST_SPARE).ne(0)):
        kept = b.variable_of(ops.ZERO)
        with b.count(0, items.length()) as position, b.when(~is_gap(items, position)):
            b.call(PTR, "memmove", items.entry(b.get(kept)), items.entry(position), 8 * items.words)
            b.set(kept, b.get(kept) + 1)
        items.set_length(b.get(kept))
        items.set_spare(ops.ZERO)


def seek(c: Lowering, items: Items, rank: Expr) -> Expr:
    """The position of the key that has `rank` others before it.

    The walk starts at the bookmark, unless an end is nearer, so a loop pays for each place once.
    """
    b, index = c.b, Index(items)
    mark, count, end = index[BOOKMARK], live(items), index.places()
    before, place = b.variable_of(mark >> 32), b.variable_of(mark & LOW_HALF)
    with b.when(rank * 2 < mark >> 32):
        b.set(before, 0)
        b.set(place, 0)
    with b.when((rank - 1) * 2 > (mark >> 32) + count):
        b.set(before, count)
        b.set(place, end)
    with b.loop() as early_enough:
        b.exit_if(b.get(before) <= rank, early_enough)
        b.set(place, b.get(place) - 1)
        b.set(before, b.get(before) - ops.convert(index.position_at(b.get(place)) >= 0, I64))
    with b.loop() as found:
        b.set(before, b.get(before) + ops.convert(index.position_at(b.get(place)) >= 0, I64))
        b.exit_if(b.get(before) > rank, found)
        b.set(place, b.get(place) + 1)
    index[BOOKMARK] = (rank << 32) | b.get(place)
    return index.position_at(b.get(place))


def next_to_pop(c: Lowering, items: Items) -> Expr:
    """The position of the first key of a set from its finger on, going round."""
    b, index = c.b, Index(items)
    finger, end = index[FINGER], index.places()
    place = b.variable_of(finger & (end - 1) if index.in_hash_order else finger)
    with b.loop() as found:
        b.set(place, ops.select(b.get(place) < end, b.get(place), ops.ZERO))
        b.exit_if(index.position_at(b.get(place)) >= 0, found)
        b.set(place, b.get(place) + 1)
    index[FINGER] = b.get(place) + 1
    return index.position_at(b.get(place))
