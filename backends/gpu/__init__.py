"""The back ends `cuda` and `opencl`. They differ in a table of spellings and in a driver."""

from __future__ import annotations

import functools
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from anfjit.backends.gpu.device import Device
from anfjit.backends.gpu.opening import open_device, serve
from anfjit.ir.abi.devices import Program
from anfjit.ir.errors import DeviceError

if TYPE_CHECKING:
    from anfjit.ir.loops.statements import Module

__all__ = ["attach", "device_of", "open_device"]


def attach(module: Module, driver: str, device: str | None) -> str:
    """Build the module's kernels, and give its code their server. Returns their source."""
    from anfjit.backends.gpu.source import write_source
    from anfjit.backends.gpu.spellings import SPELLINGS

    assert module.device is not None
    kernels, own = module.device.kernels, open_device(driver, device)
    source = write_source(kernels, SPELLINGS[driver])
    if source.needs_float64 and not own.driver.has_float64:
        raise DeviceError(
            f"the device {own.driver.name} has no float64 arithmetic\n"
            "  hint: use float32 arrays, or choose another `device` in the pipeline"
        )
    program = Program(driver, device, source.text, tuple(kernel.signature for kernel in kernels))
    own.kernels_of(program)
    module.objects[module.device.server] = functools.partial(serve, program)
    return source.text


def device_of(objects: Iterable[Any]) -> Device:
    """That of the code which refers to these objects."""
    servers = (own for own in objects if type(own) is functools.partial and own.func is serve)
    [program] = next(servers).args
    return open_device(program.driver, program.device)
