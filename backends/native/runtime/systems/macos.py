"""Threads, stacks, memory and clocks on macOS."""

import functools

from anfjit.backends.native.runtime.builder import Function, Word
from anfjit.backends.native.runtime.systems import posix
from anfjit.ir.abi.system import clocks

_SIG_SETMASK = 3
_CLOCKS = {clocks.REALTIME: 0, clocks.PROCESS_TIME: 12, clocks.THREAD_TIME: 16}
_UPTIME_RAW = 8  # Python's monotonic clock, which unlike `CLOCK_MONOTONIC` stops during sleep

starting_threads = functools.partial(posix.starting_threads, set_mask=_SIG_SETMASK)


def stack_bounds(f: Function) -> tuple[Word, Word]:
    thread = f.call("pthread_self")
    size = f.call("pthread_get_stacksize_np", thread)
    return f.call("pthread_get_stackaddr_np", thread) - size, size


def advise_huge_pages(f: Function, block: Word, size: Word) -> None:
    """Apple silicon has none."""


def read_clock(f: Function, clock: Word) -> Word:
    """In nanoseconds."""
    own = f.word(_UPTIME_RAW)
    for common, number in _CLOCKS.items():
        own = (clock == common).choose(number, own)
    return f.call("clock_gettime_nsec_np", own.narrow())
