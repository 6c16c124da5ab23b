"""Any function can be called from compiled code, so none needs to be registered."""

from __future__ import annotations

from typing import Any


def register_jitable(function: Any = None, /, **options: Any) -> Any:
    return register_jitable if function is None else function
