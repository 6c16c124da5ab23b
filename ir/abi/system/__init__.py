"""What depends on the operating system. Its generated half is `backends/native/runtime/systems`.

Compiled code is written against the C library of Linux. Each other system says here which of those
routines it has under another name, and for which the runtime has a *stand-in*.
"""

from __future__ import annotations

import ctypes
import functools
import os
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

# Systems differ in how these take complex numbers, and NumPy avoids some systems' own.
COMPLEX_ROUTINES = tuple(
    f"c{name}{suffix}"
    for name in ("pow", "asin", "acos", "atan", "asinh", "acosh", "atanh")
    for suffix in ("", "f")
)
WINDOWS_STAND_INS = "pthread_self", "pthread_cond_wait", "pthread_key_create", "getentropy"
STRING_STAND_INS = "memmem", "wmemcmp"  # Windows lacks one, and its `wchar_t` has 16 bits


@dataclass(frozen=True)
class System:
    name: str
    in_triple: str  # what LLVM calls it
    processors: tuple[str, ...]
    stand_ins: frozenset[str] = frozenset()
    divides_128_bits: bool = False  # whether a library has the helper that LLVM calls for that
    # JITLink places a module's sections together, which the small code model relies on. llvmlite
    # has only RuntimeDyld on Windows, which may scatter them, and is dependable only with ELF.
    has_jit_link: bool = True


LINUX = System("linux", "linux", ("x86_64", "aarch64"), divides_128_bits=True)
MACOS = System("macos", "apple", ("arm64",), frozenset(["clock_gettime", *COMPLEX_ROUTINES]))
WINDOWS = System(
    "windows",
    "windows",
    ("AMD64",),
    frozenset(["clock_gettime", *COMPLEX_ROUTINES, *WINDOWS_STAND_INS, *STRING_STAND_INS]),
    has_jit_link=False,
)
_BY_PLATFORM = {"linux": LINUX, "darwin": MACOS, "win32": WINDOWS}

if sys.platform == "win32":
    from anfjit.ir.abi.system import windows as host
else:
    from anfjit.ir.abi.system import posix as host


def of_triple(triple: str) -> System:
    return next(known for known in _BY_PLATFORM.values() if known.in_triple in triple)


def why_unknown() -> str | None:
    """None on a system and a processor that anfjit writes code for."""
    known, processor = _BY_PLATFORM.get(sys.platform), host.processor()
    if known is None or processor not in known.processors:
        return f"anfjit writes no code for {sys.platform} on {processor}"
    return None if host.can_run_new_code() else "the system forbids this process to run new code"


@functools.cache
def c_routine(name: str) -> int | None:
    """The address of a symbol of CPython's, of the C library or of the system's own."""
    found = exported(host.c_libraries(), host.RENAMED.get(name, name))
    return found and ctypes.cast(found, ctypes.c_void_p).value


def exported(libraries: Sequence[ctypes.CDLL], *spellings: str) -> Any:
    """A new `ctypes` function for the first spelling that some library has, or None."""
    found = (own[name] for name in spellings for own in libraries if hasattr(own, name))
    return next(found, None)


def trim_heap() -> None:
    """glibc keeps what is freed below the top of its heap, unless it is asked to hand it back."""
    if trim := exported(host.c_libraries(), "malloc_trim"):
        trim(ctypes.c_size_t(0))


def shared_libraries(folder: Path, name: str) -> list[Path]:
    return sorted(x for x in folder.glob(f"*{name}*") if x.suffix in (".so", ".dylib", ".dll"))


def numpy_lapack_spellings(name: str) -> tuple[str, ...]:
    """Of a routine such as `dgeev`, in the LAPACK that a build of NumPy may be linked to.

    Wheels bring an OpenBLAS with 64-bit integers, or use Apple's Accelerate in that form.
    """
    return f"scipy_{name}_64_", f"{name}_64_", f"{name}$NEWLAPACK$ILP64", f"{name}_"


def at_fork(**hooks: Callable[[], Any]) -> None:
    if sys.platform != "win32":
        os.register_at_fork(**hooks)
