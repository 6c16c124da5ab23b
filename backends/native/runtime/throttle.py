"""Uses fewer threads while other processes keep the cores busy.

A thread that loses its core in the middle of a chunk holds up the caller for a whole time slice. So
each job is compared with what the caller would have taken alone, and the pool keeps the balance.
When that falls below zero the pool narrows, for so long that the loss is a small share of the time.
"""

from anfjit.backends.native.runtime import settings
from anfjit.backends.native.runtime.builder import Function, Word
from anfjit.ir.abi.layout import WORD
from anfjit.ir.abi.system import clocks

# In nanoseconds.
_ALLOWANCE, _MOST_SAVED = 300_000, 10_000_000  # the balance at the start of a trial, and its cap
_STALL, _WARY_FOR = 300_000, 1_000_000_000
_LONGEST_REST = 1_000_000_000
_REST_PER_LOSS = 24

# The balance is counted from the allowance. A limit of 0 is none.
_BALANCE, _LIMIT, _LIMITED_UNTIL, _WARY_UNTIL = range(0, 4 * WORD, WORD)


def _state(f: Function) -> Word:
    return f.address(settings.SYMBOL) + settings.THROTTLE


def _read_clock(f: Function, clock: Word) -> Word:
    reading = f.stack(2)
    f.call("clock_gettime", clock.narrow(), reading)
    return reading[0] * 1_000_000_000 + reading[WORD]


def now(f: Function) -> Word:
    return _read_clock(f, f.word(clocks.MONOTONIC))


def limited(f: Function, threads: Word, at: Word) -> Word:
    """How many of so many threads a job may use at that time."""
    state, is_off = _state(f), f.address(settings.SYMBOL)[settings.UNTHROTTLED] != 0
    is_free = is_off | (state[_LIMIT] == 0) | (at > state[_LIMITED_UNTIL])
    return is_free.choose(threads, threads.min(state[_LIMIT]))


class Timing:
    """Of one job, by its caller, which must hold the pool."""

    def __init__(self, f: Function) -> None:
        self.f, self.state, self.start = f, _state(f), now(f)
        # Reading how long a thread has really run is a system call, so it waits for a stall.
        self._is_wary = self.start < self.state[_WARY_UNTIL]

    def width(self, wanted: Word) -> Word:
        """After a rest, the limit doubles."""
        state = self.state
        with self.f.when((state[_LIMIT] != 0) & (self.start > state[_LIMITED_UNTIL])):
            doubled = state[_LIMIT] * 2
            state[_LIMIT] = (doubled < wanted).choose(doubled, 0)
            state[_LIMITED_UNTIL] = self.start + _MOST_SAVED
        return limited(self.f, wanted, self.start)

    def clock(self) -> Word:
        kind = self._is_wary.choose(clocks.THREAD_TIME, clocks.MONOTONIC)
        return _read_clock(self.f, kind)

    def settle(self, alone: Word, idle_since: Word, width: Word) -> None:
        f, state, end = self.f, self.state, now(self.f)
        with f.when(end - idle_since > _STALL):
            state[_WARY_UNTIL] = end + _WARY_FOR
        balance = (state[_BALANCE] + alone - (end - self.start)).min(_MOST_SAVED)
        state[_BALANCE] = balance
        with f.when(balance + _ALLOWANCE < 0):
            state[_BALANCE], state[_LIMIT] = 0, (width >> 1).max(1)
            state[_LIMITED_UNTIL] = end + (balance * -_REST_PER_LOSS).min(_LONGEST_REST)
