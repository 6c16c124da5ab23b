"""Checks of the options that layers are made with."""

from __future__ import annotations

import operator
from typing import Any


def count(name: str, value: Any, least: int = 1) -> int:
    if isinstance(value, bool) or not hasattr(value, "__index__"):
        raise TypeError(f"`{name}` must be an integer, not {value!r}")
    if operator.index(value) < least:
        raise ValueError(f"`{name}` must be at least {least}, not {value}")
    return operator.index(value)


def pair(name: str, value: Any, least: int = 1) -> tuple[int, int]:
    """For the height and the width."""
    both = tuple(value) if isinstance(value, tuple | list) else (value, value)
    if len(both) != 2:
        raise ValueError(f"`{name}` must be an integer or a pair of them, not {value!r}")
    return count(name, both[0], least), count(name, both[1], least)
