"""Callables whose warm calls go from CPython to compiled code without running any Python."""

from __future__ import annotations

import weakref
from collections import Counter
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from anfjit.pipeline import Resource

if TYPE_CHECKING:
    from anfjit.backends.native.dispatcher import Shortcut

# Each resource has only so many tries, since calls that are never alike would pay for every one.
_MAX_TRIES = 8
_MAX_SHORTCUTS = 64


class Dispatching:
    """Calls go to `general`, except those that are like one for which a shortcut was added."""

    # CPython finds this slot's descriptor on the class, and so calls what the instance has there.
    __slots__ = ("__call__", "_calls", "_general", "_shortcuts")
    __call__: Callable[..., Any]

    def __init__(self, general: Callable[..., Any]) -> None:
        self._general = general
        self._forget_shortcuts()

    def _forget_shortcuts(self) -> None:
        self.__call__ = self._general
        self._shortcuts: list[tuple[Resource, Shortcut]] = []
        self._calls: Counter[weakref.ref[Resource]] = Counter()

    def _wants_shortcut(self, resource: Resource) -> bool:
        """Counts a call that had none. The first needs none: it may be the only one."""
        self._calls[key := weakref.ref(resource)] += 1
        return 1 < self._calls[key] <= 1 + _MAX_TRIES and resource.is_native

    def _take_shortcut(self, resource: Resource, shortcut: Shortcut | None) -> None:
        if shortcut is None:
            return
        from anfjit.backends.native.dispatcher import dispatcher

        kept = [
            pair
            for pair in self._shortcuts[1 - _MAX_SHORTCUTS :]
            if pair[0].bindings.hold(in_any_mode=True)
        ]
        self._shortcuts = [*kept, (resource, shortcut)]
        self.__call__ = dispatcher([shortcut for _, shortcut in self._shortcuts], self._general)
