"""How compiled code sees a `np.random.Generator`: as an array, so that a draw is a write."""

from __future__ import annotations

import array
import ctypes
from typing import Any

import numpy as np

# Byte offsets in a source, after a copy of the generator's C `bitgen_t`: whether the call holds
# the lock, the next source that it holds, and three Python objects.
IS_HELD, NEXT_HELD, OWNER, ACQUIRE, RELEASE = range(40, 80, 8)


class BitSource:
    """Each call makes its own, so no two threads share one."""

    def __init__(self, generator: np.random.Generator) -> None:
        bits = generator.bit_generator
        self.generator, self._lock_methods = generator, (bits.lock.acquire, bits.lock.release)
        self._words = array.array("Q", ctypes.string_at(bits.ctypes.bit_generator, IS_HELD))
        self._words.extend((0, 0, id(self), *map(id, self._lock_methods)))
        data = self._words.buffer_info()[0], False
        self.__array_interface__ = {"version": 3, "shape": (1,), "typestr": "|u1", "data": data}


def generator_of(source: Any) -> np.random.Generator:
    while not isinstance(source, BitSource):
        source = source.base
    return source.generator
