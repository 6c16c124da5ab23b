"""Numba's `List` and `Dict` make plain lists and dicts, whose types the compiler infers."""

from __future__ import annotations

from typing import Any

from anfjit.ir.types.abstract import Marker
from anfjit.ir.types.markers import RECOGNISED


class List:
    def __new__(cls, items: Any = (), /) -> Any:
        return list(items)

    @staticmethod
    def empty_list(item_type: Any, allocated: int = 0) -> Any:
        return []


class Dict:
    def __new__(cls, items: Any = (), /) -> Any:
        return dict(items)

    @staticmethod
    def empty(key_type: Any, value_type: Any, n_keys: int = 0) -> Any:
        return {}


RECOGNISED.update({List: Marker("typed.List"), Dict: Marker("typed.Dict")})
