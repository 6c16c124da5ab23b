"""Gives a call to Python when crossing into compiled code would cost more than it saves.

Compiled code adds up roughly what it spends on Python's objects. Only a call that goes mostly to
that is followed by a trial of Python, so a trial never takes many times as long. Python then keeps
the calls for as long as it is faster, and their numbers and arrays are no larger.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator
from time import perf_counter_ns as now
from typing import Any

import numpy as np

from anfjit.backends.native.runtime.settings import crossing

_SUSPECT_SHARE = 8  # a call is suspect if at least one part in this many is crossing
_TOLERANCE = 50  # the time that goes to losing probes is about one part in this many
_GROWTH = 4  # an argument this many times larger may mean a different amount of work
# Nanoseconds: what a host pays to go by way of a site, and a call in which that may count.
_DETOUR, _SHORT, _HOT = 700, 2_500, 50_000
_SHORT_CALLS = 16


def _magnitude(value: Any) -> float:
    kind = type(value)
    return abs(value) if kind is int or kind is float else value.size if kind is np.ndarray else 0


class Arbiter:
    """Stands in front of a function's compiled code."""

    def __init__(self, compiled: Callable[..., Any], python: Callable[..., Any]) -> None:
        self.compiled, self._python = compiled, python
        self._limit = 0  # what Python has to beat; 0 unless it is Python's turn
        self._bounds: list[tuple[int, float]] = []  # on the arguments, by position
        self._budget = 0  # how much longer Python's turn lasts
        self._stint = 1  # the next turn, in compiled calls' times; it grows as Python keeps winning
        self._wait, self._patience = 0, 1  # calls until the next trial; that grows as Python loses

    def call(self, /, *args: Any, **kwargs: Any) -> Any:
        if limit := self._limit:
            for position, bound in self._bounds:
                if position >= len(args) or _magnitude(args[position]) > bound:
                    break
            else:
                start = now()
                result = self._python(*args, **kwargs)
                self._budget -= (took := now() - start)
                if took > limit or self._budget < 0:
                    self._end_turn(took, limit)
                return result
            self._limit = 0
        crossed, start = crossing.value, now()
        result = self.compiled(*args, **kwargs)
        took = now() - start
        if self._is_suspect(result, start, took, crossing.value - crossed):
            self._start_turn(args, took)
        return result

    def _is_suspect(self, result: Any, start: int, took: int, crossed: int) -> bool:
        return crossed * _SUSPECT_SHARE > took > _SHORT

    def _start_turn(self, args: tuple[Any, ...], took: int) -> None:
        if self._wait:
            self._wait -= 1
            return
        sized = [i for i, value in enumerate(args) if type(value) in (int, float, np.ndarray)]
        self._bounds = [(i, _GROWTH * max(_magnitude(args[i]), 1)) for i in sized]
        self._budget, self._limit = self._stint * took, took

    def _end_turn(self, took: int, limit: int) -> None:
        self._limit = 0
        if took <= limit:
            self._stint, self._patience = min(self._stint * 4, _TOLERANCE), 1
        elif self._budget + took >= self._stint * limit:  # it lost at once, so not to noise
            self._stint = 1
            self._back_off(took, limit)

    def _back_off(self, took: int, limit: int) -> None:
        self._patience *= 8
        self._wait = max(self._patience, _TOLERANCE * (took - limit) // limit)


class Site(Arbiter):
    """A place where a host may enter compiled code. The host has the Python for it in line, and
    passes the site over for as long as `rest` has items."""

    def __init__(self, compiled: Callable[..., Any], python: Callable[..., Any]) -> None:
        super().__init__(compiled, python)
        self.rest: Iterator[bool] = iter(())
        self._pause = 0  # the latest rest, in visits
        self._last = 0  # when the latest visit ended
        self._gap = 0  # the time between visits
        self._short_calls = 0

    def _is_suspect(self, result: Any, start: int, took: int, crossed: int) -> bool:
        self._gap, self._last = start - self._last, start + took
        if self._has_declined(result):
            self._take_a_rest(took + _DETOUR)
            return False
        is_short = took < _SHORT and self._gap < _HOT * (self._pause + 1)
        self._short_calls = self._short_calls + 1 if is_short else 0
        if self._short_calls > _SHORT_CALLS or crossed * _SUSPECT_SHARE > took > _SHORT:
            return True
        self._pause = 0
        return False

    def _has_declined(self, result: Any) -> bool:
        return False

    def _start_turn(self, args: tuple[Any, ...], took: int) -> None:
        super()._start_turn(args, took + _DETOUR)
        self._budget = 0  # one trial is enough, since a rest costs less than a turn

    def _end_turn(self, took: int, limit: int) -> None:
        self._limit = 0
        if took <= limit:
            self._patience = 1
            self._take_a_rest(limit - took + _DETOUR)
        else:
            self._pause = 0
            self._back_off(took, limit)

    def _take_a_rest(self, wasted: int) -> None:
        """Long enough to make up for a wasted visit, but growing only as more are wasted."""
        between = self._gap // (self._pause + 1) + 1
        self._pause = min(2 * self._pause + 1, _TOLERANCE * wasted // between)
        self.rest = itertools.repeat(True, self._pause)
