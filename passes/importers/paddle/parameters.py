"""Reads `.pdiparams`: the weights one after another, in the order of their names."""

from __future__ import annotations

import io
import math
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from anfjit.ir.errors import FormatError
from anfjit.passes.importers import weights
from anfjit.passes.importers.paddle.pdmodel import SCHEMA
from anfjit.passes.importers.paddle.program import Kind


def read_weights(model: Path, declared: Mapping[str, Kind]) -> dict[str, Any]:
    if not declared:
        return {}
    path = weights.beside(model, model.with_suffix(".pdiparams").name)
    with path.open("rb") as file:
        found = {name: _weight(file, name, declared[name]) for name in sorted(declared)}
        if file.read(1):
            raise FormatError(f"{path.name} has more weights than the model")
    return found


def _weight(file: io.BufferedReader, name: str, declared: Kind) -> Any:
    def take(count: int) -> bytes:
        if not 0 <= count <= os.fstat(file.fileno()).st_size - file.tell():
            raise FormatError(f"its .pdiparams file is damaged or cut short, at `{name}`")
        return file.read(count)

    def integer(size: int) -> int:
        return int.from_bytes(take(size), "little")

    # Two versions, which are 0, and between them the levels of a ragged tensor.
    if (integer(4), integer(8), integer(4)) != (0, 0, 0):
        raise FormatError(f"its .pdiparams file is damaged or of another format, at `{name}`")
    header = SCHEMA.decode("Tensor", take(integer(4)))
    kind: Any = Kind.of(header.dtype, header.extents)
    if kind != declared or None in kind.shape or kind.dtype is None:
        raise FormatError(f"its .pdiparams file is damaged or of another model, at `{name}`")
    data = take(math.prod(kind.shape) * kind.dtype.itemsize)
    return weights.from_bytes(data, kind.dtype, kind.shape, name)
