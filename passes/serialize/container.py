"""The bytes of an `.anf` file: a prefix, a JSON header, and the arrays."""

from __future__ import annotations

import contextlib
import errno
import json
import math
import os
import struct
import zlib
from collections.abc import Iterable, Iterator
from typing import Any, BinaryIO

import numpy as np

from anfjit.ir.errors import FormatError

MAGIC, VERSION = b"\x89ANF\r\n\x1a\n", 1
# The magic, the version, the header's checksum and length, and the length of all the arrays.
_PREFIX = struct.Struct("<8sIIQQ")
_ALIGNMENT = 64
_CHUNK = 1 << 16  # elements


def padded(size: int) -> int:
    return size + -size % _ALIGNMENT


def pieces(array: np.ndarray[Any, Any]) -> Iterator[Any]:
    """The elements in C order, with no copy of the whole."""
    flags: Any = ["external_loop", "buffered", "zerosize_ok"]
    little = array.dtype.newbyteorder("<")
    for piece in np.nditer(array, flags, None, little, order="C", buffersize=_CHUNK):
        yield np.ascontiguousarray(piece).view(np.uint8)


def checksum(array: np.ndarray[Any, Any]) -> int:
    value = 0
    for piece in pieces(array):
        value = zlib.crc32(piece, value)
    return value


@contextlib.contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """Readers find the old file or the whole of the new one, whatever happens."""
    target = os.path.realpath(path)
    if os.path.exists(target) and not os.path.isfile(target):
        raise OSError(errno.EINVAL, "Not a regular file", os.fspath(path))
    draft = os.path.join(os.path.dirname(target), f".anfjit-{os.urandom(6).hex()}")
    try:
        with open(draft, "xb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        with contextlib.suppress(FileNotFoundError):
            os.chmod(draft, os.stat(target).st_mode & 0o777)
        os.replace(draft, target)
    except OSError as error:
        raise type(error)(error.errno, error.strerror, os.fspath(path)) from None
    finally:
        with contextlib.suppress(OSError):
            os.unlink(draft)


def write(
    path: str | os.PathLike[str], header: Any, arrays: Iterable[np.ndarray[Any, Any]]
) -> None:
    text = json.dumps(header, indent=1).encode()
    text = text.ljust(padded(_PREFIX.size + len(text)) - _PREFIX.size)
    arrays = list(arrays)
    total = sum(padded(array.nbytes) for array in arrays)
    with replacing(path) as file:
        file.write(_PREFIX.pack(MAGIC, VERSION, zlib.crc32(text), len(text), total) + text)
        for array in arrays:
            for piece in pieces(array):
                file.write(piece)
            file.write(bytes(padded(array.nbytes) - array.nbytes))


class Reader:
    """It allocates no more than the file is long."""

    def __init__(self, file: BinaryIO) -> None:
        prefix, size = file.read(_PREFIX.size), os.fstat(file.fileno()).st_size
        if not prefix or not MAGIC.startswith(prefix[: len(MAGIC)]):
            raise FormatError("it is not a saved anfjit graph" if prefix else "it is empty")
        if len(prefix) < _PREFIX.size:
            raise FormatError(f"it is cut short, after {size} bytes")
        _, version, expected, length, self._room = _PREFIX.unpack(prefix)
        if version != VERSION:
            advice = "upgrade anfjit" if version > VERSION else "there is no such version"
            raise FormatError(f"it is version {version}, but anfjit reads {VERSION}; {advice}")
        self._file, self._start = file, _PREFIX.size + length
        if size != (whole := self._start + self._room):
            problem = "cut short" if size < whole else "damaged"
            raise FormatError(f"it is {problem}: it has {size:,} bytes, and should have {whole:,}")
        if zlib.crc32(text := file.read(length)) != expected:
            raise FormatError("it is damaged: the header's checksum is wrong")
        self.header = json.loads(text)

    def array(self, name: str, dtype: Any, shape: Any, offset: int, expected: int) -> Any:
        if not all(type(n) is int and n >= 0 for n in (*shape, offset)):
            raise FormatError(f"it is damaged: `{name}` has no valid shape")
        self._room -= math.prod(shape) * dtype.itemsize
        if self._room < 0:
            raise FormatError(f"it is damaged: `{name}` is larger than the file")
        array = np.empty(shape, dtype.newbyteorder("<"))
        raw: Any = array.reshape(-1).view(np.uint8)
        self._file.seek(self._start + min(offset, os.fstat(self._file.fileno()).st_size))
        if self._file.readinto(raw) != raw.size or zlib.crc32(raw) != expected:  # type: ignore[attr-defined]
            raise FormatError(f"it is damaged: the checksum of `{name}` is wrong")
        return array.astype(dtype, copy=False)
