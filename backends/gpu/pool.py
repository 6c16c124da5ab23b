"""Buffers on a device. Allocating and freeing there are slow, so a free buffer is used again."""

from __future__ import annotations

from collections import defaultdict
from typing import Any, NamedTuple

from anfjit.backends.gpu.driver import Driver

_LEAST = 256  # bytes


class Block(NamedTuple):
    buffer: Any
    capacity: int


class Pool:
    def __init__(self, driver: Driver) -> None:
        self.driver = driver
        self.free: defaultdict[int, list[Block]] = defaultdict(list)
        self.returned: list[Block] = []  # by finalisers, which may run at any moment
        self.used = self.idle = self.peak = 0  # bytes

    def take(self, size: int) -> Block:
        """Eight size classes for each doubling waste an eighth at most."""
        while self.returned:
            self.give_back(self.returned.pop())
        step = max(1 << size.bit_length() >> 4, _LEAST)
        capacity = max(-(-size // step), 1) * step
        if self.free[capacity]:
            block, self.idle = self.free[capacity].pop(), self.idle - capacity
        else:
            if self.idle > self.peak:  # the sizes that are asked for have changed
                self.empty()
            block = Block(self.driver.allocate(capacity), capacity)
        self.used += capacity
        self.peak = max(self.peak, self.used)
        return block

    def give_back(self, block: Block) -> None:
        self.free[block.capacity].append(block)
        self.used, self.idle = self.used - block.capacity, self.idle + block.capacity

    def empty(self) -> None:
        blocks = [block for own in self.free.values() for block in own]
        self.free.clear()
        self.idle = 0
        for block in blocks:
            self.driver.free(block.buffer)
