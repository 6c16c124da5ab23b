"""`default_rng` inside compiled code. Its generator has no Python object, so it cannot leave."""

from __future__ import annotations

from typing import Any

import numpy as np

from anfjit.ir import prim
from anfjit.ir.types.kinds import Kind
from anfjit.passes.library.meta import dtype_of, kind, unsupported
from anfjit.passes.library.registry import implements

_STATE_WORDS, _POOL = 11, 4
# The constants of NumPy's `SeedSequence`: where each hash's multiplier starts, and how it grows.
_ABSORB, _ABSORB_STEP = 0x43B0D7E5, 0x931E8875
_EMIT, _EMIT_STEP = 0x8B51F9DD, 0x58F38DED
_MIX_LEFT, _MIX_RIGHT = 0xCA01F9DD, 0x4973F715


@implements(np.random.default_rng)
def _default_rng(seed: Any = None) -> Any:
    if kind(seed) in (Kind.RANDOM_GENERATOR, Kind.LOCAL_RANDOM_GENERATOR):
        return seed
    state, words = np.empty(_STATE_WORDS, np.int64), np.empty(2 * _POOL, np.uint32)
    if seed is not None:
        _spread_entropy(_entropy(seed), words)
    elif prim.c_call((words, words.nbytes), "getentropy", np.int32) != 0:
        raise OSError("the operating system gave no entropy")
    prim.c_call((state, words), "anfjit_seed_pcg", None)
    return prim.make_record(Kind.LOCAL_RANDOM_GENERATOR, None, state)


def _entropy(seed: Any) -> Any:
    """The 32-bit digits of each integer in turn, and enough zeros to fill the pool."""
    if kind(seed) not in (Kind.NUMBER, Kind.TUPLE, Kind.LIST, Kind.ARRAY):
        unsupported("`default_rng` with a seed that is {}", seed)
    digits = []
    for number in (seed,) if kind(seed) == Kind.NUMBER else seed:
        if kind(number) != Kind.NUMBER:
            unsupported("`default_rng` with a seed that holds {}", number)
        if dtype_of(number).kind not in "iu" and type(number) is not bool:
            raise TypeError("a seed must be an integer, or a sequence of integers")
        if number < 0:
            raise ValueError("expected non-negative integer")
        digits.append(np.uint64(number).astype(np.uint32))
        if np.uint64(number) >> 32:
            digits.append((np.uint64(number) >> 32).astype(np.uint32))
    while len(digits) < _POOL:
        digits.append(np.uint32(0))
    return digits


def _hash(word: Any, multiplier: Any, step: int) -> Any:
    """The hashed word, and the multiplier for the next."""
    grown = multiplier * np.uint32(step)
    return _fold((word ^ multiplier) * grown), grown


def _fold(word: Any) -> Any:
    return word ^ (word >> 16)


def _spread_entropy(entropy: Any, words: Any) -> None:
    pool, multiplier = np.empty(_POOL, np.uint32), np.uint32(_ABSORB)
    for place in range(_POOL):
        pool[place], multiplier = _hash(entropy[place], multiplier, _ABSORB_STEP)
    for source in range(len(entropy)):
        for place in range(_POOL):
            if place != source:
                word = pool[source] if source < _POOL else entropy[source]
                word, multiplier = _hash(word, multiplier, _ABSORB_STEP)
                mixed = pool[place] * np.uint32(_MIX_LEFT) - word * np.uint32(_MIX_RIGHT)
                pool[place] = _fold(mixed)
    multiplier = np.uint32(_EMIT)
    for place in range(len(words)):
        words[place], multiplier = _hash(pool[place % _POOL], multiplier, _EMIT_STEP)
