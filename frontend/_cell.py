"""`Cell`: an object with weights, whose `construct` is compiled."""

from __future__ import annotations

import pkgutil
import types
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, Self, cast

from anfjit._jit import DEFAULT_OPTIONS, Jitted, jit
from anfjit._pickling import Sources
from anfjit._state import Unmatched, load_state, tree
from anfjit.ir.graph import FuncGraph
from anfjit.ir.types import models
from anfjit.ir.types.markers import recognised
from anfjit.pipeline import Resource

if TYPE_CHECKING:
    from anfjit._typing import Constructs, P, R
    from anfjit.pipeline.inspect.explanation import Explanation
    from anfjit.pipeline.inspect.profile import Profile


class _Compilations:
    """Not a property, so that a cell may have an attribute of its own by that name."""

    def __get__(self, cell: Cell | None, owner: type | None = None) -> Any:
        return self if cell is None else cell._compiled().compilations


class Cell(models.Model):
    """A subclass sets attributes in `__init__`, and defines `construct`. A call compiles that."""

    __slots__ = ("__wrapped__", "_jitted", "_options")
    _class_options: tuple[Any, ...] = DEFAULT_OPTIONS
    __wrapped__: Cell
    _jitted: tuple[Any, Jitted | None]  # the class's `construct` then, and what was made of it
    _options: tuple[Any, ...]
    training: bool
    compilations = _Compilations()

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        cls._sources = Sources()  # type: ignore[attr-defined]

    def __new__(cls, *_: Any, **__: Any) -> Self:
        """Here, so that a subclass need not call `super().__init__()`."""
        cell = super().__new__(cls)
        cell._jitted, cell._options, cell.training = (None, None), cls._class_options, True
        return cell

    def construct(self, *args: Any, **kwargs: Any) -> Any:
        raise NotImplementedError("a Cell must define `construct`")

    @recognised
    def __call__(self: Constructs[P, R], /, *args: P.args, **kwargs: P.kwargs) -> R:
        return self._compiled()(*args, **kwargs)  # type: ignore[attr-defined]

    def _compiled(self) -> Jitted:
        member: Any = type(self).construct
        known, jitted = self._jitted
        if jitted is None or known is not member:
            models.weights_of(self)  # which names them
            has_own = isinstance(member, Jitted)
            options = (
                member._options if has_own and self._options is DEFAULT_OPTIONS else self._options
            )
            method = types.MethodType(member.__wrapped__ if has_own else member, self)
            jitted = cast(Jitted, jit(method, *options))
            self._jitted = member, jitted
        return jitted

    def _with_options(self, options: tuple[Any, ...]) -> Self:
        """What `jit` gives: a twin that shares every attribute, now and later."""
        twin = Cell.__new__(type(self))
        twin.__dict__, twin._options = self.__dict__, options
        twin.__wrapped__ = getattr(self, "__wrapped__", self)
        return twin  # type: ignore[return-value]

    def compile(self, /, *args: Any, **kwargs: Any) -> Resource:
        """Run the whole pipeline for these arguments, without calling the cell."""
        return self._compiled().compile(*args, **kwargs)

    def explain(self, /, *args: Any, **kwargs: Any) -> Explanation:
        """The source of `construct`, with what the compiler makes of each line."""
        return self._compiled().explain(*args, **kwargs)

    def profile(self, /, *args: Any, **kwargs: Any) -> Profile:
        """Call the cell once, and give the time of each line beside what became of it."""
        return self._compiled().profile(*args, **kwargs)

    @recognised
    def named_parameters(self) -> tuple[tuple[str, Any], ...]:
        """The trainable parameters with their dotted names, each once, in order of definition."""
        return tuple(pair for pair in models.weights_of(self).items() if pair[1].trainable)

    def parameters(self) -> tuple[Any, ...]:
        """The trainable parameters, as `grad` and the optimisers take them."""
        return tuple(pair[1] for pair in self.named_parameters())

    @recognised
    def cells(self) -> tuple[Cell, ...]:
        """This cell and all those inside it."""
        return tuple(own for _, own in models.walk(self) if isinstance(own, Cell))

    def train(self, mode: bool = True) -> Self:
        """Set `training`, here and in all the cells inside."""
        for cell in self.cells():
            cell.training = bool(mode)
        return self

    def eval(self) -> Self:
        return self.train(False)

    def state_dict(self) -> dict[str, Any]:
        """A copy of every parameter's array, trainable or not, by its dotted name."""
        return {name: own.numbers().copy() for name, own in models.weights_of(self).items()}

    def load_state_dict(self, weights: Mapping[str, Any], strict: bool = True) -> Unmatched:
        """Copy arrays or CPU tensors into the parameters. If any does not fit, none is changed.

        Unless `strict`, names may be missing or unknown. The result lists those.
        """
        return load_state(self, weights, strict)

    @staticmethod
    def from_graph(graph: FuncGraph) -> Cell:
        """A cell that computes what a loaded model does, with a copy of each weight to train."""
        return pkgutil.resolve_name("anfjit.nn._graphs:GraphCell")(graph)  # type: ignore[no-any-return]

    def __str__(self) -> str:
        return tree(self) if type(self).__repr__ is Cell.__repr__ else repr(self)

    def __repr__(self) -> str:
        return f"<{type(self).__name__} cell>"

    def __getstate__(self) -> Any:
        """Code is compiled anew."""
        is_default = self._options is self._class_options
        return self.__dict__, {} if is_default else {"_options": self._options}
