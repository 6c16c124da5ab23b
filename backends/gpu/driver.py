"""What a driver layer does for a device. Work runs in the order in which it is asked for."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol


class Matrix(NamedTuple):
    """A stack of them, in bytes."""

    buffer: Any
    offset: int
    batch_step: int
    row_step: int
    column_step: int


class Matrices(NamedTuple):
    size: int  # of a real number
    extents: tuple[int, ...]  # the batch, the rows, the terms and the columns
    left: Matrix
    right: Matrix
    result: Matrix


class Driver(Protocol):
    """A method raises `MemoryError` if the device is full, and otherwise `DeviceError`."""

    name: str  # of the device, for people
    identity: str  # all that a binary depends on, besides its source
    has_float64: bool

    def compile(self, source: str) -> bytes: ...
    def load(self, binary: bytes, names: Sequence[str]) -> list[Any]: ...
    def allocate(self, size: int) -> Any: ...
    def free(self, buffer: Any) -> None: ...
    def upload(self, buffer: Any, offset: int, address: int, size: int) -> None: ...
    def download(self, buffer: Any, offset: int, address: int, size: int) -> None: ...
    def copy(self, target: Any, source: Any, size: int) -> None: ...
    def clear(self, buffer: Any, size: int) -> None: ...
    def wait(self) -> None: ...
    def launch(
        self, kernel: Any, groups: int, group_size: int, buffers: Sequence[Any], words: bytes
    ) -> None: ...
    def multiply(self, matrices: Matrices) -> bool:
        """Whether a library of the device's has done it. If not, our own kernel does."""
