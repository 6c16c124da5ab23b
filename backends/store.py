"""The disk cache's folder: checked blobs under keys, for this user and this build of anfjit.

What is read from here is run as machine code. So the folder is used only while nobody else can
reach into it, and every file is opened through the handle on which that was checked.
"""

from __future__ import annotations

import contextlib
import functools
import hashlib
import os
import sys
import time
from collections.abc import Iterator
from contextvars import ContextVar
from typing import IO, NamedTuple

import numpy as np

import anfjit.ir
from anfjit.ir.abi.system import host

FORMAT = 1
MAX_BYTES = 256 << 20
_SHARDS = 16  # by a key's first digit, so that a write looks at the sizes of few files
_BLOCK = 4096  # the least that a file takes
_CHECKSUM_BYTES = 32

_IMPORTED_AT = time.time_ns()
_is_on = ContextVar("is_on", default=True)


class _Folder(NamedTuple):
    """As `private_folder` gives it."""

    descriptor: int | None
    path: str

    def _at(self, name: str) -> str:
        return os.path.join(self.path, name)

    def names(self) -> list[str]:
        return os.listdir(self.path or self.descriptor)

    def open(self, name: str, mode: str) -> IO[bytes]:
        opener = functools.partial(os.open, mode=0o600, dir_fd=self.descriptor)
        return open(self._at(name), mode, opener=opener)

    def status(self, name: str) -> os.stat_result:
        return os.stat(self._at(name), dir_fd=self.descriptor)

    def touch(self, name: str) -> None:
        os.utime(self._at(name), dir_fd=self.descriptor)

    def rename(self, old: str, new: str) -> None:
        here = self.descriptor
        os.replace(self._at(old), self._at(new), src_dir_fd=here, dst_dir_fd=here)

    def remove(self, name: str) -> None:
        os.unlink(self._at(name), dir_fd=self.descriptor)


@contextlib.contextmanager
def switched(on: bool) -> Iterator[None]:
    token = _is_on.set(on)
    try:
        yield
    finally:
        _is_on.reset(token)


def key(*parts: object) -> str:
    """The key of plain data, whose `repr` says all about it."""
    return hashlib.sha256(ascii((_build(), parts)).encode()).hexdigest()


def read(name: str) -> bytes | None:
    """None if there is no such entry, or it is damaged."""
    with contextlib.suppress(OSError), _folder(create=False) as folder:
        with folder.open(name, "rb") as file:
            checksum, blob = file.read(_CHECKSUM_BYTES), file.read(MAX_BYTES // _SHARDS)
        if checksum == _checksum(name, blob):
            with contextlib.suppress(OSError):
                folder.touch(name)  # what goes first is what was used longest ago
            return blob
    return None


def can_write() -> bool:
    with contextlib.suppress(OSError), _folder(create=True):
        return True
    return False


def write(name: str, blob: bytes) -> None:
    """Readers see the whole entry or none of it. A failure only loses the entry."""
    draft = f"{name}.{os.urandom(8).hex()}"
    with contextlib.suppress(OSError), _folder(create=True) as folder:
        if _sources() != _first_sources():
            return  # the code may be that of neither version
        try:
            with folder.open(draft, "xb") as file:
                file.write(_checksum(name, blob) + blob)
            folder.rename(draft, name)
        except BaseException:
            folder.remove(draft)
            raise
        _trim(folder, name[0])


def sizes() -> dict[str, int]:
    """Of the entries, by key. Raises `OSError` if the folder is there but is not private."""
    found = {}
    with contextlib.suppress(FileNotFoundError, NotADirectoryError), _folder(False) as folder:
        for name in folder.names():
            with contextlib.suppress(FileNotFoundError):
                found[name] = folder.status(name).st_size
    return found


def clear() -> int:
    """Returns how many entries there were."""
    for name in (names := sizes()):
        with contextlib.suppress(FileNotFoundError), _folder(create=False) as folder:
            folder.remove(name)
    return len(names)


def location() -> str:
    """A folder of its own, since `ANFJIT_CACHE_DIR` may name one that holds other things."""
    if not (root := os.environ.get("ANFJIT_CACHE_DIR")):
        root = os.path.join(host.cache_home(), "anfjit")
    if (root := os.path.expanduser(root)).startswith("~"):
        raise FileNotFoundError("the user has no home folder")
    return os.path.join(root, f"v{FORMAT}-user{host.user()}")


@contextlib.contextmanager
def _folder(create: bool) -> Iterator[_Folder]:
    if not _is_on.get() or _build() is None:
        raise PermissionError("the cache is off")
    path = location()
    if create and not os.path.isdir(path):
        os.makedirs(os.path.dirname(path), 0o700, exist_ok=True)
        os.makedirs(path, 0o700, exist_ok=True)
    with host.private_folder(path) as held:
        yield _Folder(*held)


def _checksum(name: str, blob: bytes) -> bytes:
    return hashlib.sha256(name.encode() + blob).digest()


def _trim(folder: _Folder, shard: str) -> None:
    files = []
    for name in folder.names():
        if name.startswith(shard):
            with contextlib.suppress(FileNotFoundError):  # another process may be trimming too
                status = folder.status(name)
                files.append((status.st_mtime_ns, max(status.st_size, _BLOCK), name))
    room = MAX_BYTES // _SHARDS
    for _, size, name in sorted(files, reverse=True):
        if (room := room - size) < 0:
            with contextlib.suppress(FileNotFoundError):
                folder.remove(name)


@functools.cache
def _build() -> str | None:
    """What every entry depends on. None if anfjit's files may not be those that were imported."""
    import llvmlite

    files = _first_sources()
    if not files or any(changed > _IMPORTED_AT for _, changed, _ in files):
        return None
    numpy = np.__version__, np.__file__  # two builds of one version may export other routines
    versions = FORMAT, sys.version, sys.flags.optimize, numpy, llvmlite.__version__
    return hashlib.sha256(ascii((versions, files)).encode()).hexdigest()


def _sources() -> list[tuple[str, int, int]]:
    """Each of anfjit's files, with the time of its last change."""
    package = os.path.dirname(os.path.dirname(anfjit.ir.__file__))
    layers = ("backends", "configs", "ir", "passes", "pipeline")
    # In a checkout the front end is a folder beside the others, and in a wheel it is their parent.
    front = os.path.dirname(sys.modules["anfjit"].__file__ or "")
    folders = [front] if front == package else [front, *(os.path.join(package, x) for x in layers)]
    found = []
    try:
        for folder in folders:
            for entry in list(os.scandir(folder)):
                if entry.name.endswith((".py", ".yaml")):
                    status = entry.stat()
                    found.append((entry.path, host.changed_at(status), status.st_size))
                elif entry.name != "__pycache__" and entry.is_dir():
                    folders.append(entry.path)
    except OSError:
        return []
    return sorted(found)


_first_sources = functools.cache(_sources)
