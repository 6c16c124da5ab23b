"""All that the library may ask of the specialiser."""

from __future__ import annotations

import types
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable
from typing import Any, TypeVar

from anfjit.ir.errors import CompileError
from anfjit.ir.graph import Node, ValueNode
from anfjit.ir.types.abstract import STR, Abstract, Site
from anfjit.ir.types.kinds import Kind
from anfjit.ir.types.values import is_known, known_value
from anfjit.passes.analysis.blame import Blame
from anfjit.passes.analysis.folding import special_methods
from anfjit.passes.emitter import Emitter
from anfjit.passes.resolve.arguments import bind_arguments
from anfjit.passes.resolve.reads import Reader

T = TypeVar("T")


class Global:
    """The base of the notes that say nothing of a place or a node: see `Specializer.state`."""


class NeedsPlace(Exception):
    """What was being written for any place in the program has asked about its own."""


class Specializer(Emitter, ABC):
    """A macro gets this, and builds its result with it. One serves one round of inference."""

    def __init__(self, bindings: Reader) -> None:
        super().__init__()
        self.bindings = bindings
        self.in_library = False
        self.strict = True  # whether compiled code calls none of the user's Python
        self.can_redo = False  # whether Python takes over a call that leaves compiled code
        self.path: list[object] = []  # the untyped nodes under way, outermost first
        self.copies = 1  # that unrolling makes of the code under way, within its function
        self.blame = Blame()
        self.local_questions = 0  # so far; their answers may differ from place to place
        self.has_place = True  # or the nodes under way are to serve wherever their types recur
        self._states: dict[type, Any] = {}

    def depend_on_place(self) -> None:
        """Ahead of whatever may differ from one place or round to the next."""
        if not self.has_place:
            raise NeedsPlace
        self.local_questions += 1

    def state(self, cls: type[T]) -> T:
        """This round's one instance of a class, in which a module keeps its own notes."""
        if not issubclass(cls, Global):
            self.depend_on_place()
        if cls not in self._states:
            self._states[cls] = cls()
        return self._states[cls]

    @abstractmethod
    def call(self, callee: Any, /, *arguments: Any, **keywords: Any) -> Node:
        """Apply any function or primitive, as the program would."""

    @abstractmethod
    def outline(self, function: types.FunctionType, *arguments: Node) -> Node:
        """Call a function of the library that is compiled once for each signature."""

    @abstractmethod
    def split(self, values: list[Node], then: Callable[..., Node], deep: bool = False) -> Node:
        """`then(*values)` for each member of the unions among the values, or `deep` in them."""

    @abstractmethod
    def python(
        self, function: Any, /, *arguments: Node, result: Abstract | None = None, **keywords: Node
    ) -> Node:
        """Call Python to print or format, which `strict` allows."""

    @abstractmethod
    def hand_over(self, function: Any, *arguments: Any, reason: CompileError) -> Node:
        """Call Python as a fallback."""

    @abstractmethod
    def refuse_if_shared(self, key: object) -> None:
        """Refuse to make what Python code could reach. The user's call is then left to Python."""

    @abstractmethod
    def site(self, *key: object) -> Site:
        """What earlier rounds learnt under a key. Changing its item calls for another round."""

    @abstractmethod
    def new_container(self, kind: Kind, label: Any = None, *, key: Hashable = None) -> Node:
        """Those that one place makes share a site, unless their keys differ."""

    @abstractmethod
    def field_names(self, cls: type, known: tuple[str, ...]) -> tuple[str, ...]:
        """Those that an instance is known to have, and those that the program adds to any."""

    @abstractmethod
    def allows_typed_dict(self, keys: tuple[str, ...]) -> bool: ...

    @abstractmethod
    def allows_unrolling(self, count: int) -> bool:
        """Of a loop over a typed dict, inside the loops that are being unrolled."""

    @abstractmethod
    def follow(self, container: Node) -> Node:
        """The container under a type that shows what it holds."""

    @abstractmethod
    def outside(self, node: Node) -> Node:
        """A constant as this round sees it."""

    def can_fold(self, function: Callable[..., Any], *arguments: Node) -> bool:
        """Whether they are constants, and the call would run none of the user's special methods."""
        if not all(is_known(argument.type) for argument in arguments):
            return False
        values = tuple(known_value(argument.type) for argument in arguments)
        return not self.bindings.runs_users_code(values, special_methods(function))

    def fold(self, function: Callable[..., Any], *arguments: Node) -> Node:
        """Call a pure function on constants now. A list that it returns is made anew each time."""
        if not self.can_fold(function, *arguments):
            if function is str.format:
                return self.python(function, *arguments, result=STR)
            raise CompileError("cannot compile this operation on a value with special methods")
        try:
            result = function(*(known_value(argument.type) for argument in arguments))
        except (ArithmeticError, LookupError, TypeError, ValueError) as error:
            self.fail(error.with_traceback(None))
        return self.call(list, tuple(result)) if type(result) is list else ValueNode(result)

    def bind(
        self, function: Callable[..., Any], positional: list[Node], keywords: dict[str, Node]
    ) -> dict[str, Node]:
        """The arguments of a call by name, defaults included."""
        signature = self.bindings.signature(function)
        try:
            nodes = bind_arguments(signature, positional, keywords, self.record)
        except TypeError as error:
            self.fail(TypeError(f"{function.__name__}(): {error}"))
        return dict(zip(signature.parameters, map(self.outside, nodes), strict=True))
