"""Threads, stacks and memory on Linux."""

import functools
import mmap

from anfjit.backends.native.runtime.builder import I32, Function, Word
from anfjit.backends.native.runtime.systems import ASSUMED_STACK, posix

_SIG_SETMASK, _MADV_HUGEPAGE = 2, 14
_HUGE = 4 << 20

starting_threads = functools.partial(posix.starting_threads, set_mask=_SIG_SETMASK)


def stack_bounds(f: Function) -> tuple[Word, Word]:
    """The lowest address and the size."""
    attributes, low, size = f.stack(posix.OPAQUE_WORDS), f.stack(1), f.stack(1)
    low[0], size[0] = low - ASSUMED_STACK, ASSUMED_STACK
    thread = f.call("pthread_self")
    with f.when(f.call("pthread_getattr_np", thread, attributes, returns=I32) == I32(0)):
        f.call("pthread_attr_getstack", attributes, low, size)
        f.call("pthread_attr_destroy", attributes)
    return low[0], size[0]


def advise_huge_pages(f: Function, block: Word, size: Word) -> None:
    with f.when(size >= _HUGE):
        f.call("madvise", block.round_up(mmap.PAGESIZE), size - mmap.PAGESIZE, I32(_MADV_HUGEPAGE))
