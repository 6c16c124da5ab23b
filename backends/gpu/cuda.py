"""The driver layer of CUDA, on NVIDIA's `cuda-bindings`.

It works in each device's primary context and on its legacy default stream, as CuPy and PyTorch do.
"""

from __future__ import annotations

import contextlib
import ctypes
import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from anfjit.backends.gpu.driver import Matrices
from anfjit.ir.errors import DeviceError

_DEFAULT_STREAM = 0
_INSTALL = 'pip install ".[cuda]"'
try:
    from cuda.bindings import driver, nvrtc
except ImportError as error:
    raise DeviceError(f"`cuda` needs `cuda-bindings`: {_INSTALL} ({error})") from None


def _call(routine: Callable[..., Any], *arguments: Any) -> Any:
    status, *results = routine(*arguments)
    if status == driver.CUresult.CUDA_ERROR_OUT_OF_MEMORY:
        raise MemoryError("the device's memory is full")
    if status != driver.CUresult.CUDA_SUCCESS:
        raise DeviceError(f"CUDA has failed: {routine.__name__} gave {status.name}")
    return results[0] if results else None


def _nvrtc_version() -> tuple[int, int]:
    try:
        _, major, minor = nvrtc.nvrtcVersion()
    except RuntimeError as error:
        raise DeviceError(f"`cuda` needs NVRTC: {_INSTALL} ({error})") from None
    return major, minor


def compile_source(source: str, architecture: str) -> tuple[bytes, str]:
    """Machine code for one architecture, such as `sm_90`, and the assembler's report on it."""

    def call(routine: Callable[..., Any], *arguments: Any) -> Any:
        status, *results = routine(*arguments)
        if status != nvrtc.nvrtcResult.NVRTC_SUCCESS:
            raise DeviceError(f"NVRTC has failed: {routine.__name__} gave {status.name}")
        return results[0] if results else None

    def read(size: Callable[..., Any], get: Callable[..., Any]) -> bytes:
        call(get, program, found := bytearray(call(size, program)))
        return bytes(found)

    _nvrtc_version()
    flags = [f"--gpu-architecture={architecture}", "--fmad=false", "-w", "--ptxas-options=-v"]
    flags.append("--no-cache")  # NVRTC's own would start the driver, and we keep the code anyway
    program = call(nvrtc.nvrtcCreateProgram, source.encode(), b"kernels.cu", 0, [], [])
    try:
        [status] = nvrtc.nvrtcCompileProgram(program, len(flags), [x.encode() for x in flags])
        log = read(nvrtc.nvrtcGetProgramLogSize, nvrtc.nvrtcGetProgramLog).decode().rstrip("\0")
        if status != nvrtc.nvrtcResult.NVRTC_SUCCESS:
            raise DeviceError(f"NVRTC cannot compile for {architecture}: {status.name}\n{log}")
        return read(nvrtc.nvrtcGetCUBINSize, nvrtc.nvrtcGetCUBIN), log
    finally:
        nvrtc.nvrtcDestroyProgram(program)


def _start() -> None:
    try:
        [status] = driver.cuInit(0)
    except RuntimeError as error:
        hint = 'install NVIDIA\'s driver, or use `pipeline="native"`'
        raise DeviceError(f"there is no CUDA driver ({error})\n  hint: {hint}") from None
    if status != driver.CUresult.CUDA_SUCCESS:
        hint = "check `nvidia-smi` and CUDA_VISIBLE_DEVICES"
        raise DeviceError(f"there is no CUDA device ({status.name})\n  hint: {hint}")
    has, needs = _call(driver.cuDriverGetVersion) // 1000, _nvrtc_version()[0]
    if has < needs:
        raise DeviceError(
            f"the driver runs CUDA {has}, but NVRTC compiles for CUDA {needs}\n"
            '  hint: update the driver, or use `pipeline="opencl"`'
        )


class Cuda:
    has_float64 = True

    @staticmethod
    def names() -> list[str]:
        _start()
        devices = (_call(driver.cuDeviceGet, n) for n in range(_call(driver.cuDeviceGetCount)))
        return [_call(driver.cuDeviceGetName, 256, x).split(b"\0")[0].decode() for x in devices]

    def __init__(self, number: int) -> None:
        self.name, self.number = self.names()[number], number
        device, attributes = _call(driver.cuDeviceGet, number), driver.CUdevice_attribute
        major, minor = (
            _call(driver.cuDeviceGetAttribute, attribute, device)
            for attribute in (
                attributes.CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR,
                attributes.CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR,
            )
        )
        self.architecture = f"sm_{major}{minor}"
        self.identity = f"{self.architecture} {_nvrtc_version()}"
        self.context = _call(driver.cuDevicePrimaryCtxRetain, device)

    @contextlib.contextmanager
    def _current(self) -> Iterator[None]:
        """The thread gets its own context back, which another library may count on."""
        _call(driver.cuCtxPushCurrent, self.context)
        try:
            yield
        finally:
            driver.cuCtxPopCurrent()

    def _run(self, routine: Callable[..., Any], *arguments: Any) -> Any:
        with self._current():
            return _call(routine, *arguments)

    def compile(self, source: str) -> bytes:
        return compile_source(source, self.architecture)[0]

    def load(self, binary: bytes, names: Sequence[str]) -> list[Any]:
        module = self._run(driver.cuModuleLoadData, binary)
        return [self._run(driver.cuModuleGetFunction, module, name.encode()) for name in names]

    def allocate(self, size: int) -> int:
        return int(self._run(driver.cuMemAlloc, size))

    def free(self, buffer: int) -> None:
        self._run(driver.cuMemFree, buffer)

    def upload(self, buffer: int, offset: int, address: int, size: int) -> None:
        self._run(driver.cuMemcpyHtoD, buffer + offset, address, size)

    def download(self, buffer: int, offset: int, address: int, size: int) -> None:
        self._run(driver.cuMemcpyDtoH, address, buffer + offset, size)

    def copy(self, target: int, source: int, size: int) -> None:
        self._run(driver.cuMemcpyDtoD, target, source, size)

    def clear(self, buffer: int, size: int) -> None:
        self._run(driver.cuMemsetD8, buffer, 0, size)

    def launch(
        self, kernel: Any, groups: int, group_size: int, buffers: Sequence[int], words: bytes
    ) -> None:
        pointers = (ctypes.c_uint64 * len(buffers))(*buffers)
        structure = ctypes.create_string_buffer(words, max(len(words), 8))
        places = [ctypes.addressof(pointers) + 8 * at for at in range(len(buffers))]
        parameters = (ctypes.c_void_p * (len(places) + 1))(*places, ctypes.addressof(structure))
        grid, no_shared_bytes = (groups, 1, 1, group_size, 1, 1), 0
        arguments = *grid, no_shared_bytes, _DEFAULT_STREAM, ctypes.addressof(parameters), 0
        self._run(driver.cuLaunchKernel, kernel, *arguments)

    def admit(self, address: int, stream: int | None) -> None:
        """Ready for another library's array, which that may still be writing on `stream`."""
        ordinal = driver.CUpointer_attribute.CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL
        if (number := self._run(driver.cuPointerGetAttribute, ordinal, address)) != self.number:
            raise ValueError(f"an array is on device {number}, but the pipeline's is {self.number}")
        if stream is not None:
            self._run(driver.cuStreamSynchronize, stream)

    def wait(self) -> None:
        self._run(driver.cuStreamSynchronize, _DEFAULT_STREAM)

    def multiply(self, matrices: Matrices) -> bool:
        with self._current():
            return self._blas.multiply(matrices)

    @functools.cached_property
    def _blas(self) -> Any:
        from anfjit.backends.gpu.cublas import Blas

        return Blas()
