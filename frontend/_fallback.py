"""What happens when Python takes a call over from compiled code."""

from __future__ import annotations

import functools
import sys
import types
import warnings
from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

from anfjit._arguments import Binder
from anfjit._dispatching import Dispatching
from anfjit.backends import store
from anfjit.backends.native.availability import why_not_native
from anfjit.backends.native.runtime.settings import crossing
from anfjit.ir.errors import (
    CompileError,
    FallbackWarning,
    LeavesNativeRange,
    Precaution,
    TypeMismatch,
)
from anfjit.pipeline import Pipeline, Resource
from anfjit.pipeline.dispatch.compiling import compiler_lock
from anfjit.pipeline.inspect.compilations import Compilation

_EXACT_DETOURS = 4
_ESCAPE = 40_000  # nanoseconds that it costs to leave compiled code halfway


class Settings(NamedTuple):
    """The options of a function that hold for its parts too."""

    pipeline: Pipeline
    dump: Any
    fastmath: bool
    cache: bool
    compilations: list[Compilation]


class Hosting(Protocol):
    """A function that CPython runs, around what parts of it can be compiled."""

    function: Callable[..., Any]

    @property
    def has_sites(self) -> bool: ...
    def is_current(self) -> bool: ...
    def learn(self, cause: CompileError | None) -> None: ...


class Fallback:
    """Finds the Python to call in place of a function's code, and tells the user why.

    Calls of `function` arrive at `entry`. Unless `is_allowed`, Python may run none of them.
    """

    def __init__(
        self,
        entry: Dispatching,
        function: Any,
        binder: Binder,
        settings: Settings,
        is_allowed: bool,
        new_host: Callable[[Fallback, dict[str, Any], bool], Hosting],
    ) -> None:
        self._new_host = new_host
        self._entry, self._function, self._binder = entry, function, binder
        self._receiver = (function.__self__,) if isinstance(function, types.MethodType) else ()
        self.source: types.FunctionType = binder.source
        self.settings, self.is_allowed = settings, is_allowed
        self.gives_way = is_allowed and settings.pipeline.keeps_meaning  # even where code could run
        self.host: Hosting | None = None  # it runs the calls that cannot be compiled whole
        self.parts: dict[types.FunctionType, Any] = {}  # the helpers that hosts have compiled
        self._unsplit: Hosting | None = None
        self._warned: set[object] = set()

    def arbitrate(self) -> None:
        """From now on, give calls to Python when that is faster."""
        from anfjit.pipeline.dispatch.arbiter import Arbiter

        if self.gives_way:
            self._entry._stand_behind(lambda compiled: Arbiter(compiled, self.uncompiled()))

    def uncompiled(self) -> Callable[..., Any]:
        """The function, with nothing compiled. A recursion in it does not come back here."""
        code = self.source.__code__
        if self._receiver or code.co_name not in (*code.co_names, *code.co_freevars):
            return self._function
        if self._unsplit is None or not self._unsplit.is_current():
            self._unsplit = self._new_host(self, {}, False)
            self._unsplit.learn(None)
        return self._unsplit.function

    def split(self, values: tuple[Any, ...], cause: CompileError | None) -> Callable[..., Any]:
        """The function, with what parts of it can be compiled."""
        with compiler_lock():
            if self.host is None or not self.host.is_current():
                self.host = self._new_host(
                    self, dict(zip(self._binder.names, values)), self.gives_way
                )
            self.host.learn(cause)
        function = self.host.function
        return types.MethodType(function, *self._receiver) if self._receiver else function

    def forget_detours(self) -> None:
        """The host has a new function, and dispatch tables may still lead to the old one."""
        self._entry._forget_tables()

    def refuse(
        self,
        cause: CompileError,
        values: tuple[Any, ...],
        args: tuple[Any, ...],
        kwargs: dict[str, Any],
    ) -> Callable[..., Any]:
        """The function to call instead, when these arguments cannot be compiled for."""
        instead, entry = self.split(values, cause), self._entry
        has_parts = self.host is not None and self.host.has_sites
        if not isinstance(cause, Precaution):
            self.warn(cause, f"{'that part' if has_parts else 'the whole function'} runs in Python")
        if self.settings.pipeline.is_native and not why_not_native() and entry._wants_table(None):
            from anfjit.pipeline.dispatch.tables import make_detour

            given, is_exact = (*args, *kwargs.values()), entry._calls[None] <= _EXACT_DETOURS
            detour = make_detour(self.source, given, tuple(kwargs), instead, is_exact)
            with store.switched(self.settings.cache):
                entry._take_table(None, detour)
        return instead

    def redo(
        self, resource: Resource, escape: LeavesNativeRange, values: tuple[Any, ...] = ()
    ) -> Callable[..., Any]:
        """The function to call instead, when compiled code has given a call up."""
        if isinstance(escape, TypeMismatch) and not self.is_allowed:
            raise TypeError(f"{escape}: another thread keeps changing them") from None
        if not self.is_allowed or not escape.can_redo:
            why = "the call may have had effects" if self.is_allowed else "strict=True"
            error = OverflowError(f"{escape}, and it cannot be redone in Python: {why}")
            for note in getattr(escape, "__notes__", ()):
                error.add_note(note)
            raise error from None
        self.warn(CompileError(str(escape), resource.span), "the call is redone in Python")
        instead = self.split(values, None)
        crossing.value += _ESCAPE
        self.arbitrate()
        return instead

    def share_warnings(self, other: Fallback) -> None:
        self._warned = other._warned

    def warn(self, cause: CompileError, outcome: str, values: tuple[Any, ...] = ()) -> None:
        """Once for each reason and place."""
        key = cause.reason, cause.span
        if key not in self._warned:
            self._warned.add(key)
            cause = self._binder.name_culprit(cause, values) if values else cause
            message = cause.headed(f"{cause.reason}; {outcome}").replace(
                ", or drop strict=True", ""
            )
            message = "\n".join([message, *getattr(cause, "__notes__", ())])
            warnings.warn(message, FallbackWarning, stacklevel=_callers_level())


@functools.cache
def warn_of_no_native_code() -> None:
    """Once in a process, since no function is the cause."""
    outcome = "functions run in Python, and derivatives and graphs on `vm`"
    warnings.warn(f"{why_not_native()}; {outcome}", FallbackWarning, stacklevel=_callers_level())


def _callers_level() -> int:
    """The `stacklevel`, for the function that asks, of the first frame outside the front end."""
    frame, level = sys._getframe(1), 1
    while frame.f_back and frame.f_globals.get("__package__") == __package__:
        frame, level = frame.f_back, level + 1
    return level
