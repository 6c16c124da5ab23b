"""Kernels: loop nests on typed buffers, each with a schedule that says how to run it."""

from anfjit.ir.kernels.kernel import Kernel
from anfjit.ir.kernels.schedule import Fuse, Jam, Reorder, Tile, TimeTile, Transpose, Wavefront

__all__ = ["Fuse", "Jam", "Kernel", "Reorder", "Tile", "TimeTile", "Transpose", "Wavefront"]
