"""The support code that compiled functions call: memory, boxing, threads and BLAS."""

from anfjit.backends.native.runtime.settings import (
    MAX_THREADS,
    get_num_threads,
    live_allocations,
    set_num_threads,
)
from anfjit.ir.abi.layout import (
    BOX_WHOLE,
    BOX_WRITEABLE,
    BUFFER_DATA,
    LIST_CAPACITY,
    LIST_EXTRA,
    LIST_ITEMS,
    LIST_LENGTH,
    LIST_SPARE,
    OK,
    OUT_OF_MEMORY,
    REF_COUNT,
    REF_DESTROY,
    REF_OBJECT,
    SINGULAR,
)

__all__ = [
    "BOX_WHOLE",
    "BOX_WRITEABLE",
    "BUFFER_DATA",
    "LIST_CAPACITY",
    "LIST_EXTRA",
    "LIST_ITEMS",
    "LIST_LENGTH",
    "LIST_SPARE",
    "MAX_THREADS",
    "OK",
    "OUT_OF_MEMORY",
    "REF_COUNT",
    "REF_DESTROY",
    "REF_OBJECT",
    "SINGULAR",
    "get_num_threads",
    "live_allocations",
    "set_num_threads",
]
