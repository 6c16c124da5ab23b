"""What the other parts of the runtime ask of the thread pool."""

from anfjit.backends.native.runtime import settings
from anfjit.backends.native.runtime.builder import Function, Word


def free_threads(f: Function) -> Word:
    """How many would share a loop that started now. Inside another, that is one."""
    shared = f.address(settings.SYMBOL)
    is_nested = shared.atomic_load(settings.POOL_BUSY) != 0
    return is_nested.choose(1, shared.atomic_load(settings.THREADS))
