"""Holds Ctrl-C and a scheduler's signals back until a sharded step has ended.

Their handlers are often there to save the weights, which are not whole in the middle of a step.
"""

from __future__ import annotations

import contextlib
import signal
import threading
from collections.abc import Iterator

_NAMES = "SIGALRM", "SIGINT", "SIGTERM", "SIGUSR1", "SIGUSR2"
_HELD = [getattr(signal, name) for name in _NAMES if hasattr(signal, name)]


@contextlib.contextmanager
def deferred() -> Iterator[None]:
    is_main = threading.current_thread() is threading.main_thread()
    caught: list[int] = []
    handlers = {
        number: signal.signal(number, lambda own, _: caught.append(own))
        for number in _HELD
        if is_main and callable(signal.getsignal(number))
    }
    try:
        yield
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
        for number in dict.fromkeys(caught):
            signal.raise_signal(number)
