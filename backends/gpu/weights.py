"""Keeps a cell's weights on the device between calls.

A weight stays only if nothing else refers to its array. The array is then taken out of its
`Parameter`, so that whoever wants it has to ask, and gets the present numbers.
"""

from __future__ import annotations

import weakref
from collections.abc import Mapping
from typing import Any

from anfjit.backends import MachineFunction
from anfjit.backends.gpu.device import Device
from anfjit.backends.privacy import is_private
from anfjit.ir.types.models import AWAY, Weight


class Residence:
    """A weight's array, whose present numbers may be on the device."""

    def __init__(self, device: Device, array: Any) -> None:
        self.device, self.array = device, array

    def numbers(self) -> Any:
        with self.device.lock:
            self.device.evict(self.array)
        return self.array

    def recall(self, weight: Weight) -> None:
        with self.device.lock:
            self.device.evict(self.array)
            if vars(weight).get(AWAY) is self:
                vars(weight).setdefault("value", self.array)
                del vars(weight)[AWAY]


class KeepingWeights(MachineFunction):
    """A compiled function. `weights` has those among its externals, by position."""

    takes_tables = False

    def __init__(self, function: Any, device: Device, weights: Mapping[int, Weight]) -> None:
        self._function, self._device, self._weights = function, device, weights

    def __getattr__(self, name: str) -> Any:
        return getattr(self._function, name)

    def __call__(self, *arguments: Any) -> Any:
        device = self._device
        with device.lock:
            if device.is_busy:  # Python has been called, and may look at any array
                return self._function(*arguments)
            own = {weight: self._residence(weight) for weight in self._weights.values()}
            device.wanted = {id(home.array): weakref.ref(home) for home in own.values()}
            try:
                return self._function.entry(*arguments, *self._externals(own))
            finally:
                device.wanted = {}
                try:
                    self._settle_all(own)
                except BaseException:  # such as Ctrl-C, which must not leave `value` out of date
                    self._settle_all(own)
                    raise

    def _residence(self, weight: Weight) -> Residence:
        home = vars(weight).get(AWAY)
        if home is not None and home.device is self._device and "value" not in vars(weight):
            return home  # type: ignore[no-any-return]
        return Residence(self._device, weight.at_home())

    def _externals(self, own: Mapping[Weight, Residence]) -> list[Any]:
        return [
            own[self._weights[position]].array if position in self._weights else read()
            for position, read in enumerate(self._function.externals)
        ]

    def _settle_all(self, own: Mapping[Weight, Residence]) -> None:
        for weight, home in own.items():
            self._settle(weight, home)

    def _settle(self, weight: Weight, home: Residence) -> None:
        table = vars(weight)
        is_current = table.get("value", home.array) is home.array
        if is_current and self._device.holds(home.array):
            table[AWAY] = home
            table.pop("value", None)
            if is_private(home, others=1):  # its mirror refers to it too
                return
        home.recall(weight)
