"""Reads weights: from the bytes of a model, and from the files beside it."""

from __future__ import annotations

import math
import os
from collections.abc import Sequence
from pathlib import Path, PureWindowsPath
from typing import Any

import numpy as np

from anfjit.ir.errors import FormatError


def from_bytes(data: Any, dtype: Any, shape: Sequence[int], name: str) -> Any:
    """A new array with the little-endian elements in `data`."""
    stored = np.dtype(dtype).newbyteorder("<")
    check_size(len(data), stored.itemsize, shape, name)
    return _native(np.frombuffer(data, stored), shape, copy=True)


def from_file(
    model: Path, location: str, offset: int, length: int | None, dtype: Any, shape: Any, name: str
) -> Any:
    stored = np.dtype(dtype).newbyteorder("<")
    needed = math.prod(shape) * stored.itemsize
    check_size(needed if length is None else length, stored.itemsize, shape, name)
    with beside(model, location).open("rb") as file:
        if not 0 <= offset <= os.fstat(file.fileno()).st_size - needed:
            raise FormatError(f"the data of `{name}` lie beyond the end of {location!r}")
        return _native(np.fromfile(file, stored, math.prod(shape), offset=offset), shape, False)


def check_size(size: int, itemsize: int, shape: Sequence[int], name: str) -> None:
    if min(shape, default=0) < 0 or size != math.prod(shape) * itemsize:
        raise FormatError(f"the data of `{name}` do not suit its shape {tuple(shape)}")


def _native(flat: Any, shape: Sequence[int], copy: bool) -> Any:
    if flat.dtype.kind == "b":
        return (flat.view(np.uint8) != 0).reshape(shape)
    return flat.astype(flat.dtype.newbyteorder("="), copy=copy).reshape(shape)


def beside(model: Path, location: str) -> Path:
    """The file that a model names, which must be in the model's folder or below it.

    Where the model is itself a link, as in Hugging Face's cache, its weights may be links into the
    folder of its target.
    """
    if not isinstance(location, str) or not location or "\0" in location:
        raise FormatError(f"it names its external weights {location!r}")
    written = PureWindowsPath(location)  # which takes either kind of slash
    found = Path(os.path.realpath(model.parent.joinpath(*written.parts)))
    is_inside = found.is_relative_to(model.parent.resolve()) or (
        model.is_symlink() and found.parent == model.resolve().parent
    )
    if written.anchor or ".." in written.parts or not is_inside:
        raise FormatError(f"its external weights {location!r} lie outside the model's folder")
    if not os.path.isfile(found):
        raise FormatError(f"its external weights {location!r} are missing")
    return found
