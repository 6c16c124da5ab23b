"""Products whose rows and terms each run over several axes, with any strides.

Tables of offsets stand in for the left operand's layout, so the windows of a convolution cost no
more than a matrix. A product that is too small to repay BLAS's copies comes here too. As with BLAS,
the last bits may depend on the number of threads, but not on their timing.

A set of axes is a count and then, from the slowest axis on, an extent and a stride in each operand.
"""

from __future__ import annotations

from anfjit.backends.native.runtime import settings
from anfjit.backends.native.runtime.builder import Function, Module, Word
from anfjit.backends.native.runtime.contraction import blocks, packing, tiles
from anfjit.backends.native.runtime.contraction.lanes import Lanes, add
from anfjit.backends.native.runtime.contraction.tiles import JOB, MAX_TILE_ROWS
from anfjit.ir.abi.layout import BUFFER_DATA, WORD

_MAX_PARTIAL = 1 << 18  # elements, in the results of all the threads that share the terms
_WORK_PER_THREAD = 1 << 17  # multiply-adds


def define(module: Module, letter: str) -> None:
    lanes = Lanes.of(letter, module.target)
    packing.define(module, lanes)
    blocks.define(module, lanes, letter)
    tiles.define(module, lanes)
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
        job = f.stack(JOB.words)
        for place, value in enumerate((a, b, c, pitch, rows, terms, n, column_step, scales, m, k)):
            job[place * WORD] = value
        worth = (m * n).min(1 << 31) * k.min(1 << 31) // _WORK_PER_THREAD
        threads = f.address(settings.SYMBOL).atomic_load(settings.THREADS).min(worth).max(1)
        job[JOB.first_term], job[JOB.shares] = 0, threads
        with f.when(
            (threads > 1) & (m.max(n).max(threads) * 2 <= k) & (m * n * threads <= _MAX_PARTIAL)
        ):
            f.return_if(f.call("multiply_by_terms", job) != 0)
        # A thread that is given columns packs only those; one that is given rows packs them all.
        bands, panels = m.divide_up(MAX_TILE_ROWS), n.divide_up(lanes.width)
        is_even = (panels % threads == 0) | (panels > threads * 4)
        by_columns = is_even & (m < n) & (bands % threads != 0)
        bands = by_columns.choose(bands, bands.divide_up(threads) * threads)
        job[JOB.tile_rows] = tall = m.divide_up(bands).round_up(2)
        wide = panels.divide_up(by_columns.choose(threads, 1)) * lanes.width
        job[JOB.tile_columns] = wide
        count = m.divide_up(tall) * n.divide_up(wide)
        grain = (threads == 1).choose(count, 1)
        f.call("anfjit_parallel_for", f.address("multiply_tiles"), job, count, grain)

    module.define(contract, f"anfjit_contract_{letter}")


def _define_shared_terms(module: Module, lanes: Lanes) -> None:
    """A gradient by weights sums over the batch, and each core holds the part that it computed."""
    size = lanes.size

    def multiply_shares(f: Function, job: Word, first: Word, end: Word) -> None:
        own, m, n, k = f.stack(JOB.words), job[JOB.m], job[JOB.n], job[JOB.k]
        f.call("memcpy", own, job, JOB.words * WORD)
        bands = m.divide_up(MAX_TILE_ROWS)
        own[JOB.tile_rows], own[JOB.tile_columns] = m.divide_up(bands), n
        with f.range(first, end) as share:
            own[JOB.first_term] = start = k * share // job[JOB.shares]
            own[JOB.k] = k * (share + 1) // job[JOB.shares] - start
            with f.when(share != 0):
                own[JOB.c] = job[JOB.partials] + (share - 1) * m * n * size
                own[JOB.pitch] = n * size
            f.call("multiply_tiles", own, 0, m.divide_up(own[JOB.tile_rows]))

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
        m, n, shares = job[JOB.m], job[JOB.n], job[JOB.shares]
        buffer = f.call("anfjit_buffer", (shares - 1) * m * n * size, 0)
        f.return_if(buffer == 0, 0)
        job[JOB.partials] = partials = buffer + BUFFER_DATA
        f.call("anfjit_parallel_for", f.address("multiply_shares"), job, shares, 1)
        with f.range(0, (shares - 1) * m) as row:
            f.call("add_row", job[JOB.c] + row % m * job[JOB.pitch], partials + row * n * size, n)
        f.call("anfjit_release", buffer)
        return 1

    module.define(multiply_shares)
    module.define(add_row, is_kernel=True)
    module.define(multiply_by_terms)
