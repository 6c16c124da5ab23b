"""How the lower layers recognise functions and objects of the front end."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar

from anfjit.ir.types.abstract import Marker

F = TypeVar("F", bound=Callable[..., Any])

TAPE_BYTES = 128 << 20  # the default budget of a gradient

# Code that anfjit compiles as it does the library: errors in it are laid at the caller's line.
LIBRARY = tuple(
    f"anfjit.{name}"
    for name in (
        "passes.library",
        "passes.importers",
        "_cell",
        "nn",
        "optim",
        "distributed",
        "numba",
    )
)

# Public functions that compiled code may call, and the markers under which the library has them.
RECOGNISED: dict[Any, Marker] = {}


# What plug-ins have added: primitives by name, and the functions that compile in place of others.
PRIMITIVES: dict[str, Any] = {}
IMPLEMENTATIONS: dict[
    int, tuple[Any, Any]
] = {}  # by the id of the first, which the second replaces


def recognised(function: F) -> F:
    RECOGNISED[function] = Marker(function.__qualname__)
    return function


@recognised
def prange(*bounds: int) -> range:
    """A `range`, with your promise that no iteration touches an element that another writes."""
    return range(*bounds)


class Wrapper:
    """A callable that means the same as its `__wrapped__`, so compiled code calls that instead."""

    __wrapped__: Any


class Transformation(Wrapper):
    """The callable that `maker(*operands)` gives in compiled code: `grad(f)`, say.

    The last operands go by `keywords`. Each is also an attribute, `operand0` and so on, for guards.
    """

    maker: Callable[..., Any]
    operands: tuple[Any, ...]
    keywords: tuple[str, ...]


class CustomRule(Wrapper):
    """A function whose reverse derivative the user has written. See `custom_vjp`."""

    forward: Any = None
    backward: Any = None
    like: Any = None

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self.__wrapped__(*args, **kwargs)


class FasterRule(CustomRule):
    """A library function that can also be differentiated by its parts, as forward mode does."""

    def __init__(self, function: Any, forward: Any, backward: Any) -> None:
        self.__wrapped__, self.forward, self.backward = function, forward, backward
