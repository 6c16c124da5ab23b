"""Memory that other ranks may read while this one does something else."""

from __future__ import annotations

import itertools
import threading
import weakref
from collections.abc import Sequence
from typing import Any

import numpy as np

_PAUSE = 0.005  # seconds between two looks for a reader
_READING, _DONE = 1, 2  # tags


class Window:
    def __init__(self, mpi: Any, ranks: Any, size: int) -> None:
        self.memory = np.empty(size, np.uint8)
        self.users: weakref.WeakSet[Any] = weakref.WeakSet()
        self.handle = mpi.Win.Create(self.memory, comm=ranks)
        self.handle.Lock_all(mpi.MODE_NOCHECK)

    def close(self) -> None:
        self.handle.Unlock_all()
        self.handle.Free()


class Windows:
    """All the ranks open a window together, with the same size, and close it together.

    MPICH answers a read only while its target is inside MPI. So a thread looks in now and then, and
    stays for as long as a reader has said that it is at work.
    """

    def __init__(self, mpi: Any, ranks: Any) -> None:
        self._mpi, self._ranks = mpi, ranks.Dup()
        self.open: list[Window] = []
        self._is_closing = threading.Event()
        self._server = threading.Thread(target=self._serve, name="anfjit shards", daemon=True)
        self._has_server = mpi.Query_thread() == mpi.THREAD_MULTIPLE
        if self._has_server:
            self._server.start()

    def add(self, size: int) -> Window:
        """Closing takes all the ranks, so first close the windows that none uses any more."""
        is_used = np.array([bool(window.users) for window in self.open], np.int64)
        self._ranks.Allreduce(self._mpi.IN_PLACE, is_used)
        for window in list(itertools.compress(self.open, is_used == 0)):
            self.open.remove(window)
            window.close()
        self.open.append(Window(self._mpi, self._ranks, size))
        return self.open[-1]

    def publish(self) -> None:
        """Ahead of the collective after which others may read what this rank has stored."""
        for window in self.open:
            window.handle.Sync()

    def read(self, window: Window, start: int, targets: Sequence[Sequence[Any]]) -> None:
        """Each rank's bytes from `start` on fill its arrays, one after the other."""
        self._tell_all(_READING)
        try:
            for rank, own in enumerate(targets):
                for offset, target in zip(itertools.accumulate(map(len, own), initial=start), own):
                    window.handle.Get(target, rank, offset)
        finally:
            window.handle.Flush_all()
            self._tell_all(_DONE)

    def close(self) -> None:
        self._is_closing.set()
        if self._has_server:
            self._server.join()
        while self.open:
            self.open.pop().close()

    def _tell_all(self, tag: int) -> None:
        for rank in range(self._ranks.size) if self._has_server else ():
            if rank != self._ranks.rank:
                self._ranks.Send(b"", rank, tag)

    def _serve(self) -> None:
        readers, status = 0, self._mpi.Status()
        while True:
            if message := self._ranks.Improbe(status=status):
                message.Recv(bytearray())
                readers += 1 if status.tag == _READING else -1
            elif not readers and self._is_closing.wait(_PAUSE):
                return
