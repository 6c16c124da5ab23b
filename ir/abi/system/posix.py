"""Libraries and folders on Linux and macOS. `windows.py` has the same names."""

import contextlib
import ctypes
import functools
import mmap
import os
import sys
from collections.abc import Iterator

RENAMED: dict[str, str] = {}


def processor() -> str:
    return os.uname().machine


def can_run_new_code() -> bool:
    """SELinux, for one, can forbid it."""
    try:
        mmap.mmap(-1, 1, mmap.MAP_PRIVATE, mmap.PROT_READ | mmap.PROT_EXEC).close()
    except OSError:
        return False
    return True


@functools.cache
def c_libraries() -> list[ctypes.CDLL]:
    found = [ctypes.CDLL(None)]
    with contextlib.suppress(OSError):
        found.append(ctypes.CDLL("libgcc_s.so.1"))  # for `__umodti3` and its like
    return found


def with_dependencies(path: str) -> list[ctypes.CDLL]:
    """Where to look for what a library exports or calls. `dlsym` searches its dependencies."""
    return [ctypes.CDLL(path)]


def cache_home() -> str:
    default = "~/Library/Caches" if sys.platform == "darwin" else "~/.cache"
    return os.environ.get("XDG_CACHE_HOME") or default


def user() -> str:
    return str(os.geteuid())


def changed_at(status: os.stat_result) -> int:
    """No tool can set this time back."""
    return status.st_ctime_ns


@contextlib.contextmanager
def private_folder(path: str) -> Iterator[tuple[int | None, str]]:
    """Raises unless only this user can reach into it. Yields a `dir_fd`, and its path from there.

    Both lead to the folder that was checked, whatever is renamed meanwhile.
    """
    folder = os.open(path, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
    try:
        status = os.fstat(folder)
        if status.st_uid != os.geteuid() or status.st_mode & 0o077:
            raise PermissionError("the cache is not private")
        yield folder, ""
    finally:
        os.close(folder)
