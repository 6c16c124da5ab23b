"""Primitives that call a routine of `ir.libraries`, of the C library or of the native runtime.

The arguments come as one tuple, and the routine may read and write every array in it. An array is
passed as the address of its first element, so its layout is the caller's concern.
"""

from __future__ import annotations

import contextlib
import ctypes
import os
import weakref
from typing import Any

import numpy as np

from anfjit.ir.abi import libraries
from anfjit.ir.abi.system import clocks
from anfjit.ir.errors import CompileError, PipelineError
from anfjit.ir.primitive import Primitive
from anfjit.ir.types.abstract import INT, NONE, SCALAR_TYPES, Abstract, Array, extent_of
from anfjit.ir.types.bit_sources import BITGEN_BYTES, generator_of
from anfjit.ir.types.values import known_value

__all__ = ["c_call", "fourier", "lapack"]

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


def fourier_symbols(name: str, dtype: Any) -> list[str]:
    """For an even length, and then for an odd one if that differs."""
    names = ("rfft_n_even", "rfft_n_odd") if name == "rfft" else (name,)
    return [f"{libraries.FOURIER_PREFIX}{own}_{np.finfo(dtype).dtype.char}" for own in names]


def _infer_fourier(x: Any, name: Abstract, length: Abstract, _factor: Abstract) -> Abstract:
    kind, count = known_value(name), extent_of(length)
    if not isinstance(x, Array) or x.ndim != 2 or x.dtype.kind != ("f" if kind == "rfft" else "c"):
        raise CompileError(f"the fourier primitive cannot take {x} for `{kind}`")
    for symbol in fourier_symbols(kind, x.dtype):
        _require(symbol)
    if kind == "rfft":
        count = count // 2 + 1 if isinstance(count, int) else None
    dtype = np.finfo(x.dtype).dtype if kind == "irfft" else np.result_type(x.dtype, np.complex64)
    return Array.fresh(dtype, (x.shape[0], count))


def _fourier(x: Any, name: str, length: int, factor: float) -> Any:
    real = np.finfo(x.dtype).dtype
    shape = len(x), length // 2 + 1 if name == "rfft" else length
    out = np.empty(shape, real if name == "irfft" else np.result_type(real, np.complex64))
    name = f"rfft_n_{'odd' if length % 2 else 'even'}" if name == "rfft" else name
    return libraries.fourier_ufunc(name)(x, real.type(factor), out=out)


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


def _entropy(words: Any, size: int) -> np.int32:
    ctypes.memmove(words.ctypes.data, os.urandom(size), size)
    return np.int32(0)


def _seed_pcg(source: Any, words: Any) -> None:
    """NumPy's own PCG64 stands behind the source, for as long as that lives."""

    class Given(np.random.bit_generator.ISeedSequence):
        def generate_state(self, n_words: int, dtype: Any = np.uint32) -> Any:
            return words.view(dtype)

    bits = np.random.PCG64(Given())  # type: ignore[arg-type]
    ctypes.memmove(source.ctypes.data, bits.ctypes.bit_generator, BITGEN_BYTES)
    weakref.finalize(source, id, bits)


def _read_clock(clock: int, reading: Any) -> None:
    reading[:] = divmod(clocks.IN_PYTHON[clock](), 10**9)


# A derivative expands `default_rng` and the clocks into calls of these, also on `vm`.
_IN_PYTHON: dict[str, Any] = {
    "getentropy": _entropy,
    "anfjit_seed_pcg": _seed_pcg,
    "clock_gettime": _read_clock,
}


def _c_call(arguments: tuple[Any, ...], name: str, result: type | None) -> Any:
    if name in _IN_PYTHON:
        return _IN_PYTHON[name](*arguments)
    if (function := libraries.routine(name)) is None:
        raise PipelineError(f"only native code can call the C routine `{name}`")
    function.restype = result and np.ctypeslib.as_ctypes_type(np.dtype(result))
    is_draw = name.startswith(libraries.SAMPLER_PREFIX) and isinstance(arguments[0], np.ndarray)
    is_shared = is_draw and arguments[0].base is not None  # unlike one that the graph has seeded
    with generator_of(arguments[0])._bit_generator.lock if is_shared else contextlib.nullcontext():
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
# fourier(rows, "fft" | "ifft" | "rfft" | "irfft", length, factor): of each row, cut or padded to
# suit the length, which is positive. The sums are scaled by the factor alone.
fourier = Primitive("fourier", _infer_fourier, _fourier, reads=True, linear=(0,))
# lapack(arguments, name): ints, floats and letters go by reference. Adds `info`, and returns it.
lapack = Primitive("lapack", _infer_lapack, _lapack, raises=True, reads=True, writes=True)
