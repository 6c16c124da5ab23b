"""When a long loop drops its tape, and when it also saves its state, to run again from there.

A run is the first one or a repeat. It saves the state each time that it has filled the tape so many
times, and when that has used up its share of the budget it keeps every second state only.
"""

from __future__ import annotations

from typing import Any

# The entries of a run's book.
USED, FILLS, INTERVAL, FIRST = range(4)
TAPE_SHARE, STATE_SHARE = 0.75, 0.125
MIN_STATES = 4
FULL = 2**62


def start_run(book: Any, states: Any) -> None:
    book[USED], book[FILLS], book[INTERVAL], book[FIRST] = FULL, -1, 1, len(states)


def note(book: Any, size: Any) -> None:
    book[USED] += size


def is_full(book: Any, budget: int) -> bool:
    return bool(book[USED] > int(TAPE_SHARE * budget))


def is_due(book: Any, states: Any, size: Any, budget: int) -> bool:
    """Start a new tape. Says whether to save the state, which takes `size` bytes."""
    book[USED] = 0
    book[FILLS] += 1
    first = int(book[FIRST])
    count = len(states) - first
    if count >= MIN_STATES and count * size > STATE_SHARE * budget:
        for position in range(0, count, 2):
            states[first + position // 2] = states[first + position]
        for _ in range(count // 2):
            states.pop()
        book[INTERVAL] *= 2
    return bool(book[FILLS] % book[INTERVAL] == 0)


def has_earlier(states: Any, step: int) -> bool:
    """Forget the states from `step` on. Says whether any is left."""
    while len(states) and states[-1][0] >= step:
        states.pop()
    return len(states) > 0
