"""Gives a call to Python when crossing into compiled code would cost more than it saves.

Compiled code adds up roughly what it spends on Python's objects. Only a call that goes largely to
that is followed by a trial of Python, so trials are few and short. Python then keeps the calls for
as long as it is faster, and their numbers and arrays are not much larger. Times are nanoseconds.
"""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Iterator
from time import perf_counter_ns as now
from typing import Any

import numpy as np

from anfjit.backends.native.runtime.settings import crossing

_SUSPECT_SHARE = 8  # a call is suspect if at least one part in this many is crossing
_TOLERANCE = 50  # about one part in this many of the time goes to trying the slower side
_GROWTH = 4  # an argument this many times larger may mean another amount of work
_NEGLIGIBLE = 1000  # a call that is over by then is left alone
_BRIEF = 50_000  # a time that noise may double; also the gap between the visits of a hot loop
_CHANCES = 12  # the brief trials that Python gets, since CPython is slow until it has warmed up
_PASSING = 70  # what a host spends on a site that rests
_SHORT_CALLS = 16  # in a row, which make a site suspect
_FREE_DECLINES = 3  # in a row, before a site rests: the next visit may bring other types


def _magnitude(value: Any) -> float:
    kind = type(value)
    return abs(value) if kind is int or kind is float else value.size if kind is np.ndarray else 0


class Arbiter:
    """Stands in front of a function's compiled code."""

    def __init__(self, compiled: Callable[..., Any], python: Callable[..., Any]) -> None:
        self.compiled, self._python = compiled, python
        self._limit = 0  # what Python has to beat; 0 unless it is Python's turn
        self._bounds: list[tuple[int, float]] = []  # on the arguments, by position
        self._budget = 0  # how much longer the turn lasts
        self._chances = 0
        self._stint = 1  # the next turn, in compiled calls' times; it grows as Python keeps winning
        self._wait, self._patience = 0, 1  # calls until the next trial; that grows as Python loses

    def call(self, /, *args: Any, **kwargs: Any) -> Any:
        if limit := self._limit:
            for position, bound in self._bounds:
                if position >= len(args) or _magnitude(args[position]) > bound:
                    self._limit = 0
                    break
            else:
                start = now()
                result = self._python(*args, **kwargs)
                self._budget -= (took := now() - start)
                if took > limit:
                    self._lose(took, limit)
                elif self._budget < 0:
                    self._win(limit - took)
                return result
        crossed, start = crossing.value, now()
        result = self.compiled(*args, **kwargs)
        took = now() - start
        if self._is_suspect(result, start, took, crossing.value - crossed):
            if self._wait:
                self._wait -= 1
            else:
                self._start_turn(args, took)
        return result

    def _is_suspect(self, result: Any, start: int, took: int, crossed: int) -> bool:
        return crossed * _SUSPECT_SHARE > took > _NEGLIGIBLE

    def _start_turn(self, args: tuple[Any, ...], took: int) -> None:
        sized = [i for i, value in enumerate(args) if type(value) in (int, float, np.ndarray)]
        self._bounds = [(i, _GROWTH * max(_magnitude(args[i]), 1)) for i in sized]
        self._budget, self._chances, self._limit = self._stint * took, _CHANCES, took

    def _win(self, margin: int) -> None:
        self._limit, self._stint, self._patience = 0, min(self._stint * 4, _TOLERANCE), 1

    def _lose(self, took: int, limit: int) -> None:
        self._chances -= 1 if took < _BRIEF else _CHANCES // 2 if took < 2 * limit else _CHANCES
        if self._chances <= 0:
            self._limit, self._stint, self._patience = 0, 1, self._patience * 4
            self._wait = max(self._patience, _TOLERANCE * (took - limit) // limit)


class Site(Arbiter):
    """A place where a host may enter compiled code. The host has the Python for it in line, and
    passes the site over for as long as `rest` has items.

    Even that counts as crossing. In a hot loop it calls for `arbitrate`, on the host as a whole.
    """

    def __init__(
        self,
        compiled: Callable[..., Any],
        python: Callable[..., Any],
        arbitrate: Callable[[], None],
    ) -> None:
        super().__init__(compiled, python)
        self._arbitrate = arbitrate
        self.rest: Iterator[None] = iter(())
        self._pause = 0  # the latest rest, in visits
        self._last = 0  # when the latest visit ended
        self._gap = 0  # the time since the visit before that
        self._short_calls = self._declines = 0  # in a row

    def _is_suspect(self, result: Any, start: int, took: int, crossed: int) -> bool:
        self._gap, self._last = start - self._last, start + took
        self._declines = self._declines + 1 if self._has_declined(result) else 0
        if self._declines:
            if self._declines > _FREE_DECLINES:
                self._take_a_rest(took + detour())
            return False
        is_short = took < 2 * detour() and self._gap < _BRIEF * (self._pause + 1)
        self._short_calls = self._short_calls + 1 if is_short else 0
        is_idle = self._short_calls > (0 if self._pause else _SHORT_CALLS)
        if not (is_suspect := is_idle or super()._is_suspect(result, start, took, crossed)):
            self._pause = 0
        return is_suspect

    def _has_declined(self, result: Any) -> bool:
        return False

    def _start_turn(self, args: tuple[Any, ...], took: int) -> None:
        super()._start_turn(args, took + detour())
        self._budget = 0  # one win is enough, since a rest costs less than a turn

    def _win(self, margin: int) -> None:
        super()._win(margin)
        self._take_a_rest(margin + 4 * detour())

    def _lose(self, took: int, limit: int) -> None:
        super()._lose(took, limit)
        if not self._limit:
            self._pause = 0

    def _take_a_rest(self, wasted: int) -> None:
        """Long enough to make up for a wasted visit, but growing only as more are wasted."""
        between = max(self._gap, 0) // (self._pause + 1) + 1
        self._pause = min(2 * self._pause + 1, _TOLERANCE * wasted // between)
        self.rest = itertools.repeat(None, self._pause)
        if between < _NEGLIGIBLE:
            crossing.value += self._pause * _PASSING
            self._arbitrate()


@functools.cache
def detour() -> int:
    """What it costs on this machine to go by way of a site, beyond the call itself."""

    def measured() -> int:
        start = now()
        arbiter.call(None, None)
        return now() - start

    arbiter = Arbiter(lambda *_: None, lambda *_: None)
    return 2 * min(measured() for _ in range(100))  # a site does about twice an arbiter's work
