"""The table of functions that compile, and the decorators that fill it."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any, TypeVar

F = TypeVar("F", bound=Callable[..., Any])


class RuleKind(Enum):
    PYTHON = auto()  # compiled like the user's code
    COMPILE_TIME = auto()  # runs in CPython, on constants
    MACRO = auto()  # gets the interpreter and the operands' nodes, and writes nodes


@dataclass(frozen=True)
class Rule:
    """How a call compiles."""

    function: Callable[..., Any]
    kind: RuleKind
    stands_alone: bool = False  # the call stays one node, for which `vm` runs the real function
    keeps_unions: bool = False  # by default a rule is applied to each member of a union in turn
    looks_into_records: bool = False  # unions inside tuples are split as well
    changes_lists: bool = False  # so a tuple or a copy cannot stand for one

    @functools.cached_property
    def signature(self) -> inspect.Signature:
        return inspect.signature(self.function)

    def takes(self, count: int) -> bool:
        """A quick test that so many positional arguments are enough, and not too many."""
        code, defaults = self.function.__code__, self.function.__defaults__ or ()
        unbounded = bool(code.co_flags & inspect.CO_VARARGS)
        return code.co_argcount - len(defaults) <= count and (
            unbounded or count <= code.co_argcount
        )


RULES: dict[Any, Rule] = {}
DERIVATIVES: dict[Any, Any] = {}
# These two go by the function that has the derivative.
TRANSPOSED: dict[Any, dict[int, Any]] = {}
AT_SECOND_ORDER: dict[Any, Any] = {}


def _register(targets: tuple[Any, ...], rule: Rule) -> None:
    for target in targets:
        assert target not in RULES, f"{target} is implemented twice"
        RULES[target] = rule


def implements(
    *targets: Any, stands_alone: bool = True, changes_lists: bool = False
) -> Callable[[F], F]:
    """Compile calls of `targets` as the decorated function, which is in the compiled subset."""

    def register(function: F) -> F:
        _register(
            targets, Rule(function, RuleKind.PYTHON, stands_alone, changes_lists=changes_lists)
        )
        return function

    return register


def expands(*targets: Any) -> Callable[[F], F]:
    """As `implements`, for what is part of the language: the call is expanded at once."""
    return implements(*targets, stands_alone=False)


def linearizes(*targets: Any) -> Callable[[F], F]:
    """Give library functions or primitives a derivative, in place of that of their parts.

    The rule takes `(result, operands, changes)`. The first two are constants. The compiler
    differentiates what it gives by `changes`, which have the operands' values, in either mode.
    """

    def register(function: F) -> F:
        DERIVATIVES.update(dict.fromkeys(targets, function))
        return function

    return register


def transposes(target: Any, position: int) -> Callable[[F], F]:
    """Say that a function with a `@linearizes` rule is linear in one operand.

    If only that one changes, forward mode applies the function to its tangent, and reverse mode
    applies the decorated function to `(cotangent, *operands)`.
    """

    def register(function: F) -> F:
        TRANSPOSED.setdefault(target, {})[position] = function
        return function

    return register


def at_second_order(target: Any) -> Callable[[F], F]:
    """Inside a derivative of a derivative, replace a function that has a `@linearizes` rule."""

    def register(function: F) -> F:
        AT_SECOND_ORDER[target] = function
        return function

    return register


def owner_of(rule: Any) -> Any:
    """The function whose derivative a `@linearizes` rule is. None if it serves several."""
    owners = [target for target, own in DERIVATIVES.items() if own is rule]
    return owners[0] if len(owners) == 1 else None


def outlined(function: F) -> F:
    """A large helper: it is compiled once for each signature, and not at every call."""
    _register((function,), Rule(lambda s, *given: s.outline(function, *given), RuleKind.MACRO))
    return function


def compile_time(function: F) -> F:
    _register((function,), Rule(function, RuleKind.COMPILE_TIME))
    return function


def macro(*targets: Any, **options: bool) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Library code calls the decorated function without its first argument."""

    def register(function: Callable[..., Any]) -> Callable[..., Any]:
        _register((function, *targets), Rule(function, RuleKind.MACRO, **options))
        return function

    return register
