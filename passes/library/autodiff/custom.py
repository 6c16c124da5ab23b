"""Calls of the front end's objects: transformed functions, and those with a `custom_vjp`."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from anfjit.ir import prim
from anfjit.ir.errors import DerivativeError
from anfjit.ir.graph import Node, ValueNode
from anfjit.ir.prim.elementwise import element_type, is_numeric
from anfjit.ir.types.abstract import (
    NONE,
    OBJECT,
    Abstract,
    Array,
    Container,
    Scalar,
    Tuple,
    Union,
    parts_of,
)
from anfjit.ir.types.kinds import Kind
from anfjit.ir.types.markers import CustomRule, FasterRule, Transformation
from anfjit.passes.library.autodiff.levels import Derivatives, NeedsReverseMode
from anfjit.passes.library.autodiff.trees import copy_of, shape_of
from anfjit.passes.library.meta import S, dtype_of, kind, kind_of, name_of
from anfjit.passes.resolve.symbols import Symbol


def _attribute(s: S, owner: Any, name: str) -> Node:
    """Read under a guard, as a global is, unless it is the library's."""
    if isinstance(owner, FasterRule):
        return ValueNode(Symbol(name, owner).read())
    return s.outside(ValueNode(s.bindings.value(Symbol(name, owner))))


def call_transformed(
    s: S, target: Transformation, positional: list[Node], keywords: dict[str, Node]
) -> Node:
    operands = [_attribute(s, target, f"operand{i}") for i in range(len(target.operands))]
    count = len(operands) - len(target.keywords)
    function = s.call(
        target.maker, *operands[:count], **dict(zip(target.keywords, operands[count:]))
    )
    return s.call(function, *positional, **keywords)


def call_with_rule(
    s: S, target: CustomRule, positional: list[Node], keywords: dict[str, Node]
) -> Node:
    s.depend_on_place()
    taken = s.state(Derivatives)
    if isinstance(target, FasterRule) and [level.mode for level in taken.levels] != ["reverse"]:
        return s.call(target.__wrapped__, *positional, **keywords)
    if taken.levels and taken.levels[-1].mode == "forward":
        taken.levels[-1].refusal = NeedsReverseMode("jvp cannot use a custom_vjp rule", s.span)
    if not taken.levels or taken.levels[-1].mode == "forward":
        taken.omits_rules = True
        return s.call(target.__wrapped__, *positional, **keywords)
    if _attribute(s, target, "forward").type == NONE:
        raise DerivativeError("this custom_vjp function has no rule yet", hint="call its defvjp")
    arguments = (
        list(s.bind(target.__wrapped__, positional, keywords).values()) if keywords else positional
    )
    levels, taken.levels = taken.levels, taken.levels[:-1]
    try:
        return s.split(arguments, lambda *given: _apply(s, target, list(given)), deep=True)
    finally:
        taken.levels = levels


def _is_float(abstract: Abstract) -> bool:
    return isinstance(abstract, Scalar | Array) and abstract.dtype.kind in "fc"


def _floats(s: S, tree: Node) -> list[Node]:
    if kind_of(tree.type) == Kind.TUPLE:
        return [leaf for item in s.items(tree) for leaf in _floats(s, item)]
    if isinstance(tree.type, Container | Union) and any(map(_is_float, parts_of(tree.type))):
        raise DerivativeError(
            f"a custom_vjp function needs its floats in arrays and tuples, not {name_of(tree.type)}"
        )
    return [tree] if _is_float(tree.type) else []


def _with_floats(s: S, tree: Node, leaves: Iterator[Node]) -> Node:
    if isinstance(tree.type, Tuple) and tree.type.kind == Kind.TUPLE:
        return s.record(
            Kind.TUPLE, tree.type.label, *(_with_floats(s, x, leaves) for x in s.items(tree))
        )
    if (
        is_numeric(tree.type)
        and not _is_float(tree.type)
        and element_type(tree.type).dtype.kind == "f"
    ):
        return tree
    return next(leaves) if _is_float(tree.type) else tree


def _apply(s: S, target: CustomRule, arguments: list[Node]) -> Node:
    """The rule's functions get copies, since Python code among them might change what it gets."""
    packed = s.pack(*arguments)
    inputs = _floats(s, packed)
    copies = s.items(_with_floats(s, packed, (s.call(copy_of, x) for x in inputs)))
    pair = s.call(_attribute(s, target, "forward"), *copies)
    if not isinstance(pair.type, Tuple) or len(pair.type.items) != 2:
        raise DerivativeError(
            "the forward function of a custom_vjp must return (result, residuals)"
        )
    result, residuals = s.items(pair)
    if OBJECT in parts_of(result.type):
        like = _attribute(s, target, "like")
        example = arguments[0] if like.type == NONE else s.call(like, *arguments)
        result = _from_python(s, result, example, _RESULT)
    outputs = [s.call(copy_of, leaf) for leaf in _floats(s, result)]

    def backward(*cotangents: Node) -> Node:
        given = _with_floats(s, result, (s.call(copy_of, x) for x in cotangents))
        found = s.call(_attribute(s, target, "backward"), residuals, given)
        return s.pack(*_cotangents(s, found, packed))

    kinds = [
        x.type if isinstance(x.type, Array) else Scalar(element_type(x.type).dtype) for x in outputs
    ]
    region = s.region("backward", backward, [("cotangent", own) for own in kinds])
    bundle = s.graph.new_cnode(
        prim.make_tuple, *outputs, abstract=Tuple(tuple(x.type for x in outputs))
    )
    joined = s.write(bundle.type, prim.custom_rule, region, bundle, s.pack(*inputs))
    return _with_floats(s, result, iter(s.items(joined)))


_RESULT = (
    "the result of a custom_vjp function has the shape {}, not {}; "
    "say what it is like with custom_vjp(fn, like=...)"
)
_COTANGENT = "the backward function of a custom_vjp gave the shape {} for an argument of shape {}"


def _checked(value: Any, dtype: Any, message: str, *shape: int) -> Any:
    """This runs in Python."""
    if value is None and message is _COTANGENT:
        return np.zeros(shape, dtype)
    if np.shape(value) != shape:
        raise ValueError(message.format(np.shape(value), shape))
    return np.array(value, dtype, order="C")


def _from_python(s: S, value: Node, example: Node, message: str) -> Node:
    if kind_of(example.type) == Kind.TUPLE:
        parts = enumerate(s.items(example))
        return s.pack(*(_from_python(s, _item(s, value, i), x, message) for i, x in parts))
    if value.type != OBJECT:
        return value
    if not is_numeric(example.type):
        raise DerivativeError(
            f"the result of a custom_vjp function cannot be like {name_of(example.type)}"
        )
    dtype = np.result_type(element_type(example.type).dtype, 1.0)
    shape = example.type.shape if isinstance(example.type, Array) else ()
    operands = value, ValueNode(dtype), ValueNode(message), *s.items(s.call(shape_of, example))
    array = s.python(_checked, *operands, result=Array.fresh(dtype, shape))
    return array if shape else s.emit(prim.load, array)


def _item(s: S, value: Node, position: int) -> Node:
    if value.type == OBJECT:
        return s.python(tuple.__getitem__, s.python(tuple, value), ValueNode(position))
    return value if value.type == NONE else s.item(value, position)


def _cotangents(s: S, found: Node, argument: Node) -> list[Node]:
    if not _floats(s, argument):
        return []
    if not isinstance(argument.type, Tuple):
        return [s.call(_fitted, _from_python(s, found, argument, _COTANGENT), argument)]
    is_tuple = isinstance(found.type, Tuple) and len(found.type.items) == len(argument.type.items)
    if not is_tuple and found.type not in (OBJECT, NONE):
        raise DerivativeError(
            "the backward function of a custom_vjp must return a tuple, with an item per argument"
        )
    items = enumerate(s.items(argument))
    return [leaf for position, x in items for leaf in _cotangents(s, _item(s, found, position), x)]


def _fitted(cotangent: Any, leaf: Any) -> Any:
    found = np.zeros(shape_of(leaf), dtype_of(leaf))
    if cotangent is not None:
        if shape_of(cotangent) != shape_of(leaf):
            raise ValueError("a cotangent of a custom_vjp does not have the shape of its argument")
        found[...] = cotangent
    return found if kind(leaf) == Kind.ARRAY else found[()]
