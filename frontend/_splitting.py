"""Runs a function that cannot be compiled whole: CPython hosts it, and enters compiled parts."""

from __future__ import annotations

import copy
import functools
import itertools
import sys
import threading
import types
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np

from anfjit._fallback import Fallback
from anfjit._jit import Jitted
from anfjit.ir.errors import CompileError
from anfjit.ir.types.origins import is_foreign
from anfjit.passes.parse.source import is_library
from anfjit.passes.split.frames import may_read_callers_frame
from anfjit.passes.split.host import Place, make_host
from anfjit.pipeline import Resource
from anfjit.pipeline.dispatch.arbiter import Site

_MAX_COMPILATIONS = 12  # of a region or a helper
_MAX_CALLEES = 4  # that one call compiles
_STRANGERS = 64  # calls that go straight on, after one of a function that is not to be compiled
_WORTH_FUSING = 1000  # elements


class Host:
    """`function` means what the original does. It is made anew as refusals show better cuts."""

    def __init__(self, owner: Fallback, arguments: Mapping[str, Any], is_split: bool) -> None:
        self._owner, self._is_split = owner, is_split
        self._original: types.FunctionType = owner.source
        self._made_from = self._original.__code__, *self._defaults()
        self._callees = {name: value for name, value in arguments.items() if callable(value)}
        # The arguments themselves are not kept alive: only their classes' methods are looked at.
        self._callees |= {f".{name}": type(value) for name, value in arguments.items()}
        self._refused: set[Place] = set()
        self._is_made = False
        self.regions: dict[str, RegionSite] = {}
        self.helpers: dict[Place, HelperSite] = {}
        self.function: Callable[..., Any] = self._original

    def _defaults(self) -> tuple[Any, Any]:
        return self._original.__defaults__, self._original.__kwdefaults__

    def is_current(self) -> bool:
        present = self._original.__code__, *self._defaults()
        return all(a is b for a, b in zip(present, self._made_from))

    @property
    def has_sites(self) -> bool:
        return bool(self.regions or self.helpers)

    def learn(self, cause: CompileError | None) -> None:
        """Cut the function, now around the place of this refusal too."""
        span = cause and cause.span
        while span and span.caller:
            span = span.caller
        places = {(span.line, span.column)} if span else set()
        if self._is_made and places <= self._refused:
            return
        self._is_made, self._refused = True, self._refused | places
        if not is_library(self._original):
            try:
                self.function = make_host(
                    self._original, self._callees, self, self._refused, self._is_split
                )
            except (CompileError, SyntaxError, RecursionError):  # no source, or too deep to copy
                return
            if self._is_split:
                self._owner.forget_detours()

    def region(self, function: types.FunctionType, text: str, has_loop: bool) -> RegionSite:
        if text not in self.regions:
            self.regions[text] = RegionSite(
                JittedRegion(function, self._owner, self), has_loop, self._owner
            )
        return self.regions[text]

    def helper(self, place: Place) -> HelperSite:
        return self.helpers.setdefault(place, HelperSite(self._owner))


class PartFallback(Fallback):
    """A part's site times it, and the user has had their warning."""

    def warn(self, cause: CompileError, outcome: str, values: tuple[Any, ...] = ()) -> None:
        pass

    def arbitrate(self) -> None:
        pass


class RegionFallback(PartFallback):
    """Where another function would run in Python, this gives None: its host has the statements."""

    def __init__(self, around: Host, *details: Any) -> None:
        super().__init__(*details)
        self._around = around
        self.refusal: CompileError | None = None

    def uncompiled(self) -> Callable[..., Any]:
        return _decline

    def split(self, values: tuple[Any, ...], cause: CompileError | None) -> Callable[..., Any]:
        if cause is not None:
            self.refusal = copy.copy(cause)  # without the frames of its traceback
            self._around.learn(cause)
        return _decline


class Part(Jitted):
    """A function that a host compiles."""

    def __init__(
        self,
        function: types.FunctionType,
        owner: Fallback,
        fallback: Callable[..., Fallback] = PartFallback,
    ) -> None:
        pipeline, dump, fastmath, cache, compilations = owner.settings
        super().__init__(
            function,
            pipeline,
            False,
            (),
            dump,
            fastmath,
            cache,
            compilations=compilations,
            fallback=fallback,
        )
        self._executor.max_compilations = _MAX_COMPILATIONS
        self._fallback.parts, self._disabled = owner.parts, False

    @property
    def fallback(self) -> Fallback:
        return self._fallback

    @property
    def has_code(self) -> bool:
        return bool(self._executor.phases)

    def recompile(self) -> Iterator[Resource]:
        """Run the whole pipeline again for each signature that has code."""
        for signature in {key.signature for key in self._executor.phases}:
            yield self._executor.compile(self._source, signature, self._pipeline)


class JittedRegion(Part):
    """Statements of a host, as a function that may decline a call."""

    _fallback: RegionFallback

    def __init__(self, function: types.FunctionType, owner: Fallback, host: Host) -> None:
        super().__init__(function, owner, functools.partial(RegionFallback, host))

    @property
    def refusal(self) -> CompileError | None:
        return self._fallback.refusal


def _decline(*_: Any) -> None:
    return None


class RegionSite(Site):
    def __init__(self, region: JittedRegion, has_loop: bool, owner: Fallback) -> None:
        super().__init__(
            region if has_loop else self._if_large, region.__wrapped__, owner.arbitrate
        )
        self.region, self.has_loop, self.enter = region, has_loop, self.call

    def _if_large(self, *values: Any) -> Any:
        for value in values:
            if type(value) is np.ndarray and value.size >= _WORTH_FUSING:
                return self.region(*values)
        return None

    def _has_declined(self, result: Any) -> bool:
        return result is None


class HelperSite:
    """A call of the user's functions, each of which gets the same treatment as the caller."""

    def __init__(self, owner: Fallback) -> None:
        self._owner = owner
        self.callees: dict[types.FunctionType, Callee] = {}
        self._frame_readers: set[types.CodeType] = set()
        self.rest: Iterator[None] = iter(())

    def pick(self, callee: Any) -> Any:
        is_method = type(callee) is types.MethodType
        function = callee.__func__ if is_method else callee
        site = self.callees.get(function) if type(function) is types.FunctionType else None
        if site is None and (site := self._meet(function)) is None:
            self.rest = itertools.repeat(None, _STRANGERS)
            return callee
        if next(site.rest, False) is None:
            if len(self.callees) == 1:
                self.rest = site.rest
            return callee
        return types.MethodType(site.enter, callee.__self__) if is_method else site.enter

    def _meet(self, function: Any) -> Callee | None:
        if type(function) is not types.FunctionType or is_foreign(function):
            return None
        if len(self.callees) >= _MAX_CALLEES or function.__code__ in self._frame_readers:
            return None
        parts = self._owner.parts
        if function not in parts:
            if may_read_callers_frame(function):
                self._frame_readers.add(function.__code__)
                return None
            parts[function] = Part(function, self._owner)
        return self.callees.setdefault(function, Callee(parts[function], self._owner))


class Callee(Site):
    def __init__(self, part: Part, owner: Fallback) -> None:
        super().__init__(part, part.__wrapped__, owner.arbitrate)
        self.part, self._fallback = part, part.fallback
        self._threads: set[int] = set()  # those that are in a call

    def enter(self, /, *args: Any, **kwargs: Any) -> Any:
        """A recursion comes by here once, so that it can go about as deep as in CPython."""
        if (thread := threading.get_ident()) in self._threads:
            self.rest = itertools.repeat(None, sys.getrecursionlimit())
            return self.part.__wrapped__(*args, **kwargs)
        self._threads.add(thread)
        try:
            return self.call(*args, **kwargs)
        finally:
            self._threads.discard(thread)

    def _has_declined(self, result: Any) -> bool:
        return (host := self._fallback.host) is not None and not host.has_sites
