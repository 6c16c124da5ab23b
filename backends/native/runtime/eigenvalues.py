"""The eigenvalues of a large real symmetric matrix, with its reduction over the thread pool.

This is the blocked Householder reduction to a tridiagonal matrix of Dongarra, Hammarling and
Sorensen. Nearly all its time goes to products with the trailing matrix and to updates of that, and
both are cut into strips of columns. The entry takes the arguments of LAPACK's `dsyevd`.
"""

from llvmlite import ir

from anfjit.backends.native.runtime import openblas
from anfjit.backends.native.runtime.builder import I8, I32, I64, Function, Module, Operand, Word
from anfjit.backends.native.runtime.factors import by_reference
from anfjit.backends.native.runtime.pool import free_threads
from anfjit.ir.abi.layout import BUFFER_DATA, WORD
from anfjit.ir.abi.libraries import LARGE_MATRIX

_REAL = ir.DoubleType()
_PANEL, _MAX_STRIPS = 32, 16
_STRIP_ELEMENTS = 1 << 13  # that repay a hand-over
_BY_COLUMNS, _PLAIN, _TRANSPOSED, _LOWER = 102, 111, 112, 122
# Each argument is an `int`, a real number or a pointer.
_SIGNATURES = {
    "gemv": "iiiirpipirpi",
    "symv": "iiirpipirpi",
    "gemm": "iiiiiirpipirpi",
    "syr2k": "iiiiirpipirpi",
    "axpy": "irpipi",
    "scal": "irpi",
    "dot": "ipipi",
}
# The bits of the magnitudes between which LAPACK does not scale the matrix either, with a margin.
_TINY, _HUGE = (1023 - 400) << 52, (1023 + 400) << 52

# A job. The trailing matrix starts at `_FIRST`. `_W` has the panel's second factor, and `_SUMS` a
# vector for each strip; their columns are as long as the matrix's.
_A, _N, _W, _SUMS, _FIRST, _STRIPS, _JOB_BYTES = range(0, 7 * WORD, WORD)


def _at(job: Word, field: int, row: Operand, column: Operand) -> Word:
    return job[field] + (job[_N] * column + row) * WORD


def _as_kind(kind: str, x: Operand | float) -> Operand:
    if isinstance(x, Word):
        return x.narrow() if kind == "i" else x
    return I32(x) if kind == "i" else _REAL(x)


def _strip_start(f: Function, job: Word, strip: Word) -> Word:
    """The strips have equal shares of the lower triangle."""
    size = job[_N] - job[_FIRST]
    area = (size * size // job[_STRIPS] * (job[_STRIPS] - strip)).convert("sitofp", _REAL)
    rest = f.call("llvm.sqrt.f64", area, returns=_REAL).convert("fptosi", I64)
    return (strip == 0).choose(job[_FIRST], job[_N] - rest)


def define(module: Module) -> None:
    blas = {name: openblas.link(module, f"cblas_d{name}") for name in _SIGNATURES}
    lapack = {
        name: openblas.link(module, f"d{name}_") for name in ("larfg", "sterf", "lansy", "syevd")
    }

    def call(f: Function, name: str, *given: Operand | float, returns: ir.Type = I64) -> Word:
        pairs = zip(_SIGNATURES[name], given, strict=True)
        return blas[name](f, *(_as_kind(kind, x) for kind, x in pairs), returns=returns)

    def multiply(f: Function, job: Word, first: Word, end: Word) -> None:
        """By the column ahead of the trailing matrix."""
        n, column = job[_N], job[_FIRST] - 1
        with f.range(first, end) as strip:
            left, right = _strip_start(f, job, strip), _strip_start(f, job, strip + 1)
            x, x_below = ((_at(job, _A, row, column), 1) for row in (left, right))
            y, y_below = ((_at(job, _SUMS, row, strip), 1) for row in (left, right))
            corner, below = ((_at(job, _A, row, left), n) for row in (left, right))
            f.call("memset", y[0], I32(0), (n - left) * WORD)
            call(f, "symv", _BY_COLUMNS, _LOWER, right - left, 1.0, *corner, *x, 1.0, *y)
            block = n - right, right - left, 1.0, *below
            call(f, "gemv", _BY_COLUMNS, _TRANSPOSED, *block, *x_below, 1.0, *y)
            call(f, "gemv", _BY_COLUMNS, _PLAIN, *block, *x, 1.0, *y_below)

    def update(f: Function, job: Word, first: Word, end: Word) -> None:
        """Subtracts both products of the panel ahead of the trailing matrix."""
        n, panel = job[_N], job[_FIRST] - _PANEL
        with f.range(first, end) as strip:
            left, right = _strip_start(f, job, strip), _strip_start(f, job, strip + 1)
            v, v_below = ((_at(job, _A, row, panel), n) for row in (left, right))
            w, w_below = ((_at(job, _W, row, 0), n) for row in (left, right))
            corner, below = ((_at(job, _A, row, left), n) for row in (left, right))
            shape = right - left, _PANEL, -1.0
            call(f, "syr2k", _BY_COLUMNS, _LOWER, _PLAIN, *shape, *v, *w, 1.0, *corner)
            for factors in ((*v_below, *w), (*w_below, *v)):
                options = _BY_COLUMNS, _PLAIN, _TRANSPOSED
                call(f, "gemm", *options, n - right, *shape, *factors, 1.0, *below)

    def in_strips(f: Function, job: Word, first: Word, body: Word) -> None:
        worth = (job[_N] - first) * (job[_N] - first) // (2 * _STRIP_ELEMENTS)
        job[_FIRST], job[_STRIPS] = first, free_threads(f).min(_MAX_STRIPS).min(worth).max(1)
        f.call("anfjit_parallel_for", body, job, job[_STRIPS], 1)

    def reflect(f: Function, job: Word, column: Word, diagonal: Word, beside: Word) -> None:
        """Takes one column to tridiagonal form, and adds to the panel's two factors."""
        n, done, top = job[_N], column % _PANEL, column + 1
        pairs = ((_A, column - done), (_W, 0)), ((_W, 0), (_A, column - done))
        own = _at(job, _A, column, column)
        for left, right in pairs:
            factors = (_at(job, field, column, first) for field, first in (left, right))
            block = n - column, done, -1.0, next(factors), n, next(factors), n
            call(f, "gemv", _BY_COLUMNS, _PLAIN, *block, 1.0, own, 1)
        diagonal[column * WORD] = own[0]
        f.return_if(top == n)
        v, w, length = own + WORD, _at(job, _W, top, done), n - top
        count, step, cell = by_reference(f, length, 1, 0)
        lapack["larfg"](f, count, v, v + WORD, step, cell)
        beside[column * WORD], v[0], tau = v[0], _REAL(1.0), cell.load(0, _REAL)

        f.call("in_strips", job, top, f.address("multiply"))
        f.call("memcpy", w, _at(job, _SUMS, top, 0), length * WORD)
        with f.range(1, job[_STRIPS]) as strip:
            row = _strip_start(f, job, strip)
            call(
                f, "axpy", n - row, 1.0, _at(job, _SUMS, row, strip), 1, _at(job, _W, row, done), 1
            )
        short = f.stack(_PANEL)
        for pair in pairs:
            outer, inner = ((_at(job, field, top, first), n) for field, first in pair)
            call(
                f, "gemv", _BY_COLUMNS, _TRANSPOSED, length, done, 1.0, *inner, v, 1, 0.0, short, 1
            )
            call(f, "gemv", _BY_COLUMNS, _PLAIN, length, done, -1.0, *outer, short, 1, 1.0, w, 1)
        call(f, "scal", length, tau, w, 1)
        factor = call(f, "dot", length, w, 1, v, 1, returns=_REAL)
        for other in (tau.name, "-0.5"):
            factor = f.compute("double", f"fmul double {factor.name}, {other}")
        call(f, "axpy", length, factor, v, 1, w, 1)

    def reduce_and_solve(f: Function, size: Word, a: Word, values: Word, info: Word) -> int:
        """Returns whether it has, which takes a matrix that needs no scaling, and memory."""
        n, job = size.load(0, I32).sign_extend(), f.stack(_JOB_BYTES // WORD)
        norm, side = by_reference(f, ord("M"), ord("L"))
        largest = lapack["lansy"](f, norm, side, size, a, size, 0, 1, 1, returns=_REAL)
        bits = largest.convert("bitcast", I64)
        f.return_if((bits < _TINY) | (bits > _HUGE))
        buffer = f.call("anfjit_buffer", n * ((_PANEL + _MAX_STRIPS + 1) * WORD), 0)
        f.return_if(buffer == 0)
        beside = buffer + BUFFER_DATA
        job[_A], job[_N], job[_W] = a, n, beside + n * WORD
        job[_SUMS] = _at(job, _W, 0, _PANEL)
        with f.range(0, n) as column:
            with f.when((column > 0) & (column % _PANEL == 0)):
                f.call("in_strips", job, column, f.address("update"))
            f.call("reflect", job, column, values, beside)
        lapack["sterf"](f, size, values, beside, info)
        f.call("anfjit_release", buffer)
        return 1

    def entry(
        f: Function,
        wanted: Word,
        side: Word,
        size: Word,
        a: Word,
        lda: Word,
        values: Word,
        work: Word,
        room: Word,
        integers: Word,
        count: Word,
        info: Word,
        _first_length: Word,
        _second_length: Word,
    ) -> None:
        n = size.load(0, I32)
        suits = (wanted.load(0, I8) == I8(ord("N"))) & (side.load(0, I8) == I8(ord("L")))
        suits &= (n >= I32(LARGE_MATRIX)) & (lda.load(0, I32) == n) & (room.load(0, I32) > I32(0))
        with f.when(suits & (free_threads(f) > 1)):
            f.return_if(f.call("reduce_and_solve", size, a, values, info) != 0)
        workspaces = work, room, integers, count
        lapack["syevd"](f, wanted, side, size, a, lda, values, *workspaces, info, 1, 1)

    for body in (multiply, update, in_strips, reflect, reduce_and_solve):
        module.define(body)
    module.define(entry, "anfjit_syevd_d")
