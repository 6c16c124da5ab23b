"""Copies parts of the operands into the order in which the blocks read them."""

from __future__ import annotations

from anfjit.backends.native.runtime.builder import Function, Module, Word
from anfjit.backends.native.runtime.contraction.lanes import Lanes
from anfjit.ir.abi.layout import WORD


def define(module: Module, lanes: Lanes) -> None:
    count, size, line = lanes.count, lanes.size, lanes.line

    def count_in_runs(f: Function, offsets: Word, total: Word) -> Word:
        """How many of the first offsets lie side by side in whole vectors."""
        with f.range(0, total // count) as run:
            own = offsets + run * (count * WORD)
            gaps = f.word(0)
            for lane in range(1, count):
                gaps |= own[lane * WORD] - own[0] - lane * size
            f.return_if(gaps != 0, run * count)
        return total // count * count

    def pack_vectors(
        f: Function,
        out: Word,
        b: Word,
        step: Word,
        last: Word,
        terms: Word,
        depth: Word,
        runs: Word,
    ) -> None:
        """One vector of each row of a panel. Columns after `last` repeat it."""
        starts = [b + last.min(lane) * step for lane in range(count)]
        with f.when((step == size) & (last >= count - 1)):
            with f.range(0, depth) as term:
                out[term * line] = b.load(terms[term * WORD], lanes.type)
            f.ret()
        with f.range(0, runs // count) as run:
            offset, place = terms[run * (count * WORD)], out + run * (count * line)
            square = lanes.transposed([start.load(offset, lanes.type) for start in starts])
            for lane, vector in enumerate(square):
                place[lane * line] = vector
        with f.range(runs, depth) as term:
            offset, place = terms[term * WORD], out + term * line
            for lane, start in enumerate(starts):
                place[lane * size] = start.load(offset, lanes.real)

    def pack_panel(
        f: Function,
        out: Word,
        b: Word,
        step: Word,
        live: Word,
        terms: Word,
        depth: Word,
        runs: Word,
    ) -> None:
        vectors = live.divide_up(count)
        with f.range(0, (vectors == 3).choose(4, vectors)) as place:
            first = (place * count).min(live - 1)
            own = out + place * lanes.bytes, b + first * step, step, live - 1 - first
            f.call("pack_vectors", *own, terms, depth, runs)

    def pack_rows(
        f: Function, out: Word, a: Word, rows: Word, m: Word, terms: Word, depth: Word
    ) -> None:
        """For rows that lie side by side. The tables are changed to lead into the copy."""
        start, group = a + rows[0], depth * lanes.bytes + 64
        with f.range(0, depth) as term:
            source, place = start + terms[term * WORD], out + term * lanes.bytes
            with f.range(0, m // count) as run:
                place[run * group] = source.load(run * lanes.bytes, lanes.type)
            with f.range(m // count * count, m) as row:
                place[m // count * group + row % count * size] = source.load(row * size, lanes.real)
            terms[term * WORD] = term * lanes.bytes
        with f.range(0, m) as row:
            rows[row * WORD] = row // count * group + row % count * size

    module.define(count_in_runs)
    module.define(pack_vectors, is_kernel=True)
    module.define(pack_panel)
    module.define(pack_rows, is_kernel=True)
