"""A format's operators, each with its converter."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable
from typing import Any, TypeVar

from anfjit.ir import prim
from anfjit.ir.errors import FormatError
from anfjit.passes.library.nn import activations, arithmetic, shapes

F = TypeVar("F", bound=Callable[..., Any])

# The operators that ONNX and MindSpore both have, under one name and with one meaning.
COMMON: dict[str, Any] = {
    "Abs": prim.absolute,
    "Acosh": prim.arccosh,
    "Add": prim.add,
    "Asin": prim.arcsin,
    "Asinh": prim.arcsinh,
    "Atan": prim.arctan,
    "Atanh": prim.arctanh,
    "BitwiseAnd": prim.bitwise_and,
    "BitwiseOr": prim.bitwise_or,
    "BitwiseXor": prim.bitwise_xor,
    "Ceil": prim.ceil,
    "Cos": prim.cos,
    "Cosh": prim.cosh,
    "Equal": prim.equal,
    "Erf": prim.erf,
    "Exp": prim.exp,
    "Expm1": prim.expm1,
    "Floor": prim.floor,
    "Greater": prim.greater,
    "Less": prim.less,
    "Log": prim.log,
    "Log1p": prim.log1p,
    "Mish": activations.mish,
    "Mul": prim.multiply,
    "Neg": prim.negative,
    "Pow": arithmetic.power,
    "Reciprocal": arithmetic.reciprocal,
    "Sigmoid": activations.sigmoid,
    "Sign": prim.sign,
    "Sin": prim.sin,
    "Sinh": prim.sinh,
    "Softplus": activations.softplus,
    "Softsign": activations.softsign,
    "Sqrt": prim.sqrt,
    "Sub": prim.subtract,
    "Tan": prim.tan,
    "Tanh": prim.tanh,
    "Tile": shapes.tile,
    "Transpose": shapes.transpose,
}


class Table(dict[str, Callable[..., Any]]):
    """What a converter takes and gives is up to the importer."""

    def converts(self, *names: str) -> Callable[[F], F]:
        """Several names may be versions of one operator."""

        def register(converter: F) -> F:
            for name in names:
                assert name not in self, f"{name} is converted twice"
                self[name] = converter
            return converter

        return register

    def check(self, used: Iterable[str]) -> None:
        """Refuse a model, naming every operator in it that has no converter."""
        missing = Counter(name for name in used if name not in self)
        if missing:
            counts = sorted(missing.items(), key=str)
            listed = ", ".join(f"{name} ({n} times)" if n > 1 else f"{name}" for name, n in counts)
            raise FormatError(f"it has operators that are not supported: {listed}")
