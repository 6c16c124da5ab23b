"""What a type checker sees of compiled functions and cells. It is never imported at run time."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable
from typing import Any, Concatenate, ParamSpec, Protocol, Self, TypedDict, TypeVar, overload

from anfjit._arguments import Dynamic
from anfjit.ir.types.models import Model
from anfjit.pipeline import Pipeline, Resource
from anfjit.pipeline.inspect.compilations import Compilation
from anfjit.pipeline.inspect.explanation import Explanation
from anfjit.pipeline.inspect.profile import Profile

P = ParamSpec("P")
Q = ParamSpec("Q")
R = TypeVar("R", covariant=True)
T = TypeVar("T")
M = TypeVar("M", bound=Model | type[Model])


class Options(TypedDict, total=False):
    pipeline: str | os.PathLike[str] | Pipeline | None
    strict: bool
    static: Iterable[str | int] | str | int
    dump: str | os.PathLike[str] | None
    fastmath: bool
    cache: bool
    dynamic: Dynamic


class Compiled(Protocol[P, R]):
    __name__: str
    compilations: list[Compilation]

    @property
    def __wrapped__(self) -> Callable[..., Any]: ...
    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R: ...
    def compile(self, *args: P.args, **kwargs: P.kwargs) -> Resource: ...
    def explain(self, *args: P.args, **kwargs: P.kwargs) -> Explanation: ...
    def profile(self, *args: P.args, **kwargs: P.kwargs) -> Profile: ...
    @overload
    def __get__(self, instance: None, owner: type) -> Self: ...
    @overload
    def __get__(
        self: Compiled[Concatenate[Any, Q], T], instance: object, owner: type
    ) -> Callable[Q, T]: ...


class Decorator(Protocol):
    @overload
    def __call__(self, fn: M, /) -> M: ...  # type: ignore[overload-overlap]
    @overload
    def __call__(self, fn: Callable[P, T], /) -> Compiled[P, T]: ...


class Constructs(Protocol[P, R]):
    def construct(self, *args: P.args, **kwargs: P.kwargs) -> R: ...
