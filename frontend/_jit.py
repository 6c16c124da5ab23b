"""The `jit` decorator."""

from __future__ import annotations

import functools
import os
import sys
import types
import warnings
from collections.abc import Callable, Iterable
from typing import Any

from anfjit._arguments import Binder
from anfjit.ir.errors import CompileError, FallbackWarning, LeavesNativeRange
from anfjit.ir.graph import FuncGraph
from anfjit.ir.markers import Transformation, Wrapper
from anfjit.pipeline import Executor, Pipeline, Resource

_Path = str | os.PathLike[str]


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
    fastmath, cache: permit reordered float arithmetic, and a disk cache; neither is used yet
    """
    options = pipeline, strict, static, dump, fastmath
    if fn is None:
        return lambda function: jit(function, *options)
    if isinstance(fn, Transformation):
        return fn.with_options(options)  # type: ignore[attr-defined]
    return Jitted(fn, *options)


class Jitted(Wrapper):
    """A function that runs as compiled code."""

    def __init__(
        self,
        fn: Any,
        pipeline: _Path | Pipeline | None,
        strict: bool,
        static: Iterable[str | int] | str | int,
        dump: _Path | None,
        fastmath: bool,
    ) -> None:
        fn = fn.__wrapped__ if isinstance(fn, Jitted) else fn
        self._receiver = (fn.__self__,) if isinstance(fn, types.MethodType) else ()
        self._source = fn.__func__ if self._receiver else fn
        if not isinstance(self._source, types.FunctionType | FuncGraph):
            raise TypeError(f"jit takes a Python function or a FuncGraph, not {type(fn).__name__}")
        functools.update_wrapper(self, fn, updated=())
        self._binder = Binder(self._source, static)
        self._pipeline = Pipeline.load(pipeline or os.environ.get("ANFJIT_PIPELINE") or "native")
        self._executor = Executor(strict=strict, fastmath=fastmath, dump=dump)
        is_graph = isinstance(fn, FuncGraph)  # Python cannot run one
        self._falls_back = not strict and not is_graph
        self._disabled = not is_graph and os.environ.get("ANFJIT_DISABLE", "0") not in ("", "0")
        self._warned: set[object] = set()
        self._options = pipeline, strict, static, dump, fastmath

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if self._disabled:
            return self.__wrapped__(*args, **kwargs)
        values = self._binder.values(self._receiver + args, kwargs)
        try:
            resource = self._obtain(self._executor.resource, values)
        except CompileError as error:
            if not self._falls_back:
                raise error.with_traceback(None) from None
            self._warn(error, "the whole function runs in Python")
        else:
            if resource.fallbacks:
                self._warn(resource.fallbacks[0], "that part runs in Python")
            try:
                return resource.results["output"](*values)
            except LeavesNativeRange as escape:
                self._check_can_redo(resource, escape)
        return self.__wrapped__(*args, **kwargs)

    def compile(self, /, *args: Any, **kwargs: Any) -> Resource:
        """Run the whole pipeline for these arguments, without calling the function."""
        values = self._binder.values(self._receiver + args, kwargs)
        return self._obtain(self._executor.compile, values)

    def _obtain(self, request: Callable[..., Resource], values: tuple[Any, ...]) -> Resource:
        while True:
            try:
                return request(self._source, self._binder.types(values), self._pipeline)
            except CompileError as error:
                if not self._binder.make_static(error.wants_constant):
                    raise

    def _check_can_redo(self, resource: Resource, escape: LeavesNativeRange) -> None:
        if not self._falls_back or not escape.can_redo:
            why = "the call may have had effects" if self._falls_back else "strict=True"
            error = OverflowError(f"{escape}, and it cannot be redone in Python: {why}")
            for note in getattr(escape, "__notes__", ()):
                error.add_note(note)
            raise error from None
        self._warn(CompileError(str(escape), resource.graph.span), "the call is redone in Python")

    def _warn(self, cause: CompileError, outcome: str) -> None:
        key = cause.reason, cause.span
        if key not in self._warned:
            self._warned.add(key)
            where = f"\n{cause.span.excerpt()}" if cause.span else ""
            warnings.warn(f"{cause.reason}; {outcome}{where}", FallbackWarning, stacklevel=3)

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self if instance is None or self._receiver else types.MethodType(self, instance)

    def __reduce__(self) -> Any:
        """By name where it has replaced the function, as `@jit` does. Code is compiled anew."""
        found: Any = sys.modules.get(getattr(self, "__module__", ""))
        for part in (name := getattr(self, "__qualname__", "")).split("."):
            found = getattr(found, part, None)
        return name if found is self else (Jitted, (self.__wrapped__, *self._options))

    def __repr__(self) -> str:
        return f"<jit of {self.__wrapped__!r}>"
