"""The `jit` decorator."""

from __future__ import annotations

import contextlib
import contextvars
import functools
import math
import os
import types
from collections.abc import Callable, Iterable
from time import perf_counter_ns as now
from typing import TYPE_CHECKING, Any, Unpack, cast, overload

from anfjit import _pickling
from anfjit._arguments import Binder, Dynamic
from anfjit._dispatching import Dispatching
from anfjit._fallback import Fallback, Hosting, Settings, warn_of_no_native_code
from anfjit._importing import import_ahead
from anfjit.backends import store
from anfjit.backends.native.availability import why_not_native
from anfjit.backends.native.runtime.settings import crossing
from anfjit.ir.cloning import clone
from anfjit.ir.errors import CompileError, LeavesNativeRange, TypeMismatch
from anfjit.ir.graph import FuncGraph
from anfjit.ir.types.markers import Transformation, Wrapper
from anfjit.ir.types.models import Model
from anfjit.ir.types.values import CACHE_WRAPPER, longest_option
from anfjit.pipeline import Executor, Pipeline, Resource
from anfjit.pipeline.dispatch import errstate
from anfjit.pipeline.dispatch.signatures import extents_of
from anfjit.pipeline.inspect.compilations import Compilation

if TYPE_CHECKING:
    from anfjit._typing import Compiled, Decorator, M, Options, P, R
    from anfjit.pipeline.dispatch.hot_shapes import HotShapes
    from anfjit.pipeline.inspect.explanation import Explanation
    from anfjit.pipeline.inspect.profile import Profile

_Path = str | os.PathLike[str]
DEFAULT_OPTIONS: tuple[Any, ...] = None, False, (), None, False, True, False
# With these, `inspect` can tell a generator function or a coroutine function.
_LIKE_A_FUNCTION = *functools.WRAPPER_ASSIGNMENTS, "__code__", "__defaults__", "__kwdefaults__"
_TRIES = 4
_NOTICEABLE = 300  # nanoseconds of crossing that are worth watching


@overload
def jit(fn: M, *options: Any, **named: Unpack[Options]) -> M: ...  # type: ignore[overload-overlap]
@overload
def jit(fn: Callable[P, R], *options: Any, **named: Unpack[Options]) -> Compiled[P, R]: ...
@overload
def jit(fn: FuncGraph, *options: Any, **named: Unpack[Options]) -> Compiled[..., Any]: ...
@overload
def jit(fn: None = None, *options: Any, **named: Unpack[Options]) -> Decorator: ...
def jit(  # type: ignore[misc]
    fn: Callable[..., Any] | FuncGraph | None = None,
    pipeline: _Path | Pipeline | None = None,
    strict: bool = False,
    static: Iterable[str | int] | str | int = (),
    dump: _Path | None = None,
    fastmath: bool = False,
    cache: bool = True,
    dynamic: Dynamic = False,
) -> Any:
    """Compile a function when it is called. Use it as `@jit`, `@jit(...)` or `jit(fn, ...)`.

    pipeline: a built-in name, a YAML file or a `Pipeline`; `ANFJIT_PIPELINE` or "native" if omitted
    strict: raise `CompileError` rather than leave anything to Python
    static: names or positions of the parameters whose values are compiled in
    dump: a folder for every stage of each compilation; `ANFJIT_DUMP` if omitted
    fastmath: let the function's own float arithmetic be regrouped, fused and done by reciprocals
    cache: keep the machine code on disk, in `ANFJIT_CACHE_DIR` or the user's cache folder
    dynamic: the axes whose lengths are run-time values at once, as `{"x": 0}`; or True for all
    """
    options = pipeline, strict, static, dump, fastmath, cache, dynamic
    if fn is None:
        return lambda function: jit(function, *options)
    if isinstance(fn, staticmethod | classmethod):
        return type(fn)(jit(fn.__func__, *options))
    if isinstance(fn, CACHE_WRAPPER):
        raise TypeError("jit takes a Python function, not a cache: put `@jit` below the cache")
    if isinstance(fn, Transformation):
        return fn.with_options(options)  # type: ignore[attr-defined]
    if isinstance(fn, Model) and hasattr(fn, "construct"):
        return fn._with_options(options)  # type: ignore[attr-defined]
    if isinstance(fn, type) and issubclass(fn, Model):
        fn._class_options = options  # type: ignore[attr-defined]
        return fn
    return Jitted(fn, pipeline, strict, static, dump, fastmath, cache, dynamic=dynamic)


def _new_host(owner: Fallback, arguments: dict[str, Any], is_split: bool) -> Hosting:
    from anfjit._splitting import Host  # which loads the compiler

    return Host(owner, arguments, is_split)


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
        subject: Any = None,  # it has no effect
        dynamic: Dynamic = False,
        compilations: list[Compilation] | None = None,
        fallback: Callable[..., Fallback] = Fallback,
    ) -> None:
        fn = fn.__wrapped__ if isinstance(fn, Jitted) else fn
        fn = clone(fn) if isinstance(fn, FuncGraph) else fn  # so that later edits leave it alone
        self._receiver = (fn.__self__,) if isinstance(fn, types.MethodType) else ()
        self._source = fn.__func__ if self._receiver else fn
        if not isinstance(self._source, types.FunctionType | FuncGraph):
            raise TypeError(f"jit takes a Python function or a FuncGraph, not {type(fn).__name__}")
        functools.update_wrapper(self, fn, _LIKE_A_FUNCTION, updated=())
        self._binder = Binder(self._source, static, dynamic)
        if isinstance(fn, FuncGraph):
            self.__name__, self.__signature__ = fn.name, self._binder.signature
        self._pipeline = Pipeline.load(pipeline or os.environ.get("ANFJIT_PIPELINE") or "native")
        self._options = pipeline, strict, static, dump, fastmath, cache, dynamic
        strict = strict or self._pipeline.is_for_engine
        is_graph = isinstance(fn, FuncGraph)  # Python cannot run one
        self._lacks_native = not strict and self._pipeline.is_native and bool(why_not_native())
        if self._lacks_native:  # for `compile`, and for the calls that Python cannot take
            self._pipeline = self._pipeline._on_vm()
        self.compilations = [] if compilations is None else compilations
        settings = Settings(self._pipeline, dump, fastmath, cache, self.compilations)
        self._fallback = fallback(
            self, fn, self._binder, settings, not strict and not is_graph, _new_host
        )
        self._gives_way = self._fallback.gives_way
        self._new_executor = functools.partial(
            Executor,
            strict=strict,
            fastmath=fastmath,
            dump=dump,
            cache=cache,
            loosen=self._binder.loosened if dynamic else None,
            compilations=self.compilations,
        )
        self._executor = self._new_executor(whole=self._gives_way, undoes=self._fallback.is_allowed)
        if is_graph:
            self._executor.obtain = functools.partial(self._obtain, self._executor.resource)
        self._cache, self._has_imports_to_run = cache, not is_graph
        self._disabled = not is_graph and os.environ.get("ANFJIT_DISABLE", "0") not in ("", "0")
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
        """A call that `caller` had no table for. It was given the last `args` by `named`."""
        if self._disabled:
            return self.__wrapped__(*args, **kwargs)
        if self._lacks_native:
            warn_of_no_native_code()
            if self._gives_way:
                self.__call__ = self.__wrapped__
                return self.__wrapped__(*args, **kwargs)
        if self._gives_way and not errstate.is_quiet():
            return self._fallback.uncompiled()(*args, **kwargs)
        start, values = now(), self._binder.values(self._receiver + args, kwargs)
        if self._has_imports_to_run:
            import_ahead(self._source)
            self._has_imports_to_run = False
        visitors = self._pipeline._visitors(values)
        for tries_left in reversed(range(_TRIES)):
            try:
                typed = values if visitors is None else visitors.stand_ins
                resource = self._obtain(self._executor.resource, typed)
            except CompileError as error:
                if not self._fallback.is_allowed:
                    raise error.with_traceback(None) from None
                instead = self._fallback.refuse(error, values, args, kwargs)
                break
            if resource.fallbacks:
                self._fallback.warn(resource.fallbacks[0], "that part runs in Python", values)
            takes_tables = resource.takes_tables and visitors is None
            if takes_tables and caller._wants_table(resource):
                self._add_table(resource, args, kwargs, caller, named)
            elif takes_tables and caller._is_out_of_tries(resource):
                crossing.value += now() - start  # finding the types is part of crossing
                self._fallback.arbitrate()
            crossed = crossing.value
            try:
                if visitors is not None:
                    return visitors.call(resource.results["output"], resource.results["compiled"])
                return resource.results["output"](*values)
            except LeavesNativeRange as escape:
                # Another thread has changed a global or an item since its type was taken.
                if not (isinstance(escape, TypeMismatch) and tries_left):
                    instead = self._fallback.redo(resource, escape, values)
                    break
            finally:
                if crossing.value - crossed >= _NOTICEABLE:
                    self._fallback.arbitrate()
        return instead(*args, **kwargs)

    def _add_table(
        self,
        resource: Resource,
        args: tuple[Any, ...],
        kwargs: dict[str, Any],
        caller: Dispatching,
        named: tuple[str, ...],
    ) -> None:
        from anfjit.pipeline.dispatch.tables import Argument, make_table

        if self._binder.gathers_keywords:  # each call needs a dict of its own
            return
        given = [Argument(*pair) for pair in enumerate((*args, *kwargs.values()))]
        positional, keywords = given[: len(args)], dict(zip(kwargs, given[len(args) :]))
        values = self._binder.values((*self._receiver, *positional), keywords)
        redo = functools.partial(self._fallback.redo, resource)
        sampling = None
        if extents_of(resource.abstracts, self._binder.values(self._receiver + args, kwargs)):
            from anfjit.pipeline.dispatch.hot_shapes import HotShapes

            specialize = functools.partial(self._executor.specialize, self._source, self._pipeline)
            hot = HotShapes(resource, specialize)
            sampling = hot.countdown, functools.partial(self._sample, hot, caller, named)
        table = make_table(resource, len(given), named or tuple(kwargs), values, redo, sampling)
        with store.switched(self._cache):
            caller._take_table(resource, table)

    def _sample(
        self,
        hot: HotShapes,
        caller: Dispatching,
        named: tuple[str, ...],
        /,
        *args: Any,
        **kwargs: Any,
    ) -> Any:
        """A call that has passed the checks of a table for general code."""
        if named:
            args, kwargs = (*args, *kwargs.values()), {}
        values = self._binder.values(self._receiver + args, kwargs)
        return hot.sample(values, lambda own: self._add_table(own, args, kwargs, caller, named))

    def compile(self, /, *args: Any, **kwargs: Any) -> Resource:
        """Run the whole pipeline for these arguments, without calling the function.

        If part of it needs Python, the graph has calls of Python in those places.
        """
        values = self._examples(args, kwargs)
        self._forget_tables()
        try:
            return self._obtain(self._executor.compile, values)
        except CompileError:
            if not self._gives_way:  # a second attempt would be the same
                raise
        return self._obtain(self._new_executor().compile, values)

    def explain(self, /, *args: Any, **kwargs: Any) -> Explanation:
        """The source, with what the compiler makes of each line for these arguments."""
        from anfjit._explaining import explain_host
        from anfjit.pipeline.inspect.explain import explain

        values = self._examples(args, kwargs)
        self._forget_tables()
        try:
            return explain(self._obtain(self._executor.compile, values))
        except CompileError as error:
            if not self._fallback.is_allowed:
                raise error.with_traceback(None) from None
            self._fallback.split(values, error)
            return explain_host(self.__qualname__, self._fallback, error)

    def profile(self, /, *args: Any, **kwargs: Any) -> Profile:
        """Call the function once, and give the time of each line beside what became of it."""
        from anfjit._profiling import profile

        def anew(pipeline: Pipeline) -> Jitted:
            twin = cast(Jitted, jit(self.__wrapped__, pipeline, *self._options[1:]))
            twin._fallback.share_warnings(self._fallback)
            return twin

        return profile(self._pipeline, anew, args, kwargs)

    def _examples(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Any, ...]:
        values = self._binder.values(self._receiver + args, kwargs)
        visitors = self._pipeline._visitors(values)
        return values if visitors is None else visitors.stand_ins

    def _obtain(self, request: Callable[..., Resource], values: tuple[Any, ...]) -> Resource:
        """Where Python cannot help, long strings are tried as constants too."""
        try:
            return self._settle(request, values)
        except CompileError:
            if not self._fallback.is_allowed and self._executor.has_met_text:
                context = contextvars.copy_context()
                context.run(longest_option.set, math.inf)
                again = getattr(self._executor_for_text, request.__name__)
                with contextlib.suppress(CompileError):
                    return context.run(self._settle, again, values)
            raise

    @functools.cached_property
    def _executor_for_text(self) -> Executor:
        return self._new_executor()

    def _settle(self, request: Callable[..., Resource], values: tuple[Any, ...]) -> Resource:
        while True:
            try:
                return request(self._source, self._binder.types(values), self._pipeline)
            except CompileError as error:
                if not self._binder.make_static(error.wants_constant):
                    raise self._binder.name_culprit(error, values) from None

    def __set_name__(self, owner: type, name: str) -> None:
        if name in ("__init_subclass__", "__class_getitem__"):  # as `type` does for a function
            setattr(owner, name, classmethod(self))

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self if instance is None or self._receiver else types.MethodType(self, instance)

    def __reduce__(self) -> Any:
        """Code is compiled anew, or comes from the disk cache."""
        if _pickling.named(self) is not self:
            return jit, (self.__wrapped__, *self._options)
        return _pickling.restore, (self._twin, self.__qualname__, jit, self._options)

    @functools.cached_property
    def _twin(self) -> types.FunctionType:
        return _pickling.twin_of(self.__wrapped__)

    def __repr__(self) -> str:
        return f"<jit of {self.__wrapped__!r}>"
