"""What a profile keeps of the compilations that it causes."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import TYPE_CHECKING

from anfjit.backends.timers import UNTIMED, Timers
from anfjit.pipeline.resource import Resource

if TYPE_CHECKING:
    from anfjit.pipeline.inspect.dump import Dump


class Watch:
    def __init__(self, timers: Timers) -> None:
        self.timers = timers
        self.resources: list[Resource] = []
        self.dumps: list[Dump] = []

    @contextlib.contextmanager
    def compiling(self, resource: Resource) -> Iterator[None]:
        """Its time is no part of the call's."""
        resource.timers = self.timers
        with self.timers.at(UNTIMED):
            yield
        self.resources.append(resource)
