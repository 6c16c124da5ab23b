"""The driver layer of OpenCL, on `pyopencl`."""

from __future__ import annotations

import functools
import warnings
from collections.abc import Callable, Sequence
from typing import Any, ParamSpec, TypeVar

import numpy as np

from anfjit.backends.gpu.driver import Matrices
from anfjit.backends.gpu.owners import view_of
from anfjit.ir.errors import DeviceError

try:
    import pyopencl as cl
except ImportError as error:
    raise DeviceError(f'`opencl` needs `pyopencl`: pip install ".[opencl]" ({error})') from None

P = ParamSpec("P")
R = TypeVar("R")
_FULL = (
    cl.status_code.MEM_OBJECT_ALLOCATION_FAILURE,
    cl.status_code.INVALID_BUFFER_SIZE,
    cl.status_code.OUT_OF_HOST_MEMORY,
)


def _checked(method: Callable[P, R]) -> Callable[P, R]:
    @functools.wraps(method)
    def run(*args: P.args, **kwargs: P.kwargs) -> R:
        try:
            return method(*args, **kwargs)
        except cl.Error as error:
            if error.code in _FULL:
                raise MemoryError(f"the device's memory is full ({error})") from None
            raise DeviceError(f"OpenCL has failed: {error}") from None

    return run


def _devices() -> list[Any]:
    """GPUs come first."""
    try:
        found = [device for own in cl.get_platforms() for device in own.get_devices()]
    except cl.Error:
        found = []
    if not found:
        raise DeviceError(
            "there is no OpenCL device\n  hint: install your GPU's OpenCL driver, or PoCL "
            "(`pocl-opencl-icd` on Debian) to run on the processor"
        )
    return sorted(found, key=lambda device: not device.type & cl.device_type.GPU)


class OpenCL:
    @staticmethod
    def names() -> list[str]:
        return [f"{device.name.strip()} ({device.platform.name})" for device in _devices()]

    @_checked
    def __init__(self, number: int) -> None:
        self.name, self.device = self.names()[number], _devices()[number]
        device = self.device
        self.identity = f"{self.name} {device.platform.version} {device.driver_version}"
        self.has_float64 = "cl_khr_fp64" in device.extensions.split()
        is_exact = device.single_fp_config & cl.device_fp_config.CORRECTLY_ROUNDED_DIVIDE_SQRT
        self.options = b"-w" + b" -cl-fp32-correctly-rounded-divide-sqrt" * bool(is_exact)
        self.context = cl.Context([device])
        self.queue = cl.CommandQueue(self.context)

    @_checked
    def compile(self, source: str) -> bytes:
        return bytes(self._built(cl.Program(self.context, source)).binaries[0])

    @_checked
    def load(self, binary: bytes, names: Sequence[str]) -> list[Any]:
        program = self._built(cl.Program(self.context, [self.device], [binary]))
        return [cl.Kernel(program, name) for name in names]

    def _built(self, program: Any) -> Any:
        with warnings.catch_warnings(action="ignore", category=cl.CompilerWarning):
            return program.build(self.options.decode(), cache_dir=False)

    @_checked
    def allocate(self, size: int) -> Any:
        return cl.Buffer(self.context, cl.mem_flags.READ_WRITE, size)

    @_checked
    def free(self, buffer: Any) -> None:
        buffer.release()

    @_checked
    def upload(self, buffer: Any, offset: int, address: int, size: int) -> None:
        cl.enqueue_copy(self.queue, buffer, view_of(address, np.uint8, (size,)), dst_offset=offset)

    @_checked
    def download(self, buffer: Any, offset: int, address: int, size: int) -> None:
        cl.enqueue_copy(self.queue, view_of(address, np.uint8, (size,)), buffer, src_offset=offset)

    @_checked
    def copy(self, target: Any, source: Any, size: int) -> None:
        cl.enqueue_copy(self.queue, target, source, byte_count=size)

    @_checked
    def clear(self, buffer: Any, size: int) -> None:
        cl.enqueue_fill_buffer(self.queue, buffer, bytes(4), 0, size)

    @_checked
    def launch(
        self, kernel: Any, groups: int, group_size: int, buffers: Sequence[Any], words: bytes
    ) -> None:
        for position, argument in enumerate((*buffers, words)):
            kernel.set_arg(position, argument)
        cl.enqueue_nd_range_kernel(self.queue, kernel, (groups * group_size,), (group_size,))

    def wait(self) -> None:
        self.queue.finish()

    def multiply(self, matrices: Matrices) -> bool:
        return False
