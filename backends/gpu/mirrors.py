"""Copies on a device of stretches of the host's memory, and which side has the present bytes.

Arrays that overlap share one mirror, so views behave as they do on the host.
"""

from __future__ import annotations

import bisect
import contextlib
import weakref
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from operator import attrgetter
from typing import Any

from anfjit.backends.gpu import owners
from anfjit.backends.gpu.driver import Driver
from anfjit.backends.gpu.owners import Extent
from anfjit.backends.gpu.pool import Block, Pool
from anfjit.ir.abi.devices import ALIGNMENT
from anfjit.ir.errors import DeviceError

SMALL = 64 << 10  # bytes that take little longer to move than one does
_FEW = 32  # mirrors, which are looked through ahead of every allocation
_low = attrgetter("low")


@dataclass(eq=False)
class Mirror:
    low: int
    high: int
    block: Block
    is_valid: bool = False  # the device has the present bytes
    newer: tuple[int, int] | None = None  # those that only the device has
    refs: set[int] = field(default_factory=set)  # on which it holds a count
    arrays: dict[int, Any] = field(default_factory=dict)  # by id
    residence: weakref.ref[Any] | None = None  # of a weight, which stays between calls
    lender: Any = None  # what keeps the block alive, if it is not the pool's to take back
    is_visitor: bool = False  # the array's home is the device, and the host's is the copy

    def offset(self, address: int) -> int:
        return address - self.low + self.low % ALIGNMENT

    def note_write(self, extent: Extent) -> None:
        low, high = self.newer or extent[:2]
        self.newer = min(low, extent.low), max(high, extent.high)

    @property
    def is_on_stack(self) -> bool:
        return not self.refs and not self.arrays

    @property
    def is_garbage(self) -> bool:
        if self.residence is not None:
            return self.residence() is None
        return bool(self.refs) and not self.arrays and all(map(owners.is_last_holder, self.refs))


class Mirrors:
    def __init__(self, driver: Driver) -> None:
        self.driver, self.pool = driver, Pool(driver)
        self.spare = self.pool.take(4)  # for a kernel's flag, and to stand for an empty array
        self.all: list[Mirror] = []  # by address
        self.counts: Counter[str] = Counter()  # of transfers and launches, for tests and benchmarks
        self._used_when_collected = 0

    def within(self, low: int, high: int) -> list[Mirror]:
        stop = bisect.bisect_left(self.all, high, key=_low)
        start = bisect.bisect_right(self.all, low, key=_low)
        return self.all[start - (start > 0 and self.all[start - 1].high > low) : stop]

    def cover(self, extent: Extent) -> Mirror:
        """It may replace the mirrors that overlap the extent."""
        found = self.within(extent.low, extent.high)
        if len(found) == 1 and found[0].low <= extent.low and extent.high <= found[0].high:
            mirror = found[0]
        else:
            low = min([extent.low, *(own.low for own in found)])
            high = max([extent.high, *(own.high for own in found)])
            mirror = Mirror(low, high, self.take(high - low + ALIGNMENT))
            for old in self.within(low, high):
                self.to_host(old)
                mirror.refs, old.refs = mirror.refs | old.refs, set()
                mirror.arrays |= old.arrays
                self.drop(old)
            self.add(mirror)
        if extent.array is not None:
            mirror.arrays[id(extent.array)] = extent.array
        elif extent.ref and extent.ref not in mirror.refs:
            owners.retain(extent.ref)
            mirror.refs.add(extent.ref)
        return mirror

    def add(self, mirror: Mirror) -> None:
        bisect.insort(self.all, mirror, key=_low)

    def take(self, size: int) -> Block:
        if len(self.all) <= _FEW or self.pool.used > 1.25 * self._used_when_collected:
            self._collect()
        try:
            return self.pool.take(size)
        except MemoryError:
            self._collect()
            self.pool.empty()
            return self.pool.take(size)

    def _collect(self) -> None:
        for mirror in [own for own in self.all if own.is_garbage]:
            self.drop(mirror)
        self._used_when_collected = self.pool.used

    def drop(self, mirror: Mirror) -> None:
        del self.all[bisect.bisect_left(self.all, mirror.low, key=_low)]
        if mirror.lender is None:
            self.pool.give_back(mirror.block)
        for ref in mirror.refs:
            owners.release(ref)
        mirror.arrays.clear()

    def evict(self, mirrors: Iterable[Mirror]) -> None:
        """The host takes these back. A failure on one does not hold up the others."""
        with contextlib.ExitStack() as cleanup:
            for mirror in list(mirrors):
                cleanup.callback(self._bring_home, mirror)

    def _bring_home(self, mirror: Mirror) -> None:
        """If Ctrl-C strikes it, the mirror stays, and its numbers come with the next try."""
        try:
            if not mirror.is_garbage:
                self.to_host(mirror)
        except (DeviceError, MemoryError, RecursionError):  # which that try would meet too
            if mirror.residence is None:  # a weight cannot be read without another
                self._give_up(mirror)
            raise
        self._give_up(mirror)

    def _give_up(self, mirror: Mirror) -> None:
        mirror.is_valid = False
        if not mirror.is_visitor:
            self.drop(mirror)

    def to_device(self, mirror: Mirror) -> None:
        if not mirror.is_valid:
            self._upload(mirror, mirror.low, mirror.high)
            mirror.is_valid = True

    def to_host(self, mirror: Mirror) -> None:
        if mirror.newer is not None:
            self._download(mirror, *mirror.newer)
            mirror.newer = None

    def fetch(self, low: int, high: int) -> None:
        """The host is about to read these few bytes."""
        for mirror in self.within(low, high):
            if mirror.high - mirror.low <= SMALL:
                self.to_host(mirror)
            elif mirror.newer is not None:
                self._download(mirror, max(low, mirror.low), min(high, mirror.high))

    def send(self, low: int, high: int) -> None:
        """The host has written these few bytes."""
        for mirror in self.within(low, high):
            if mirror.newer is None and mirror.high - mirror.low <= SMALL:
                mirror.is_valid = False
            elif mirror.is_valid:
                self._upload(mirror, max(low, mirror.low), min(high, mirror.high))

    def _upload(self, mirror: Mirror, low: int, high: int) -> None:
        self.driver.upload(mirror.block.buffer, mirror.offset(low), low, high - low)
        self.counts["uploads"] += 1

    def _download(self, mirror: Mirror, low: int, high: int) -> None:
        self.driver.download(mirror.block.buffer, mirror.offset(low), low, high - low)
        self.counts["downloads"] += 1
