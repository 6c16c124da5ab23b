"""Answers the requests of compiled code: see `ir/abi/devices.py`."""

from __future__ import annotations

import contextlib
import os
import threading
import weakref
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.lib.array_utils import byte_bounds

from anfjit.backends import store
from anfjit.backends.gpu.driver import Driver
from anfjit.backends.gpu.launching import Launch
from anfjit.backends.gpu.mirrors import Mirror, Mirrors
from anfjit.backends.gpu.owners import Extent, extent_of, object_at, word_at, words_at
from anfjit.ir.abi.devices import Answer, Program, Request
from anfjit.ir.abi.undo import Saved
from anfjit.ir.errors import DeviceError

_MAX_DOUBLINGS = 10
_FREE_LAUNCHES, _BYTES_PER_LAUNCH = 200, 100_000  # that go there and back in the time of one


@dataclass
class _Kernel:
    """One that keeps failing, as a histogram's claims do, sits out ever more of its launches."""

    handle: Any
    failures: int = 0  # in a row
    rest: int = 0


class Device:
    """One call has it at a time, from its first request to its end."""

    def __init__(self, driver: Driver) -> None:
        self.driver, self.mirrors, self.process = driver, Mirrors(driver), os.getpid()
        self.lock = threading.RLock()
        self._calls: list[int] = []  # their records. Python that one runs may make another
        self._small_launches = 0  # in a row
        self._visit_depth = 0  # the place among them of one that has visitors, from 1
        self._kernels: weakref.WeakKeyDictionary[Program, list[_Kernel]] = (
            weakref.WeakKeyDictionary()
        )
        # The arrays that the present call would have stay, by id, and where each then lives.
        self.wanted: dict[int, weakref.ref[Any]] = {}

    @contextlib.contextmanager
    def visit(self, visitors: list[Mirror]) -> Iterator[None]:
        """Around a call of arrays that live on the device. Its results stay there until the end."""
        mirrors, depth = self.mirrors, self._visit_depth
        for mirror in visitors:
            mirrors.add(mirror)
        self._visit_depth = len(self._calls) + 1
        try:
            yield
        finally:
            self._visit_depth = depth
            with contextlib.ExitStack() as cleanup:
                for _ in range(2):  # Ctrl-C may strike the first
                    others = (own for own in mirrors.all if not (own.residence or own.is_visitor))
                    cleanup.callback(mirrors.evict, others)
                for mirror in visitors:
                    cleanup.callback(mirrors.drop, mirror)
                    cleanup.callback(mirrors.to_device, mirror)

    @property
    def is_busy(self) -> bool:
        return bool(self._calls or self.wanted)

    def holds(self, array: Any) -> bool:
        return any(own.residence for own in self.mirrors.within(*byte_bounds(array)))

    def check_process(self) -> None:
        if self.process != os.getpid():
            raise DeviceError(
                "a process cannot use a device that was opened before it was forked\n"
                '  hint: start workers with `multiprocessing.get_context("spawn")`'
            )

    def evict(self, array: Any) -> None:
        self.check_process()
        self.mirrors.evict(self.mirrors.within(*byte_bounds(array)))

    def kernels_of(self, program: Program) -> list[_Kernel]:
        if (found := self._kernels.get(program)) is None:
            found = self._kernels[program] = self._load(program) if program.kernels else []
        return found

    def _load(self, program: Program) -> list[_Kernel]:
        key = store.key("device", self.driver.identity, program.source)
        if (binary := store.read(key)) is None:
            store.write(key, binary := self.driver.compile(program.source))
        return list(map(_Kernel, self.driver.load(binary, [own.name for own in program.kernels])))

    def answer(self, program: Program, call: int, request: int, words: int) -> int:
        if request == Request.BEGIN and not (self.wanted or self._visit_depth):
            return Answer.UNUSED
        if call not in self._calls:
            with self.lock:  # no call comes between the next two steps, so no Ctrl-C does
                self._calls += [call]
                self.lock.acquire()
        match request:
            case Request.BEGIN:
                self._copy_again(object_at(words) or [])
                return Answer.DECLINED
            case Request.LAUNCH:
                try:
                    return self._launch(program, words)
                except MemoryError:
                    self.mirrors.pool.empty()  # a driver's own needs do not go through it
                    raise
            case Request.SYNC:
                found = words_at(words + 8, 3 * word_at(words))
                for owner, size, writes in zip(found[::3], found[1::3], found[2::3], strict=True):
                    self._sync(owner, size, bool(writes))
            case Request.FETCH | Request.SEND:
                address, size = words_at(words, 2)
                move = self.mirrors.fetch if request == Request.FETCH else self.mirrors.send
                move(address, address + size)
            case Request.FINISH:
                try:
                    self._finish(has_failed=bool(word_at(words)))
                finally:
                    del self._calls[-1]
                    self.lock.release()
        return Answer.UNUSED

    def _copy_again(self, saved: Saved) -> None:
        """The call has copied the host's bytes, which are old if an array lives on the device."""
        for array, copy in saved:
            found = (
                self.mirrors.within(*byte_bounds(array)) if isinstance(array, np.ndarray) else []
            )
            for mirror in found:
                self.mirrors.to_host(mirror)
            if found:
                copy[...] = array

    def _launch(self, program: Program, words: int) -> Answer:
        """Little work goes to where its arrays are, until moving those would have cost less."""
        number, mirrors = word_at(words), self.mirrors
        launch = Launch(mirrors, program.kernels[number], words + 8)
        if not launch.is_possible or not (launch.is_wanted or launch.has_newer_operand):
            return Answer.DECLINED
        self._small_launches = 0 if launch.is_wanted else self._small_launches + 1
        if self._small_launches > _FREE_LAUNCHES + mirrors.pool.used // _BYTES_PER_LAUNCH:
            self._small_launches = 0
            mirrors.evict(mirrors.all)
            return Answer.AT_HOME
        kernel = self.kernels_of(program)[number]
        if kernel.rest:
            kernel.rest -= 1
            return Answer.DECLINED
        has_run = launch.run(kernel.handle)
        kernel.failures = 0 if has_run else kernel.failures + 1
        kernel.rest = 2 ** min(kernel.failures, _MAX_DOUBLINGS) // 4
        return Answer.DONE if has_run else Answer.DECLINED

    def _finish(self, has_failed: bool) -> None:
        """A failed call may yet be undone, which the host does."""
        is_last, self._small_launches = len(self._calls) == 1, 0
        for mirror in self.mirrors.all if is_last else ():
            if mirror.is_valid and len(mirror.arrays) == 1 and not mirror.refs:
                mirror.residence = self.wanted.get(next(iter(mirror.arrays)), mirror.residence)
            elif mirror.is_on_stack:
                mirror.newer = None  # nothing will read it
        stays = is_last and not has_failed
        may_be_results = not has_failed and len(self._calls) == self._visit_depth
        self.mirrors.evict(
            own
            for own in self.mirrors.all
            if not ((stays and own.residence) or (may_be_results and (own.refs or own.is_visitor)))
        )

    def _sync(self, owner: int, size: int, writes: bool) -> None:
        if not owner and writes:
            return self.mirrors.evict(self.mirrors.all)
        extent = extent_of(owner, size) if owner else Extent(0, 2**63)
        for mirror in self.mirrors.within(*extent[:2]) if extent else ():
            if not mirror.is_garbage:
                self.mirrors.to_host(mirror)
                mirror.is_valid &= not writes
