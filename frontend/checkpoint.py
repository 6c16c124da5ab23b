"""Weights and the state of an optimiser, in a safetensors file."""

from __future__ import annotations

import json
import math
import os
import zlib
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import safetensors

from anfjit._cell import Cell
from anfjit._state import refusal
from anfjit.ir.errors import FormatError, describe_array
from anfjit.ir.types import models
from anfjit.passes.serialize.container import replacing

__all__ = ["load", "save"]

_VERSION_KEY, _VERSION = "anfjit.checkpoint", 1
_CHECKSUM_KEY, _COMPLEX_KEY = "anfjit.crc32", "anfjit.complex"
_OPTIMIZER = "optimizer"

_Path = str | os.PathLike[str]


class _Kind(NamedTuple):
    dtype: np.dtype[Any]
    shape: tuple[int, ...]


def save(path: _Path, model: Cell, optimizer: Cell | None = None) -> None:
    """Write every parameter, trainable or not. A reader finds the old file or the whole new one."""
    state = _state(model, optimizer)
    kinds = {name: _stored_type(name, own.for_type()) for name, own in state.items()}
    metadata = {_VERSION_KEY: str(_VERSION)}
    if paired := [name for name, own in state.items() if own.for_type().dtype.kind == "c"]:
        metadata[_COMPLEX_KEY] = json.dumps(paired)
    # The library would hold all the tensors at once, twice over. A rank may have room for few.
    checksum = 0
    with replacing(path) as file:
        file.write(_header(kinds, metadata | {_CHECKSUM_KEY: f"{checksum:08x}"}))
        for name in _in_file_order(kinds):
            numbers = state[name].numbers()
            numbers = np.asarray(numbers, numbers.dtype.newbyteorder("<"), order="C")
            checksum = _extended(checksum, name, kinds[name], numbers)
            file.write(numbers.reshape(-1).view(np.uint8).data)
        file.seek(0)
        file.write(_header(kinds, metadata | {_CHECKSUM_KEY: f"{checksum:08x}"}))


def _stored_type(name: str, array: Any) -> _Kind:
    """Safetensors lacks `complex128`, so a complex number is a pair along a new last axis."""
    if name == "__metadata__":
        raise ValueError(f"cannot save {name!r}: safetensors keeps that name for itself")
    is_complex = array.dtype.kind == "c"
    dtype = np.finfo(array.dtype).dtype if is_complex else array.dtype
    if dtype.itemsize > 8:
        raise TypeError(f"cannot save {name!r}: safetensors has no type for {array.dtype}")
    return _Kind(dtype, array.shape + (2,) * is_complex)


def _in_file_order(kinds: Mapping[str, _Kind]) -> list[str]:
    """Wide dtypes come first, so that each tensor is aligned."""
    return sorted(kinds, key=lambda name: (-kinds[name].dtype.itemsize, name))


def _header(kinds: Mapping[str, _Kind], metadata: dict[str, str]) -> bytes:
    entries: dict[str, Any] = {"__metadata__": metadata}
    start = 0
    for name in _in_file_order(kinds):
        dtype, shape = kinds[name]
        code = "BOOL" if dtype.kind == "b" else f"{dtype.kind.upper()}{8 * dtype.itemsize}"
        offsets = start, (start := start + math.prod(shape) * dtype.itemsize)
        entries[name] = {"dtype": code, "shape": shape, "data_offsets": offsets}
    text = json.dumps(entries).encode()
    text += b" " * (-len(text) % 8)
    return len(text).to_bytes(8, "little") + text


def _extended(checksum: int, name: str, kind: _Kind, array: Any) -> int:
    label = json.dumps([name, kind.dtype.name, kind.shape]).encode()
    return zlib.crc32(array.reshape(-1).view(np.uint8), zlib.crc32(label, checksum))


def _checksum(arrays: dict[str, Any]) -> str:
    kinds, total = {name: _Kind(x.dtype, x.shape) for name, x in arrays.items()}, 0
    for name in _in_file_order(kinds):
        total = _extended(total, name, kinds[name], arrays[name])
    return f"{total:08x}"


def load(path: _Path, model: Cell, optimizer: Cell | None = None) -> None:
    """Read the parameters into their arrays. If anything does not fit, nothing is changed."""
    wanted, stored = _state(model, optimizer), _read(path)
    problems = []
    for name, own in wanted.items():
        if name not in stored:
            problems.append(f"{name!r} is not in the file")
        elif describe_array(stored[name]) != describe_array(own.for_type()):
            found, needed = describe_array(stored[name]), describe_array(own.for_type())
            problems.append(f"{name!r} is {found} in the file, but {needed} here")
        elif not own.for_type().flags.writeable:
            problems.append(f"{name!r} is read-only")
    spare = [name for name in stored if name not in wanted]
    if optimizer is None and not hasattr(model, _OPTIMIZER):
        spare = [name for name in spare if not name.startswith(f"{_OPTIMIZER}.")]
    problems += [f"{name!r} is in the file, but not here" for name in spare]
    if problems:
        raise refusal(f"the checkpoint {os.fspath(path)!r}", problems)
    for name, own in wanted.items():
        own.overwrite(stored[name])


def _read(path: _Path) -> dict[str, Any]:
    with open(path, "rb"):  # for Python's own errors, which name the file
        pass
    try:
        with safetensors.safe_open(os.fspath(path), "numpy") as file:
            metadata = file.metadata() or {}
            version = metadata.get(_VERSION_KEY, str(_VERSION))
            if version != str(_VERSION):
                raise FormatError(
                    f"{os.fspath(path)!r} is a checkpoint of version {version!r}; "
                    f"this anfjit reads version {_VERSION}"
                )
            arrays = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
    except (safetensors.SafetensorError, TypeError, AttributeError) as error:
        raise FormatError(f"cannot read {os.fspath(path)!r} as safetensors: {error}") from None
    if _CHECKSUM_KEY in metadata and metadata[_CHECKSUM_KEY] != _checksum(arrays):
        raise FormatError(
            f"{os.fspath(path)!r} is damaged: its tensors do not match its checksum. If you have "
            f"edited it, leave {_CHECKSUM_KEY!r} out of its metadata"
        )
    try:
        for name in json.loads(metadata.get(_COMPLEX_KEY, "[]")):
            pairs = arrays[name]
            dtype = {"float32": np.complex64, "float64": np.complex128}[pairs.dtype.name]
            arrays[name] = pairs.view(dtype).squeeze(-1)
    except (LookupError, TypeError, ValueError, RecursionError):
        raise FormatError(
            f"{os.fspath(path)!r} is damaged: {_COMPLEX_KEY!r} must list tensors of pairs of floats"
        ) from None
    return arrays


def _state(model: Cell, optimizer: Cell | None) -> dict[str, models.Weight]:
    """An optimiser's state goes by the names of its weights, so their order does not matter."""
    for role, given in (("model", model), ("optimizer", model if optimizer is None else optimizer)):
        if not isinstance(given, Cell):
            raise TypeError(f"the {role} must be a Cell, not {type(given).__name__}")
    found = [(name, own) for name, own in models.walk(model) if isinstance(own, models.Weight)]
    names = {id(own): name for name, own in found}
    weights = getattr(optimizer, "weights", ())
    if not all(id(weight) in names for weight in weights):
        raise ValueError("the optimiser has weights that are not the model's")
    state = [
        (f"{slot}.{names[id(weight)]}", own)
        for slot in getattr(optimizer, "slots", ())
        for weight, own in zip(weights, getattr(optimizer, slot), strict=True)
    ]
    for name, own in [*state, *models.walk(optimizer)]:
        if isinstance(own, models.Weight) and id(own) not in names:
            names[id(own)] = f"{_OPTIMIZER}.{name}"
            found.append((names[id(own)], own))
    if len(dict(found)) < len(found):
        raise ValueError("two parameters have the same dotted name")
    return dict(found)
