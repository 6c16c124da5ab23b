"""Products whose rows, terms and columns each run over several axes, with any strides.

The left operand is never copied: tables of offsets stand in for its layout, so the windows of a
convolution cost no more than a matrix. A product that is too small to repay BLAS's copies comes
here too. Each sum is taken by one thread, so the result does not depend on their number.

A set of axes is a count and then, from the slowest axis on, an extent and a stride in each operand.
"""

from __future__ import annotations

from dataclasses import dataclass

from llvmlite import ir

from anfjit.backends.native.runtime import settings
from anfjit.backends.native.runtime.builder import Function, Module, Variable, Word
from anfjit.ir.loops.layout import WORD

_EXTENT, _IN_A, _IN_B, _AXIS_BYTES = range(0, 4 * WORD, WORD)
_A, _B, _C, _PITCH, _ROWS, _TERMS, _COLUMNS, _M, _N, _K, _TILE_ROWS, _TILE_COLUMNS, _JOB_BYTES = (
    range(0, 13 * WORD, WORD)
)

_HEIGHTS = (6, 4)  # the rows of a block of sums that stays in registers
_MAX_TILE_ROWS = 240  # so that a tile's share of the left operand stays in the second cache
_PANEL_BYTES = 16 << 10  # and a panel of the right one in the first
_WORK_PER_THREAD = 1 << 17  # multiply-adds


@dataclass(frozen=True)
class _Lanes:
    """Vector instructions on one kind of number."""

    real: ir.Type
    size: int
    count: int
    across: int  # vectors in a row of a block

    @property
    def type(self) -> ir.Type:
        return ir.VectorType(self.real, self.count)

    @property
    def bytes(self) -> int:
        return self.size * self.count

    @property
    def suffix(self) -> str:
        return f"v{self.count}f{8 * self.size}"

    def shuffle(self, a: Word, b: Word, places: list[int]) -> Word:
        mask = ", ".join(f"i32 {place}" for place in places)
        operands = f"{a.type} {a.name}, {b.type} {b.name}, <{self.count} x i32> <{mask}>"
        return a.f.compute(a.type, f"shufflevector {operands}")

    def spread(self, x: Word) -> Word:
        kind = f"<{self.count} x {x.type}>"
        one = x.f.compute(kind, f"insertelement {kind} poison, {x.type} {x.name}, i32 0")
        return self.shuffle(one, one, [0] * self.count)

    def add(self, a: Word, b: Word) -> Word:
        return a.f.compute(a.type, f"fadd {a.type} {a.name}, {b.name}")

    def transposed(self, rows: list[Word]) -> list[Word]:
        """Swaps ever smaller blocks across the diagonal."""
        rows, count, half = list(rows), self.count, self.count // 2
        while half:
            low = [j + count - half if j & half else j for j in range(count)]
            high = [j + count if j & half else j + half for j in range(count)]
            for i in (i for i in range(count) if not i & half):
                a, b = rows[i], rows[i + half]
                rows[i], rows[i + half] = self.shuffle(a, b, low), self.shuffle(a, b, high)
            half //= 2
        return rows


def define(module: Module, letter: str) -> None:
    real, size = (ir.FloatType(), 4) if letter == "s" else (ir.DoubleType(), 8)
    target = module.target
    has_32_registers = target.has_masks or not target.is_x86
    lanes = _Lanes(real, size, target.vector_bytes // size, 4 if has_32_registers else 2)
    width = lanes.count * lanes.across
    module.define(size_of)
    module.define(list_offsets)
    _define_pack(module, lanes)
    for height in _HEIGHTS:
        for across in _widths(lanes):
            _define_block(module, lanes, height, across)
    _define_tiles(module, lanes)

    def contract(
        f: Function, a: Word, b: Word, c: Word, pitch: Word, rows: Word, terms: Word, columns: Word
    ) -> None:
        """`c` has dense rows, `pitch` bytes apart."""
        m, k, n = (f.call("size_of", axes) for axes in (rows, terms, columns))
        f.return_if((m <= 0) | (n <= 0))
        with f.when(k <= 0):
            with f.range(0, m) as row, f.range(0, n) as column:
                (c + row * pitch)[column * size] = real(0)
            f.ret()
        job = f.stack(_JOB_BYTES // WORD)
        for place, value in enumerate((a, b, c, pitch, rows, terms, columns, m, n, k)):
            job[place * WORD] = value
        worth = (m * n).min(1 << 31) * k.min(1 << 31) // _WORK_PER_THREAD
        threads = f.address(settings.SYMBOL).atomic_load(settings.THREADS).min(worth).max(1)
        # Threads that share rows pack different panels; those that share columns pack the same.
        bands, panels = m.divide_up(_MAX_TILE_ROWS), n.divide_up(width)
        by_columns = (bands % threads != 0) & ((panels % threads == 0) | (panels > threads * 4))
        bands = by_columns.choose(bands, bands.divide_up(threads) * threads)
        job[_TILE_ROWS] = tall = m.divide_up(bands).divide_up(_HEIGHTS[0]) * _HEIGHTS[0]
        job[_TILE_COLUMNS] = wide = panels.divide_up(by_columns.choose(threads, 1)) * width
        tiles = m.divide_up(tall) * n.divide_up(wide)
        grain = (threads == 1).choose(tiles, 1)
        f.call("anfjit_parallel_for", f.address("multiply_tiles"), job, tiles, grain)

    module.define(contract, f"anfjit_contract_{letter}")


def _widths(lanes: _Lanes) -> list[int]:
    return [across for across in (1, 2, 4) if across <= lanes.across]


def size_of(f: Function, axes: Word) -> Word:
    total = f.variable(1)
    with f.range(0, axes[0]) as axis:
        total.set(total * axes[axis * _AXIS_BYTES + (WORD + _EXTENT)])
    return total


def list_offsets(
    f: Function, out: Word, axes: Word, operand: Word, first: Word, count: Word, padded: Word
) -> None:
    """The offsets of `count` positions from `first` on, and the last again up to `padded`."""
    last = axes + (axes[0] - 1) * _AXIS_BYTES + WORD
    extent, stride, done = last[_EXTENT], last[operand], f.variable(0)
    with f.loop():
        f.break_if(done >= count)
        rest, offset = f.variable(first + done), f.variable(0)
        with f.range(0, axes[0] - 1) as back:
            axis = last - back * _AXIS_BYTES
            offset.set(offset + rest % axis[_EXTENT] * axis[operand])
            rest.set(rest // axis[_EXTENT])
        start = offset + rest * axes[operand + WORD]
        run, place = (count - done).min(extent - (first + done) % extent), out + done * WORD
        with f.range(0, run) as step:
            place[step * WORD] = start + step * stride
        done.set(done + run)
    with f.range(count, padded) as extra:
        out[extra * WORD] = out[(count - 1) * WORD]


def _define_pack(module: Module, lanes: _Lanes) -> None:
    count, size = lanes.count, lanes.size

    def count_in_runs(f: Function, offsets: Word, total: Word) -> Word:
        """How many of the first offsets lie side by side in whole vectors."""
        with f.range(0, total // count) as run:
            own = offsets + run * (count * WORD)
            gaps = f.word(0)
            for lane in range(1, count):
                gaps |= own[lane * WORD] - own[0] - lane * size
            f.return_if(gaps != 0, run * count)
        return total // count * count

    def pack(
        f: Function, out: Word, b: Word, columns: Word, terms: Word, depth: Word, in_runs: Word
    ) -> None:
        """One vector of each row of a panel."""
        pitch = lanes.across * lanes.bytes
        starts = [b + columns[lane * WORD] for lane in range(count)]
        with f.when(f.call("count_in_runs", columns, count) != 0):
            with f.range(0, depth) as term:
                out[term * pitch] = starts[0].load(terms[term * WORD], lanes.type)
            f.ret()
        with f.range(0, in_runs // count) as run:
            offset, place = terms[run * (count * WORD)], out + run * (count * pitch)
            square = lanes.transposed([start.load(offset, lanes.type) for start in starts])
            for lane, vector in enumerate(square):
                place[lane * pitch] = vector
        with f.range(in_runs, depth) as term:
            offset, place = terms[term * WORD], out + term * pitch
            for lane, start in enumerate(starts):
                place[lane * size] = start.load(offset, lanes.real)

    module.define(count_in_runs)
    module.define(pack, is_kernel=True)


def _define_block(module: Module, lanes: _Lanes, height: int, across: int) -> None:
    def block(
        f: Function, job: Word, rows: Word, terms: Word, panel: Word, c: Word, part: Word
    ) -> None:
        """A row beyond the last repeats it, so both store the same numbers in the same place."""
        depth, adds, live_rows, live_columns = (part[place * WORD] for place in range(4))
        starts = [job[_A] + rows[row * WORD] for row in range(height)]
        sums = [[f.variable(lanes.type(None)) for _ in range(across)] for _ in starts]
        with f.range(0, depth) as term:
            offset, line = terms[term * WORD], panel + term * (lanes.across * lanes.bytes)
            right = [line.load(place * lanes.bytes, lanes.type) for place in range(across)]
            for start, row in zip(starts, sums):
                left = lanes.spread(start.load(offset, lanes.real))
                for vector, total in zip(right, row):
                    name = f"llvm.fmuladd.{lanes.suffix}"
                    total.set(f.call(name, left, vector, total, returns=lanes.type))
        places = [
            (c + (live_rows - 1).min(row) * job[_PITCH] + place * lanes.bytes, place, total)
            for row, totals in enumerate(sums)
            for place, total in enumerate(totals)
        ]
        with f.when(live_columns >= across * lanes.count):
            with f.when(adds != 0):
                for address, _, total in places:
                    total.set(lanes.add(address.load(0, lanes.type), total))
            for address, _, total in places:
                address[0] = total
            f.ret()
        _spill(f, lanes, sums, c, job[_PITCH], part)

    module.define(block, f"block_{height}_{across}", is_kernel=True)


def _spill(
    f: Function, lanes: _Lanes, sums: list[list[Variable]], c: Word, pitch: Word, part: Word
) -> None:
    """Store a block that is cut short by the last column."""
    line = len(sums[0]) * lanes.bytes
    spare = f.stack(len(sums) * line // WORD)
    for row, totals in enumerate(sums):
        for place, total in enumerate(totals):
            spare[row * line + place * lanes.bytes] = total
    f.call("store_part", spare, line, c, pitch, part)


def _define_tiles(module: Module, lanes: _Lanes) -> None:
    size, count, (tall, short) = lanes.size, lanes.count, _HEIGHTS
    width = count * lanes.across
    max_depth = max(_PANEL_BYTES // (width * size), 128)

    def store_part(f: Function, spare: Word, line: Word, c: Word, pitch: Word, part: Word) -> None:
        with f.range(0, part[2 * WORD]) as row, f.range(0, part[3 * WORD]) as column:
            value = spare.load(row * line + column * size, lanes.real)
            place = c + row * pitch + column * size
            place[0] = (part[WORD] != 0).choose(lanes.add(place.load(0, lanes.real), value), value)

    def multiply_panel(
        f: Function, job: Word, rows: Word, m: Word, terms: Word, panel: Word, c: Word, part: Word
    ) -> None:
        done = f.variable(0)
        with f.loop():
            f.break_if(done >= m)
            left = m - done
            is_short = (left <= short) | ((left > tall) & (left <= 2 * short))
            part[2 * WORD] = height = is_short.choose(short, tall).min(left)
            routine = f.word(0)
            for across in reversed(_widths(lanes)):
                own = is_short.choose(*(f.address(f"block_{h}_{across}") for h in (short, tall)))
                routine = (part[3 * WORD] <= across * count).choose(own, routine)
            f.call(routine, job, rows + done * WORD, terms, panel, c + done * job[_PITCH], part)
            done.set(done + height)

    def multiply_tile(f: Function, job: Word, top: Word, m: Word, left: Word, n: Word) -> None:
        rows, columns, part = f.stack(_MAX_TILE_ROWS + tall), f.stack(width), f.stack(4)
        in_a, in_b = f.stack(max_depth), f.stack(max_depth)
        panel = f.stack(max_depth * width * size // WORD + 8).round_up(64)
        f.call("list_offsets", rows, job[_ROWS], _IN_A, top, m, m + tall)
        k = job[_K]
        step = k.divide_up(k.divide_up(max_depth)).round_up(count)
        with f.range(0, k.divide_up(step)) as slab:
            part[0] = depth = step.min(k - slab * step)
            part[WORD] = slab
            for out, operand in ((in_a, _IN_A), (in_b, _IN_B)):
                f.call("list_offsets", out, job[_TERMS], operand, slab * step, depth, depth)
            in_runs = f.call("count_in_runs", in_b, depth)
            with f.range(0, n.divide_up(width)) as number:
                first = left + number * width
                part[3 * WORD] = live = (n - number * width).min(width)
                f.call("list_offsets", columns, job[_COLUMNS], _IN_B, first, live, width)
                vectors = live.divide_up(count)
                with f.range(0, (vectors == 3).choose(4, vectors)) as place:
                    out, own = panel + place * lanes.bytes, columns + place * (count * WORD)
                    f.call("pack", out, job[_B], own, in_b, depth, in_runs)
                c = job[_C] + top * job[_PITCH] + first * size
                f.call("multiply_panel", job, rows, m, in_a, panel, c, part)

    def multiply_tiles(f: Function, job: Word, first: Word, end: Word) -> None:
        m, n, rows, columns = (job[field] for field in (_M, _N, _TILE_ROWS, _TILE_COLUMNS))
        bands = m.divide_up(rows)
        with f.range(first, end) as tile:
            top, left = tile % bands * rows, tile // bands * columns
            f.call("multiply_tile", job, top, rows.min(m - top), left, columns.min(n - left))

    for body in (store_part, multiply_panel, multiply_tile, multiply_tiles):
        module.define(body)
