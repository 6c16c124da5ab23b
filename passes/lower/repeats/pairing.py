"""Cuts a sequence into pieces that recur, by merging the commonest neighbours, as Re-Pair does."""

from __future__ import annotations

import itertools
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

CALL = 10  # what a call costs to compile, in the unit of `Piece.cost`


@dataclass(eq=False)
class Piece:
    """One object stands for all the occurrences. Only one that `has_loops` is worth a call."""

    length: int
    cost: int
    has_loops: bool

    def total(self, count: int) -> int:
        """The cost of so many."""
        apart = count * self.cost
        return min(apart, self.cost + count * CALL) if self.has_loops else apart

    def __add__(self, other: Piece) -> Piece:
        return Piece(
            self.length + other.length, self.cost + other.cost, self.has_loops or other.has_loops
        )


def merge_pairs(pieces: Sequence[Piece]) -> Sequence[Piece]:
    """Until every further merge would add to the total cost."""
    while merges := _choose(pieces):
        merged: list[Piece] = []
        for piece in pieces:
            if merged and (both := merges.get((merged[-1], piece))):
                merged[-1] = both
            else:
                merged.append(piece)
        pieces = merged
    return pieces


def _choose(pieces: Sequence[Piece]) -> dict[tuple[Piece, Piece], Piece]:
    """Pairs that have no piece in common, nor with a commoner pair that has yet to be merged."""
    counts, chosen = Counter(pieces), {}
    pairs = Counter(itertools.pairwise(pieces))
    taken: set[Piece] = set()
    for count, alike in itertools.groupby(pairs.most_common(), key=lambda pair: pair[1]):
        if count < 2:
            break
        useful = [pair for pair, _ in alike if _pays(pair, count, counts)]
        for pair in useful:
            if taken.isdisjoint(pair):
                chosen[pair] = pair[0] + pair[1]
                taken.update(pair)
        taken.update(*useful)
    return chosen


def _pays(pair: tuple[Piece, Piece], count: int, counts: Counter[Piece]) -> bool:
    first, second = pair
    if first is second:  # those pairs overlap
        count = min(count, counts[first] // 2)
    used = {first: count, second: count * (1 + (first is second))}
    saved = sum(own.total(counts[own]) - own.total(counts[own] - n) for own, n in used.items())
    return count > 1 and saved >= (first + second).total(count)
