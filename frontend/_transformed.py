"""What `grad` and its relatives return: a function that is compiled when it is called."""

from __future__ import annotations

import contextlib
import functools
import inspect
import threading
import types
from collections.abc import Callable, Hashable, Mapping
from typing import TYPE_CHECKING, Any

from anfjit._dispatching import Dispatching
from anfjit._jit import DEFAULT_OPTIONS, Jitted, jit
from anfjit.ir.graph import FuncGraph
from anfjit.ir.source import Span
from anfjit.ir.types.kinds import Kind
from anfjit.ir.types.markers import Transformation
from anfjit.pipeline import Resource

if TYPE_CHECKING:
    from anfjit.pipeline.inspect.compilations import Compilation
    from anfjit.pipeline.inspect.explanation import Explanation
    from anfjit.pipeline.inspect.profile import Profile

_REMEMBERED = 64


class Transformed(Dispatching, Transformation):
    def __init__(
        self,
        maker: Callable[..., Any],
        fn: Any,
        operands: tuple[Any, ...],
        keywords: tuple[str, ...] = (),
        options: tuple[Any, ...] | None = None,
    ) -> None:
        functools.update_wrapper(self, fn, updated=())
        self.maker, self.operands, self.keywords = maker, operands, keywords
        for position, operand in enumerate(operands):
            setattr(self, f"operand{position}", _compilable(operand) if operand is fn else operand)
        self._options = options or getattr(fn, "_options", DEFAULT_OPTIONS)
        self._by_call: dict[Hashable, Jitted] = {}
        self.compilations: list[Compilation] = []
        super().__init__(self._call)

    def with_options(self, options: tuple[Any, ...]) -> Transformed:
        return Transformed(self.maker, self.__wrapped__, self.operands, self.keywords, options)

    def _call(self, /, *args: Any, **kwargs: Any) -> Any:
        jitted = self._jitted(len(args), *kwargs)
        return jitted._run((*args, *kwargs.values()), {}, self, tuple(kwargs))

    def compile(self, /, *args: Any, **kwargs: Any) -> Resource:
        """Run the whole pipeline for these arguments, without calling the function."""
        self._forget_tables()
        return self._jitted(len(args), *kwargs).compile(*args, *kwargs.values())

    def explain(self, /, *args: Any, **kwargs: Any) -> Explanation:
        """The source, with what the compiler makes of each line for these arguments."""
        self._forget_tables()
        return self._jitted(len(args), *kwargs).explain(*args, *kwargs.values())

    def profile(self, /, *args: Any, **kwargs: Any) -> Profile:
        """Call the function once, and give the time of each line beside what became of it."""
        return self._jitted(len(args), *kwargs).profile(*args, *kwargs.values())

    def _jitted(self, count: int, *keywords: str) -> Jitted:
        if (found := self._by_call.get((count, keywords))) is None:
            pipeline, strict, static, dump, fastmath, cache, dynamic = _padded(self._options)
            names = [*self._positional_names(count), *keywords]
            wanted = [static] if isinstance(static, str | int) else static
            places = [i for i, name in enumerate(names) if i in wanted or name in wanted]
            graph = self._graph(names, count)
            if isinstance(dynamic, Mapping):  # a parameter that is left to its default has none
                left = {key for pair in enumerate(self._parameter_names()) for key in pair}
                left -= {*names, *range(len(names))}
                at = {name: place for place, name in enumerate(names)}
                dynamic = {at.get(x, x): axes for x, axes in dynamic.items() if x not in left}
            options = pipeline, strict, places, dump, fastmath, cache
            found = Jitted(graph, *options, dynamic=dynamic, compilations=self.compilations)
            self._by_call[count, keywords] = found
        return found

    def _parameter_names(self) -> list[str]:
        """Of those that may be given by position."""
        with contextlib.suppress(TypeError, ValueError):
            function = getattr(self.__wrapped__, "construct", self.__wrapped__)
            parameters = inspect.signature(function).parameters.values()
            return [p.name for p in parameters if p.kind < p.VAR_POSITIONAL]
        return []

    def _positional_names(self, count: int) -> list[str]:
        known = self._parameter_names()
        return [*known, *(f"x{position}" for position in range(len(known), count))][:count]

    def _graph(self, names: list[str], count: int) -> FuncGraph:
        name = getattr(self, "__name__", "function")
        graph = FuncGraph(f"{self.maker.__name__}_{name}")
        graph.is_library = True  # leaving the call to Python would only lead back here
        if (code := getattr(inspect.unwrap(self), "__code__", None)) is not None:
            graph.span = Span(code.co_filename, code.co_firstlineno, function=name)
        operands: list[Any] = [graph.add_parameter(own) for own in names]
        for position in range(count, len(names)):
            from anfjit.ir import prim  # part of the compiler, which few cached calls need

            operands[position] = graph.new_cnode(
                prim.make_record, Kind.KEYWORD, names[position], operands[position]
            )
        graph.set_output(graph.new_cnode(self, *operands, span=graph.span))
        return graph

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self if instance is None else types.MethodType(self, instance)

    def __reduce__(self) -> Any:
        return Transformed, (
            self.maker,
            self.__wrapped__,
            self.operands,
            self.keywords,
            self._options,
        )

    def __repr__(self) -> str:
        return f"<{self.maker.__name__} of {self.__wrapped__!r}>"


def _padded(options: tuple[Any, ...]) -> tuple[Any, ...]:
    """A pickle from an earlier release has fewer."""
    return *options, *DEFAULT_OPTIONS[len(options) :]


def _compilable(fn: Any) -> Any:
    """A bound method or a `partial`, in a form whose parts compiled code can read."""
    if isinstance(fn, Jitted) and isinstance(fn.__wrapped__, types.MethodType):
        fn = fn.__wrapped__
    if isinstance(fn, types.MethodType):
        return Transformed(functools.partial, fn.__func__, (fn.__func__, fn.__self__))
    if isinstance(fn, functools.partial):
        operands = fn.func, *fn.args, *fn.keywords.values()
        return Transformed(functools.partial, fn.func, operands, tuple(fn.keywords))
    return fn


_recent: dict[Hashable, Transformed] = {}
_lock = threading.Lock()


def transformed(maker: Callable[..., Any], fn: Any, *operands: Any) -> Any:
    """Asking again gives the same object, so `grad(f)(x)` in a loop compiles once."""
    if isinstance(graph := fn, FuncGraph):
        fn = jit(graph)
        operands = tuple(fn if operand is graph else operand for operand in operands)
    if not callable(fn):
        raise TypeError(f"a function is needed, not {type(fn).__name__}")
    key = maker, *map(_identity, operands)
    with _lock:
        found = _recent.pop(key, None) or Transformed(maker, fn, operands)
        _recent[key] = found
        if len(_recent) > _REMEMBERED:
            del _recent[next(iter(_recent))]
    return found


def _identity(operand: Any) -> Any:
    """The remembered object keeps its operands alive, so their ids stay theirs."""
    if isinstance(operand, types.MethodType):
        return id(operand.__self__), id(operand.__func__)
    if isinstance(operand, tuple):
        return tuple(map(_identity, operand))
    return (type(operand), operand) if isinstance(operand, int) else id(operand)
