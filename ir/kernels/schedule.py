"""The steps of a schedule. Each names loops of its kernel, and changes no bit of any result."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TypeAlias


@dataclass(frozen=True)
class Reorder:
    """Interchange: perfectly nested loops get this order, outermost first."""

    loops: tuple[str, ...]


@dataclass(frozen=True)
class Tile:
    """Perfectly nested loops run in tiles. `sizes` has the iterations of each in one tile."""

    sizes: dict[str, int]


@dataclass(frozen=True)
class Jam:
    """Unroll-and-jam: `factor` iterations of a loop share each run of the loops inside it."""

    loop: str
    factor: int


@dataclass(frozen=True)
class Transpose:
    """What a loop reads down columns is first copied to a temporary, where it reads along rows."""

    loop: str


@dataclass(frozen=True)
class Wavefront:
    """Iterations of a loop run side by side in vector lanes, through the one loop inside it.

    Each lane trails the one before by `skew` steps. With a `tile` of so many rows and steps,
    threads share each diagonal of tiles.
    """

    loop: str
    skew: int
    lanes: int = 8
    tile: tuple[int, int] | None = None


@dataclass(frozen=True)
class Fuse:
    """The kernel's nests advance together, a few rows at a time, each trailing those that it needs.

    Of a temporary array, only the rows that are still needed are kept.
    """


@dataclass(frozen=True)
class TimeTile:
    """As `Fuse`, for the nests in up to `steps` iterations of a loop."""

    loop: str
    steps: int


Step: TypeAlias = Reorder | Tile | Jam | Transpose | Wavefront | Fuse | TimeTile
