"""The innermost loops: a few rows times a panel, with all the sums in registers."""

from __future__ import annotations

from typing import Any

from anfjit.backends.native.runtime.builder import Function, Module, Word
from anfjit.backends.native.runtime.contraction.lanes import (
    SHORT,
    TALL,
    Lanes,
    add,
    fields,
    is_nonzero,
    prefetch,
)
from anfjit.ir.abi.layout import WORD

# What a block works on. `in_a` and `in_b` list the terms' offsets; `adds` follows the first strip.
# `ahead` is the next line of `b` to prefetch. Its row, of `row_bytes`, stops at `row_end`.
PART = fields(
    "a in_a b in_b panel panels depth live_rows live_columns pitch adds scales"
    " ahead row_end row_bytes row_pitch"
)


def _widths(lanes: Lanes) -> list[int]:
    return [across for across in (4, 2, 1) if across <= lanes.across]


def choose(f: Function, lanes: Lanes, is_short: Word, is_packing: Word, columns: Word) -> Word:
    """The address of the least block that covers so many columns."""
    routine = f.word(0)
    for across in _widths(lanes):
        own = is_short.choose(*(f.address(f"block_{rows}_{across}") for rows in (SHORT, TALL)))
        routine = (columns <= across * lanes.count).choose(own, routine)
    return is_packing.choose(f.address("packing_block"), routine)


def define(module: Module, lanes: Lanes, letter: str) -> None:
    _define_endings(module, lanes, letter)
    _define_block(module, lanes, "packing_block", TALL, lanes.across)
    for height in (TALL, SHORT):
        for across in _widths(lanes):
            _define_block(module, lanes, f"block_{height}_{across}", height, across)


def _define_block(module: Module, lanes: Lanes, name: str, height: int, across: int) -> None:
    places = [place * lanes.bytes for place in range(across)]

    def multiply(f: Function, part: Word, rows: Word, panel: Word, first: Word) -> list[list[Word]]:
        starts = [part[PART.a] + rows[row * WORD] for row in range(height)]
        sums = [[f.variable(lanes.type(None)) for _ in places] for _ in starts]
        in_a, in_b, b = part[PART.in_a], part[PART.in_b], part[PART.b] + first
        ahead, row_end = f.variable(part[PART.ahead]), f.variable(part[PART.row_end])
        with f.range(0, part[PART.depth]) as term:
            offset, line = in_a[term * WORD], panel + term * lanes.line
            source = b + in_b[term * WORD] if name == "packing_block" else line
            right = [source.load(place, lanes.type) for place in places]
            if source is not line:
                prefetch(source + lanes.line)
                _fetch_ahead(f, lanes, part, ahead, row_end)
                for place, vector in zip(places, right):
                    line[place] = vector
            for start, row in zip(starts, sums):
                left = start.load(offset, lanes.real).spread(lanes.count)
                for vector, total in zip(right, row):
                    total.set(lanes.multiply_add(left, vector, total))
        if name == "packing_block":
            part[PART.ahead], part[PART.row_end] = ahead, row_end
        return [list(row) for row in sums]

    def block(f: Function, part: Word, rows: Word, c: Word) -> None:
        """A row beyond the last repeats it, so both store the same numbers in the same place."""
        spare = f.stack(height * lanes.line // WORD)
        with f.range(0, part[PART.panels]) as number:
            panel, out = (
                part[PART.panel] + number * part[PART.depth] * lanes.line,
                c + number * lanes.line,
            )
            for row in range(height):
                prefetch(out + part[PART.pitch] * row)
            sums = multiply(f, part, rows, panel, number * lanes.line)
            is_doubtful = f.variable(0)
            with f.when(part[PART.scales] != 0):
                everything = [total for row in sums for total in row]
                while len(everything) > 1:
                    everything = [*everything[2:], add(*everything[:2])]
                is_doubtful.set(lanes.has_nan(everything[0]).choose(1, 0))
            is_plain = (part[PART.live_columns] >= across * lanes.count) & (is_doubtful == 0)
            with f.when(is_plain):
                last, pitch = part[PART.live_rows] - 1, part[PART.pitch]
                _store(f, lanes, sums, [out + last.min(row) * pitch for row in range(height)], part)
            with f.when(~is_plain):
                for row, totals in enumerate(sums):
                    for place, total in zip(places, totals):
                        spare[row * lanes.line + place] = total
                with f.when(is_doubtful != 0):
                    f.call("rescale", part, rows, panel, spare)
                f.call("store_part", part, spare, out)

    module.define(block, name, is_kernel=True)


def _fetch_ahead(f: Function, lanes: Lanes, part: Word, ahead: Any, row_end: Any) -> None:
    """Panels run down the columns, which the processor cannot foresee. This runs along the rows."""
    for place in range(0, lanes.line, 64):
        prefetch(ahead + place, 2)
    ahead.set(ahead + lanes.line)
    with f.when(ahead >= row_end):
        row_end.set(row_end + part[PART.row_pitch])
        ahead.set(row_end - part[PART.row_bytes])


def _store(
    f: Function, lanes: Lanes, sums: list[list[Word]], lines: list[Word], part: Word
) -> None:
    pairs = [
        (line + place * lanes.bytes, total)
        for line, totals in zip(lines, sums)
        for place, total in enumerate(totals)
    ]
    adds = part[PART.adds] != 0
    with f.when(adds):
        added = [add(address.load(0, lanes.type), total) for address, total in pairs]
        for (address, _), total in zip(pairs, added):
            address[0] = total
    with f.when(~adds):
        for address, total in pairs:
            address[0] = total


def _define_endings(module: Module, lanes: Lanes, letter: str) -> None:
    size, line, count = lanes.size, lanes.line, lanes.count

    def store_part(f: Function, part: Word, spare: Word, c: Word) -> None:
        adds, pitch, columns = part[PART.adds] != 0, part[PART.pitch], part[PART.live_columns]
        with f.range(0, part[PART.live_rows]) as row, f.range(0, columns) as column:
            value = spare.load(row * line + column * size, lanes.real)
            place = c + row * pitch + column * size
            place[0] = adds.choose(add(place.load(0, lanes.real), value), value)

    def rescale(f: Function, part: Word, rows: Word, panel: Word, spare: Word) -> None:
        """Take a block's sums again, without the terms that have a zero factor."""
        with f.range(0, part[PART.live_rows]) as row, f.range(0, part[PART.live_columns]) as column:
            total = f.variable(lanes.real(0))
            with f.range(0, part[PART.depth]) as term:
                offset = rows[row * WORD] + part[PART.in_a][term * WORD]
                left = part[PART.a].load(offset, lanes.real)
                right = panel.load(term * line + column * size, lanes.real)
                with f.when(is_nonzero(left) & is_nonzero(right)):
                    total.set(lanes.multiply_add(left, right, total))
            spare[row * line + column * size] = total

    def has_nan(f: Function, data: Word, total: Word) -> int:
        with f.range(0, total // count) as run:
            f.return_if(lanes.has_nan(data.load(run * lanes.bytes, lanes.type)), 1)
        with f.range(total // count * count, total) as index:
            f.return_if(lanes.has_nan(data.load(index * size, lanes.real).spread(lanes.count)), 1)
        return 0

    module.define(store_part, is_kernel=True)
    module.define(rescale, is_kernel=True)
    module.define(has_nan, f"anfjit_has_nan_{letter}", is_kernel=True)
