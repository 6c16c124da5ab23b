"""Matrix products of any strides, computed by BLAS in tiles over the thread pool."""

import struct
from dataclasses import dataclass

from llvmlite import ir

from anfjit.backends.native.runtime import openblas
from anfjit.backends.native.runtime.builder import I32, Function, Module, Operand, Word, as_words
from anfjit.ir.abi.layout import BUFFER_DATA, MAX_BYTES, OK, OUT_OF_MEMORY, WORD

_ROW_MAJOR, _PLAIN, _TRANSPOSED, _UPPER = 101, 111, 112, 121

# An operand as BLAS takes it: steps are in items, and `_COPY` is the buffer of a packed one.
_DATA, _ORDER, _LEADING, _ROW_STEP, _COLUMN_STEP, _COPY, _OPERAND_BYTES = range(0, 7 * WORD, WORD)
# A product: two operands, then the rest.
_A, _B = 0, _OPERAND_BYTES
_C, _M, _N, _K, _TILE_ROWS, _TILE_COLUMNS, _PRODUCT_BYTES = (
    2 * _OPERAND_BYTES + WORD * index for index in range(7)
)

# Multiply-adds that repay a thread. A product with a vector is bound by memory, so it needs fewer.
_MATRIX_WORK_PER_THREAD = 1 << 18
_VECTOR_WORK_PER_THREAD = 1 << 15
_TILE_MULTIPLE = 8
_MIRRORED_ROWS = 16  # at a time, so that whole cache lines are written


@dataclass(frozen=True)
class _Element:
    letter: str
    real: ir.Type
    format: str  # as `struct` spells one item

    @property
    def size(self) -> int:
        return struct.calcsize(self.format)

    @property
    def is_complex(self) -> bool:
        return len(self.format) == 2

    def one_and_zero(self, f: Function) -> tuple[Operand, Operand]:
        if self.is_complex:
            return f.address("one"), f.address("zero")
        return self.real(1), self.real(0)


_ELEMENTS = {
    "s": _Element("s", ir.FloatType(), "f"),
    "d": _Element("d", ir.DoubleType(), "d"),
    "c": _Element("c", ir.FloatType(), "ff"),
    "z": _Element("z", ir.DoubleType(), "dd"),
}


def define(module: Module, letter: str) -> None:
    element = _ELEMENTS[letter]
    _define_prepare(module, element)
    _define_tiles(module, element)
    _define_squares(module, element)
    module.define(choose_tiles)
    module.define(choose_squares)

    def gemm(
        f: Function,
        m: Word,
        n: Word,
        k: Word,
        a: Word,
        a_row_stride: Word,
        a_column_stride: Word,
        b: Word,
        b_row_stride: Word,
        b_column_stride: Word,
        c: Word,
    ) -> Word:
        f.return_if((m <= 0) | (n <= 0), OK)
        with f.when(k <= 0):
            f.call("memset", c, I32(0), m * n * element.size)
            f.ret(OK)
        f.return_if(m.max(n).max(k) > openblas.MAX_EXTENT, OUT_OF_MEMORY)
        product = f.stack(_PRODUCT_BYTES // WORD)
        product[_C], product[_M], product[_N], product[_K] = c, m, n, k
        status = f.call("prepare", product + _A, a, m, k, a_row_stride, a_column_stride)
        status |= f.call("prepare", product + _B, b, k, n, b_row_stride, b_column_stride)
        is_gram = (a == b) & (m == n) & (m > 1) & (a_row_stride == b_column_stride)
        is_gram &= a_column_stride == b_row_stride
        with f.when((status == OK) & is_gram):
            tiles = f.call("choose_squares", product)
            f.call("anfjit_parallel_for", f.address("multiply_squares"), product, tiles, 1)
        with f.when((status == OK) & ~is_gram):
            tiles = f.call("choose_tiles", product)
            f.call("anfjit_parallel_for", f.address("multiply_tiles"), product, tiles, 1)
        for operand in (_A, _B):
            f.call("anfjit_release", product[operand + _COPY])
        return status

    module.define(gemm, f"anfjit_gemm_{letter}")


def _define_prepare(module: Module, element: _Element) -> None:
    size = element.size
    alignment = struct.calcsize(element.format[0])

    def prepare(
        f: Function, out: Word, data: Word, rows: Word, columns: Word, down: Word, across: Word
    ) -> int:
        """Describe a matrix to BLAS, as a packed copy if its byte strides leave no other way."""

        def describe(start: Word, order: int, leading: Word) -> None:
            out[_DATA], out[_ORDER], out[_LEADING] = start, order, leading
            out[_ROW_STEP], out[_COLUMN_STEP] = (leading, 1) if order == _PLAIN else (1, leading)

        out[_COPY] = 0
        for order, lines, length, between, along in (
            (_PLAIN, rows, columns, down, across),
            (_TRANSPOSED, columns, rows, across, down),
        ):
            pitch = (lines == 1).choose(length * size, between)
            is_dense = ((length == 1) | (along == size)) & (data & (alignment - 1) == 0)
            is_spaced = (pitch & (size - 1) == 0) & (pitch >= length * size)
            with f.when(is_dense & is_spaced & (pitch <= openblas.MAX_EXTENT * size)):
                describe(data, order, pitch // size)
                f.ret(OK)

        f.return_if(rows * columns > MAX_BYTES // size, OUT_OF_MEMORY)
        out[_COPY] = copy = f.call("anfjit_buffer", rows * columns * size, 0)
        f.return_if(copy == 0, OUT_OF_MEMORY)
        packed = copy + BUFFER_DATA
        # The copy keeps the source's orientation, so that it reads memory in order.
        is_plain = (across.max(across * -1) <= down.max(down * -1)) | (rows == 1)
        lines, length = is_plain.choose(rows, columns), is_plain.choose(columns, rows)
        between, along = is_plain.choose(down, across), is_plain.choose(across, down)
        with f.range(0, lines) as line:
            source, destination = data + line * between, packed + line * length * size
            with f.range(0, length) as index:
                destination[index * size] = source.load(index * along, ir.IntType(8 * size))
        describe(packed, _TRANSPOSED, length)
        with f.when(is_plain):
            describe(packed, _PLAIN, length)
        return OK

    module.define(prepare)


def choose_tiles(f: Function, product: Word) -> Word:
    """Cut the result into a tile per thread, as square as can be, and return how many there are."""
    m, n, k = product[_M], product[_N], product[_K]
    product[_TILE_ROWS], product[_TILE_COLUMNS] = m, n
    work = (m * n).min(openblas.MAX_EXTENT) * k
    worth = (m.min(n) == 1).choose(work // _VECTOR_WORK_PER_THREAD, work // _MATRIX_WORK_PER_THREAD)
    threads = openblas.threads(f).min(worth)
    f.return_if(threads <= 1, 1)
    with f.range(1, threads + 1) as bands, f.when(threads % bands == 0):
        rows = m.divide_up(bands).round_up(_TILE_MULTIPLE).min(m)
        columns = n.divide_up(threads // bands).round_up(_TILE_MULTIPLE).min(n)
        # Each tile reads and packs its own rows of A and columns of B.
        with f.when(rows + columns <= product[_TILE_ROWS] + product[_TILE_COLUMNS]):
            product[_TILE_ROWS], product[_TILE_COLUMNS] = rows, columns
    return m.divide_up(product[_TILE_ROWS]) * n.divide_up(product[_TILE_COLUMNS])


def _define_tiles(module: Module, element: _Element) -> None:
    size = element.size
    gemm, gemv, dot = (
        openblas.link(module, f"cblas_{element.letter}{routine}")
        for routine in ("gemm", "gemv", "dotu_sub" if element.is_complex else "dot")
    )
    if element.is_complex:
        module.words("one", as_words(struct.pack(element.format, 1, 0)))
        module.zeros("zero", size)

    def multiply_tile(
        f: Function, product: Word, m: Word, n: Word, a: Word, b: Word, c: Word
    ) -> None:
        left, right, k, c_step = product + _A, product + _B, product[_K], product[_N]
        one, zero = element.one_and_zero(f)
        row = (a, left[_COLUMN_STEP].narrow())
        column = (b, right[_ROW_STEP].narrow())
        left_matrix = (a, left[_LEADING].narrow())
        right_matrix = (b, right[_LEADING].narrow())

        def times_vector(is_plain: Word, outputs: Word, *operands: Word, step: Word) -> None:
            order = is_plain.choose(_PLAIN, _TRANSPOSED).narrow()
            stored = (is_plain.choose(outputs, k).narrow(), is_plain.choose(k, outputs).narrow())
            gemv(f, I32(_ROW_MAJOR), order, *stored, one, *operands, zero, c, step.narrow())
            f.ret()

        with f.when((m == 1) & (n == 1)):
            if element.is_complex:
                dot(f, k.narrow(), *row, *column, c)
            else:
                c[0] = dot(f, k.narrow(), *row, *column, returns=element.real)
            f.ret()
        with f.when(n == 1):
            times_vector(left[_ORDER] == _PLAIN, m, *left_matrix, *column, step=c_step)
        with f.when(m == 1):
            times_vector(right[_ORDER] != _PLAIN, n, *right_matrix, *row, step=f.word(1))
        shape = [word.narrow() for word in (left[_ORDER], right[_ORDER], m, n, k)]
        result = (c, c_step.narrow())
        gemm(f, I32(_ROW_MAJOR), *shape, one, *left_matrix, *right_matrix, zero, *result)

    def multiply_tiles(f: Function, product: Word, first: Word, end: Word) -> None:
        m, n, rows, columns = (product[field] for field in (_M, _N, _TILE_ROWS, _TILE_COLUMNS))
        per_band = n.divide_up(columns)
        with f.range(first, end) as tile:
            top, left = tile // per_band * rows, tile % per_band * columns
            a = product[_A + _DATA] + top * product[_A + _ROW_STEP] * size
            b = product[_B + _DATA] + left * product[_B + _COLUMN_STEP] * size
            c = product[_C] + (top * n + left) * size
            f.call("multiply_tile", product, rows.min(m - top), columns.min(n - left), a, b, c)

    module.define(multiply_tile)
    module.define(multiply_tiles)


def choose_squares(f: Function, product: Word) -> Word:
    """Cut a symmetric result into squares that share out evenly, and return how many there are."""
    n = product[_N]
    worth = (n * n).min(openblas.MAX_EXTENT) * product[_K] // (4 * _MATRIX_WORK_PER_THREAD)
    threads = openblas.threads(f).min(worth).max(1)
    bands = f.variable(1)
    with f.loop():
        f.break_if((bands * bands % threads == 0) | (bands * bands >= threads * 4))
        bands.set(bands + 1)
    product[_TILE_ROWS] = side = n.divide_up(bands).round_up(_TILE_MULTIPLE)
    return n.divide_up(side) * n.divide_up(side)


def _define_squares(module: Module, element: _Element) -> None:
    """A matrix times its own transpose: half of it is computed, and mirrored.

    A square on the diagonal takes half the work. So each square above it gives half of its rows to
    its image, and all take equally long.
    """
    size, syrk = element.size, openblas.link(module, f"cblas_{element.letter}syrk")

    def mirror(f: Function, product: Word, top: Word, end: Word, left: Word, right: Word) -> None:
        c, n = product[_C], product[_N]
        with f.range(0, (end - top).divide_up(_MIRRORED_ROWS)) as group:
            first = top + group * _MIRRORED_ROWS
            with f.range(left.max(first + 1), right) as column:
                last = (first + _MIRRORED_ROWS).min(end).min(column)
                with f.range(first, last) as row:
                    item = c.load((row * n + column) * size, ir.IntType(8 * size))
                    c[(column * n + row) * size] = item

    def multiply_squares(f: Function, product: Word, first: Word, end: Word) -> None:
        n, side, (one, zero) = product[_N], product[_TILE_ROWS], element.one_and_zero(f)
        with f.range(first, end) as square:
            down, across = square // n.divide_up(side), square % n.divide_up(side)
            top = down.min(across) * side + (down > across).choose(side // 2, 0)
            left = down.max(across) * side
            width = side.min(n - left)
            height = (down == across).choose(width, side // 2)
            a = product[_A + _DATA] + top * product[_A + _ROW_STEP] * size
            b = product[_B + _DATA] + left * product[_B + _COLUMN_STEP] * size
            c = product[_C] + (top * n + left) * size
            with f.when(down == across):
                shape = [word.narrow() for word in (product[_A + _ORDER], width, product[_K])]
                operands = one, a, product[_A + _LEADING].narrow(), zero, c, n.narrow()
                syrk(f, I32(_ROW_MAJOR), I32(_UPPER), *shape, *operands)
            with f.when(down != across):
                f.call("multiply_tile", product, height, width, a, b, c)
            f.call("mirror", product, top, top + height, left, left + width)

    module.define(mirror)
    module.define(multiply_squares)
