"""What the functions of one LLVM module share: names, declarations and metadata."""

from __future__ import annotations

import functools
import re

from anfjit.backends.native import mathlib
from anfjit.backends.native.places import MARK
from anfjit.backends.native.target import Target
from anfjit.ir.loops.statements import Function
from anfjit.ir.loops.types import Type
from anfjit.ir.source import Span

MAX_BRANCHES = 700  # see `outlining.py`
SPLIT = "; its loops are functions of their own"
UNNAMED = "@unnamed"
_MARKS = re.compile(rf"^ *{MARK}\d+\n", re.MULTILINE)


def has_many_branches(text: str) -> bool:
    return text.count(" br i1 ") > MAX_BRANCHES


class ModuleWriter:
    """Functions, declarations and metadata are added as the code asks for them."""

    def __init__(
        self,
        target: Target,
        places: dict[Span, int] | None = None,
        is_large: bool = False,
        is_timed: bool = False,
    ) -> None:
        self.target, self.is_large, self._is_timed = target, is_large, is_timed
        self._loops: dict[str, str] = {}
        self._places = {} if places is None else places
        self._definitions: list[str] = []
        self._names: dict[Function, str] = {}
        self.pending: list[Function] = []  # those that are called, and so must be written
        self._declarations: dict[str, str] = {}
        self._math: dict[tuple[str, str, int], None] = {}
        self._metadata: list[str] = []
        self._alias_scopes: dict[int, str] = {0: ""}
        self._count = 0
        weights = self._node('!"branch_weights", i32 1, i32 100000')
        self.rarely = f", !prof {weights}"
        self._scope_root = self._node('!"alias_scopes"')
        self._no_unrolling = self._node('!"llvm.loop.unroll.disable"')

    def _node(self, contents: str, prefix: str = "") -> str:
        name = f"!{len(self._metadata)}"
        self._metadata.append(f"{name} = {prefix}!{{{contents}}}")
        return name

    @functools.cached_property
    def not_unrolled(self) -> str:
        own = f"!{len(self._metadata)}"
        return f", !llvm.loop {self._node(f'{own}, {self._no_unrolling}', 'distinct ')}"

    def alias_scope(self, number: int) -> str:
        """Alias scopes are told to LLVM as unrelated types, which it takes never to overlap."""
        if number not in self._alias_scopes:
            kind = self._node(f'!"alias_scope {number}", {self._scope_root}, i64 0')
            self._alias_scopes[number] = f", !tbaa {self._node(f'{kind}, {kind}, i64 0')}"
        return self._alias_scopes[number]

    def mark(self, span: Span) -> str:
        return f"{MARK}{self._places.setdefault(span, len(self._places))}"

    def unique(self, hint: str) -> str:
        """A global name. Of the user's text, only ASCII letters and digits reach it."""
        self._count += 1
        return f"@f{self._count}.{re.sub(r'[^A-Za-z0-9]', '_', hint)[:60]}"

    def add(self, definition: str) -> None:
        self._definitions.append(definition)

    def add_loop(self, hint: str, definition: str) -> str:
        """The name of a function that is defined as `UNNAMED`, or of an earlier one like it."""
        if not self.is_large:  # each keeps its own places in the source
            return self._add_named(hint, definition)
        keeps_places = self._is_timed and len(set(_MARKS.findall(definition))) > 1
        if (code := definition if keeps_places else _MARKS.sub("", definition)) not in self._loops:
            self._loops[code] = self._add_named(hint, definition)
        return self._loops[code]

    def _add_named(self, hint: str, definition: str) -> str:
        self.add(definition.replace(UNNAMED, name := self.unique(hint), 1))
        return name

    def function(self, function: Function) -> str:
        if function not in self._names:
            self._names[function] = self.unique(function.name)
            self.pending.append(function)
        return self._names[function]

    def external(self, name: str, result: str, parameters: list[str]) -> str:
        self._declarations[name] = f"declare {result} @{name}({', '.join(parameters)}) nounwind"
        return f"@{name}"

    def math(self, name: str, kind: Type, lanes: int) -> str:
        self._math[name, kind.name, lanes] = None
        return f"@{mathlib.symbol(name, kind.name, lanes)}"

    def finish(self) -> str:
        math = mathlib.definitions(self._math, self.target)  # it declares what it calls of libm
        sections = [
            *[SPLIT] * self.is_large,
            *self._definitions,
            math,
            "\n".join(line for line in self._declarations.values() if line not in math),
            f"attributes #0 = {{ {self.target.function_attributes} }}",
            "\n".join(self._metadata),
        ]
        return "\n\n".join(sections) + "\n"
