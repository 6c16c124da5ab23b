"""A call whose arguments are on the device already, and whose results stay there.

Compiled code gets a NumPy array to stand for each. Its memory is never touched unless the host has
work to do on it, and its mirror is the argument's own memory.
"""

from __future__ import annotations

import copy
import sys
import weakref
from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.lib.array_utils import byte_bounds

from anfjit.backends.gpu import device_of
from anfjit.backends.gpu.device import Device
from anfjit.backends.gpu.exchange import Exported, Layout, is_on_cuda, layout_of
from anfjit.backends.gpu.mirrors import Mirror
from anfjit.backends.gpu.owners import Extent
from anfjit.backends.gpu.pool import Block
from anfjit.ir.abi.devices import ALIGNMENT


def _leaves(value: Any) -> Iterator[Any]:
    if type(value) is tuple:
        for item in value:
            yield from _leaves(item)
    else:
        yield value


class _Stretch:
    """Of the device's memory, which some arguments share, and the host's that stands for it."""

    def __init__(self, layouts: list[Layout]) -> None:
        self.layouts, self.low = layouts, min(own.bounds[0] for own in layouts)
        self.size = max(own.bounds[1] for own in layouts) - self.low
        room = np.empty(self.size + ALIGNMENT, np.uint8)
        self.memory = room[(self.low - room.ctypes.data) % ALIGNMENT :][: self.size]
        self.stand_ins = [self._stand_in(own) for own in layouts]

    def references(self) -> int:
        """To the host's memory. It grows if a call keeps an argument, or a view of one."""
        return sum(map(sys.getrefcount, (self.memory, self.memory.base, *self.stand_ins)))

    def _stand_in(self, own: Layout) -> Any:
        array: Any = np.ndarray(
            own.shape, own.dtype, self.memory, own.address - self.low, own.strides
        )
        array.flags.writeable = own.is_writeable
        return array

    def mirror(self) -> Mirror:
        low, padding = self.memory.ctypes.data, self.low % ALIGNMENT
        block = Block(self.low - padding, self.size + padding)
        mirror = Mirror(low, low + self.size, block, True, (low, low + self.size))
        mirror.lender, mirror.is_visitor = self.layouts, True
        mirror.arrays[id(self.memory)] = self.memory
        return mirror


def _overlapping(layouts: list[Layout]) -> list[list[Layout]]:
    """In groups that share no byte. An empty array is alone, wherever it lies."""
    groups: list[list[Layout]] = []
    for layout in sorted((own for own in layouts if all(own.shape)), key=lambda own: own.bounds):
        if not groups or layout.bounds[0] >= max(own.bounds[1] for own in groups[-1]):
            groups.append([])
        groups[-1].append(layout)
    return groups + [[own] for own in layouts if not all(own.shape)]


class _Keeper:
    """Of a block that results have taken with them."""


class Visitors:
    @staticmethod
    def among(values: tuple[Any, ...]) -> Visitors | None:
        found = {id(value): value for value in _leaves(values) if is_on_cuda(value)}
        return Visitors(values, list(found.values())) if found else None

    def __init__(self, values: tuple[Any, ...], arrays: list[Any]) -> None:
        layouts = [layout_of(array) for array in arrays]
        self._stretches = [_Stretch(group) for group in _overlapping(layouts)]
        by_layout = {
            id(layout): stand_in
            for stretch in self._stretches
            for layout, stand_in in zip(stretch.layouts, stretch.stand_ins, strict=True)
        }
        stand_ins = {id(x): by_layout[id(own)] for x, own in zip(arrays, layouts, strict=True)}
        self._example, self._is_immutable = arrays[0], not layouts[0].is_writeable
        self._originals = {id(stand_ins[id(array)]): array for array in arrays}
        self.stand_ins: tuple[Any, ...] = _mapped(values, lambda x: stand_ins.get(id(x), x), ())

    def call(self, function: Callable[..., Any], compiled: Any) -> Any:
        """If the function wraps the `compiled` code, it may look at the arguments first."""
        device = device_of(compiled.objects)
        driver: Any = device.driver
        stretches, mirrors = [own for own in self._stretches if own.size], device.mirrors
        for layout in (own for stretch in stretches for own in stretch.layouts):
            driver.admit(layout.address, layout.stream)
        given = [id(x) for x in _leaves(self.stand_ins)]
        references = [own.references() for own in stretches]
        lent = [own.mirror() for own in stretches]
        try:
            with device.lock, device.visit(lent):
                mirrors.evict([] if function is compiled else lent)
                result = function(*self.stand_ins)
                result = _mapped(result, lambda x: self._export(x, device), (list, dict), given)
        finally:
            driver.wait()  # the arguments' own library may go on with them, on any stream
            for stretch, before, mirror in zip(stretches, references, lent, strict=True):
                if stretch.references() > before:
                    mirrors.to_host(mirror)
        return _mapped(result, self._in_library, (list, dict), given)

    def _in_library(self, value: Any) -> Any:
        return value.like(self._example) if isinstance(value, Exported) else value

    def _export(self, value: Any, device: Device) -> Any:
        if id(value) in self._originals:
            return self._originals[id(value)]
        if type(value) is not np.ndarray or value.dtype.kind not in "biufc":
            return value
        on_host = (x for x in _leaves(self.stand_ins) if id(x) not in self._originals)
        if any(isinstance(x, np.ndarray) and np.may_share_memory(x, value) for x in on_host):
            return value
        driver: Any = device.driver
        mirrors, address, keeper = device.mirrors, 0, None
        if self._is_immutable and (value.ctypes.data % ALIGNMENT or not value.flags.c_contiguous):
            for mirror in mirrors.within(*byte_bounds(value)):
                mirrors.to_host(mirror)
            value = value.copy()  # JAX has no views
        if value.size:
            low, high = byte_bounds(value)
            found = [x for x in mirrors.within(low, high) if x.low <= low and high <= x.high]
            mirror = found[0] if found else mirrors.cover(Extent(low, high, array=value))
            if mirror.residence is not None:  # a weight, which its cell goes on changing
                return value
            mirrors.to_device(mirror)
            if mirror.lender is None:
                mirror.lender = _Keeper()
                weakref.finalize(mirror.lender, mirrors.pool.returned.append, mirror.block)
            address, keeper = mirror.block.buffer + mirror.offset(value.ctypes.data), mirror.lender
        layout = Layout(
            address, value.dtype, value.shape, value.strides, value.flags.writeable, keeper
        )
        return Exported(layout, driver.number)


def _mapped(root: Any, change: Callable[[Any], Any], opens: tuple[type, ...], but: Any = ()) -> Any:
    """It looks into tuples, and into what it `opens` unless the id of that is in `but`.

    Whatever leads to a changed leaf is copied, once, so sharing and cycles are kept.
    """
    mapped: dict[int, Any] = {}
    holders: defaultdict[int, list[int]] = defaultdict(list)
    pending, changed = [root], []
    for value in pending:
        if id(value) in mapped:
            continue
        mapped[id(value)], kind = value, type(value)
        if kind is tuple or (kind in opens and id(value) not in but):
            for item in (*value, *value.values()) if kind is dict else value:
                holders[id(item)].append(id(value))
                pending.append(item)
        elif (new := change(value)) is not value:
            mapped[id(value)] = new
            changed.append(id(value))
    for key in changed:
        changed += [own for own in holders[key] if mapped.pop(own, None) is not None]
    return copy.deepcopy(root, mapped)
