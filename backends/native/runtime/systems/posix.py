"""What Linux and macOS have in common."""

import contextlib
from collections.abc import Callable, Iterator

from anfjit.backends.native.runtime.builder import I32, Function, Word

OPAQUE_WORDS = 16  # room for a `pthread_attr_t` or a `sigset_t`


@contextlib.contextmanager
def starting_threads(
    f: Function, stack_bytes: int, set_mask: int
) -> Iterator[Callable[[Word, Word], Word]]:
    """Yields a function that runs `body(argument)` on a new thread, and says if that failed."""
    attributes, every_signal, saved = (f.stack(OPAQUE_WORDS) for _ in range(3))

    def start(body: Word, argument: Word) -> Word:
        status = f.call("pthread_create", f.stack(1), attributes, body, argument, returns=I32)
        return status != I32(0)

    f.call("pthread_attr_init", attributes)
    f.call("pthread_attr_setstacksize", attributes, stack_bytes)
    # The threads inherit this mask, which leaves signals to Python's own.
    f.call("sigfillset", every_signal)
    f.call("pthread_sigmask", I32(set_mask), every_signal, saved)
    yield start
    f.call("pthread_sigmask", I32(set_mask), saved, 0)
    f.call("pthread_attr_destroy", attributes)
