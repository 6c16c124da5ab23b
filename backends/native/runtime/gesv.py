"""Solves dense linear systems with LAPACK."""

from anfjit.backends.native.runtime import openblas
from anfjit.backends.native.runtime.builder import I32, Function, Module, Word
from anfjit.backends.native.runtime.factors import by_reference
from anfjit.ir.abi.layout import BUFFER_DATA, OK, OUT_OF_MEMORY, SINGULAR, WORD

_INT_BYTES = 4
_SIZES = {"s": 4, "d": 8, "c": 8, "z": 16}
_A, _B, _N, _PIVOTS, _JOB_BYTES = range(0, 5 * WORD, WORD)
_MIN_COLUMNS, _WORK_PER_THREAD = 64, 1 << 19  # each chunk packs both factors anew


def define(module: Module, letter: str) -> None:
    solve = openblas.link(module, f"{letter}getrs_")

    def solve_columns(f: Function, job: Word, first: Word, end: Word) -> None:
        n, b = job + _N, job[_B] + first * job[_N] * _SIZES[letter]
        untransposed, columns, info = by_reference(f, ord("N"), end - first, 0)
        solve(f, untransposed, n, columns, job[_A], n, job[_PIVOTS], b, n, info, 1)

    def gesv(f: Function, n: Word, nrhs: Word, a: Word, b: Word) -> Word:
        f.return_if(n <= 0, OK)
        f.return_if(n.max(nrhs) > openblas.MAX_EXTENT, OUT_OF_MEMORY)
        buffer = f.call("anfjit_buffer", n * _INT_BYTES, 0)
        f.return_if(buffer == 0, OUT_OF_MEMORY)
        job, info = f.stack(_JOB_BYTES // WORD), f.stack(1)
        job[_A], job[_B], job[_N], job[_PIVOTS] = a, b, n, buffer + BUFFER_DATA
        # Unlike OpenBLAS's `gesv`, this reports a singular matrix with no right-hand side too.
        f.call(f"anfjit_getrf_{letter}", job + _N, job + _N, a, job + _N, job[_PIVOTS], info)
        is_regular = info.load(0, I32) == I32(0)
        with f.when(is_regular):
            grain = (f.word(_WORK_PER_THREAD) // (n * n)).max(_MIN_COLUMNS)
            f.call("anfjit_parallel_for", f.address("solve_columns"), job, nrhs, grain)
        f.call("anfjit_release", buffer)
        return is_regular.choose(OK, SINGULAR)

    module.define(solve_columns)
    module.define(gesv, f"anfjit_gesv_{letter}")
