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


def sizes(name: str, value: Any, rank: int, least: int = 1) -> tuple[int, ...]:
    """One for each axis of space."""
    given = tuple(value) if isinstance(value, tuple | list) else (value,) * rank
    if len(given) != rank:
        several = " or a pair of them" if rank == 2 else ""
        raise ValueError(f"`{name}` must be an integer{several}, not {value!r}")
    return tuple(count(name, own, least) for own in given)
