"""The few words that Python and the runtime both read: the thread count, flags and counters."""

import ctypes
import operator
import os

from anfjit.backends.native.runtime.cpus import usable_cpus
from anfjit.ir.abi import system
from anfjit.ir.abi.layout import WORD

MAX_THREADS = 256

SYMBOL = "anfjit_settings"
# Byte offsets. The words that change often keep off the cache line of those that do not.
THREADS = 0
COUNTING = 8
WORKERS_STARTED = 16
UNTHROTTLED = 24
POOL_BUSY = 128
THROTTLE = 136  # four words, of the thread that holds the pool
BLAS_CALLERS = 192
LIVE = 256
CROSSING = 320


def _allocate() -> int:
    """Return zeroed memory that outlives the interpreter's own clean-up, as the workers do."""
    prototype = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.c_size_t, ctypes.c_size_t)
    return prototype(("PyMem_RawCalloc", ctypes.pythonapi))(1, LIVE + 16 * WORD)


ADDRESS = _allocate()


def _word(offset: int) -> ctypes.c_int64:
    return ctypes.c_int64.from_address(ADDRESS + offset)


# About how many nanoseconds calls have spent on Python's objects. It is changed under the GIL.
crossing = _word(CROSSING)
# For tests, which need all their threads however busy the machine is.
unthrottled = _word(UNTHROTTLED)


def set_num_threads(n: int) -> None:
    """Set how many threads, the caller's included, a parallel loop may use."""
    if isinstance(n, bool) or not hasattr(n, "__index__"):
        raise TypeError(f"the number of threads must be an integer, not {type(n).__name__}")
    if not 1 <= operator.index(n) <= MAX_THREADS:
        raise ValueError(f"the number of threads must be from 1 to {MAX_THREADS}; got {n}")
    _word(THREADS).value = operator.index(n)


def get_num_threads() -> int:
    """Return how many threads a parallel loop may use."""
    threads = _word(THREADS)
    if not threads.value:
        threads.value = _default_threads()
    return threads.value


def live_allocations() -> int:
    """Return how many refs are alive, of those made since this was first called.

    The first call switches the counting on, so that only leak tests pay for it.
    """
    _word(COUNTING).value = 1
    return _word(LIVE).value


def _default_threads() -> int:
    if text := os.environ.get("ANFJIT_NUM_THREADS", "").strip():
        if not (text.isdecimal() and 1 <= int(text) <= MAX_THREADS):
            raise ValueError(
                f"ANFJIT_NUM_THREADS must be an integer from 1 to {MAX_THREADS}; got {text!r}"
            )
        return int(text)
    return min(usable_cpus(), MAX_THREADS)


def _forget_workers() -> None:
    _word(WORKERS_STARTED).value = _word(POOL_BUSY).value = _word(BLAS_CALLERS).value = 0


# A child has only the thread that forked, so it starts workers of its own.
system.at_fork(after_in_child=_forget_workers)
