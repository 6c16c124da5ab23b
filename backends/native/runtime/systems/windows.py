"""Threads, stacks, memory and clocks on Windows, and its stand-ins for routines of POSIX."""

import contextlib
from collections.abc import Callable, Iterator

from anfjit.backends.native.runtime.builder import I32, I64, Function, Module, Word
from anfjit.backends.native.runtime.systems import SECOND
from anfjit.ir.abi.layout import WORD
from anfjit.ir.abi.system import clocks

_STACK_IS_RESERVED, _FOR_EVER, _NO_INDEX, _PREFERRED_GENERATOR = 0x10000, -1, -1, 2
_THIS_PROCESS = -1
_TICK, _TICKS_BEFORE_1970 = 100, 116_444_736_000_000_000  # a file's time counts 100 ns from 1601


def define(module: Module) -> None:
    for body in (anfjit_pthread_self, anfjit_pthread_cond_wait):
        module.define(body)
    for status in (anfjit_pthread_key_create, anfjit_getentropy):
        module.define(status, returns=I32)


def anfjit_pthread_self(f: Function) -> Word:
    return f.call("GetCurrentThreadId", returns=I32).convert("zext", I64)


def anfjit_pthread_cond_wait(f: Function, condition: Word, mutex: Word) -> None:
    f.call("SleepConditionVariableSRW", condition, mutex, I32(_FOR_EVER), I32(0))


def anfjit_pthread_key_create(f: Function, key: Word, _destructor: Word) -> Word:
    key[0] = index = f.call("TlsAlloc", returns=I32)
    return (index == I32(_NO_INDEX)).convert("zext", I32)


def anfjit_getentropy(f: Function, out: Word, size: Word) -> Word:
    return f.call("BCryptGenRandom", 0, out, size.narrow(), I32(_PREFERRED_GENERATOR), returns=I32)


@contextlib.contextmanager
def starting_threads(f: Function, stack_bytes: int) -> Iterator[Callable[[Word, Word], Word]]:
    """Windows handles Ctrl-C on a thread of its own, so there are no signals to mask."""

    def start(body: Word, argument: Word) -> Word:
        thread = f.call("CreateThread", 0, stack_bytes, body, argument, I32(_STACK_IS_RESERVED), 0)
        with f.when(thread != 0):
            f.call("CloseHandle", thread)
        return thread == 0

    yield start


def stack_bounds(f: Function) -> tuple[Word, Word]:
    """Less the pages at the end, which Windows keeps for reporting an overflow."""
    ends = f.stack(2)
    f.call("GetCurrentThreadStackLimits", ends, ends + WORD)
    low = ends[0] + (16 << 10)
    return low, ends[WORD] - low


def advise_huge_pages(f: Function, block: Word, size: Word) -> None:
    """They take a privilege."""


def read_clock(f: Function, clock: Word) -> Word:
    """In nanoseconds. A thread's own time comes in steps of 16 ms, so the wall's serves for it."""
    out, now = f.stack(4), f.variable(0)
    with f.when(clock == clocks.REALTIME):
        f.call(f"GetSystemTime{'' if clocks.IS_COARSE else 'Precise'}AsFileTime", out)
        now.set((out[0] - _TICKS_BEFORE_1970) * _TICK)
    with f.when(clock == clocks.PROCESS_TIME):
        f.call("GetProcessTimes", _THIS_PROCESS, *(out + place * WORD for place in range(4)))
        now.set((out[2 * WORD] + out[3 * WORD]) * _TICK)
    with f.when(clock == clocks.COARSE_MONOTONIC):
        now.set(f.call("GetTickCount64") * (SECOND // 1000))
    with f.when((clock == clocks.MONOTONIC) | (clock == clocks.THREAD_TIME)):
        f.call("QueryPerformanceCounter", out)
        f.call("QueryPerformanceFrequency", out + WORD)
        count, rate = out[0], out[WORD]
        now.set(count // rate * SECOND + count % rate * SECOND // rate)
    return now
