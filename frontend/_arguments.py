"""From the arguments of a call to one value, and one type, per parameter."""

from __future__ import annotations

import inspect
import operator
import types
from collections.abc import Iterable, Mapping
from typing import Any

from anfjit.ir.errors import CompileError
from anfjit.ir.graph import FuncGraph
from anfjit.ir.types.abstract import Abstract, has_memory
from anfjit.ir.types.opaque import with_arguments
from anfjit.ir.types.values import abstract_of, constant_type
from anfjit.passes.resolve.guards import Guards
from anfjit.pipeline.dispatch.signatures import Signature, with_free_axes

Dynamic = Mapping[str | int, int | Iterable[int] | bool] | bool


class Binder:
    def __init__(
        self, source: Any, static: Iterable[str | int] | str | int, dynamic: Dynamic = False
    ) -> None:
        self.source = source
        self._read_parameters()
        given = [static] if isinstance(static, str | int) else static
        self._declared = self._static = frozenset(self._position(x, "static") for x in given)
        self._free_axes = self._axes(dynamic)

    @property
    def declared_names(self) -> list[str]:
        return [self.names[position] for position in self._declared]

    def _read_parameters(self) -> None:
        self._guards = Guards()
        if isinstance(self.source, types.FunctionType):
            self._guards.watch(self.source)
        self.signature = self._read_signature()
        parameters = self.signature.parameters
        self.names = list(parameters)
        self.gathers_keywords = any(p.kind is p.VAR_KEYWORD for p in parameters.values())
        plain = all(p.kind < p.VAR_POSITIONAL for p in parameters.values())
        self._plain_count = len(parameters) if plain else -1

    def _read_signature(self) -> inspect.Signature:
        if not isinstance(self.source, FuncGraph):
            return inspect.signature(self.source, follow_wrapped=False)
        kind = inspect.Parameter.POSITIONAL_ONLY
        numbered = [inspect.Parameter(f"x{i}", kind) for i in range(len(self.source.parameters))]
        return self.source.signature or inspect.Signature(numbered)

    def _position(self, parameter: str | int, option: str) -> int:
        if parameter in self.names:
            return self.names.index(str(parameter))
        if isinstance(parameter, int) and 0 <= parameter < len(self.names):
            return parameter
        raise ValueError(f"`{option}` names {parameter!r}, but the parameters are {self.names}")

    def _axes(self, dynamic: Dynamic) -> dict[int, tuple[int, ...] | bool]:
        if dynamic is None or isinstance(dynamic, bool):
            return dict.fromkeys(range(len(self.names)), bool(dynamic))
        if not isinstance(dynamic, Mapping):
            raise TypeError("`dynamic` is True, or maps parameters to axes, as {'x': 0} does")
        return {self._position(key, "dynamic"): _as_axes(axes) for key, axes in dynamic.items()}

    def loosened(self, signature: Signature) -> Signature:
        """With unknown extents along the axes that `dynamic` names."""
        return tuple(
            with_free_axes(kind, self._free_axes.get(position, False), name)
            for position, (kind, name) in enumerate(zip(signature, self.names))
        )

    def values(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Any, ...]:
        if not self._guards.definitions_hold():
            self._read_parameters()
        if len(args) == self._plain_count and not kwargs:
            return args
        bound = self.signature.bind(*args, **kwargs)
        bound.apply_defaults()
        return tuple(bound.arguments.values())

    def types(self, values: tuple[Any, ...]) -> tuple[Abstract, ...]:
        if not self._static:
            return tuple(map(abstract_of, values))
        return tuple(
            self._static_type(position, value) if position in self._static else abstract_of(value)
            for position, value in enumerate(values)
        )

    def make_static(self, positions: frozenset[Any]) -> bool:
        """Compile these parameters' values in from now on. Returns whether that is news."""
        before, self._static = self._static, self._static | positions
        return self._static != before

    def name_culprit(self, error: CompileError, values: tuple[Any, ...]) -> CompileError:
        """The error, naming the argument at fault if there is one."""
        names: Any = self.names
        if isinstance(self.source, FuncGraph):
            names = [own.name or name for own, name in zip(self.source.parameters, names)]
        return with_arguments(error, names, values)

    def _static_type(self, position: int, value: Any) -> Abstract:
        if has_memory(found := abstract_of(value)) and type(value) is not int:
            if position not in self._declared:
                return found
            raise TypeError(
                f"the static argument `{self.names[position]}` must be a number, a string, None, "
                f"a function, a dtype or a tuple of these, not {type(value).__name__}"
            )
        return constant_type(value)


def _as_axes(axes: int | Iterable[int] | bool) -> tuple[int, ...] | bool:
    if isinstance(axes, bool):
        return axes
    try:
        return tuple(map(operator.index, axes if isinstance(axes, Iterable) else (axes,)))
    except TypeError:
        raise TypeError(f"the axes in `dynamic` are integers, not {axes!r}") from None
