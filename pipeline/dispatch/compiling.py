"""How the compiler is run: by one thread at a time, and with the stack that it needs."""

from __future__ import annotations

import contextlib
import contextvars
import ctypes
import gc
import os
import sys
import threading
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

from anfjit.ir.errors import CompileError

T = TypeVar("T")

_DEEP_FRAMES, _DEEP_STACK_BYTES = 30_000, 255 << 20
_ROOM = 1 << 17  # words

# The compiler shares interned expressions and cached graphs.
_lock = threading.RLock()
_is_on_deep_stack = contextvars.ContextVar("is_on_deep_stack", default=False)
_pausing_collector: set[int] = set()  # the thread that has turned the collector off, if one has


def compiler_lock() -> contextlib.AbstractContextManager[Any]:
    """The thread with the deep stack works for one that holds the lock."""
    return contextlib.nullcontext() if _is_on_deep_stack.get() else _lock


def _after_fork() -> None:
    """The thread that was compiling does not go on in the child."""
    global _lock
    _lock = threading.RLock()
    if _pausing_collector:
        _pausing_collector.clear()
        gc.enable()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)


@contextlib.contextmanager
def without_cycle_collection() -> Iterator[None]:
    """Graphs are many small objects, which the collector would scan over and over as they grow."""
    if not gc.isenabled():
        yield
        return
    _pausing_collector.add(threading.get_ident())
    gc.disable()
    try:
        yield
    finally:
        gc.enable()
        _pausing_collector.clear()


def run_compiler(work: Callable[[], T], name: str) -> T:
    """Call `work` with the lock held. If it runs out of stack, it starts over on a deep one."""
    with compiler_lock():
        try:
            return _with_room(work)
        except Exception as error:
            if not is_too_deep(error) or _is_on_deep_stack.get():
                raise
        try:
            return _on_deep_stack(work)
        except RecursionError:
            raise too_deep(name) from None


def too_deep(name: str) -> CompileError:
    return CompileError(f"`{name}` is nested too deeply to compile")


def is_too_deep(error: BaseException | None) -> bool:
    while error is not None and not isinstance(error, RecursionError):
        error = error.__cause__
    return error is not None


def _with_room(work: Callable[[], T]) -> T:
    """CPython keeps frames in blocks of 16 KB, and unmaps a block as soon as it is left. A
    recursion that goes to and fro across the edge of one makes two system calls each time.
    This frame claims to be so large that it gets a block with as much room again."""
    return work()


_with_room.__code__ = _with_room.__code__.replace(co_stacksize=_ROOM)


def _on_deep_stack(work: Callable[[], T]) -> T:
    """It imports nothing, since this thread's stack may have no room for that."""
    results: list[T] = []
    errors: list[BaseException] = []
    done = threading.Event()

    def run() -> None:
        _is_on_deep_stack.set(True)
        try:
            with _more_frames():
                results.append(_with_room(work))
        except BaseException as error:
            errors.append(error)
        finally:
            done.set()

    thread = threading.Thread(target=contextvars.copy_context().run, args=(run,))
    usual = threading.stack_size(_DEEP_STACK_BYTES)
    try:
        thread.start()
    except RuntimeError as error:
        raise RecursionError("there is no thread with a deeper stack to be had") from error
    finally:
        threading.stack_size(usual)
    try:
        done.wait()
    finally:
        if not done.is_set():  # Ctrl-C reaches only the main thread
            interrupt = ctypes.py_object(KeyboardInterrupt)
            ctypes.pythonapi.PyThreadState_SetAsyncExc(ctypes.c_ulong(thread.ident or 0), interrupt)
        thread.join()
    if errors:
        raise errors.pop()
    return results[0]


@contextlib.contextmanager
def _more_frames() -> Iterator[None]:
    """For a thread that ends soon. Up to Python 3.11 the recursion limit also guards the C stacks
    of all the others, so this one is told instead that it has left many calls."""
    for _ in range(_DEEP_FRAMES):
        ctypes.pythonapi.Py_LeaveRecursiveCall()
    if sys.version_info < (3, 12):
        yield
        return
    limit = sys.getrecursionlimit()
    sys.setrecursionlimit(max(limit, _DEEP_FRAMES))
    try:
        yield
    finally:
        sys.setrecursionlimit(limit)
