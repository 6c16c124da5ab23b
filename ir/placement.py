"""Where an array lives and when it is computed, unless on the heap and at once. `fuse` decides."""

from __future__ import annotations

from dataclasses import dataclass
from enum import StrEnum
from typing import TypeAlias


class Placement(StrEnum):
    STACK = "stack"  # it is small, and never leaves the function
    REGISTERS = "registers"  # one scalar per element: it is tiny, and never written
    INLINE = "inline"  # computed where an element is read
    RUNNING = "running"  # a scan that takes one step in each iteration of its user's serial loop
    SNAPSHOT = "snapshot"  # a view that is copied, as the assignment that reads it may overwrite it


@dataclass(frozen=True)
class Row:
    """Computed once per value of its first `axes` indices, into a scratch row."""

    axes: int

    def __str__(self) -> str:
        return f"row:{self.axes}"


@dataclass(frozen=True)
class Window:
    """Computed row by row just ahead of its user, which needs only the latest `rows`."""

    rows: int

    def __str__(self) -> str:
        return f"window:{self.rows}"


@dataclass(frozen=True)
class Sweep:
    """Stored, but computed in one outer loop with the other nodes of its block that have `number`.

    That loop runs at the last of them.
    """

    number: int

    def __str__(self) -> str:
        return f"sweep:{self.number}"


AnyPlacement: TypeAlias = Placement | Row | Window | Sweep
_NUMBERED: dict[str, type[Row | Window | Sweep]] = {"row": Row, "window": Window, "sweep": Sweep}


def parse_placement(text: str) -> AnyPlacement:
    """The inverse of `str`. Raises ValueError."""
    name, _, number = text.partition(":")
    return _NUMBERED[name](int(number)) if name in _NUMBERED else Placement(text)
