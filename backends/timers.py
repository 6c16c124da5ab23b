"""Where the time of a call goes.

Code that is compiled for a profile says which place it is at. The time since the last reading of
the clock is then added to the place that it leaves.
"""

from __future__ import annotations

import contextlib
import ctypes
import threading
from collections.abc import Iterator
from enum import StrEnum
from time import perf_counter_ns

from anfjit.ir.source import Span

# The words of the state. `INNER` may name a place within the loop at `OUTER`.
INNER, OUTER, LAST_READING, THREAD, TOTALS = range(5)
OUTSIDE, UNTIMED = range(2)  # the places of Python around compiled code, and of the compiler
_MOST_PLACES = 1 << 18


class Activity(StrEnum):
    COMPILED = "compiled"
    PYTHON = "Python"
    DEVICE = "device"
    TRANSFER = "transfer"


Place = tuple[Span | None, Activity]


class Timers:
    """For code that runs in Python, as that of `vm` does."""

    def __init__(self) -> None:
        self.state = (ctypes.c_int64 * (TOTALS + _MOST_PLACES))()
        self._places: list[Place] = [(None, Activity.PYTHON), (None, Activity.COMPILED)]
        self._numbers: dict[object, int] = {}

    def number(self, span: Span | None, activity: Activity) -> int:
        """The same for all the spans of a line."""
        key = span and (span.file, span.line), activity
        if key not in self._numbers:
            if len(self._places) == _MOST_PLACES:
                raise MemoryError(f"a profile has room for {_MOST_PLACES:,} places")
            self._numbers[key] = len(self._places)
            self._places.append((span, activity))
        return self._numbers[key]

    def enter(self, place: int) -> int:
        """Gives the place that it leaves."""
        state, now = self.state, perf_counter_ns()
        left = state[OUTER]
        state[TOTALS + left] += now - state[LAST_READING]
        state[INNER] = state[OUTER] = place
        state[LAST_READING] = now
        return left  # type: ignore[no-any-return]

    @contextlib.contextmanager
    def at(self, place: int) -> Iterator[None]:
        inner, outer = self.state[INNER], self.state[OUTER]
        self.state[OUTER] = inner
        self.enter(place)
        try:
            yield
        finally:
            self.enter(outer)
            self.state[INNER] = inner

    def doing(self, activity: Activity) -> contextlib.AbstractContextManager[None]:
        """On behalf of the present place."""
        return self.at(self.number(self._places[self.state[INNER]][0], activity))

    @contextlib.contextmanager
    def running(self) -> Iterator[None]:
        """Around the call. What was counted before is forgotten."""
        self.enter(OUTSIDE)
        self.state[THREAD] = threading.get_ident()
        self.state[TOTALS : TOTALS + len(self._places)] = [0] * len(self._places)
        try:
            yield
        finally:
            self.enter(UNTIMED)

    def outside(self) -> float:
        """The seconds so far in the Python around compiled code."""
        state = self.state
        pending = perf_counter_ns() - state[LAST_READING] if state[OUTER] == OUTSIDE else 0
        return (state[TOTALS + OUTSIDE] + pending) / 1e9  # type: ignore[no-any-return]

    def seconds(self) -> dict[Place, float]:
        """Of compiled code, and of what it has called."""
        totals = {self._places[n]: self.state[TOTALS + n] for n in self._numbers.values()}
        return {place: total / 1e9 for place, total in totals.items() if total > 0}
