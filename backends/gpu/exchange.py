"""Other libraries' arrays on a CUDA device: DLPack and `__cuda_array_interface__`."""

from __future__ import annotations

import ctypes
import sys
from typing import Any, NamedTuple

import numpy as np

from anfjit.backends.gpu.owners import view_of

_CUDA, _LEGACY_STREAM = 2, 1  # in both protocols
_KINDS = {0: "i", 1: "u", 2: "f", 5: "c", 6: "b"}


class _Tensor(ctypes.Structure):
    """DLPack's `DLTensor`."""

    _fields_ = (
        ("data", ctypes.c_uint64),
        ("device_type", ctypes.c_int32),
        ("device", ctypes.c_int32),
        ("ndim", ctypes.c_int32),
        ("code", ctypes.c_uint8),
        ("bits", ctypes.c_uint8),
        ("lanes", ctypes.c_uint16),
        ("shape", ctypes.POINTER(ctypes.c_int64)),
        ("strides", ctypes.POINTER(ctypes.c_int64)),
        ("byte_offset", ctypes.c_uint64),
    )


_pointer_in = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


class Layout(NamedTuple):
    """Of an array on a device. Strides are in bytes."""

    address: int
    dtype: np.dtype[Any]
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    is_writeable: bool
    keeper: Any  # of its memory
    stream: int | None = None  # whose work must end before it is read

    @property
    def bounds(self) -> tuple[int, int]:
        reaches = [(n - 1) * step for n, step in zip(self.shape, self.strides, strict=True)]
        low = self.address + sum(reach for reach in reaches if reach < 0)
        high = self.address + sum(reach for reach in reaches if reach > 0) + self.dtype.itemsize
        return (low, high) if all(self.shape) else (self.address, self.address)


def is_on_cuda(value: Any) -> bool:
    if hasattr(type(value), "__dlpack_device__"):
        return bool(value.__dlpack_device__()[0] == _CUDA)
    return hasattr(type(value), "__cuda_array_interface__")


def layout_of(array: Any) -> Layout:
    """By DLPack if it can be, as the array's own library then orders the streams."""
    interface = getattr(array, "__cuda_array_interface__", None)
    is_writeable = interface is None or not interface["data"][1]
    if not hasattr(array, "__dlpack__"):
        assert interface is not None
        if interface.get("mask") is not None:
            raise TypeError("cannot take a masked array from a device")
        dtype, shape = np.dtype(interface["typestr"]), tuple(interface["shape"])
        strides = tuple(interface.get("strides") or _dense(shape, dtype))
        stream = interface.get("stream")
        return Layout(interface["data"][0], dtype, shape, strides, is_writeable, array, stream)
    capsule = array.__dlpack__(stream=_LEGACY_STREAM)
    tensor = _Tensor.from_address(_pointer_in(capsule, b"dltensor"))
    if tensor.code not in _KINDS or tensor.lanes != 1:
        raise TypeError(f"NumPy has no dtype for the {array.dtype} of an array on a device")
    dtype = np.dtype(f"{_KINDS[tensor.code]}{tensor.bits // 8}")
    shape = tuple(tensor.shape[: tensor.ndim])
    strides = _dense(shape, dtype)
    if tensor.strides:  # they wrap, as some releases of CuPy divide a negative one as unsigned
        steps = tensor.strides[: tensor.ndim]
        strides = tuple(ctypes.c_int64(n * dtype.itemsize).value for n in steps)
    return Layout(tensor.data + tensor.byte_offset, dtype, shape, strides, is_writeable, capsule)


def _dense(shape: tuple[int, ...], dtype: np.dtype[Any]) -> tuple[int, ...]:
    return tuple(int(np.prod(shape[axis + 1 :])) * dtype.itemsize for axis in range(len(shape)))


class Exported:
    """A result on the device, whose work has ended."""

    def __init__(self, layout: Layout, device: int) -> None:
        self._layout, self._device = layout, device
        self._address = layout.address if all(layout.shape) else 0  # as both protocols ask

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        own = self._layout
        data = self._address, not own.is_writeable
        layout = {"shape": own.shape, "strides": own.strides, "typestr": own.dtype.str}
        return {**layout, "data": data, "version": 3, "stream": None}

    def __dlpack_device__(self) -> tuple[int, int]:
        return _CUDA, self._device

    def __dlpack__(self, *, copy: bool | None = None, **_: Any) -> Any:
        """NumPy makes the capsule, of an array that nothing reads, and it is then relabelled."""
        if copy:
            raise BufferError("a result on a device is not copied by `__dlpack__`")
        own = self._layout
        capsule = view_of(own.address, own.dtype, own.shape, own.strides, own.keeper).__dlpack__()
        tensor = _Tensor.from_address(_pointer_in(capsule, b"dltensor"))
        tensor.device_type, tensor.device = self.__dlpack_device__()
        tensor.data = self._address
        return capsule

    def like(self, example: Any) -> Any:
        """As an array of the example's library, if that takes DLPack. Not all take a reversal."""
        if min(self._layout.strides, default=0) < 0:
            return self
        if hasattr(example, "__array_namespace__"):
            library = example.__array_namespace__()
        else:
            library = sys.modules.get(type(example).__module__.partition(".")[0])
        return library.from_dlpack(self) if hasattr(library, "from_dlpack") else self
