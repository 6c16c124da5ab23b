"""Numba's `jitclass`. The class stays a plain one, whose attributes need no types."""

from __future__ import annotations

import types
from typing import Any

from anfjit._jit import jit


def jitclass(cls_or_spec: Any = None, spec: Any = None) -> Any:
    """Compile the methods of a class, but for special ones, when Python calls them."""
    if not isinstance(cls_or_spec, type):
        return jitclass
    for name, member in list(vars(cls_or_spec).items()):
        if isinstance(member, types.FunctionType) and not name.startswith("__"):
            setattr(cls_or_spec, name, jit(member))
    return cls_or_spec
