"""Finds the device that a pipeline names, and opens it once."""

from __future__ import annotations

import importlib
import struct
import threading

from anfjit.backends.gpu.device import Device
from anfjit.ir.abi.devices import Program
from anfjit.ir.errors import DeviceError

_DRIVERS = {"cuda": "Cuda", "opencl": "OpenCL"}  # each module, and its class
_devices: dict[tuple[str, str | int | None], Device] = {}
_opening = threading.Lock()


def open_device(driver: str, wanted: str | None) -> Device:
    """`wanted` is a device's number, or a part of its name."""
    if (device := _devices.get((driver, wanted))) is None:
        with _opening:
            cls = getattr(importlib.import_module(f"{__package__}.{driver}"), _DRIVERS[driver])
            key = driver, _number_of(wanted, cls.names())
            device = _devices[key] = _devices.get(key) or Device(cls(key[1]))
            _devices[driver, wanted] = device
    device.check_process()
    return device


def _number_of(wanted: str | None, names: list[str]) -> int:
    for number, name in enumerate(names):
        is_named = wanted is not None and not wanted.isdigit() and wanted.lower() in name.lower()
        if is_named or wanted in (None, str(number)):
            return number
    listed = "".join(f"\n  {number}: {name}" for number, name in enumerate(names))
    raise DeviceError(f"there is no device `{wanted}`; give the number or name of one of{listed}")


def serve(program: Program, message: bytes) -> int:
    call, request, words = struct.unpack("3q", message)
    return open_device(program.driver, program.device).answer(program, call, request, words)
