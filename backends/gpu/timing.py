"""Tells a profile what a device is busy with."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import Any

from anfjit.backends.gpu.device import Device
from anfjit.backends.gpu.driver import Driver
from anfjit.backends.timers import Activity, Timers

_ACTIVITIES = {
    **dict.fromkeys(("upload", "download"), Activity.TRANSFER),
    **dict.fromkeys(("launch", "multiply", "copy", "clear"), Activity.DEVICE),
}


class _TimedDriver:
    """It waits for each piece of work, which would otherwise count towards a later line."""

    def __init__(self, driver: Driver, timers: Timers) -> None:
        self._driver, self._timers = driver, timers

    def __getattr__(self, name: str) -> Any:
        method = getattr(self._driver, name)
        if name not in _ACTIVITIES:
            return method

        def timed(*arguments: Any) -> Any:
            with self._timers.doing(_ACTIVITIES[name]):
                result = method(*arguments)
                self._driver.wait()
                return result

        return timed


@contextlib.contextmanager
def timed(device: Device, timers: Timers) -> Iterator[None]:
    usual = device.mirrors.driver
    device.mirrors.driver = _TimedDriver(device.driver, timers)
    try:
        yield
    finally:
        device.mirrors.driver = usual
