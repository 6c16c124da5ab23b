"""Matrix products by cuBLAS, which holds its matrices column by column."""

from __future__ import annotations

import ctypes

from cuda.pathfinder import load_nvidia_dynamic_lib

from anfjit.backends.gpu.driver import Matrices, Matrix
from anfjit.ir.errors import DeviceError

_PLAIN, _TRANSPOSED = 0, 1
_ALLOC_FAILED = 3
_LARGEST = 2**31 - 1


def layout(matrix: Matrix, rows: int, columns: int, size: int) -> tuple[int, int] | None:
    """How cuBLAS can read the matrix's transpose in place: an operation and a leading dimension."""
    ways = (
        (_PLAIN, columns, matrix.column_step, rows, matrix.row_step),
        (_TRANSPOSED, rows, matrix.row_step, columns, matrix.column_step),
    )
    for operation, length, step, lines, pitch in ways:
        pitch = pitch if lines > 1 else length * size
        if (length == 1 or step == size) and pitch % size == 0:
            if length <= pitch // size <= _LARGEST:
                return operation, pitch // size
    return None


def arguments(matrices: Matrices) -> tuple[int, ...] | None:
    """Those of `gemmStridedBatched`, less its handle and its two factors.

    It computes the transposed result, as the product of the transposed operands in turn.
    """
    size, (batch, rows, terms, columns) = matrices.size, matrices.extents
    shapes = (terms, columns), (rows, terms), (rows, columns)
    operands = matrices.right, matrices.left, matrices.result
    layouts = [layout(x, *shape, size) for x, shape in zip(operands, shapes, strict=True)]
    found = [own for own in layouts if own is not None]
    is_plain = all(x.batch_step >= 0 and x.batch_step % size == 0 for x in operands)
    fits = all(0 < extent <= _LARGEST for extent in matrices.extents)
    if len(found) < len(operands) or found[2][0] != _PLAIN or not (is_plain and fits):
        return None
    places = [
        (x.buffer + x.offset, pitch, x.batch_step // size)
        for x, (_, pitch) in zip(operands, found, strict=True)
    ]
    return found[0][0], found[1][0], columns, rows, terms, *places[0], *places[1], *places[2], batch


class Blas:
    """It belongs to the context that is current when it is made."""

    def __init__(self) -> None:
        try:
            self.library = ctypes.CDLL(load_nvidia_dynamic_lib("cublas").abs_path)
        except (RuntimeError, OSError) as error:
            raise DeviceError(f'`cuda` needs cuBLAS: pip install ".[cuda]" ({error})') from None
        self.handle = ctypes.c_void_p()
        _check(self.library.cublasCreate_v2(ctypes.byref(self.handle)))
        number, pointer = ctypes.c_int, ctypes.c_void_p
        matrix = pointer, number, ctypes.c_longlong
        self.routines = {
            4: (self.library.cublasSgemmStridedBatched, ctypes.c_float),
            8: (self.library.cublasDgemmStridedBatched, ctypes.c_double),
        }
        for routine, _ in self.routines.values():
            routine.argtypes = (
                pointer,
                *[number] * 5,
                pointer,
                *matrix * 2,
                pointer,
                *matrix,
                number,
            )

    def multiply(self, matrices: Matrices) -> bool:
        """False if their strides do not suit it."""
        if (given := arguments(matrices)) is None:
            return False
        routine, real = self.routines[matrices.size]
        one, zero = ctypes.byref(real(1)), ctypes.byref(real(0))
        _check(routine(self.handle, *given[:5], one, *given[5:11], zero, *given[11:]))
        return True


def _check(status: int) -> None:
    if status == _ALLOC_FAILED:
        raise MemoryError("the device's memory is full")
    if status:
        raise DeviceError(f"cuBLAS has failed with status {status}")
