"""Knows where the calling thread's stack ends.

Each thread asks the system once. It keeps one word under a key: the address of the end, whose low
bits hold the number of pages that are left above it for the C routines that compiled code calls.
"""

import contextlib
from collections.abc import Iterator

from anfjit.backends.native.runtime import systems
from anfjit.backends.native.runtime.builder import I32, Function, Module, Word

_PAGE = 4096
_MAX_MARGIN = 256 << 10
_MAX_STACK = 1 << 30  # one with no limit would otherwise grow until memory ran out
_ROOMY = 1 << 20  # scratch goes on the stack only if it leaves so much


def define(module: Module) -> None:
    module.zeros("key", 8)  # plus 1
    for body in (measure, anfjit_stack_limit, anfjit_stack_is_spent, anfjit_scratch):
        module.define(body)


def measure(f: Function) -> Word:
    key, made = f.address("key"), f.stack(1)
    made[0] = 0
    with (
        f.when(key.atomic_load(0) == 0),
        f.when(f.call("pthread_key_create", made, 0, returns=I32) == I32(0)),
        f.when(~key.try_swap(0, 0, made[0] + 1)),
    ):
        f.call("pthread_key_delete", made[0])
    low, size = systems.of(f.module.target).stack_bounds(f)
    end = (low + (size - _MAX_STACK).max(0)).round_up(_PAGE)
    word = end | (size >> 1).min(_MAX_MARGIN) // _PAGE
    with f.when(key.atomic_load(0) != 0):
        f.call("pthread_setspecific", key.atomic_load(0) - 1, word)
    return word


def _room_and_margin(f: Function) -> tuple[Word, Word]:
    key, word = f.address("key").atomic_load(0), f.variable(0)
    with f.when(key != 0):
        word.set(f.call("pthread_getspecific", key - 1))
    with f.when(word == 0):
        word.set(f.call("measure"))
    room = f.stack(1) - (word & -_PAGE)
    # A coroutine library may have switched to a stack of its own.
    return (room < 0).choose(systems.ASSUMED_STACK, room), (word & _PAGE - 1) * _PAGE


def anfjit_stack_limit(f: Function) -> Word:
    """The address below which compiled code makes no more calls of its own functions."""
    room, margin = _room_and_margin(f)
    return f.stack(1) - room + margin


def anfjit_stack_is_spent(f: Function) -> Word:
    """Whether a recursion that passes through Python has used half of the margin too."""
    room, margin = _room_and_margin(f)
    return (room < margin >> 1).choose(1, 0)


def anfjit_scratch(f: Function, size: Word) -> Word:
    """A block to `free`, or null if the caller is to take the bytes from its stack."""
    f.return_if(_room_and_margin(f)[0] - size >= _ROOMY)
    return f.call("malloc", size)


@contextlib.contextmanager
def scratch(f: Function, size: Word) -> Iterator[Word]:
    """Working memory of any size, aligned to a cache line. No return may leave the block."""
    block = f.call("anfjit_scratch", size + 64)
    with f.growing_stack((block == 0).choose(size + 64, 0)) as local:
        yield (block == 0).choose(local, block).round_up(64)
    f.call("free", block)
