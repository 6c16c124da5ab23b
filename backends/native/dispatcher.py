"""Dispatch tables: checks on a call, which the runtime follows to a compiled entry.

One routine, `runtime/dispatch.py`, reads every table, so a new one costs no compilation.
"""

from __future__ import annotations

import ctypes
import functools
import struct
import types
from collections.abc import Callable, Sequence
from typing import Any

from anfjit.backends.native import cprofile
from anfjit.backends.native.compiled import CompiledFunction, builtin_function
from anfjit.backends.native.engine import runtime_address
from anfjit.backends.native.runtime.parts import address_of
from anfjit.ir.errors import LeavesNativeRange, TypeMismatch

# A step computes one word from an earlier one: it adds to it, loads through it, or else calls the
# function whose address stands in place of these.
ADD, LOAD = 0, 1
# Then it may require that the word equals an earlier one plus a constant, or that it does not.
UNEQUAL, EQUAL, UNTESTED = 0, 1, 2
# The words that are there before the first step.
ZERO, COUNT, ARGUMENTS, NAMES, FIRST_WORD = range(5)

# Byte offsets in the head of a table, in a step, and in the items of the dispatcher's `self`.
SIZE, COUNTDOWN, SAMPLER, ENTRY, OBJECTS, REDO, OPERANDS, PARAMETERS, HEAD_BYTES = range(0, 72, 8)
ACTION, SOURCE, CONSTANT, MASK, TEST, OTHER, EXPECTED, STEP_BYTES = range(0, 64, 8)
TABLES, GENERAL, ESCAPE, MISMATCH, SETTINGS, QUIET, IS_QUIET, PROFILER, SEEN = range(0, 72, 8)


@functools.cache
def _routine(name: str) -> int:
    return address_of(getattr(ctypes.pythonapi, name))


class DispatchTable:
    """A table under construction. Its methods take and give the numbers of words."""

    def __init__(self) -> None:
        self._steps: list[list[int]] = []
        self._kept: list[Any] = []
        self._sampling = 0, 0
        self.packed = b""
        self.is_general = False  # whether it takes arrays of many sizes

    def _step(self, action: int, source: int, constant: int, mask: int = -1) -> int:
        self._steps.append([action, 8 * source, constant, mask, UNTESTED, 0, 0])
        return FIRST_WORD + len(self._steps) - 1

    def address(self, value: Any) -> int:
        """The address of an object, which now lives as long as the table. It is no word."""
        self._kept.append(value)
        return id(value)

    def object(self, value: Any) -> int:
        return self._step(ADD, ZERO, self.address(value))

    def load(self, source: int, offset: int, mask: int = -1) -> int:
        return self._step(LOAD, source, offset, mask)

    def call(self, function: str, source: int, constant: int = 0, mask: int = -1) -> int:
        """A function of CPython's that runs no Python code, and gives no new reference."""
        return self._step(_routine(function), source, constant, mask)

    def require(self, word: int, expected: int = 0, test: int = EQUAL, plus: int = ZERO) -> None:
        is_last = self._steps and word == FIRST_WORD + len(self._steps) - 1
        if not is_last or self._steps[-1][TEST // 8] != UNTESTED:
            self._step(ADD, word, 0)
        self._steps[-1][TEST // 8 :] = test, 8 * plus, expected

    def sample_with(self, countdown: ctypes.c_int64, sampler: Callable[..., Any]) -> None:
        """Each call lowers the countdown. Below zero, `sampler` takes the call, as it came."""
        self._kept.append(countdown)
        self._sampling = ctypes.addressof(countdown), self.address(sampler)

    def finish(
        self, function: CompiledFunction, operands: Sequence[int], redo: Callable[..., Any]
    ) -> None:
        """`redo` takes a `LeavesNativeRange`, and raises or gives the function to call instead."""
        for operand in operands:
            self._step(ADD, operand, 0)
        objects = self.address(function.entry.__self__)
        counts = len(operands), len(operands) - len(function.externals)
        self._pack(function.address, objects, self.address(redo), *counts)

    def finish_in_python(self, function: Callable[..., Any]) -> None:
        """A table with no entry hands the call, as it came, to what stands for the objects."""
        self.is_general = True
        self._pack(0, self.address(function), 0, 0, 0)

    def _pack(self, *head: int) -> None:
        words = [word for step in self._steps for word in step]
        size = HEAD_BYTES + 8 * len(words)
        self.packed = struct.pack(f"{size // 8}q", size, *self._sampling, *head, *words)


def dispatcher(
    tables: Sequence[DispatchTable],
    general: Callable[..., Any],
    errstate: tuple[Any, list[object], Callable[[], bool]] | None = None,
    like: types.CodeType | None = None,
) -> Callable[..., Any]:
    """A function that takes the first table which fits its call, or else calls `general`.

    `errstate` is a context variable, a list of a value that suits the tables, and the function
    to ask about any other. `cProfile` sees its calls as those of the code that it is `like`.
    """
    ordered = sorted(tables, key=lambda table: table.is_general)
    packed = b"".join(table.packed for table in ordered) + bytes(8)
    watched = errstate or (general,) * 3  # `general` there stands for none
    objects = packed, general, LeavesNativeRange, TypeMismatch, *watched
    address = runtime_address("anfjit_dispatch")
    unseen = builtin_function(address, (*objects, general, general, ordered), keywords=True)
    if like is None:
        return unseen  # type: ignore[no-any-return]
    seen = cprofile.named_like(like, unseen)
    return builtin_function(address, (*objects, cprofile.WATCH, seen, ordered), keywords=True)
