"""Memory that other ranks may read without this one's taking part."""

from __future__ import annotations

import weakref
from collections.abc import Sequence
from typing import Any

import numpy as np


class Window:
    """All the ranks make it together, with the same size, and close it together."""

    def __init__(self, mpi: Any, ranks: Any, size: int) -> None:
        self.memory = np.empty(size, np.uint8)
        self.users: weakref.WeakSet[Any] = weakref.WeakSet()
        self._window = mpi.Win.Create(self.memory, comm=ranks)
        self._window.Lock_all(mpi.MODE_NOCHECK)

    def publish(self) -> None:
        """Ahead of the collective after which others may read what this rank has stored."""
        self._window.Sync()

    def read(self, rank: int, start: int, targets: Sequence[Any]) -> None:
        """Fill arrays of bytes, one after the other."""
        for target in targets:
            self._window.Get(target, rank, start)
            start += len(target)
        self._window.Flush(rank)

    def close(self) -> None:
        self._window.Unlock_all()
        self._window.Free()
