"""Reads constants and types. `notation` is the inverse."""

from __future__ import annotations

import ast
import difflib
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from anfjit.ir import prim
from anfjit.ir.graph import FuncGraph
from anfjit.ir.primitive import Primitive
from anfjit.ir.text import names
from anfjit.ir.text.tokens import TextError, Token, Tokens
from anfjit.ir.types import contents
from anfjit.ir.types.abstract import (
    DEAD,
    DTYPES,
    INT,
    NEVER,
    OBJECT,
    OUTSIDE,
    SCALAR_TYPES,
    UNBOUND,
    Abstract,
    Array,
    Const,
    Container,
    Extent,
    Tuple,
    Union,
)
from anfjit.ir.types.contents import in_declared_order
from anfjit.ir.types.kinds import Kind
from anfjit.ir.types.markers import PRIMITIVES

_WORDS: dict[str, Any] = {
    "...": Ellipsis,
    **{repr(value): value for value in (None, True, False, DEAD, UNBOUND, np.inf, np.nan)},
}
_CONSTRUCTORS: dict[str, Callable[..., Any]] = {
    "complex": complex,
    "slice": slice,
    "range": range,
    **{name: dtype.type for name, dtype in DTYPES.items()},
}
_SIMPLE_TYPES = {str(abstract): abstract for abstract in (NEVER, OBJECT, *SCALAR_TYPES.values())}
_CONTAINERS = (*contents.CLASSES, Kind.INSTANCE)
_ARRAY_NOTES: dict[str, dict[str, Any]] = {
    "strided": {"dense": False},
    "readonly": {"writeable": False},
    "maybe_readonly": {"writeable": None},
    "unaligned": {"aligned": False},
}


class Reader:
    def __init__(self, tokens: Tokens, constants: Mapping[str, Any]) -> None:
        self.tokens = tokens
        self.constants = dict(constants)
        self.graphs: dict[str, tuple[FuncGraph, Token]] = {}  # with its first mention

    def graph(self, token: Token) -> FuncGraph:
        name = token.text.removeprefix("@")
        return self.graphs.setdefault(name, (FuncGraph(name), token))[0]

    def primitive(self) -> Primitive:
        token = self.tokens.take("name", "a primitive")
        name = token.text.removeprefix("prim.")
        if name in PRIMITIVES:
            return PRIMITIVES[name]
        if name not in prim.BY_NAME:
            [nearest] = difflib.get_close_matches(name, prim.BY_NAME, n=1, cutoff=0)
            raise self.tokens.error(f"unknown primitive `{name}`; did you mean `{nearest}`?", token)
        return prim.BY_NAME[name]

    def constant(self) -> Any:
        token = self.tokens.next
        try:
            return self._constant(token)
        except (SyntaxError, TypeError, ValueError, ArithmeticError) as error:
            if isinstance(error, TextError):
                raise
            raise self.tokens.error(f"not a valid constant: {error}", token) from None

    def _constant(self, token: Token) -> Any:
        tokens, text = self.tokens, token.text
        if text == "(":
            return tuple(tokens.listed(self.constant))
        if text.startswith("prim."):
            return self.primitive()
        tokens.position += 1
        match token.kind:
            case "number":
                return int(text, 0) if "x" in text or text.lstrip("-").isdigit() else float(text)
            case "string":  # the token is one string literal and nothing else
                return ast.literal_eval(text)
            case "graph":
                return self.graph(token)
            case "opaque":
                return self._opaque(text[1:])
        if text in _WORDS:
            return _WORDS[text]
        if text in _CONSTRUCTORS:
            return self._construct(text, tokens.listed(self.constant))
        if text == "dtype":
            return self._enclosed(self._dtype, "()")
        if text == "type":
            return self._enclosed(self.type, "[]")
        tokens.position -= 1
        raise tokens.expected("a value")

    def _construct(self, name: str, arguments: list[Any]) -> Any:
        # Anything but a number could bring conversion methods of its own.
        if name != "slice" and not all(type(item) in SCALAR_TYPES for item in arguments):
            raise TypeError(f"`{name}` takes numbers")
        with np.errstate(over="raise"):
            return _CONSTRUCTORS[name](*arguments)

    def _dtype(self) -> np.dtype[Any]:
        if self.tokens.next.text not in DTYPES:
            raise self.tokens.expected(f"one of {', '.join(DTYPES)}")
        return DTYPES[self.tokens.take("name", "a dtype").text]

    def _opaque(self, name: str) -> Any:
        if name not in self.constants:
            known = names.look_up(name)
            self.constants[name] = names.Placeholder(name) if known is names.MISSING else known
        return self.constants[name]

    def _enclosed(self, read: Callable[[], Any], brackets: str) -> Any:
        self.tokens.expect(brackets[0])
        value = read()
        self.tokens.expect(brackets[1])
        return value

    def type(self) -> Abstract:
        tokens = self.tokens
        if tokens.next.text == "(":
            return Tuple(tuple(tokens.listed(self.type)))
        token = tokens.next
        if token.kind == "opaque" and isinstance(abstract := self.constant(), Abstract):
            return abstract
        if token.kind == "opaque":
            raise tokens.error(f"{token} is not a type", token)
        name = tokens.take("name", "a type").text
        bracket = tokens.next.text == "["
        if (tokens.after_brackets() if bracket else tokens.next).text == "(":
            label = self._enclosed(self.constant, "[]") if bracket else None
            if name not in list(Kind):
                raise tokens.error(f"unknown kind of record {token}", token)
            return Tuple(tuple(tokens.listed(self.type)), Kind(name), label)
        if not bracket and name in _SIMPLE_TYPES:
            return _SIMPLE_TYPES[name]
        if name in DTYPES:
            return self._array(DTYPES[name])
        if name in _CONTAINERS:
            return self._enclosed(lambda: self._container(Kind(name)), "[]")
        if name == "int":
            return replace(INT, extent=self._enclosed(self._extent_name, "[]"))
        if name == "const":
            return Const(self._enclosed(self.constant, "[]"))
        if name == "union":
            return Union(tuple(tokens.listed(self.type, "[]")))
        raise tokens.error(f"unknown type {token}", token)

    def _container(self, kind: Kind) -> Container:
        container = Container(kind, self.type())
        while self.tokens.accept(";"):
            if self.tokens.accept("of"):
                container = replace(container, label=self.constant())
            else:
                self.tokens.expect("outside")
                container = replace(container, sites=frozenset({OUTSIDE}))
        return in_declared_order(container)

    def _array(self, dtype: np.dtype[Any]) -> Array:
        tokens = self.tokens
        tokens.expect("[")
        shape: list[Extent] = []
        while tokens.next.text not in (";", "]"):
            if shape and not tokens.accept(","):
                raise tokens.expected("`,` or `]`")
            shape.append(self._extent())
        array = Array.fresh(dtype, tuple(shape))
        while tokens.accept(";"):
            note = tokens.take("name", "a note on the array's layout")
            if note.text == "order":
                array = replace(array, order=tuple(tokens.listed(self._count)))
                if sorted(array.order) != list(range(array.ndim)):
                    raise tokens.error("`order` must list each axis once", note)
            elif note.text == "swapped":
                array = replace(array, dtype=dtype.newbyteorder())
            elif note.text in _ARRAY_NOTES:
                array = replace(array, **_ARRAY_NOTES[note.text])
            else:
                raise tokens.error(f"expected order, {', '.join(_ARRAY_NOTES)}, found {note}", note)
        tokens.expect("]")
        return array

    def _extent(self) -> Extent:
        if self.tokens.accept("?"):
            return None
        return self._count() if self.tokens.next.kind == Kind.NUMBER else self._extent_name()

    def _extent_name(self) -> str:
        if self.tokens.next.text.startswith(("'", '"')):
            return str(self.constant())
        return self.tokens.take("name", "an extent").text

    def _count(self) -> int:
        if not self.tokens.next.text.isdigit():
            raise self.tokens.expected("a whole number")
        return int(self.constant())
