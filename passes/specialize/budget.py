"""Ends inference that does not settle. It counts nodes, so the outcome is the same on any machine.

The first rounds of a fixed point are free, however large the program is. Later ones may cost a
multiple of what those did, but only a little once an array keeps gaining axes.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator
from contextlib import contextmanager

from anfjit.ir.errors import CompileError
from anfjit.ir.source import Span
from anfjit.ir.types.abstract import Abstract, Array, Container, Tuple, Union, parts_of

_FREE_ROUNDS = 2
_ALLOWANCE = 30_000  # nodes, which take about a second
_MULTIPLE = 16
_ALLOWANCE_WHILE_GROWING = 10_000
_MAX_RANKS = 4
_MAX_DEPTHS = 10  # how often one value may become nested more deeply


class OverBudget(Exception):
    """Not a `CompileError`, since no other way to compile the same program should be tried."""

    def __init__(self, error: CompileError) -> None:
        super().__init__(error)
        self.error = error


class Budget:
    def __init__(self) -> None:
        self.spent = 0
        self._limit: tuple[float, CompileError] = math.inf, CompileError("")

    def spend(self) -> None:
        self.spent += 1
        if self.spent > self._limit[0]:
            raise OverBudget(self._limit[1])

    def restrict(self, allowance: int, refusal: CompileError) -> None:
        if self.spent + allowance < self._limit[0]:
            self._limit = self.spent + allowance, refusal

    @contextmanager
    def fixed_point(self, rounds: int, refusal: CompileError) -> Iterator[FixedPoint]:
        saved = self._limit
        try:
            yield FixedPoint(self, rounds, refusal)
        finally:
            self._limit = saved


class FixedPoint:
    """Iterating gives its rounds. It is told the types that each round arrives at."""

    def __init__(self, budget: Budget, rounds: int, refusal: CompileError) -> None:
        self._budget, self._rounds, self._refusal = budget, rounds, refusal
        self._ranks: defaultdict[Hashable, set[int]] = defaultdict(set)
        self._depths: defaultdict[Hashable, set[int]] = defaultdict(set)

    def __iter__(self) -> Iterator[int]:
        budget, start = self._budget, self._budget.spent
        for number in range(self._rounds):
            if number == _FREE_ROUNDS:
                budget.restrict(_ALLOWANCE + _MULTIPLE * (budget.spent - start), self._refusal)
            yield number

    def observe(self, types: Iterable[tuple[Hashable, Abstract]]) -> None:
        for key, abstract in types:
            ranks = [part.ndim for part in parts_of(abstract) if isinstance(part, Array)]
            self._ranks[key].add(max(ranks, default=0))
            self._depths[key].add(_depth(abstract))
            if len(self._depths[key]) > _MAX_DEPTHS:
                raise OverBudget(self._refusal)
            if len(self._ranks[key] - {0}) > 2:
                reason = f"{self._refusal.reason}: an array keeps gaining axes"
                refusal = CompileError(reason, self._refusal.span)
                self._budget.restrict(_ALLOWANCE_WHILE_GROWING, refusal)


def check_ranks(union: Union, span: Span | None) -> None:
    """Only growth without end makes a value that has any of many ranks, some of them high."""
    ranks = {member.ndim for member in union.members if isinstance(member, Array)}
    if len(ranks) > _MAX_RANKS and max(ranks) > _MAX_RANKS + 1:
        raise OverBudget(
            CompileError("cannot settle the type of an array that keeps gaining axes", span)
        )


def _depth(abstract: Abstract) -> int:
    match abstract:
        case Tuple(items=items):
            return 1 + max(map(_depth, items), default=0)
        case Union(members=members):
            return max(map(_depth, members))
        case Container(item=item):
            return 1 + _depth(item)
    return 0
