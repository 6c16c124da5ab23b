"""LU and Cholesky factors of large matrices, by blocks of columns over the thread pool.

Each step applies one panel to all the later blocks at once. Whoever updates the next block goes on
to factor it, so that no thread waits for a panel. The entries take LAPACK's own arguments.
"""

import struct
from collections.abc import Callable

from llvmlite import ir

from anfjit.backends.native.runtime import openblas
from anfjit.backends.native.runtime.builder import I32, Function, Module, Operand, Word, as_words
from anfjit.backends.native.runtime.pool import free_threads
from anfjit.ir.abi.layout import WORD
from anfjit.ir.abi.libraries import LARGE_MATRIX

_BLOCK = 96
_INT = 4
# CBLAS's options.
_BY_ROWS, _BY_COLUMNS, _PLAIN, _ADJOINT, _LOWER = 101, 102, 111, 113, 122
_NOT_UNIT, _UNIT, _LEFT, _RIGHT = 131, 132, 141, 142

# A job. `_PANEL` is the first column of the one to apply; `_SIDE` is a letter, for Cholesky's.
_A, _N, _LEADING, _PIVOTS, _SIDE, _PANEL, _INFO, _JOB_BYTES = range(0, 8 * WORD, WORD)


def _integer(address: Word) -> Word:
    return address.load(0, I32).sign_extend()


def by_reference(f: Function, *values: Operand) -> list[Word]:
    """For Fortran. A little-endian word serves as an `int`, or as a letter."""
    cells = f.stack(len(values))
    for place, value in enumerate(values):
        cells[place * WORD] = value
    return [cells + place * WORD for place in range(len(values))]


def _narrow(*words: Word) -> list[Word]:
    return [word.narrow() for word in words]


def _is_serial(f: Function, n: Word) -> Word:
    return (n < LARGE_MATRIX) | (free_threads(f) <= 1)


def _run_steps(f: Function, job: Word, factor: str, update: str, stops: bool) -> None:
    job[_INFO] = 0
    f.call(factor, job, 0)
    blocks = job[_N].divide_up(_BLOCK)
    with f.range(0, blocks - 1) as step:
        if stops:
            f.break_if(job[_INFO] != 0)
        job[_PANEL] = step * _BLOCK
        f.call("anfjit_parallel_for", f.address(update), job, blocks - 1 - step, 1)


class _Routines:
    def __init__(self, module: Module, letter: str) -> None:
        self.module, self.letter, self.is_complex = module, letter, letter in "cz"
        self.real, code = (ir.FloatType(), "f") if letter in "sc" else (ir.DoubleType(), "d")
        self.size = struct.calcsize(code) * (1 + self.is_complex)
        for name, value in (("plus", 1), ("minus", -1)) if self.is_complex else ():
            module.words(name, as_words(struct.pack(2 * code, value, 0)))

    def lapack(self, name: str) -> openblas.Routine:
        return openblas.link(self.module, f"{self.letter}{name}_")

    def blas(self, name: str) -> openblas.Routine:
        return openblas.link(self.module, f"cblas_{self.letter}{name}")

    def signs(self, f: Function) -> tuple[Operand, Operand]:
        if self.is_complex:
            return f.address("plus"), f.address("minus")
        return self.real(1), self.real(-1)

    def define_update(
        self, factor: str, apply: Callable[[Function, Word, Word, Word], None]
    ) -> None:
        def update(f: Function, job: Word, first: Word, end: Word) -> None:
            with f.range(first, end) as block:
                column = job[_PANEL] + (block + 1) * _BLOCK
                apply(f, job, column, (job[_N] - column).min(_BLOCK))
                with f.when(block == 0):
                    f.call(factor, job, column)

        self.module.define(update)


def define(module: Module, name: str, letter: str) -> None:
    {"getrf": _define_lu, "potrf": _define_cholesky}[name](_Routines(module, letter))


def _define_lu(r: _Routines) -> None:
    getrf, laswp, trsm, gemm = r.lapack("getrf"), r.lapack("laswp"), r.blas("trsm"), r.blas("gemm")

    def at(job: Word, row: Operand, column: Word) -> Word:
        return job[_A] + (column * job[_LEADING] + row) * r.size

    def swap_rows(f: Function, job: Word, column: Word, width: Operand, *rows: Word) -> None:
        count, first, last, step = by_reference(f, width, rows[0] + 1, rows[1], 1)
        laswp(f, count, at(job, 0, column), job + _LEADING, first, last, job[_PIVOTS], step)

    def factor(f: Function, job: Word, column: Word) -> None:
        height, pivots = job[_N] - column, job[_PIVOTS] + column * _INT
        *shape, info = by_reference(f, height, height.min(_BLOCK), 0)
        getrf(f, *shape, at(job, column, column), job + _LEADING, pivots, info)
        with f.range(0, height.min(_BLOCK)) as row:
            pivots[row * _INT] = (_integer(pivots + row * _INT) + column).narrow()
        with f.when((_integer(info) > 0) & (job[_INFO] == 0)):
            job[_INFO] = _integer(info) + column

    def apply(f: Function, job: Word, column: Word, width: Word) -> None:
        panel, leading, (plus, minus) = job[_PANEL], job[_LEADING].narrow(), r.signs(f)
        below, top = panel + _BLOCK, (at(job, panel, column), leading)
        swap_rows(f, job, column, width, panel, below)
        options = map(I32, (_BY_COLUMNS, _LEFT, _LOWER, _PLAIN, _UNIT, _BLOCK))
        trsm(f, *options, width.narrow(), plus, at(job, panel, panel), leading, *top)
        shape = (*map(I32, (_BY_COLUMNS, _PLAIN, _PLAIN)), *_narrow(job[_N] - below, width))
        left, result = (at(job, below, panel), leading), (at(job, below, column), leading)
        gemm(f, *shape, I32(_BLOCK), minus, *left, *top, plus, *result)

    def swap_earlier(f: Function, job: Word, first: Word, end: Word) -> None:
        with f.range(first, end) as block:
            swap_rows(f, job, block * _BLOCK, _BLOCK, (block + 1) * _BLOCK, job[_N])

    def entry(f: Function, m: Word, n: Word, a: Word, lda: Word, pivots: Word, info: Word) -> None:
        with f.when((_integer(m) != _integer(n)) | _is_serial(f, _integer(n))):
            f.ret(getrf(f, m, n, a, lda, pivots, info))
        job = f.stack(_JOB_BYTES // WORD)
        job[_A], job[_N], job[_LEADING], job[_PIVOTS] = a, _integer(n), _integer(lda), pivots
        _run_steps(f, job, "factor", "update", stops=False)
        f.call("anfjit_parallel_for", f.address("swap_earlier"), job, (job[_N] - 1) // _BLOCK, 1)
        info[0] = job[_INFO].narrow()

    r.module.define(factor)
    r.define_update("factor", apply)
    r.module.define(swap_earlier)
    r.module.define(entry, f"anfjit_getrf_{r.letter}")


def _define_cholesky(r: _Routines) -> None:
    """The upper triangle by columns is the lower one by rows, so one method serves both."""
    potrf, trsm, gemm = r.lapack("potrf"), r.blas("trsm"), r.blas("gemm")
    herk = r.blas("herk" if r.is_complex else "syrk")

    def order(job: Word) -> Word:
        return (job[_SIDE] == ord("L")).choose(_BY_COLUMNS, _BY_ROWS).narrow()

    def at(job: Word, row: Word, column: Word) -> tuple[Word, Word]:
        leading = job[_LEADING]
        offset = (job[_SIDE] == ord("L")).choose(column * leading + row, row * leading + column)
        return job[_A] + offset * r.size, leading.narrow()

    def factor(f: Function, job: Word, column: Word) -> None:
        width, corner = (job[_N] - column).min(_BLOCK), at(job, column, column)
        size, info = by_reference(f, width, 0)
        potrf(f, job + _SIDE, size, corner[0], job + _LEADING, info, 1)
        with f.when(_integer(info) != 0):
            job[_INFO] = _integer(info) + column
            f.ret()
        options = order(job), *map(I32, (_RIGHT, _LOWER, _ADJOINT, _NOT_UNIT))
        shape = _narrow(job[_N] - column - width, width)
        trsm(f, *options, *shape, r.signs(f)[0], *corner, *at(job, column + width, column))

    def apply(f: Function, job: Word, column: Word, width: Word) -> None:
        panel, below, (plus, minus) = job[_PANEL], column + width, r.signs(f)
        own, shape = at(job, column, panel), (width.narrow(), I32(_BLOCK))
        options = order(job), I32(_LOWER), I32(_PLAIN)
        herk(f, *options, *shape, r.real(-1), *own, r.real(1), *at(job, column, column))
        options, height = (order(job), I32(_PLAIN), I32(_ADJOINT)), (job[_N] - below).narrow()
        factors = *at(job, below, panel), *own
        gemm(f, *options, height, *shape, minus, *factors, plus, *at(job, below, column))

    def entry(f: Function, side: Word, n: Word, a: Word, lda: Word, info: Word, _: Word) -> None:
        letter = side.load(0, ir.IntType(8)).sign_extend()
        with f.when(((letter != ord("L")) & (letter != ord("U"))) | _is_serial(f, _integer(n))):
            f.ret(potrf(f, side, n, a, lda, info, 1))
        job = f.stack(_JOB_BYTES // WORD)
        job[_A], job[_N], job[_LEADING], job[_SIDE] = a, _integer(n), _integer(lda), letter
        _run_steps(f, job, "factor", "update", stops=True)
        info[0] = job[_INFO].narrow()

    r.module.define(factor)
    r.define_update("factor", apply)
    r.module.define(entry, f"anfjit_potrf_{r.letter}")
