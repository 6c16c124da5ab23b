"""Steps of Python's semantics that have no function of their own. The parser calls these."""

from __future__ import annotations

import itertools
from collections.abc import Iterable
from typing import Any

from anfjit.ir.abstract import UNBOUND


def check_bound(value: Any, name: str) -> Any:
    if value is UNBOUND:
        raise unbound_error(name)
    return value


def unbound_error(name: str) -> UnboundLocalError:
    return UnboundLocalError(
        f"cannot access local variable '{name}' where it is not associated with a value"
    )


def unpack(values: Iterable[Any], count: int) -> tuple[Any, ...]:
    """The right side of `a, b = values`."""
    items = tuple(itertools.islice(values, count + 1))
    if len(items) > count:
        raise ValueError(f"too many values to unpack (expected {count})")
    if len(items) < count:
        raise ValueError(f"not enough values to unpack (expected {count}, got {len(items)})")
    return items


def format_text(template: str, *values: Any) -> str:
    """An f-string."""
    return template.format(*values)
