"""Finds the C routines that compiled code calls by name: OpenBLAS's, and NumPy's samplers."""

import ctypes
import functools
import importlib
import importlib.util
import os
from pathlib import Path
from typing import Any

OPENBLAS_PREFIX, SAMPLER_PREFIX = "scipy_", "random_"
# OpenBLAS's extents and strides are C `int`s.
MAX_EXTENT = 2**31 - 1


def routine(name: str) -> Any:
    """A `ctypes` function of the caller's own, or None if no library has that name."""
    if not name.startswith((OPENBLAS_PREFIX, SAMPLER_PREFIX)):
        return None
    if name.startswith(SAMPLER_PREFIX):
        library = _extension("numpy.random._generator")
    elif name.endswith("_64_"):  # NumPy's wheels bring an OpenBLAS with 64-bit integers
        library = _extension("numpy.linalg._umath_linalg")
    else:
        library = openblas()
    return library[name] if hasattr(library, name) else None


@functools.cache
def _extension(module: str) -> ctypes.CDLL:
    return ctypes.CDLL(importlib.import_module(module).__file__)


@functools.cache
def openblas() -> ctypes.CDLL:
    """A private, single-threaded OpenBLAS."""
    # Importing the package would load the library globally, where it could displace SciPy's copy.
    spec = importlib.util.find_spec("scipy_openblas32")
    folders = spec and spec.submodule_search_locations
    paths = [
        path
        for folder in folders or ()
        for path in sorted(Path(folder, "lib").glob("libscipy_openblas*"))
        if path.suffix in (".so", ".dylib")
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
