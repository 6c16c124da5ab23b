"""Products whose rows and terms each run over several axes, with any strides.

Tables of offsets stand in for the left operand's layout, so the windows of a convolution cost no
more than a matrix. A product that is too small to repay BLAS's copies comes here too. As with BLAS,
the last bits may depend on the number of threads, but not on their timing.

A set of axes is a count and then, from the slowest axis on, an extent and a stride in each operand.
"""

from __future__ import annotations

from anfjit.backends.native.runtime import settings
from anfjit.backends.native.runtime.builder import Function, Module, Word
from anfjit.backends.native.runtime.contraction import blocks, packing
from anfjit.backends.native.runtime.contraction.blocks import PART, SHORT, TALL
from anfjit.backends.native.runtime.contraction.lanes import Lanes, add, fields
from anfjit.ir.loops.layout import BUFFER_DATA, WORD

_AXIS = fields("extent in_a in_b")
_JOB = fields(
    "a b c pitch rows terms n column_step scales m k tile_rows tile_columns"
    " first_term shares partials"
)

_MAX_TILE_ROWS = 240  # so that a tile's share of the left operand stays in the second cache
_PANEL_BYTES = 16 << 10  # and the panels of the right one that are in use, in the first
_FAR_BYTES = 256  # terms so far apart would crowd a few sets of that cache
_SLAB_BYTES = 256 << 10
_MAX_PARTIAL = 1 << 18  # elements, in the results of all the threads that share the terms
_WORK_PER_THREAD = 1 << 17  # multiply-adds


def define(module: Module, letter: str) -> None:
    lanes = Lanes.of(letter, module.target)
    module.define(size_of)
    module.define(list_offsets)
    packing.define(module, lanes)
    blocks.define(module, lanes, letter)
    _define_tiles(module, lanes)
    _define_shared_terms(module, lanes)

    def contract(
        f: Function,
        a: Word,
        b: Word,
        c: Word,
        pitch: Word,
        rows: Word,
        terms: Word,
        n: Word,
        column_step: Word,
        scales: Word,
    ) -> None:
        """`c` has dense rows, `pitch` bytes apart. With `scales`, a zero annihilates a NaN."""
        m, k = f.call("size_of", rows), f.call("size_of", terms)
        f.return_if((m <= 0) | (n <= 0))
        with f.when(k <= 0):
            with f.range(0, m) as row, f.range(0, n) as column:
                (c + row * pitch)[column * lanes.size] = lanes.real(0)
            f.ret()
        job = f.stack(_JOB.words)
        for place, value in enumerate((a, b, c, pitch, rows, terms, n, column_step, scales, m, k)):
            job[place * WORD] = value
        worth = (m * n).min(1 << 31) * k.min(1 << 31) // _WORK_PER_THREAD
        threads = f.address(settings.SYMBOL).atomic_load(settings.THREADS).min(worth).max(1)
        job[_JOB.first_term], job[_JOB.shares] = 0, threads
        with f.when(
            (threads > 1) & (m.max(n).max(threads) * 2 <= k) & (m * n * threads <= _MAX_PARTIAL)
        ):
            f.return_if(f.call("multiply_by_terms", job) != 0)
        # A thread that is given columns packs only those; one that is given rows packs them all.
        bands, panels = m.divide_up(_MAX_TILE_ROWS), n.divide_up(lanes.width)
        is_even = (panels % threads == 0) | (panels > threads * 4)
        by_columns = is_even & (m < n) & (bands % threads != 0)
        bands = by_columns.choose(bands, bands.divide_up(threads) * threads)
        job[_JOB.tile_rows] = tall = m.divide_up(bands).round_up(2)
        wide = panels.divide_up(by_columns.choose(threads, 1)) * lanes.width
        job[_JOB.tile_columns] = wide
        tiles = m.divide_up(tall) * n.divide_up(wide)
        grain = (threads == 1).choose(tiles, 1)
        f.call("anfjit_parallel_for", f.address("multiply_tiles"), job, tiles, grain)

    module.define(contract, f"anfjit_contract_{letter}")


def _last_axis(axes: Word) -> Word:
    return axes + (axes[0] - 1) * (_AXIS.words * WORD) + WORD


def size_of(f: Function, axes: Word) -> Word:
    total = f.variable(1)
    with f.range(0, axes[0]) as axis:
        total.set(total * axes[axis * (_AXIS.words * WORD) + (WORD + _AXIS.extent)])
    return total


def list_offsets(
    f: Function, out: Word, axes: Word, operand: Word, first: Word, count: Word
) -> None:
    last = _last_axis(axes)
    extent, stride, done = last[_AXIS.extent], last[operand], f.variable(0)
    with f.loop():
        f.break_if(done >= count)
        rest, offset = f.variable(first + done), f.variable(0)
        with f.range(0, axes[0] - 1) as back:
            axis = last - back * (_AXIS.words * WORD)
            offset.set(offset + rest % axis[_AXIS.extent] * axis[operand])
            rest.set(rest // axis[_AXIS.extent])
        start = offset + rest * axes[operand + WORD]
        run, place = (count - done).min(extent - (first + done) % extent), out + done * WORD
        with f.range(0, run) as step:
            place[step * WORD] = start + step * stride
        done.set(done + run)


def _define_tiles(module: Module, lanes: Lanes) -> None:
    size, width = lanes.size, lanes.width
    max_depth = max(_PANEL_BYTES // lanes.line, 128)

    def multiply_panels(f: Function, part: Word, rows: Word, m: Word, c: Word, packs: Word) -> None:
        """With `packs`, the first block fills the panels as it goes."""
        done = f.variable(0)
        with f.loop():
            f.break_if(done >= m)
            left, is_packing = m - done, (packs != 0) & (done == 0)
            is_short = ~is_packing & (left <= 2 * SHORT) & ((left <= SHORT) | (left > TALL))
            part[PART.live_rows] = height = is_short.choose(SHORT, TALL).min(left)
            routine = blocks.choose(f, lanes, is_short, is_packing, part[PART.live_columns])
            f.call(routine, part, rows + done * WORD, c + done * part[PART.pitch])
            done.set(done + height)

    def multiply_slab(
        f: Function, job: Word, part: Word, rows: Word, m: Word, c: Word, b: Word, n: Word
    ) -> None:
        """Shallow panels go several at a time, so that rows are read and written in order."""
        depth, step = part[PART.depth], job[_JOB.column_step]
        in_runs = f.call("count_in_runs", part[PART.in_b], depth)
        done = f.variable(0)
        with f.loop():
            f.break_if(done >= n)
            part[PART.live_columns] = live = (n - done).min(width)
            part[PART.panels] = count = ((n - done) // width).min(f.word(max_depth) // depth).max(1)
            part[PART.b] = source = b + done * step
            packs = (step == size) & (live == width)
            with f.when(~packs), f.range(0, count) as panel:
                out, own = (
                    part[PART.panel] + panel * depth * lanes.line,
                    source + panel * width * step,
                )
                f.call("pack_panel", out, own, step, live, part[PART.in_b], depth, in_runs)
            f.call("multiply_panels", part, rows, m, c + done * size, packs.choose(1, 0))
            done.set(done + count * live)

    def multiply_tile(f: Function, job: Word, top: Word, m: Word, left: Word, n: Word) -> None:
        rows, part = f.stack(_MAX_TILE_ROWS + TALL), f.stack(PART.words)
        part[PART.in_a] = in_a = f.stack(max_depth)
        part[PART.in_b] = in_b = f.stack(max_depth)
        part[PART.panel] = f.stack(max_depth * lanes.line // WORD + 8).round_up(64)
        part[PART.pitch], part[PART.scales] = job[_JOB.pitch], job[_JOB.scales]
        copy = f.stack((max_depth + 16) * (_MAX_TILE_ROWS + lanes.count) * size // WORD).round_up(
            64
        )
        gap, k = _last_axis(job[_JOB.terms])[_AXIS.in_a], job[_JOB.k]
        is_across = (job[_JOB.rows][0] == 1) & (_last_axis(job[_JOB.rows])[_AXIS.in_a] == size)
        is_far = (gap.max(gap * -1) * k >= _FAR_BYTES * 128) & (gap.max(gap * -1) >= _FAR_BYTES)
        copies = is_across & is_far & (n > 2 * width)
        # Few rows against a large matrix wait for memory. Then slabs are shallow enough for the
        # next one to be fetched into the second cache meanwhile.
        row_bytes = job[_JOB.n] * size
        streams = (job[_JOB.m] <= _MAX_TILE_ROWS) & (row_bytes * k >= _SLAB_BYTES)
        streams &= (job[_JOB.column_step] == size) & (job[_JOB.terms][0] == 1)
        shallow = (f.word(_SLAB_BYTES) // row_bytes).max(16).min(64)
        deepest = k.divide_up(k.divide_up(streams.choose(shallow, max_depth))).round_up(lanes.count)
        part[PART.row_bytes] = n * size
        part[PART.row_pitch] = streams.choose(_last_axis(job[_JOB.terms])[_AXIS.in_b], 0)
        with f.range(0, k.divide_up(deepest)) as slab:
            part[PART.depth] = depth = deepest.min(k - slab * deepest)
            part[PART.adds], part[PART.a] = slab, job[_JOB.a]
            with f.when((slab == 0) | copies):
                f.call("list_offsets", rows, job[_JOB.rows], _AXIS.in_a, top, m)
            for out, operand in ((in_a, _AXIS.in_a), (in_b, _AXIS.in_b)):
                f.call(
                    "list_offsets",
                    out,
                    job[_JOB.terms],
                    operand,
                    job[_JOB.first_term] + slab * deepest,
                    depth,
                )
            with f.when(copies):
                f.call("pack_rows", copy, job[_JOB.a], rows, m, in_a, depth)
                part[PART.a] = copy
            with f.range(m, m + TALL) as beyond:
                rows[beyond * WORD] = rows[(m - 1) * WORD]
            c = job[_JOB.c] + top * job[_JOB.pitch] + left * size
            b = job[_JOB.b] + left * job[_JOB.column_step]
            part[PART.ahead] = ahead = b + in_b[0] + depth * part[PART.row_pitch]
            part[PART.row_end] = ahead + part[PART.row_bytes]
            f.call("multiply_slab", job, part, rows, m, c, b, n)

    def multiply_tiles(f: Function, job: Word, first: Word, end: Word) -> None:
        m, n, rows, columns = job[_JOB.m], job[_JOB.n], job[_JOB.tile_rows], job[_JOB.tile_columns]
        bands = m.divide_up(rows)
        with f.range(first, end) as tile:
            top, left = tile % bands * rows, tile // bands * columns
            f.call("multiply_tile", job, top, rows.min(m - top), left, columns.min(n - left))

    for body in (multiply_panels, multiply_slab, multiply_tile, multiply_tiles):
        module.define(body)


def _define_shared_terms(module: Module, lanes: Lanes) -> None:
    """A gradient by weights sums over the batch, and each core holds the part that it computed."""
    size = lanes.size

    def multiply_shares(f: Function, job: Word, first: Word, end: Word) -> None:
        own, m, n, k = f.stack(_JOB.words), job[_JOB.m], job[_JOB.n], job[_JOB.k]
        f.call("memcpy", own, job, _JOB.words * WORD)
        bands = m.divide_up(_MAX_TILE_ROWS)
        own[_JOB.tile_rows], own[_JOB.tile_columns] = m.divide_up(bands), n
        with f.range(first, end) as share:
            own[_JOB.first_term] = start = k * share // job[_JOB.shares]
            own[_JOB.k] = k * (share + 1) // job[_JOB.shares] - start
            with f.when(share != 0):
                own[_JOB.c] = job[_JOB.partials] + (share - 1) * m * n * size
                own[_JOB.pitch] = n * size
            f.call("multiply_tiles", own, 0, m.divide_up(own[_JOB.tile_rows]))

    def add_row(f: Function, total: Word, part: Word, n: Word) -> None:
        whole = n // lanes.count
        with f.range(0, whole) as run:
            place = run * lanes.bytes
            total[place] = add(total.load(place, lanes.type), part.load(place, lanes.type))
        with f.range(whole * lanes.count, n) as column:
            place = column * size
            total[place] = add(total.load(place, lanes.real), part.load(place, lanes.real))

    def multiply_by_terms(f: Function, job: Word) -> int:
        """Returns whether there was memory for it."""
        m, n, shares = job[_JOB.m], job[_JOB.n], job[_JOB.shares]
        buffer = f.call("anfjit_buffer", (shares - 1) * m * n * size, 0)
        f.return_if(buffer == 0, 0)
        job[_JOB.partials] = partials = buffer + BUFFER_DATA
        f.call("anfjit_parallel_for", f.address("multiply_shares"), job, shares, 1)
        with f.range(0, (shares - 1) * m) as row:
            f.call("add_row", job[_JOB.c] + row % m * job[_JOB.pitch], partials + row * n * size, n)
        f.call("anfjit_release", buffer)
        return 1

    module.define(multiply_shares)
    module.define(add_row, is_kernel=True)
    module.define(multiply_by_terms)
