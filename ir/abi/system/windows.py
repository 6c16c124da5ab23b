"""Libraries and folders on Windows. `posix.py` has the same names."""

import contextlib
import ctypes
import functools
import os
import re
import stat
import sys
from collections.abc import Iterator
from ctypes import byref, c_void_p
from typing import Any

assert sys.platform == "win32"

# Each takes the arguments of the routine that it serves as, or the first of them.
RENAMED = {
    "pthread_mutex_init": "InitializeSRWLock",
    "pthread_mutex_lock": "AcquireSRWLockExclusive",
    "pthread_mutex_unlock": "ReleaseSRWLockExclusive",
    "pthread_cond_init": "InitializeConditionVariable",
    "pthread_cond_signal": "WakeConditionVariable",
    "pthread_getspecific": "TlsGetValue",
    "pthread_setspecific": "TlsSetValue",
    "pthread_key_delete": "TlsFree",
    "sched_yield": "SwitchToThread",
    "hypotf": "_hypotf",
    "roundeven": "rint",
    "roundevenf": "rintf",
}

_KERNEL, _SECURITY = ctypes.WinDLL("kernel32"), ctypes.WinDLL("advapi32")
# Offsets in a PE image: of its header, of the imports in that, and of the name in an import.
_HEADER, _IMPORTS, _NAME, _IMPORT_BYTES = 0x3C, 0x90, 12, 20
_READ_CONTROL, _LIST_DIRECTORY, _SHARE_ALL_BUT_DELETE, _OPEN_EXISTING = 0x20000, 1, 3, 3
_THE_FOLDER_ITSELF = 0x02200000  # backup semantics, and no following of a link
_FILE_OBJECT, _OWNER, _ACCESS_LIST, _TOKEN_USER, _OWN_TOKEN = 1, 1, 4, 1, -4
_TRUSTED = {"SY", "BA", "OW", "CO"}  # the system, administrators, and two names for the owner


def processor() -> str:
    """That which Python was built for, and which an Arm machine may be emulating."""
    found = re.search(r"64 bit \((\w+)\)", sys.version)
    return found[1] if found else "an unknown processor"


def can_run_new_code() -> bool:
    dynamic_code_policy, prohibits = 2, ctypes.c_uint32()
    _KERNEL.GetProcessMitigationPolicy(
        c_void_p(-1), dynamic_code_policy, byref(prohibits), ctypes.c_size_t(4)
    )
    return not prohibits.value & 1


@functools.cache
def c_libraries() -> list[ctypes.CDLL]:
    """By name, since other modules in the process have a `malloc` and a `pow` of their own."""
    return [ctypes.pythonapi, *map(ctypes.CDLL, ("ucrtbase", "kernel32", "bcrypt", "ntdll"))]


def with_dependencies(path: str) -> list[ctypes.CDLL]:
    """Where to look for what a library exports or calls: it, and the DLLs that it imports."""
    found = [ctypes.CDLL(path)]
    image = found[0]._handle

    def word(offset: int) -> int:
        return ctypes.c_uint32.from_address(image + offset).value

    entry = word(word(_HEADER) + _IMPORTS)
    while entry and (name := word(entry + _NAME)):
        found.append(ctypes.CDLL(ctypes.string_at(image + name).decode()))
        entry += _IMPORT_BYTES
    return found


def cache_home() -> str:
    return os.environ.get("LOCALAPPDATA") or "~/AppData/Local"


@functools.cache
def user() -> str:
    """The security identifier, as Windows spells it in an access list."""
    token, size = (c_void_p * 16)(), ctypes.c_uint32()
    query = _SECURITY.GetTokenInformation
    _require(query(c_void_p(_OWN_TOKEN), _TOKEN_USER, token, ctypes.sizeof(token), byref(size)))
    descriptor = (c_void_p * 8)()
    _require(_SECURITY.InitializeSecurityDescriptor(descriptor, 1))
    _require(_SECURITY.SetSecurityDescriptorOwner(descriptor, c_void_p(token[0]), 0))
    return _as_text(descriptor, _OWNER).removeprefix("O:")


def changed_at(status: os.stat_result) -> int:
    """`st_ctime` is the time of creation here."""
    return max(status.st_ctime_ns, status.st_mtime_ns)


@contextlib.contextmanager
def private_folder(path: str) -> Iterator[tuple[int | None, str]]:
    """Raises unless only this user can reach into it. Yields a `dir_fd`, and its path from there.

    Windows has no `dir_fd`, but while the folder is open nobody can rename it or its parents.
    """
    import _winapi

    access = _READ_CONTROL | _LIST_DIRECTORY
    folder = _winapi.CreateFile(
        path, access, _SHARE_ALL_BUT_DELETE, 0, _OPEN_EXISTING, _THE_FOLDER_ITSELF, 0
    )
    try:
        is_link = os.lstat(path).st_file_attributes & stat.FILE_ATTRIBUTE_REPARSE_POINT
        if is_link or not _with_access(folder) <= _TRUSTED | {user()}:
            raise PermissionError("the cache is not private")
        yield None, path
    finally:
        _winapi.CloseHandle(folder)


def _with_access(file: int) -> set[str]:
    """Its owner, and all who are granted anything. With no access list, that is everyone."""
    descriptor, parts = c_void_p(), _OWNER | _ACCESS_LIST
    query = _SECURITY.GetSecurityInfo
    _require(not query(c_void_p(file), _FILE_OBJECT, parts, *[None] * 4, byref(descriptor)))
    try:
        owner, _, entries = _as_text(descriptor, parts).removeprefix("O:").partition("D:")
    finally:
        _KERNEL.LocalFree(descriptor)
    listed = re.findall(r"\((\w+);(?:[^;]*;){4}([^;)]+)", entries) or [("A", "WD")]
    return {owner, *(who for kind, who in listed if kind != "D")}


def _as_text(descriptor: Any, parts: int) -> str:
    text, convert = ctypes.c_wchar_p(), "ConvertSecurityDescriptorToStringSecurityDescriptorW"
    _require(_SECURITY[convert](descriptor, 1, parts, byref(text), None))
    try:
        return text.value or ""
    finally:
        _KERNEL.LocalFree(text)


def _require(has_succeeded: Any) -> None:
    if not has_succeeded:
        raise PermissionError("Windows does not say who may reach into the cache")
