"""NumPy's sorting routines, which stand in each dtype's `PyArray_ArrFuncs` and need no GIL."""

from __future__ import annotations

import ctypes
import functools
import importlib
from typing import Any

import numpy as np

PREFIX = "npysort_"
# By whether it gives places rather than values, and whether equal keys keep their order.
METHODS = {
    (False, False): "values",
    (False, True): "stable_values",
    (True, False): "places",
    (True, True): "stable_places",
}
DTYPES = ["bool", "float16", "float32", "float64", "complex64", "complex128"]
DTYPES += [f"{kind}{bits}" for kind in ("int", "uint") for bits in (8, 16, 32, 64)]

_GET_FUNCTIONS = 365  # the slot of `_PyDataType_GetArrFuncs` in NumPy 2's C API
_SORTS, _ARGSORTS, _STABLE = 33, 36, 2  # in words: two arrays of routines, and a place in each
_ADDRESS = ctypes.c_void_p


@functools.cache
def api_table() -> Any:
    capsule = importlib.import_module("numpy._core._multiarray_umath")._ARRAY_API
    prototype = ctypes.PYFUNCTYPE(
        ctypes.POINTER(ctypes.c_size_t), ctypes.py_object, ctypes.c_char_p
    )
    return prototype(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, None)


def symbol(dtype: str, gives_places: bool, is_stable: bool) -> str:
    return f"{PREFIX}{METHODS[gives_places, is_stable]}_{dtype}"


@functools.cache
def routine(name: str) -> Any:
    """`(values, count, null)`, or `(values, places, count, null)`. It is negative if out of memory.

    None unless it orders a sample, ties included, as `np.sort` or `np.argsort` does.
    """
    method, _, dtype = name.removeprefix(PREFIX).rpartition("_")
    if method not in METHODS.values() or dtype not in DTYPES:
        return None
    gives_places, is_stable = method.endswith("places"), method.startswith("stable")
    getter = ctypes.PYFUNCTYPE(ctypes.POINTER(ctypes.c_size_t), ctypes.py_object)
    table = getter(api_table()[_GET_FUNCTIONS])(np.dtype(dtype))
    address = table[(_ARGSORTS if gives_places else _SORTS) + _STABLE * is_stable]
    if not address:
        return None
    function = ctypes.CFUNCTYPE(ctypes.c_int, *[_ADDRESS] * (3 + gives_places))(address)
    values = (np.arange(600) ** 2 % 41).astype(dtype)
    if not gives_places:
        expected = np.sort(values, stable=is_stable)
        function(values.ctypes.data, len(values), None)
        return function if np.array_equal(values, expected) else None
    # A long stable sort hands each thread some of the places. NumPy's radix sort needs them all.
    places = np.arange(0, len(values), 2 if is_stable and values.itemsize > 2 else 1)
    expected = places[np.argsort(values[places], stable=is_stable)]
    function(values.ctypes.data, places.ctypes.data, len(places), None)
    return function if np.array_equal(places, expected) else None
