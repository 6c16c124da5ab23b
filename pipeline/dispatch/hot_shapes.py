"""Finds the shapes on which general code spends enough time to repay code of their own.

A dispatch table counts its calls down, and hands one to Python every millisecond or so. That call
is timed, and stands for those since the last. Times are nanoseconds.
"""

from __future__ import annotations

import ctypes
from collections.abc import Callable, Sequence
from time import perf_counter_ns as now
from typing import Any

from anfjit.pipeline.dispatch.signatures import Extents, Signature, extents_of, with_extents
from anfjit.pipeline.resource import Resource

_PERIOD = 1_000_000  # between samples, each of which costs a few microseconds
_SHARE = 8  # a shape cools unless it gets about one part in this many of the time
_LOOK_UP = 5_000_000  # what repays a look in the disk cache
_COMPILATIONS = 2  # a shape must have taken as long as this many, since it saves only a part
_IMPORT, _PER_BYTE = 200_000_000, 10_000  # of compiling, where the general code came from the cache


class HotShapes:
    """Of one dispatch table. `specialize(signature, may_compile)` gives a resource, or None."""

    def __init__(
        self, general: Resource, specialize: Callable[[Signature, bool], Resource | None]
    ) -> None:
        self._general, self._specialize = general, specialize
        self._function = general.results["output"]
        guess = _IMPORT + _PER_BYTE * len(self._function.code.object_code)
        self._price = _COMPILATIONS * (1e9 * sum(general.timings.values()) or guess)
        self.countdown = ctypes.c_int64()  # the calls to go until the next sample
        self._interval = 1  # the calls that it will stand for
        self._heat: dict[Extents, float] = {}
        self._looked_up: set[Extents] = set()
        self._settled: set[Extents] = set()

    def sample(self, values: Sequence[Any], adopt: Callable[[Resource], None]) -> Any:
        """Run the general code. If these shapes are hot, `adopt` gets the code for later calls."""
        self.countdown.value = self._interval - 1  # in case of an exception
        extents = extents_of(self._general.abstracts, values)
        if (specialized := self._version_for(extents)) is not None:
            adopt(specialized)
        start = now()
        result = self._function(*values)
        took = now() - start + 1
        self._warm(extents, max(took, min(took * self._interval, _PERIOD)))
        # It grows by steps, so that a few short calls do not hide the long ones after them.
        self._interval = min(2 * self._interval + 1, _PERIOD // took + 1)
        self.countdown.value = self._interval - 1
        return result

    def _version_for(self, extents: Extents) -> Resource | None:
        heat = self._heat.get(extents, 0)
        is_hot = heat >= self._price
        is_due = is_hot or (heat >= _LOOK_UP and extents not in self._looked_up)
        if not is_due or extents in self._settled:
            return None
        self._looked_up.add(extents)
        found = self._specialize(with_extents(self._general.abstracts, extents), is_hot)
        if is_hot or found is not None:
            self._settled.add(extents)
        return found

    def _warm(self, extents: Extents, spent: int) -> None:
        """Other threads may sample meanwhile, so the dict is replaced and never changed."""
        before, cooling = self._heat, spent / _SHARE
        heat = {other: own - cooling for other, own in before.items() if own > cooling}
        self._heat = heat | {extents: before.get(extents, 0) + spent}
        self._looked_up.intersection_update(self._heat)
        self._settled.intersection_update(self._heat)
