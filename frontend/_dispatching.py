"""Callables whose warm calls go from CPython to compiled code without running any Python."""

from __future__ import annotations

import inspect
import weakref
from collections import Counter
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from anfjit.ir.types.abstract import Container, parts_of
from anfjit.pipeline import Resource
from anfjit.pipeline.dispatch import errstate

if TYPE_CHECKING:
    from anfjit.backends.native.dispatcher import DispatchTable
    from anfjit.pipeline.dispatch.arbiter import Arbiter

# Each resource has only so many tries, since calls that are never alike would pay for every one.
_MAX_TRIES = 8
_MAX_TABLES = 64


class Dispatching:
    """Calls go to `general`, except those that pass the checks of a dispatch table."""

    # CPython finds this slot's descriptor on the class, and so calls what the instance has there.
    __slots__ = ("__call__", "_arbiter", "_calls", "_general", "_tables")
    __call__: Callable[..., Any]
    _gives_way = False  # to Python, also where compiled code could run

    def __init__(self, general: Callable[..., Any]) -> None:
        self._general = general
        self._forget_tables()

    def _forget_tables(self) -> None:
        self.__call__ = self._general
        self._arbiter: Arbiter | None = None
        # The latest first. One that leads to Python has no resource.
        self._tables: list[tuple[Resource | None, DispatchTable]] = []
        self._calls: Counter[weakref.ref[Resource] | None] = Counter()

    def _wants_table(self, resource: Resource | None) -> bool:
        """Counts a call that had none. The first may be the only one, and so need none."""
        self._calls[key := None if resource is None else weakref.ref(resource)] += 1
        if self._calls[key] == 1:
            return resource is None or _has_containers(resource)
        return self._calls[key] <= 1 + _MAX_TRIES

    def _is_out_of_tries(self, resource: Resource) -> bool:
        return self._calls[weakref.ref(resource)] > 1 + _MAX_TRIES

    def _take_table(self, resource: Resource | None, table: DispatchTable | None) -> None:
        if table is None:
            return
        from anfjit.backends.native.dispatcher import dispatcher

        kept = [
            (own, older)
            for own, older in self._tables[: _MAX_TABLES - 1]
            if own is None or own.bindings.hold(in_any_mode=True)
        ]
        self._tables = [(resource, table), *kept]
        ordered = sorted(self._tables, key=lambda pair: pair[0] is None)
        watched = errstate.settings, errstate.quiet, errstate.is_quiet
        code = getattr(inspect.unwrap(self), "__code__", None)
        warm = dispatcher(
            [x for _, x in ordered], self._general, watched if self._gives_way else None, code
        )
        if self._arbiter is None:
            self.__call__ = warm
        else:
            self._arbiter.compiled = warm

    def _stand_behind(self, make: Callable[[Callable[..., Any]], Arbiter]) -> None:
        if self._arbiter is None:
            self._arbiter = make(self.__call__)
            self.__call__ = self._arbiter.call


def _has_containers(resource: Resource) -> bool:
    """Their types take long to find, so even a second call should go by a dispatch table."""
    outside = (external.abstract for external in resource.bindings.externals.values())
    parts = (part for kind in (*resource.abstracts, *outside) for part in parts_of(kind))
    return any(isinstance(part, Container) for part in parts)
