"""Solves dense linear systems with LAPACK."""

from anfjit.backends.native.runtime import openblas
from anfjit.backends.native.runtime.builder import I32, Function, Module, Word
from anfjit.ir.abi.layout import BUFFER_DATA, OK, OUT_OF_MEMORY, SINGULAR

_INT_BYTES = 4


def define(module: Module, letter: str) -> None:
    # Unlike OpenBLAS's `gesv`, these two report a singular matrix with no right-hand side too.
    factor = openblas.link(module, f"{letter}getrf_")
    solve = openblas.link(module, f"{letter}getrs_")

    def gesv(f: Function, n: Word, nrhs: Word, a: Word, b: Word) -> Word:
        f.return_if(n <= 0, OK)
        f.return_if(n.max(nrhs) > openblas.MAX_EXTENT, OUT_OF_MEMORY)
        buffer = f.call("anfjit_buffer", n * _INT_BYTES, 0)
        f.return_if(buffer == 0, OUT_OF_MEMORY)
        pivots = buffer + BUFFER_DATA
        order, columns, info, untransposed = (f.stack(1) for _ in range(4))
        order[0], columns[0], untransposed[0] = n.narrow(), nrhs.narrow(), ord("N")
        f.call(factor, order, order, a, order, pivots, info)
        is_regular = info.load(0, I32) == I32(0)
        with f.when(is_regular & (nrhs > 0)):
            f.call(solve, untransposed, order, columns, a, order, pivots, b, order, info, 1)
        f.call("anfjit_release", buffer)
        return is_regular.choose(OK, SINGULAR)

    module.define(gesv, f"anfjit_gesv_{letter}")
