"""Finds the C routines that compiled code calls by name: OpenBLAS's, and some of NumPy's."""

import ctypes
import functools
import importlib
import importlib.util
import os
import re
import sys
from pathlib import Path
from typing import Any

from anfjit.ir.abi import sorts, system, ufuncs
from anfjit.ir.errors import CompileError

OPENBLAS_PREFIX, SAMPLER_PREFIX, FOURIER_PREFIX = "scipy_", "random_", "pocketfft_"
# The C library's own `pow`, under a name that LLVM does not know and so cannot simplify.
LIBM_PREFIX = "libm_"
LIBM_ROUTINES = {
    LIBM_PREFIX + name for name in ("acos", "cos", "exp", "log", "log1p", "pow", "sin")
}
SCIPY_OWN = "own_"  # after the first of those, for a routine of the LAPACK or BLAS that SciPy uses
# After the name of a routine of the LAPACK that NumPy uses. Its integers may have 32 bits or 64.
NUMPY_OWN = "_64"
# OpenBLAS's extents and strides are C `int`s.
MAX_EXTENT = 2**31 - 1
LARGE_MATRIX = 320  # rows, from which a factorisation gets threads


def routine(name: str) -> Any:
    """A `ctypes` function of the caller's own, or None if no library has that name."""
    if name.startswith(OPENBLAS_PREFIX + SCIPY_OWN):
        return _scipy_routine(name.split("_")[2])
    if name.startswith(sorts.PREFIX):
        return sorts.routine(name)
    if name.startswith(FOURIER_PREFIX):
        return _fourier_loop(*name.removeprefix(FOURIER_PREFIX).rsplit("_", 1))
    if name in LIBM_ROUTINES:
        return system.exported(system.host.c_libraries(), name.removeprefix(LIBM_PREFIX))
    if not name.startswith((OPENBLAS_PREFIX, SAMPLER_PREFIX)):
        return None
    if name.startswith(SAMPLER_PREFIX):
        return system.exported(_extension("numpy.random._generator"), name)
    if name.endswith(NUMPY_OWN + "_"):
        spellings = system.numpy_lapack_spellings(name.split("_")[1])
        return system.exported(_extension("numpy.linalg._umath_linalg"), *spellings)
    return system.exported([openblas()], name)


def scipy_module(name: str) -> Any:
    """A part of SciPy, which only the program may import. A saved graph may come before it has."""
    if (module := sys.modules.get(f"scipy.{name}")) is None:
        raise CompileError(f"the graph calls `scipy.{name}`", hint="import that first")
    return module


def _scipy_routine(name: str) -> Any:
    scipy_module("linalg")
    api, capsule = ctypes.pythonapi, ctypes.py_object
    name_of = ctypes.PYFUNCTYPE(ctypes.c_char_p, capsule)(("PyCapsule_GetName", api))
    unwrap = ctypes.PYFUNCTYPE(ctypes.c_void_p, capsule, ctypes.c_char_p)
    for part in ("lapack", "blas"):
        found = importlib.import_module(f"scipy.linalg.cython_{part}").__pyx_capi__.get(name)
        if found is not None:
            address = unwrap(("PyCapsule_GetPointer", api))(found, name_of(found))
            return ctypes.CFUNCTYPE(None)(address)
    return None


def fourier_ufunc(name: str) -> Any:
    try:
        return getattr(importlib.import_module("numpy.fft._pocketfft_umath"), name, None)
    except ImportError:
        return None


def _fourier_loop(name: str, letter: str = "") -> Any:
    """The inner loop of one of NumPy's transforms, for a real dtype's letter. It needs no GIL.

    That of `fft` and `ifft` takes the address of a flag that says whether to go forward.
    """
    ufunc = fourier_ufunc(name)
    factors = [types[1] for types in getattr(ufunc, "types", ())]
    if letter not in factors:
        return None
    fields, position = ufuncs.Fields.from_address(id(ufunc)), factors.index(letter)
    flag = fields.data[position] if fields.data else None
    is_forward = ctypes.c_bool.from_address(flag).value if flag else None
    if is_forward != {"fft": True, "ifft": False}.get(name):
        return None
    return ctypes.CFUNCTYPE(None)(fields.functions[position])


@functools.cache
def _extension(module: str) -> list[ctypes.CDLL]:
    return system.host.with_dependencies(str(importlib.import_module(module).__file__))


@functools.cache
def openblas() -> ctypes.CDLL:
    """A private, single-threaded OpenBLAS."""
    # Importing the package would load the library globally, where it could displace SciPy's copy.
    spec = importlib.util.find_spec("scipy_openblas32")
    folders = spec and spec.submodule_search_locations
    paths = [
        path
        for folder in folders or ()
        for path in system.shared_libraries(Path(folder, "lib"), "scipy_openblas")
    ]
    if not paths:
        raise ImportError("matrix products and solves need the package scipy-openblas32")
    # OpenBLAS reads this once, as it loads, and would otherwise start a thread per core.
    variable = "OPENBLAS_NUM_THREADS"
    os.putenv(variable, "1")
    try:
        return ctypes.CDLL(str(paths[0]), mode=ctypes.RTLD_LOCAL)
    finally:
        if variable in os.environ:
            os.putenv(variable, os.environ[variable])
        else:
            os.unsetenv(variable)


@functools.cache
def openblas_threads() -> int:
    """How many threads that OpenBLAS was built for."""
    describe = openblas()[f"{OPENBLAS_PREFIX}openblas_get_config"]
    describe.restype = ctypes.c_char_p
    found = re.search(rb"MAX_THREADS=(\d+)", describe())
    return int(found[1]) if found else 1
