"""An operation on a union becomes a branch with one case per member."""

from __future__ import annotations

import math
from collections.abc import Callable

from anfjit.ir import prim
from anfjit.ir.errors import CompileError
from anfjit.ir.graph import Node
from anfjit.ir.types.abstract import Abstract, Tuple, Union
from anfjit.passes.emitter import Emitter
from anfjit.passes.specialize.budget import check_ranks

MAX_CASES = 256


def split(s: Emitter, value: Node, then: Callable[[Node], Node]) -> Node:
    def cases(members: tuple[Abstract, ...]) -> Node:
        def first() -> Node:
            return then(s.emit(prim.narrow, value, members[0]))

        if len(members) == 1:
            return first()
        test = s.emit(prim.is_member, value, members[0])
        return s.branch(test, first, lambda: cases(members[1:]))

    if not isinstance(value.type, Union):
        return then(value)
    check_ranks(value.type, s.span)
    return cases(value.type.members)


def split_all(
    s: Emitter, values: list[Node], then: Callable[[list[Node]], Node], deep: bool
) -> Node:
    """Call `then` with no union among `values`; if `deep`, nor in the records among them."""
    for value in values:  # a plain loop, since nearly every call ends here
        if type(value.abstract) is Union or (deep and type(value.abstract) is Tuple):
            break
    else:
        return then(values)
    if math.prod(_cases(value.type, deep) for value in set(values)) > MAX_CASES:
        raise CompileError("the operands can have too many combinations of types")
    mixed = next((value for value in values if _cases(value.type, deep) > 1), None)
    if mixed is None:
        return then(values)

    def go_on(plain: Node) -> Node:
        return split_all(s, [plain if v is mixed else v for v in values], then, deep)

    record = mixed.type
    if not isinstance(record, Tuple):
        return split(s, mixed, go_on)

    def rebuilt(items: list[Node]) -> Node:
        return go_on(s.record(record.kind, record.label, *items))

    return split_all(s, s.items(mixed), rebuilt, deep)


def _cases(abstract: Abstract, deep: bool) -> int:
    if isinstance(abstract, Union):
        return len(abstract.members)
    if deep and isinstance(abstract, Tuple):
        return math.prod(_cases(item, deep) for item in abstract.items)
    return 1
