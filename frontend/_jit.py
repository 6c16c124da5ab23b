"""The `jit` decorator."""

from __future__ import annotations

import functools
import os
import sys
import types
import warnings
from collections.abc import Callable, Iterable
from time import perf_counter_ns as now
from typing import TYPE_CHECKING, Any

from anfjit import _pickling
from anfjit._arguments import Binder
from anfjit._dispatching import Dispatching
from anfjit.backends import store
from anfjit.backends.native.runtime.settings import crossing
from anfjit.ir.abstract import Container, parts_of
from anfjit.ir.cloning import clone
from anfjit.ir.errors import (
    CompileError,
    FallbackWarning,
    LeavesNativeRange,
    Precaution,
    TypeMismatch,
)
from anfjit.ir.graph import FuncGraph
from anfjit.ir.markers import Transformation, Wrapper
from anfjit.ir.models import Model
from anfjit.ir.types.opaque import with_arguments
from anfjit.pipeline import Executor, Pipeline, Resource
from anfjit.pipeline.dispatch import errstate
from anfjit.pipeline.executor import compiler_lock

if TYPE_CHECKING:
    from anfjit._splitting import Host
    from anfjit.pipeline.explanation import Explanation

_Path = str | os.PathLike[str]
DEFAULT_OPTIONS: tuple[Any, ...] = None, False, (), None, False, True
_TRIES = _EXACT_DETOURS = 4
# Nanoseconds: of crossing that is worth watching, and of leaving compiled code halfway.
_NOTICEABLE, _ESCAPE = 300, 40_000


def jit(
    fn: Callable[..., Any] | FuncGraph | None = None,
    pipeline: _Path | Pipeline | None = None,
    strict: bool = False,
    static: Iterable[str | int] | str | int = (),
    dump: _Path | None = None,
    fastmath: bool = False,
    cache: bool = True,
) -> Any:
    """Compile a function when it is called. Use it as `@jit`, `@jit(...)` or `jit(fn, ...)`.

    pipeline: a built-in name, a YAML file or a `Pipeline`; `ANFJIT_PIPELINE` or "native" if omitted
    strict: raise `CompileError` rather than leave anything to Python
    static: names or positions of the parameters whose values are compiled in
    dump: a folder for every stage of each compilation; `ANFJIT_DUMP` if omitted
    fastmath: permit reordered float arithmetic; no pass uses the permission yet
    cache: keep the machine code on disk, in `ANFJIT_CACHE_DIR` or the user's cache folder
    """
    options = pipeline, strict, static, dump, fastmath, cache
    if fn is None:
        return lambda function: jit(function, *options)
    if isinstance(fn, staticmethod | classmethod):
        return type(fn)(jit(fn.__func__, *options))
    if isinstance(fn, Transformation):
        return fn.with_options(options)  # type: ignore[attr-defined]
    if isinstance(fn, Model) and hasattr(fn, "construct"):
        return fn._with_options(options)  # type: ignore[attr-defined]
    if isinstance(fn, type) and issubclass(fn, Model):
        fn._class_options = options  # type: ignore[attr-defined]
        return fn
    return Jitted(fn, *options)


class Jitted(Dispatching, Wrapper):
    """A function that runs as compiled code."""

    __qualname__: str

    def __init__(
        self,
        fn: Any,
        pipeline: _Path | Pipeline | None,
        strict: bool,
        static: Iterable[str | int] | str | int,
        dump: _Path | None,
        fastmath: bool,
        cache: bool = True,
        subject: Any = None,
    ) -> None:
        fn = fn.__wrapped__ if isinstance(fn, Jitted) else fn
        fn = clone(fn) if isinstance(fn, FuncGraph) else fn  # so that later edits leave it alone
        self._receiver = (fn.__self__,) if isinstance(fn, types.MethodType) else ()
        self._source = fn.__func__ if self._receiver else fn
        if not isinstance(self._source, types.FunctionType | FuncGraph):
            raise TypeError(f"jit takes a Python function or a FuncGraph, not {type(fn).__name__}")
        functools.update_wrapper(self, fn, updated=())
        self._binder = Binder(self._source, static)
        if isinstance(fn, FuncGraph):
            self.__name__, self.__signature__ = fn.name, self._binder.signature
        self._pipeline = Pipeline.load(pipeline or os.environ.get("ANFJIT_PIPELINE") or "native")
        self._options = pipeline, strict, static, dump, fastmath, cache
        strict = strict or self._pipeline.is_for_engine
        is_graph = isinstance(fn, FuncGraph)  # Python cannot run one
        self._falls_back = not strict and not is_graph
        self._gives_way = self._falls_back and self._pipeline.keeps_meaning
        self._new_executor = functools.partial(
            Executor, strict=strict, fastmath=fastmath, dump=dump, cache=cache, subject=subject
        )
        self._executor = self._new_executor(whole=self._gives_way)
        if is_graph:
            self._executor.obtain = functools.partial(self._obtain, self._executor.resource)
        self._cache = cache
        self._disabled = not is_graph and os.environ.get("ANFJIT_DISABLE", "0") not in ("", "0")
        self._warned: set[object] = set()
        self._host: Host | None = None  # it runs the calls that cannot be compiled whole
        self._unsplit: Host | None = None
        self._parts: dict[types.FunctionType, Jitted] = {}  # the helpers that hosts have compiled
        super().__init__(self._call)

    def _call(self, /, *args: Any, **kwargs: Any) -> Any:
        return self._run(args, kwargs, self, ())

    def _run(
        self,
        args: tuple[Any, ...],
        kwargs: dict[str, Any],
        caller: Dispatching,
        named: tuple[str, ...],
    ) -> Any:
        """A call that `caller` had no shortcut for. It was given the last `args` by `named`."""
        if self._disabled:
            return self.__wrapped__(*args, **kwargs)
        if self._gives_way and not errstate.is_quiet():
            return self._uncompiled()(*args, **kwargs)
        start, values = now(), self._binder.values(self._receiver + args, kwargs)
        for tries_left in reversed(range(_TRIES)):
            try:
                resource = self._obtain(self._executor.resource, values)
            except CompileError as error:
                if not self._falls_back:
                    raise error.with_traceback(None) from None
                instead = self._refuse(error, values, args, kwargs)
                break
            if resource.fallbacks:
                self._warn(resource.fallbacks[0], "that part runs in Python", values)
            if resource.is_native and caller._wants_shortcut(resource, _has_containers(resource)):
                self._add_shortcut(resource, args, kwargs, caller, named)
            elif resource.is_native and caller._is_out_of_tries(resource):
                crossing.value += now() - start  # finding the types is part of crossing
                self._arbitrate()
            crossed = crossing.value
            try:
                return resource.results["output"](*values)
            except LeavesNativeRange as escape:
                # Another thread has changed a global or an item since its type was taken.
                if not (isinstance(escape, TypeMismatch) and tries_left):
                    instead = self._redo(resource, escape, values)
                    break
            finally:
                if crossing.value - crossed >= _NOTICEABLE:
                    self._arbitrate()
        return instead(*args, **kwargs)

    def _add_shortcut(
        self,
        resource: Resource,
        args: tuple[Any, ...],
        kwargs: dict[str, Any],
        caller: Dispatching,
        named: tuple[str, ...],
    ) -> None:
        from anfjit.pipeline.dispatch.shortcuts import Argument, make_shortcut

        if self._binder.gathers_keywords:  # each call needs a dict of its own
            return
        given = [Argument(*pair) for pair in enumerate((*args, *kwargs.values()))]
        positional, keywords = given[: len(args)], dict(zip(kwargs, given[len(args) :]))
        values = self._binder.values((*self._receiver, *positional), keywords)
        redo = functools.partial(self._redo, resource)
        shortcut = make_shortcut(resource, len(given), named or tuple(kwargs), values, redo)
        with store.switched(self._cache):
            caller._take_shortcut(resource, shortcut)

    def _arbitrate(self) -> None:
        from anfjit.pipeline.dispatch.arbiter import Arbiter

        if self._gives_way:
            self._stand_behind(lambda compiled: Arbiter(compiled, self._uncompiled()))

    def _uncompiled(self) -> Callable[..., Any]:
        """The function, with nothing compiled. A recursion in it does not come back here."""
        code = self._source.__code__
        if self._receiver or code.co_name not in (*code.co_names, *code.co_freevars):
            return self.__wrapped__
        from anfjit._splitting import Host

        if self._unsplit is None or not self._unsplit.is_current():
            self._unsplit = Host(self, {}, is_split=False)
            self._unsplit.learn(None)
        return self._unsplit.function

    def _split(self, values: tuple[Any, ...], cause: CompileError | None) -> Callable[..., Any]:
        """The function, with what parts of it can be compiled."""
        from anfjit._splitting import Host

        with compiler_lock():
            if self._host is None or not self._host.is_current():
                self._host = Host(self, dict(zip(self._binder.names, values)), self._gives_way)
            self._host.learn(cause)
        function = self._host.function
        return types.MethodType(function, *self._receiver) if self._receiver else function

    def _refuse(
        self,
        cause: CompileError,
        values: tuple[Any, ...],
        args: tuple[Any, ...],
        kwargs: dict[str, Any],
    ) -> Callable[..., Any]:
        instead = self._split(values, cause)
        has_parts = self._host is not None and self._host.has_sites
        if not isinstance(cause, Precaution):
            self._warn(
                cause, f"{'that part' if has_parts else 'the whole function'} runs in Python"
            )
        if self._pipeline.is_native and self._wants_shortcut(None, at_once=True):
            from anfjit.pipeline.dispatch.shortcuts import make_detour

            given, is_exact = (*args, *kwargs.values()), self._calls[None] <= _EXACT_DETOURS
            detour = make_detour(self._source, given, tuple(kwargs), instead, is_exact)
            with store.switched(self._cache):
                self._take_shortcut(None, detour)
        return instead

    def _redo(
        self, resource: Resource, escape: LeavesNativeRange, values: tuple[Any, ...] = ()
    ) -> Any:
        """The function to call instead."""
        if isinstance(escape, TypeMismatch) and not self._falls_back:
            raise TypeError(f"{escape}: another thread keeps changing them") from None
        if not self._falls_back or not escape.can_redo:
            why = "the call may have had effects" if self._falls_back else "strict=True"
            error = OverflowError(f"{escape}, and it cannot be redone in Python: {why}")
            for note in getattr(escape, "__notes__", ()):
                error.add_note(note)
            raise error from None
        self._warn(CompileError(str(escape), resource.span), "the call is redone in Python")
        instead = self._split(values, None)
        crossing.value += _ESCAPE
        self._arbitrate()
        return instead

    def compile(self, /, *args: Any, **kwargs: Any) -> Resource:
        """Run the whole pipeline for these arguments, without calling the function.

        If part of it needs Python, the graph has calls of Python in those places.
        """
        values = self._binder.values(self._receiver + args, kwargs)
        self._forget_shortcuts()
        try:
            return self._obtain(self._executor.compile, values)
        except CompileError:
            if not self._falls_back:
                raise
        return self._obtain(self._new_executor().compile, values)

    def explain(self, /, *args: Any, **kwargs: Any) -> Explanation:
        """The source, with what the compiler makes of each line for these arguments."""
        from anfjit._explaining import explain_host
        from anfjit.pipeline.explain import explain

        values = self._binder.values(self._receiver + args, kwargs)
        self._forget_shortcuts()
        try:
            return explain(self._obtain(self._executor.compile, values))
        except CompileError as error:
            if not self._falls_back:
                raise error.with_traceback(None) from None
            self._split(values, error)
            return explain_host(self, error)

    def _obtain(self, request: Callable[..., Resource], values: tuple[Any, ...]) -> Resource:
        while True:
            try:
                return request(self._source, self._binder.types(values), self._pipeline)
            except CompileError as error:
                if not self._binder.make_static(error.wants_constant):
                    raise self._named(error, values) from None

    def _named(self, error: CompileError, values: tuple[Any, ...]) -> CompileError:
        names: Any = self._binder.names
        if isinstance(self._source, FuncGraph):
            names = [own.name or name for own, name in zip(self._source.parameters, names)]
        return with_arguments(error, names, values)

    def _warn(self, cause: CompileError, outcome: str, values: tuple[Any, ...] = ()) -> None:
        key = cause.reason, cause.span
        if key not in self._warned:
            self._warned.add(key)
            cause = self._named(cause, values) if values else cause
            message = cause.headed(f"{cause.reason}; {outcome}").replace(
                ", or drop strict=True", ""
            )
            warnings.warn(message, FallbackWarning, stacklevel=_callers_level())

    def __set_name__(self, owner: type, name: str) -> None:
        if name in ("__init_subclass__", "__class_getitem__"):  # as `type` does for a function
            setattr(owner, name, classmethod(self))

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self if instance is None or self._receiver else types.MethodType(self, instance)

    def __reduce__(self) -> Any:
        """Code is compiled anew, or comes from the disk cache."""
        if _pickling.named(self) is not self:
            return Jitted, (self.__wrapped__, *self._options)
        return _pickling.restore, (self._twin, self.__qualname__, Jitted, self._options)

    @functools.cached_property
    def _twin(self) -> types.FunctionType:
        return _pickling.twin_of(self.__wrapped__)

    def __repr__(self) -> str:
        return f"<jit of {self.__wrapped__!r}>"


def _has_containers(resource: Resource) -> bool:
    """Their types take long to find, so even a second call should go by a shortcut."""
    outside = (external.abstract for external in resource.bindings.externals.values())
    parts = (part for kind in (*resource.abstracts, *outside) for part in parts_of(kind))
    return any(isinstance(part, Container) for part in parts)


def _callers_level() -> int:
    """The `stacklevel`, for the function that asks, of the first frame outside the front end."""
    frame, level = sys._getframe(1), 1
    while frame.f_back and frame.f_globals.get("__package__") == __package__:
        frame, level = frame.f_back, level + 1
    return level
