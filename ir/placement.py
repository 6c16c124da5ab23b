"""Where an array lives, if not on the heap. The `fuse` pass decides."""

from __future__ import annotations

from dataclasses import dataclass
from enum import StrEnum


class Placement(StrEnum):
    STACK = "stack"  # it is small, and never leaves the function
    REGISTERS = "registers"  # one scalar per element: it is tiny, and never written
    INLINE = "inline"  # computed where an element is read
    SNAPSHOT = "snapshot"  # a view that is copied, as the assignment that reads it may overwrite it


@dataclass(frozen=True)
class Row:
    """Computed once per value of its first `axes` indices, into a scratch row."""

    axes: int

    def __str__(self) -> str:
        return f"row:{self.axes}"


def parse_placement(text: str) -> Placement | Row:
    """The inverse of `str`. Raises ValueError."""
    return Row(int(text.removeprefix("row:"))) if text.startswith("row:") else Placement(text)
