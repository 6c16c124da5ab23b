"""Generators of random numbers: `np.random.Generator`, `RandomState` and `random.Random`.

Compiled code sees one as a record of one array, its *source*, so that a draw is a write. The source
lies inside the Python object. So there is one state, however often the generator is reached.
"""

from __future__ import annotations

import ctypes
import functools
import random
import types
from typing import Any

import numpy as np
from numpy.random import MT19937, Generator, RandomState

CLASSES = (Generator, RandomState, random.Random)
# The generators behind the functions of `np.random` and of `random`.
NUMPY_GLOBAL: Any = np.random.rand.__self__  # type: ignore[attr-defined]
PYTHON_GLOBAL: Any = random.random.__self__  # type: ignore[attr-defined]

# NumPy's source is a C `bitgen_t`. These are byte offsets from it; the last two are RandomState's.
BIT_GENERATOR, STATE, BITGEN_BYTES, HAS_GAUSS, GAUSS = -8, 0, 40, 48, 56
# A Mersenne twister has so many 32-bit words. NumPy keeps its position after them, and Python's
# source is the position, ahead of them.
TWISTER_WORDS = 624
NUMPY_POSITION, PYTHON_WORDS = 4 * TWISTER_WORDS, 4


@functools.cache
def source_offset(cls: type) -> int | None:
    """Where the source is in an object. None if a sample shows another layout than ours."""
    if cls is random.Random:
        start, (*words, position) = object.__basicsize__, (sample := cls(1)).getstate()[1]
        kept = np.array([position, *words], np.uint32)
        return start if _holds(id(sample) + start, kept) else None
    bits = MT19937(1)
    generator, bitgen = cls(bits), ctypes.string_at(bits.ctypes.bit_generator, BITGEN_BYTES)
    memory = ctypes.string_at(id(generator), cls.__basicsize__)
    if (found := memory.find(np.uintp(id(bits)).tobytes() + bitgen)) < 0:
        return None
    start = found - BIT_GENERATOR
    if cls is RandomState:
        source = id(generator) + start
        generator.standard_normal()
        _, words, position, has_gauss, gauss = generator.get_state()  # type: ignore[attr-defined]
        state = ctypes.c_size_t.from_address(source + STATE).value
        expected: Any = [(source + HAS_GAUSS, np.intc(has_gauss)), (source + GAUSS, gauss)]
        expected += [(state, words), (state + NUMPY_POSITION, np.intc(position))]
        return start if all(_holds(*pair) for pair in expected) else None
    return start


def _holds(address: int, numbers: Any) -> bool:
    expected = np.asarray(numbers).tobytes()
    return ctypes.string_at(address, len(expected)) == expected


def is_generator(value: Any) -> bool:
    """A subclass may draw in its own way, and so may a `Random` with attributes of its own."""
    cls: Any = type(value)
    if cls not in CLASSES or source_offset(cls) is None:
        return False
    return cls is not random.Random or list(vars(value)) == ["gauss_next"]


def unbound(value: Any) -> Any:
    """What the class has for a bound method of a generator, such as `np.random.rand`; or None."""
    if type(value) is types.MethodType:
        return value.__func__ if is_generator(value.__self__) else None
    if type(value) is types.BuiltinMethodType and is_generator(value.__self__):
        return getattr(type(value.__self__), value.__name__, None)
    return None


class BitSource:
    """The base of a source, where that has to be an array of NumPy's."""

    def __init__(self, generator: Any) -> None:
        cls: Any = type(generator)
        self.generator, offset = generator, source_offset(cls)
        assert offset is not None
        data = id(generator) + offset, False
        self.__array_interface__ = {"version": 3, "shape": (1,), "typestr": "|u1", "data": data}


def generator_of(source: Any) -> Any:
    while not isinstance(source, BitSource):
        source = source.base
    return source.generator


def state_of(generator: Any) -> Any:
    if type(generator) is Generator:
        return generator.bit_generator.state
    return generator.get_state(False) if type(generator) is RandomState else generator.getstate()


def set_state(generator: Any, state: Any) -> None:
    if type(generator) is Generator:
        generator.bit_generator.state = state
    elif type(generator) is RandomState:
        generator.set_state(state)
    else:
        generator.setstate(state)
