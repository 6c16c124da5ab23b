"""Cells and parameters, and the lists and dicts that hold them. See `ir/types/models.py`."""

from __future__ import annotations

import operator
import types
from collections.abc import Callable
from typing import Any

import numpy as np

from anfjit.ir import prim
from anfjit.ir.errors import CompileError
from anfjit.ir.graph import Node, ValueNode
from anfjit.ir.prim.elementwise import Elementwise
from anfjit.ir.prim.views import is_slice
from anfjit.ir.primitive import Primitive
from anfjit.ir.types import models
from anfjit.ir.types.abstract import (
    UNBOUND,
    Abstract,
    Const,
    Marker,
    Tuple,
    Union,
    members_of,
    parts_of,
)
from anfjit.ir.types.kinds import Kind
from anfjit.ir.types.markers import CustomRule
from anfjit.ir.types.models import Model, Weight
from anfjit.ir.types.origins import is_foreign
from anfjit.ir.types.values import External, is_known, known_value
from anfjit.passes.library.meta import S
from anfjit.passes.library.python import instances
from anfjit.passes.library.registry import expands, macro
from anfjit.passes.parse import intrinsics
from anfjit.passes.resolve.symbols import MISSING, Symbol

_HOLDERS = (Weight, list, dict)
_HOOKS = ("__getattr__", "__getattribute__", "__setattr__")
_IN_PLACE = {
    getattr(operator, name)
    for name in dir(operator)
    if f"__{name}__" in vars(np.ndarray) and name[0] == "i"
} - {operator.index, operator.invert}
# What only reads a collection, and so may be given its items.
_READERS = {
    *(len, bool, sum, min, max, iter, zip, enumerate, reversed, tuple, list),
    *(operator.getitem, operator.truth, operator.not_, operator.contains),
    *(intrinsics.cursor, intrinsics.unpack, intrinsics.unpack_starred, intrinsics.unrollable),
}
_OF_NUMBERS = {
    *(abs, complex, divmod, float, int, pow, round),
    *(format, print, str, intrinsics.format_text),
}


def is_model(abstract: Abstract) -> bool:
    """Or a list or dict of them, which are the only such collections that are constants."""
    return type(abstract) is Const and isinstance(abstract.value, (Model, list, dict))


class Reads:
    """What has been compiled in that Python code might change."""

    models = False  # the attributes of cells
    variables = False  # globals that some function assigns


def has_models(abstract: Abstract) -> bool:
    return any(map(is_model, parts_of(abstract)))


def opened(s: S, node: Node, deep: bool = False) -> Node:
    """A parameter's array, a list's items as a tuple, or a dict's as options."""
    if deep and getattr(node.type, "kind", None) == Kind.TUPLE and has_models(node.type):
        return s.pack(*(opened(s, item, deep) for item in s.items(node)))
    value = known_value(node.type) if is_model(node.type) else None
    if isinstance(value, Weight):
        return _own(s, value, "value")
    if not isinstance(value, list | dict):
        return node
    s.state(Reads).models = True
    s.bindings.value(Symbol(len(value), value))
    if isinstance(value, dict) and not all(type(key) is str for key in value):
        raise CompileError("cannot compile a dict of cells whose keys are not all strings")
    keys = tuple(key for key, _ in models.members(value))
    items = [s.outside(ValueNode(s.bindings.value(Symbol(key, value)))) for key in keys]
    if isinstance(value, dict):
        return s.record(Kind.OPTIONS, keys, *items)
    return opened(s, s.pack(*items), deep)


def _needs_of(target: Any) -> str | None:
    """Arrays wherever they are nested, the items of its operands, or their numbers."""
    owner = getattr(target, "__objclass__", target)
    module = str(getattr(owner, "__module__", "")) if is_foreign(owner) else ""
    if module.partition(".")[0] == "numpy" or isinstance(target, np.ufunc | CustomRule):
        return "arrays"
    if type(target).__hash__ is None or target in (operator.is_, operator.is_not):
        return None
    if target in _READERS:
        return "items"
    is_numeric = module in ("_operator", "math") or isinstance(target, Elementwise)
    return "numbers" if is_numeric or target in _OF_NUMBERS else None


def _is_wanted(target: Any, operands: list[Node], position: int, kind: Abstract) -> bool:
    if not any(type(x) is Const and isinstance(x.value, _HOLDERS) for x in parts_of(kind)):
        return False  # far sooner than by asking what the target needs
    if (needs := _needs_of(target)) is None or (target, position) == (operator.contains, 1):
        return False
    if target is operator.setitem and hasattr(operands[0].type, "kind"):
        return False  # a list or dict takes the parameter itself
    parts = parts_of(kind) if needs == "arrays" else members_of(kind)
    return any(type(part) is Const and isinstance(part.value, _HOLDERS) for part in parts)


def wants_contents(target: Any, operands: list[Node]) -> bool:
    """Whether a function that needs arrays or items has been given their holders."""
    if type(target) is Primitive:
        return False
    for position, operand in enumerate(operands):
        kind = operand.type
        if type(kind) is Tuple or type(kind) is Union or is_model(kind):
            if _is_wanted(target, operands, position, kind):
                return True
    return False


def call_opened(
    s: S, target: Any, operands: list[Node], call: Callable[[list[Node]], Node]
) -> Node:
    deep = _needs_of(target) == "arrays"

    def apply(*plain: Node) -> Node:
        if _needs_of(target) == "numbers" and any(map(_is_collection, plain)):
            return _operate_on_collection(s, target, *plain)
        found = [
            opened(s, x, deep) if _is_wanted(target, operands, i, x.type) else x
            for i, x in enumerate(plain)
        ]
        if wants_contents(target, found):
            raise CompileError("cannot compile a list of parameters that is built at run time")
        result = call(found)
        if target is operator.getitem and _is_collection(plain[0]) and is_slice(plain[1].type):
            return _as_list(s, result)
        return plain[0] if target in _IN_PLACE and found[0] is not plain[0] else result

    return s.split(operands, apply, deep)


def _is_collection(node: Node) -> bool:
    return is_model(node.type) and not isinstance(known_value(node.type), Model)


def _as_list(s: S, items: Node) -> Node:
    is_fixed = is_known(items.type) and models.holds_models(known_value(items.type))
    return ValueNode(list(known_value(items.type))) if is_fixed else s.call(list, items)


def _operate_on_collection(s: S, target: Any, *operands: Node) -> Node:
    first, last = operands[0], operands[-1]
    are_lists = all(_is_collection(x) and type(known_value(x.type)) is list for x in operands)
    if target in (operator.add, prim.add) and are_lists:
        return _as_list(s, s.call(prim.add, opened(s, first), opened(s, last)))
    if target is operator.setitem and _is_same(s.call(operator.getitem, *operands[:2]), last):
        return ValueNode(None)  # how `+=` ends
    raise CompileError("cannot compile this operation on a collection of cells or parameters")


def _own(s: S, owner: Model, name: str) -> Node:
    """As a global is: a constant or an external, unless the call turns out to assign it."""
    s.state(Reads).models = True
    return s.call(prim.list_get, Symbol(name, owner), 0)


def attribute(s: S, owner: Node, name: str) -> Node:
    value = known_value(owner.type)
    if isinstance(value, dict) and name in ("get", "items", "keys", "values"):
        return s.call(getattr, opened(s, owner), name)
    if not isinstance(value, Model):
        raise CompileError(f"cannot compile `{name}` on a collection of cells or parameters")
    cls = _plain_class(s, value)
    member = s.bindings.member(cls, name)
    if not instances.is_data_descriptor(s, member) and _has_own(s, value, name):
        return _own(s, value, name)
    if isinstance(value, Weight) and member is MISSING:
        return s.call(getattr, opened(s, owner), name)
    if isinstance(member, types.MemberDescriptorType) or name == "__dict__":
        raise CompileError(f"cannot compile the attribute `{cls.__name__}.{name}`")
    return instances.attribute(s, owner, cls, name)


def has_attribute(s: S, owner: Node, name: str) -> Node:
    value = known_value(owner.type)
    if not isinstance(value, Model):
        return ValueNode(s.bindings.has_attribute(value, name))
    if s.bindings.member(_plain_class(s, value), name) is not MISSING:
        return ValueNode(True)
    symbol = Symbol(name, value)
    if symbol.place in s.bindings.assigned and symbol.read() is MISSING:
        raise CompileError(f"cannot compile a test for `{name}`, which the call itself sets")
    is_own = s.bindings.value(symbol) is not MISSING
    s.site("variable", symbol.place)  # an assignment then calls for another round
    return ValueNode(
        is_own or (isinstance(value, Weight) and s.bindings.has_attribute(np.ndarray, name))
    )


def _has_own(s: S, owner: Model, name: str) -> bool:
    symbol = Symbol(name, owner)
    s.site("variable", symbol.place)
    return symbol.place in s.bindings.assigned or s.bindings.value(symbol) is not MISSING


def _plain_class(s: S, model: Model) -> type:
    cls = s.bindings.class_of(model)
    if s.bindings.runs_users_code(model, _HOOKS):
        raise CompileError(f"cannot compile `{cls.__name__}`, which has attribute hooks")
    return cls


def set_attribute(s: S, owner: Node, name: str, value: Node) -> Node:
    model = known_value(owner.type)
    member = s.bindings.member(_plain_class(s, model), name)
    if isinstance(member, property) and member.fset is not None:
        return s.call(member.fset, owner, value)
    if s.bindings.descriptor_methods(member)[1] is not MISSING or value.type == Const(UNBOUND):
        raise CompileError(f"cannot compile an assignment to `{type(model).__name__}.{name}`")
    is_assigned = Symbol(name, model).place in s.bindings.assigned
    if not is_assigned and _has_own(s, model, name) and _is_same(_own(s, model, name), value):
        return ValueNode(None)  # how `+=` ends
    if has_models(value.type):
        raise CompileError("cannot compile a change to the cells or parameters that a cell has")
    is_array = isinstance(model, Weight) and name == "value"
    stored = s.call(np.asarray, value) if is_array else value
    return s.call(prim.list_set, Symbol(name, model), 0, stored)


def _is_same(old: Node, new: Node) -> bool:
    held = getattr(old, "value", None)
    if isinstance(old, ValueNode) and isinstance(held, External):
        return getattr(new, "value", None) is held
    return is_model(old.type) and old.type == new.type


@expands(Marker("Cell.__call__"))
def _call(cell: Any, /, *args: Any, **kwargs: Any) -> Any:
    return cell.construct(*args, **kwargs)


def _guard_members(s: S, owner: Any) -> None:
    """Of the members that are, or may well become, cells and parameters."""
    if isinstance(owner, Weight):
        s.bindings.value(Symbol("trainable", owner))
    elif isinstance(owner, Model) or (type(owner) is not tuple and _may_hold_models(owner)):
        s.state(Reads).models = True
        s.bindings.value(Symbol(len(list(models.members(owner))), owner))
        for key, item in models.members(owner):
            if item is None or models.holds_models(item):
                s.bindings.value(Symbol(key, owner))


def _may_hold_models(collection: Any) -> bool:
    return not collection or models.holds_models(collection)


@macro(Marker("Cell.named_parameters"))
def _named_parameters(s: S, cell: Node) -> Node:
    found = models.weights_of(known_value(cell.type), lambda owner: _guard_members(s, owner))
    return ValueNode(tuple(pair for pair in found.items() if pair[1].trainable))


@macro(Marker("Cell.cells"))
def _cells(s: S, cell: Node) -> Node:
    found = models.walk(known_value(cell.type), lambda owner: _guard_members(s, owner))
    return ValueNode(tuple(own for _, own in found if not isinstance(own, Weight)))
