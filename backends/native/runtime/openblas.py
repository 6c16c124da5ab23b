"""Loads a private, single-threaded OpenBLAS."""

import ctypes
import functools
import importlib.util
import os
from pathlib import Path

from anfjit.backends.native.runtime.builder import Module
from anfjit.backends.native.runtime.parts import address_of

# Its extents and strides are C `int`s.
MAX_EXTENT = 2**31 - 1


def link(module: Module, routine: str) -> str:
    """Make an OpenBLAS routine available to `module`, and return the name to call it by."""
    name = f"scipy_{routine}"
    module.imports[name] = address_of(getattr(library(), name))
    return name


@functools.cache
def library() -> ctypes.CDLL:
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
