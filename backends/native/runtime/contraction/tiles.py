"""Walks one thread's part of a product, in pieces that suit the caches."""

from __future__ import annotations

from anfjit.backends.native.runtime import stacks
from anfjit.backends.native.runtime.builder import Function, Module, Word
from anfjit.backends.native.runtime.contraction import blocks
from anfjit.backends.native.runtime.contraction.blocks import PART
from anfjit.backends.native.runtime.contraction.lanes import SHORT, TALL, Lanes, fields
from anfjit.ir.abi.layout import WORD

_AXIS = fields("extent in_a in_b")
JOB = fields(
    "a b c pitch rows terms n column_step scales m k tile_rows tile_columns"
    " first_term shares partials"
)

MAX_TILE_ROWS = 240  # so that a tile's share of the left operand stays in the second cache
_PANEL_BYTES = 16 << 10  # and the panels of the right one that are in use, in the first
_FAR_BYTES = 256  # terms so far apart would crowd a few sets of that cache
_STRIP_BYTES = 256 << 10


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


def _copies_rows(job: Word, n: Word, lanes: Lanes) -> Word:
    gap = _last_axis(job[JOB.terms])[_AXIS.in_a]
    gap, rows = gap.max(gap * -1), job[JOB.rows]
    is_across = (rows[0] == 1) & (_last_axis(rows)[_AXIS.in_a] == lanes.size)
    is_far = (gap * job[JOB.k] >= _FAR_BYTES * 128) & (gap >= _FAR_BYTES)
    return is_across & is_far & (n > 2 * lanes.width)


def define(module: Module, lanes: Lanes) -> None:
    module.define(size_of)
    module.define(list_offsets)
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

    def multiply_strip(
        f: Function, job: Word, part: Word, rows: Word, m: Word, c: Word, b: Word, n: Word
    ) -> None:
        """Shallow panels go several at a time, so that rows are read and written in order."""
        depth, step = part[PART.depth], job[JOB.column_step]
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

    panel_bytes = max_depth * lanes.line
    copy_bytes = (max_depth + 16) * (MAX_TILE_ROWS + lanes.count) * size

    def multiply_tile(f: Function, job: Word, top: Word, m: Word, left: Word, n: Word) -> None:
        with stacks.scratch(
            f, _copies_rows(job, n, lanes).choose(copy_bytes, 0) + panel_bytes
        ) as room:
            f.call("multiply_in", room, job, top, m, left, n)

    def multiply_in(
        f: Function, room: Word, job: Word, top: Word, m: Word, left: Word, n: Word
    ) -> None:
        rows, part = f.stack(MAX_TILE_ROWS + TALL), f.stack(PART.words)
        part[PART.in_a] = in_a = f.stack(max_depth)
        part[PART.in_b] = in_b = f.stack(max_depth)
        part[PART.panel], copy = room, room + panel_bytes
        part[PART.pitch], part[PART.scales] = job[JOB.pitch], job[JOB.scales]
        k, copies = job[JOB.k], _copies_rows(job, n, lanes)
        # Few rows against a large matrix wait for memory. Then strips are shallow enough for the
        # next one to be fetched into the second cache meanwhile.
        row_bytes = job[JOB.n] * size
        streams = (job[JOB.m] <= MAX_TILE_ROWS) & (row_bytes * k >= _STRIP_BYTES)
        streams &= (job[JOB.column_step] == size) & (job[JOB.terms][0] == 1)
        shallow = (f.word(_STRIP_BYTES) // row_bytes).max(16).min(64)
        deepest = k.divide_up(k.divide_up(streams.choose(shallow, max_depth))).round_up(lanes.count)
        part[PART.row_bytes] = n * size
        part[PART.row_pitch] = streams.choose(_last_axis(job[JOB.terms])[_AXIS.in_b], 0)
        with f.range(0, k.divide_up(deepest)) as strip:
            part[PART.depth] = depth = deepest.min(k - strip * deepest)
            part[PART.adds], part[PART.a] = strip, job[JOB.a]
            with f.when((strip == 0) | copies):
                f.call("list_offsets", rows, job[JOB.rows], _AXIS.in_a, top, m)
            for out, operand in ((in_a, _AXIS.in_a), (in_b, _AXIS.in_b)):
                f.call(
                    "list_offsets",
                    out,
                    job[JOB.terms],
                    operand,
                    job[JOB.first_term] + strip * deepest,
                    depth,
                )
            with f.when(copies):
                f.call("pack_rows", copy, job[JOB.a], rows, m, in_a, depth)
                part[PART.a] = copy
            with f.range(m, m + TALL) as beyond:
                rows[beyond * WORD] = rows[(m - 1) * WORD]
            c = job[JOB.c] + top * job[JOB.pitch] + left * size
            b = job[JOB.b] + left * job[JOB.column_step]
            part[PART.ahead] = ahead = b + in_b[0] + depth * part[PART.row_pitch]
            part[PART.row_end] = ahead + part[PART.row_bytes]
            f.call("multiply_strip", job, part, rows, m, c, b, n)

    def multiply_tiles(f: Function, job: Word, first: Word, end: Word) -> None:
        m, n, rows, columns = job[JOB.m], job[JOB.n], job[JOB.tile_rows], job[JOB.tile_columns]
        bands = m.divide_up(rows)
        with f.range(first, end) as tile:
            top, left = tile % bands * rows, tile // bands * columns
            f.call("multiply_tile", job, top, rows.min(m - top), left, columns.min(n - left))

    for body in (multiply_panels, multiply_strip, multiply_in, multiply_tile, multiply_tiles):
        module.define(body)
