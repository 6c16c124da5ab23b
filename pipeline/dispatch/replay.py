"""A log of one call's calls into Python, so that it can start over and repeat no effect."""

from __future__ import annotations

import sys
from collections import defaultdict, deque
from collections.abc import Callable, Hashable, Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from anfjit.ir.types import bit_sources

# Bytes to copy in search of stores to memory that a call was not given. Then the search ends.
_ALLOWANCE = 1 << 26


def memory_in(values: Iterable[Any]) -> Iterator[Any]:
    """The arrays and generators among the values, and in their tuples."""
    for value in values:
        if type(value) is np.ndarray or type(value) in bit_sources.CLASSES:
            yield value
        elif isinstance(value, tuple):
            yield from memory_in(value)


class State:
    """What an array or a generator holds now."""

    def __init__(self, memory: Any) -> None:
        self.memory = memory
        self._held = self._read()

    def _read(self) -> Any:
        if type(self.memory) is np.ndarray:
            return self.memory.tobytes()
        return _comparable(bit_sources.state_of(self.memory))

    def has_changed(self) -> bool:
        return bool(self._read() != self._held)

    def restore(self, memory: Any = None) -> None:
        memory = self.memory if memory is None else memory
        if type(memory) is not np.ndarray:
            bit_sources.set_state(memory, self._held)
        elif memory.flags.writeable:
            memory[...] = np.frombuffer(self._held, memory.dtype).reshape(memory.shape)


def _comparable(state: Any) -> Any:
    if isinstance(state, dict):
        return {key: _comparable(value) for key, value in state.items()}
    return state.tolist() if isinstance(state, np.ndarray) else state


def attempt(run: Callable[[], Any]) -> tuple[Any, Exception | None]:
    try:
        return run(), None
    except Exception as error:
        return None, error


class Entry(NamedTuple):
    result: Any
    error: Exception | None
    given: dict[int, State]  # after the call, by position, of what it changed
    others: list[State]  # likewise, of the result and of memory that it was not given


class Log:
    def __init__(self) -> None:
        self.shared: dict[int, Any] = {}  # the memory that Python can reach unasked, by id
        self._entries: defaultdict[Hashable, list[Entry]] = defaultdict(list)
        self._pending: dict[Hashable, deque[Entry]] = {}
        self._allowance = _ALLOWANCE
        self._unsearched: list[State] | None = None  # as it was when the search ended

    def rewind(self) -> bool:
        """Returns whether the log has all that the calls did."""
        self._pending = {key: deque(entries) for key, entries in self._entries.items()}
        return not any(state.has_changed() for state in self._unsearched or ())

    def call(
        self, key: Hashable, run: Callable[[], Any], given: list[Any], reaches_out: bool
    ) -> Entry:
        """What the call gave and did, now or in an earlier attempt."""
        if pending := self._pending.get(key):
            entry = pending.popleft()
            for position, state in entry.given.items():
                state.restore(given[position])
            for state in entry.others:
                state.restore()
            return entry
        before = {at: State(memory) for at, memory in enumerate(given) if _is_plain(memory)}
        # A library's function may draw from a global generator that it was not given.
        generators = (State(x) for x in self.shared.values() if type(x) is not np.ndarray)
        around = self._search() if reaches_out else list(generators)
        result, error = attempt(run)
        others = [State(state.memory) for state in around if state.has_changed()]
        counted = memory_in([result, np.empty(0)])  # the last shows how many references are ours
        *found, (_, unshared) = ((x, sys.getrefcount(x) - (x is result)) for x in counted)
        for memory, holders in found:
            if _is_plain(memory):
                if holders > unshared or getattr(memory, "base", None) is not None:
                    self._share(memory)  # Python may still hold it, as a solver does its state
                others.append(State(memory))
        changed = {at: State(state.memory) for at, state in before.items() if state.has_changed()}
        self._entries[key].append(entry := Entry(result, error, changed, others))
        return entry

    def _search(self) -> list[State]:
        if self._unsearched is not None:
            return []
        states = [State(memory) for memory in self.shared.values() if _is_plain(memory)]
        self._allowance -= sum(getattr(x, "nbytes", 0) + 1000 for x in self.shared.values())
        if self._allowance < 0:
            self._unsearched = states
        return states

    def _share(self, memory: Any) -> None:
        if id(memory) not in self.shared and self._unsearched is not None:
            self._unsearched.append(State(memory))
        self.shared[id(memory)] = memory


def _is_plain(memory: Any) -> bool:
    return type(memory) is not np.ndarray or not memory.dtype.hasobject
