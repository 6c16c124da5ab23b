"""Primitives that call a routine of `ir.libraries`, of the C library or of the native runtime.

The arguments come as one tuple, and the routine may read and write every array in it. An array is
passed as the address of its first element, so its layout is the caller's concern.
"""

from __future__ import annotations

import contextlib
import ctypes
from typing import Any

import numpy as np

from anfjit.ir import libraries
from anfjit.ir.abstract import INT, NONE, SCALAR_TYPES, Abstract
from anfjit.ir.bit_sources import generator_of
from anfjit.ir.errors import CompileError, PipelineError
from anfjit.ir.primitive import Primitive
from anfjit.ir.values import known_value

__all__ = ["c_call", "lapack"]

TOO_LARGE = "the matrix is too large for LAPACK's 32-bit sizes"


def lapack_symbol(name: str) -> str:
    return f"{libraries.OPENBLAS_PREFIX}{name}_"


def _require(symbol: str) -> None:
    if libraries.routine(symbol) is None:
        raise CompileError(f"cannot compile a call to the C routine `{symbol}`, which is missing")


def _infer_c_call(_arguments: Abstract, name: Abstract, result: Abstract) -> Abstract:
    if known_value(name).startswith(libraries.SAMPLER_PREFIX):
        _require(known_value(name))
    return NONE if result == NONE else SCALAR_TYPES[known_value(result)]


def _infer_lapack(_arguments: Abstract, name: Abstract) -> Abstract:
    _require(lapack_symbol(known_value(name)))
    return INT


def _by_value(x: Any) -> Any:
    if isinstance(x, np.ndarray):
        return ctypes.c_void_p(x.ctypes.data)
    return np.ctypeslib.as_ctypes_type(np.result_type(x))(x)


def _by_reference(x: Any) -> Any:
    if isinstance(x, np.ndarray):
        return _by_value(x)
    if isinstance(x, str):
        return x.encode()
    if isinstance(x, int) and x > libraries.MAX_EXTENT:
        raise MemoryError(TOO_LARGE)
    return ctypes.byref(ctypes.c_int64(x) if isinstance(x, int) else ctypes.c_double(x))


def _c_call(arguments: tuple[Any, ...], name: str, result: type | None) -> Any:
    if (function := libraries.routine(name)) is None:
        raise PipelineError(f"only native code can call the C routine `{name}`")
    function.restype = result and np.ctypeslib.as_ctypes_type(np.dtype(result))
    is_draw = name.startswith(libraries.SAMPLER_PREFIX)
    with generator_of(arguments[0]).bit_generator.lock if is_draw else contextlib.nullcontext():
        value = function(*map(_by_value, arguments))
    return result and result(value)


def _lapack(arguments: tuple[Any, ...], name: str) -> int:
    info = ctypes.c_int64()
    lengths = [ctypes.c_size_t(1) for x in arguments if isinstance(x, str)]
    function = libraries.routine(lapack_symbol(name))
    function(*map(_by_reference, arguments), ctypes.byref(info), *lengths)
    return ctypes.c_int32(info.value).value


# c_call(arguments, name, type of the result or None): real numbers go by value.
c_call = Primitive("c_call", _infer_c_call, _c_call, reads=True, writes=True)
# lapack(arguments, name): ints, floats and letters go by reference. Adds `info`, and returns it.
lapack = Primitive("lapack", _infer_lapack, _lapack, raises=True, reads=True, writes=True)
