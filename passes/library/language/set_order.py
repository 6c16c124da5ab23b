"""The order in which CPython visits a set, which is that of the slots in its hash table.

It is found by entering the keys in such a table, in the order in which they were added.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from anfjit.ir import prim
from anfjit.ir.abstract import Abstract, Container, Tuple, members_of, scalar_of
from anfjit.passes.library.meta import kind, typeof
from anfjit.passes.library.registry import compile_time, outlined

_MODULUS, _NEIGHBOURS = 2**61 - 1, 9
_PRIMES = tuple(map(np.uint64, (11400714785074694791, 14029467366897019727, 2870177450012600261)))


def in_python_order(keys: Any) -> Any:
    prim.dict_compact(keys)
    added = [prim.dict_entry(keys, position)[0] for position in range(len(keys))]
    if not _has_fixed_hash(typeof(keys)) or not prim.is_in_added_order(keys):
        return added
    hashes = np.empty(len(added), np.uint64)
    for position in range(len(added)):
        hashes[position] = _hash(added[position])
    return [added[entry] for entry in _table_of(hashes) if entry >= 0]


@outlined
def _table_of(hashes: Any) -> Any:
    table = np.full(8, -1)
    for position in range(len(hashes)):
        _enter(table, hashes[position], position)
        if (position + 1) * 5 >= (len(table) - 1) * 3:
            size = 8
            while size <= (position + 1) * (2 if position >= 50000 else 4):
                size *= 2
            old, table = table, np.full(size, -1)
            for entry in old:
                if entry >= 0:
                    _enter(table, hashes[entry], entry)
    return table


@compile_time
def _has_fixed_hash(keys: Container) -> bool:
    def is_integral(abstract: Abstract) -> bool:
        return all(
            member.kind == "tuple" and all(map(is_integral, member.items))
            if isinstance(member, Tuple)
            else (scalar := scalar_of(member)) is not None and scalar.dtype.kind in "biu"
            for member in members_of(abstract)
        )

    return is_integral(keys.item)


def _hash(key: Any) -> Any:
    if kind(key) == "tuple":
        state = _PRIMES[2]
        for item in key:
            state += _hash(item) * _PRIMES[1]
            state = (state << 31 | state >> 33) * _PRIMES[0]
        return state + (np.uint64(len(key)) ^ _PRIMES[2] ^ 3527539)
    reduced = np.fmod(np.int64(key), _MODULUS)
    return np.uint64(np.int64(-2) if reduced == -1 else reduced)


def _enter(table: Any, code: Any, entry: Any) -> None:
    mask, slot, perturbation = np.uint64(len(table) - 1), code, code
    while True:
        slot &= mask
        first = int(slot)
        for place in range(first, first + (_NEIGHBOURS if first + _NEIGHBOURS <= mask else 0) + 1):
            if table[place] < 0:
                table[place] = entry
                return
        perturbation >>= 5
        slot = slot * 5 + 1 + perturbation
