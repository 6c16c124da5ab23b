"""Writes a loop as a function of its own.

LLVM's usual passes take time quadratic in a function's branches. So in a large module each loop
becomes a function, which gets those passes, and loops that come out the same share one.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

from anfjit.backends.native.module import MAX_BRANCHES, UNNAMED
from anfjit.backends.native.values import llvm_type
from anfjit.ir.loops import statements as st
from anfjit.ir.loops.node import Expr, leaves

if TYPE_CHECKING:
    from anfjit.backends.native.functions import FunctionWriter

_WORTH_A_CALL = 16  # iterations
_WAY, _LEAVING = "%way", "leaving"

_Way = tuple[st.Label, tuple[Expr | st.Variable, ...]]  # out of a loop: its end, and what it drops


def is_large(*bodies: st.Body) -> bool:
    """Whether their LLVM text is sure to have more than `MAX_BRANCHES` branches."""
    statements = (s for body in bodies for s in st.walk(body))
    branching = (s for s in statements if isinstance(s, st.If | st.For | st.Loop))
    return sum(1 + (getattr(s, "simd", None) is not None) for s in branching) > MAX_BRANCHES


def is_worth_outlining(loop: st.For | st.Loop) -> bool:
    """Of one that is large itself, the loops inside are."""
    if isinstance(loop, st.For) and (loop.stop - loop.start).hi <= _WORTH_A_CALL:
        if not any(isinstance(s, st.For | st.Loop) for s in st.walk(loop.body)):
            return False
    return not is_large(loop.body)


class Outlined:
    """A loop, and what it has to do with the code around it."""

    def __init__(self, loop: st.For | st.Loop, is_shared: bool) -> None:
        self._loop, inside = loop, list(st.walk([loop]))
        self._own = {*st.defined_in([loop]), *(s.variable for s in inside if type(s) is st.Declare)}
        used = leaves(expr for statement in inside for expr in statement.operands)
        self.values = [leaf for leaf in used if leaf not in self._own]
        accessed = [s.variable for s in inside if isinstance(s, st.Get | st.Set)]
        accessed += [own.variable for s in inside for own in getattr(s, "reductions", ())]
        self._variables = [x for x in dict.fromkeys(accessed) if x not in self._own]
        self._ways: dict[_Way, int] = {}
        # Loops that differ only in their arrays get one text, if they number their own alias
        # scopes. They cannot if a function may be inlined into them.
        is_alone = all(isinstance(s.callee, str) for s in inside if isinstance(s, st.Call))
        self._scopes = {0: 0} if is_shared and is_alone else None

    def scope(self, number: int) -> int:
        return (
            number if self._scopes is None else self._scopes.setdefault(number, len(self._scopes))
        )

    def define(self, f: FunctionWriter) -> str:
        """It works on copies of the variables, and returns the number of its way out, or 0."""
        for position, leaf in enumerate(self.values):
            f.values.define(leaf, f"%p{position}")
        outer = {variable: f"%variable{place}" for place, variable in enumerate(self._variables)}
        f.values.frame.append(f"  {_WAY} = alloca i64")
        f.line(f"store i64 0, ptr {_WAY}")
        for variable, address in outer.items():
            f.slots[variable] = f.alloca(llvm_type(variable.type))
            _copy(f, variable, address, f.slots[variable])
        with f.values.scope():
            f.loop(self._loop)
        f.values.start_block(_LEAVING)
        for variable, address in outer.items():
            _copy(f, variable, f.slots[variable], address)
        parameters = [*map(f.values.typed, self.values), *(f"ptr {x}" for x in outer.values())]
        header = f"internal i64 {UNNAMED}({', '.join(parameters)})"
        return f.finish(header, f"i64 {f.instruction(f'load i64, ptr {_WAY}')}", "noinline ")

    def leave(self, f: FunctionWriter, exit: st.Exit) -> None:
        """The loop drops what it has made, and its caller the rest."""
        way = exit.label, tuple(owner for owner in exit.drops if owner not in self._own)
        f.line(f"store i64 {self._ways.setdefault(way, len(self._ways) + 1)}, ptr {_WAY}")
        f.releases.leave(_LEAVING, tuple(owner for owner in exit.drops if owner in self._own))

    def call(self, f: FunctionWriter, name: str) -> None:
        slots = (f"ptr {f.slots[variable]}" for variable in self._variables)
        arguments = ", ".join([*map(f.values.typed, self.values), *slots])
        taken = f.instruction(f"call i64 {name}({arguments})")
        for (label, drops), number in self._ways.items():
            with f.when(f.instruction(f"icmp eq i64 {taken}, {number}")) as otherwise:
                f.releases.leave(f.ends[label], drops)
                otherwise()


def _copy(f: FunctionWriter, variable: st.Variable, source: str, target: str) -> None:
    kind = llvm_type(variable.type)
    f.line(f"store {kind} {f.instruction(f'load {kind}, ptr {source}')}, ptr {target}")
