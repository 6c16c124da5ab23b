"""The support code that compiled functions call: memory, boxing, threads and BLAS."""

from anfjit.backends.native.runtime.settings import (
    MAX_THREADS,
    get_num_threads,
    live_allocations,
    set_num_threads,
)

__all__ = ["MAX_THREADS", "get_num_threads", "live_allocations", "set_num_threads"]
