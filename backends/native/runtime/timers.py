"""Reads the clock for a profile: see `backends/timers.py`."""

import ctypes

from llvmlite import ir

from anfjit.backends.native.runtime import throttle
from anfjit.backends.native.runtime.builder import I32, I64, Function, Module, Word
from anfjit.backends.timers import INNER, LAST_READING, OUTER, TOTALS
from anfjit.ir.abi.layout import WORD

_PAUSE = 250  # microseconds between samples


def define(module: Module) -> None:
    for body in (anfjit_tick, anfjit_sample, anfjit_thread):
        module.define(body)


def _credit(f: Function, state: Word, place: Word) -> None:
    now = throttle.now(f)
    state.atomic(
        "add", (place + TOTALS) * WORD, now - state.atomic("xchg", LAST_READING * WORD, now)
    )


def anfjit_tick(f: Function, state: Word, place: Word) -> Word:
    left = state[OUTER * WORD]
    _credit(f, state, left)
    state[INNER * WORD] = state[OUTER * WORD] = place
    return left


def anfjit_thread(f: Function) -> Word:
    """As `threading.get_ident` gives it."""
    kind = ir.IntType(8 * ctypes.sizeof(ctypes.c_ulong))
    ident = f.call("PyThread_get_thread_ident", returns=kind)
    return ident if kind == I64 else ident.convert("zext", I64)


def anfjit_sample(f: Function, state: Word, lock: Word) -> None:
    """Runs on a thread of its own until it gets the lock, which is one of CPython's."""
    with f.loop():
        has_lock = f.call("PyThread_acquire_lock_timed", lock, _PAUSE, I32(0), returns=I32)
        f.break_if(has_lock != I32(0))
        _credit(f, state, state.atomic_load(INNER * WORD))
