"""What plug-ins use to add primitives, functions and rewrite rules. See `docs/extending.md`."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from anfjit.ir import prim
from anfjit.ir.graph import FuncGraph
from anfjit.ir.prim.formulas import from_formula
from anfjit.ir.primitive import Primitive
from anfjit.ir.types.markers import IMPLEMENTATIONS, PRIMITIVES
from anfjit.passes.optimize.patterns import X, apply_rule

__all__ = ["X", "elementwise", "implements", "rewrite"]

_Function = TypeVar("_Function", bound=Callable[..., Any])


def elementwise(
    name: str,
    formula: Callable[..., Any],
    derivatives: Sequence[Callable[..., Any] | None] | None = None,
) -> Primitive:
    """A new primitive on floats, which broadcasts, fuses and vectorises as a ufunc does.

    formula: its value, written with operators, ufuncs and `np.where`
    derivatives: for each operand, the partial derivative as a formula of `(*operands, result)`,
        or None for zero
    """
    if not (name.isascii() and name.isidentifier()) or name in prim.BY_NAME:
        raise ValueError(f"{name!r} is no name for a new primitive: it is taken, or not a word")
    partials = None if derivatives is None else tuple(derivatives)
    PRIMITIVES[name] = primitive = from_formula(name, formula, partials)
    return primitive


def implements(target: Callable[..., Any]) -> Callable[[_Function], _Function]:
    """Compile calls of `target`, which anfjit does not know, as calls of the decorated function."""
    from anfjit.passes.library import describe, is_replaceable

    if not is_replaceable(target):
        raise ValueError(f"anfjit already compiles `{describe(target)}`")

    def register(function: _Function) -> _Function:
        IMPLEMENTATIONS[id(target)] = target, function
        return function

    return register


def rewrite(*patterns: tuple[Any, ...]) -> Callable[[Any], Callable[[FuncGraph], None]]:
    """Make a pass of a function that gives the replacement for what matches a pattern.

    A pattern is `(primitive, *patterns)`, a number, or `X` for any node. The function takes the
    node, and what each `X` matched. It gives a node, `(primitive, *operands)`, or None to decline.
    """

    def make_pass(rule: Callable[..., Any]) -> Callable[[FuncGraph], None]:
        def run(graph: FuncGraph) -> None:
            apply_rule(graph, patterns, rule)

        run.__name__, run.__doc__ = rule.__name__, rule.__doc__
        return run

    return make_pass
