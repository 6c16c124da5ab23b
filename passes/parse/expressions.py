"""Parses expressions, and the targets of assignments."""

from __future__ import annotations

import ast
import functools
import itertools
import operator
from collections.abc import Callable
from typing import Any

from anfjit.ir import prim
from anfjit.ir.graph import Node, ValueNode
from anfjit.ir.types.kinds import Kind
from anfjit.passes.parse import comprehensions, generators, intrinsics
from anfjit.passes.parse.frame import Frame
from anfjit.passes.parse.trees import Unchecked

# Each operator, and its in-place form.
BINARY: dict[type, tuple[Any, Any]] = {
    ast.Add: (prim.add, operator.iadd),
    ast.Sub: (prim.subtract, operator.isub),
    ast.Mult: (prim.multiply, operator.imul),
    ast.Div: (prim.divide, operator.itruediv),
    ast.FloorDiv: (prim.floor_divide, operator.ifloordiv),
    ast.Mod: (prim.remainder, operator.imod),
    ast.Pow: (operator.pow, operator.ipow),
    ast.LShift: (prim.left_shift, operator.ilshift),
    ast.RShift: (prim.right_shift, operator.irshift),
    ast.BitAnd: (prim.bitwise_and, operator.iand),
    ast.BitOr: (prim.bitwise_or, operator.ior),
    ast.BitXor: (prim.bitwise_xor, operator.ixor),
    ast.MatMult: (operator.matmul, operator.imatmul),
}
_UNARY = {ast.USub: prim.negative, ast.UAdd: prim.positive, ast.Invert: prim.invert}
_COMPARISONS: dict[type, Any] = {
    ast.Eq: prim.equal,
    ast.NotEq: prim.not_equal,
    ast.Lt: prim.less,
    ast.LtE: prim.less_equal,
    ast.Gt: prim.greater,
    ast.GtE: prim.greater_equal,
    ast.Is: operator.is_,
}
_NEED_A_FRAME = frozenset({"dir", "eval", "exec", "globals", "locals", "super", "vars"})


def expression(frame: Frame, tree: ast.expr) -> Node:
    with frame.at(tree):
        return _expression(frame, tree)


def _expression(frame: Frame, tree: ast.expr) -> Node:
    match tree:
        case ast.Constant(value=value):
            return ValueNode(value)
        case Unchecked(id=name):
            return frame.read_unchecked(name)
        case ast.Name(id=name):
            if name in _NEED_A_FRAME and name not in frame.local_names:
                raise frame.refuse(f"`{name}`, which looks at Python's frame")
            return frame.read(name)
        case ast.BinOp():
            return _binary_chain(frame, tree)
        case ast.UnaryOp(op=ast.Not(), operand=operand):
            return frame.emit(prim.not_, condition(frame, operand))
        case ast.UnaryOp(op=op, operand=operand):
            return frame.emit(_UNARY[type(op)], expression(frame, operand))
        case ast.BoolOp(op=op, values=values):
            return _short_circuit(frame, op, values, as_test=False)
        case ast.Compare(left=left, ops=ops, comparators=others):
            return _comparison(frame, expression(frame, left), ops, others, as_test=False)
        case ast.IfExp(test=test, body=body, orelse=orelse):
            return frame.choose(
                condition(frame, test),
                lambda: expression(frame, body),
                lambda: expression(frame, orelse),
            )
        case ast.NamedExpr(target=target, value=named):
            frame.write(target.id, node := expression(frame, named))
            return node
        case ast.Call(func=ast.Name(id="super"), args=[], keywords=[]) if frame.first_parameter:
            return frame.emit(
                intrinsics.parent, frame.read("__class__"), frame.read(frame.first_parameter)
            )
        case ast.Call(func=ast.Name(id="super"), args=[cls, instance], keywords=[]) if (
            frame.is_builtin("super")
        ):
            return frame.emit(intrinsics.parent, *(expression(frame, x) for x in (cls, instance)))
        case ast.Call(func=ast.Name(id=name), args=[ast.GeneratorExp() as items], keywords=[]) if (
            name in comprehensions.FOLDS and frame.is_builtin(name)
        ):
            return comprehensions.comprehension(frame, items, comprehensions.FOLDS[name])
        case ast.Lambda():
            return frame.closure(tree)
        case ast.GeneratorExp(generators=[first, *_]):
            if _binds_a_name(tree):
                raise frame.refuse("`:=` in a generator expression")
            cursor = frame.emit(intrinsics.cursor, read_only(frame, first.iter))
            return frame.emit(frame.closure(generators.from_expression(tree)), cursor)
        case ast.Call(func=callee, args=arguments, keywords=keywords):
            return _call(frame, expression(frame, callee), arguments, keywords)
        case ast.Attribute(value=owner):
            return frame.emit(getattr, expression(frame, owner), attribute_name(frame, tree))
        case ast.Subscript(value=owner, slice=key):
            return frame.emit(operator.getitem, expression(frame, owner), expression(frame, key))
        case ast.Slice(lower=lower, upper=upper, step=step):
            bounds = [part and expression(frame, part) for part in (lower, upper, step)]
            return frame.record(Kind.SLICE, None, *bounds)
        case ast.Tuple(elts=items):
            return _display(frame, items)
        case ast.List(elts=items):
            return frame.emit(list, _display(frame, items))
        case ast.Set(elts=items):
            return frame.emit(set, _display(frame, items))
        case ast.Dict(keys=keys, values=values):
            return _dict(frame, keys, values)
        case ast.ListComp() | ast.DictComp() | ast.SetComp():
            return comprehensions.comprehension(frame, tree)
        case ast.JoinedStr(values=pieces):
            return _formatted(frame, pieces)
    raise frame.refuse("this kind of expression")


def condition(frame: Frame, tree: ast.expr) -> Node:
    """The truth of an expression. `a and b` then needs no type that holds both operands."""
    with frame.at(tree):
        match tree:
            case ast.BoolOp(op=op, values=values):
                return _short_circuit(frame, op, values, as_test=True)
            case ast.Compare(left=left, ops=ops, comparators=others):
                return _comparison(frame, expression(frame, left), ops, others, as_test=True)
        return frame.truth(expression(frame, tree))


def read_only(frame: Frame, tree: ast.expr) -> Node:
    """An expression that is only iterated over, so that a list display can be a tuple."""
    if isinstance(tree, ast.List):
        tree = ast.copy_location(ast.Tuple(tree.elts, ast.Load()), tree)
    return expression(frame, tree)


def attribute_name(frame: Frame, tree: ast.Attribute) -> str:
    """In a class, Python puts the class's name in front of a private one."""
    if not tree.attr.startswith("__") or tree.attr.endswith("__"):
        return tree.attr
    scopes = itertools.pairwise(frame.function.__code__.co_qualname.split("."))
    owners = [name for name, inner in scopes if name[0] != "<" and inner != "<locals>"]
    prefix = owners[-1].lstrip("_") if owners else ""
    return f"_{prefix}{tree.attr}" if prefix else tree.attr


def bind(frame: Frame, target: ast.expr, value: Node) -> None:
    with frame.at(target):
        match target:
            case ast.Name(id=name):
                frame.write(name, value)
            case ast.Subscript(value=owner, slice=key):
                place = expression(frame, owner), expression(frame, key)
                frame.emit(operator.setitem, *place, value)
            case ast.Attribute(value=owner):
                frame.emit(setattr, expression(frame, owner), attribute_name(frame, target), value)
            case ast.Tuple(elts=targets) | ast.List(elts=targets):
                stars = [i for i, inner in enumerate(targets) if isinstance(inner, ast.Starred)]
                if stars:
                    counts = stars[0], len(targets) - stars[0] - 1
                    items = frame.emit(intrinsics.unpack_starred, value, *counts)
                else:
                    items = frame.emit(intrinsics.unpack, value, len(targets))
                for position, inner in enumerate(targets):
                    inner = inner.value if isinstance(inner, ast.Starred) else inner
                    bind(frame, inner, frame.emit(operator.getitem, items, position))
            case _:
                raise frame.refuse(f"an assignment to `{ast.unparse(target)}`")


def _binary_chain(frame: Frame, tree: ast.BinOp) -> Node:
    """A long sum leans to the left, so that side is walked without recursion."""
    chain = [tree]
    while isinstance(chain[-1].left, ast.BinOp):
        chain.append(chain[-1].left)
    result = expression(frame, chain[-1].left)
    for link in reversed(chain):
        with frame.at(link):
            result = frame.emit(BINARY[type(link.op)][0], result, expression(frame, link.right))
    return result


def _short_circuit(frame: Frame, op: ast.boolop, values: list[ast.expr], as_test: bool) -> Node:
    first = (condition if as_test else expression)(frame, values[0])
    if len(values) == 1:
        return first
    arms: list[Callable[[], Node]] = [
        lambda: _short_circuit(frame, op, values[1:], as_test),
        lambda: ValueNode(isinstance(op, ast.Or)) if as_test else first,
    ]
    test = first if as_test else frame.truth(first)
    return frame.choose(test, *(arms if isinstance(op, ast.And) else arms[::-1]))


def _comparison(
    frame: Frame, left: Node, ops: list[ast.cmpop], others: list[ast.expr], as_test: bool
) -> Node:
    result: Node
    if isinstance(ops[0], ast.In | ast.NotIn):
        right = (read_only if len(ops) == 1 else expression)(frame, others[0])
        result = frame.emit(operator.contains, right, left)
    else:
        right = expression(frame, others[0])
        result = frame.emit(_COMPARISONS.get(type(ops[0]), operator.is_), left, right)
    if isinstance(ops[0], ast.NotIn | ast.IsNot):
        result = frame.emit(prim.not_, result)
    if len(ops) == 1:
        return frame.truth(result) if as_test else result
    return frame.choose(
        frame.truth(result),
        lambda: _comparison(frame, right, ops[1:], others[1:], as_test),
        lambda: ValueNode(False) if as_test else result,
    )


def _call(frame: Frame, callee: Node, items: list[ast.expr], keywords: list[ast.keyword]) -> Node:
    arguments = [
        frame.record(Kind.STARRED, None, _spread(frame, item.value))
        if isinstance(item, ast.Starred)
        else expression(frame, item)
        for item in items
    ]
    for keyword in keywords:
        kind = Kind.KEYWORD if keyword.arg else Kind.KEYWORDS
        arguments.append(frame.record(kind, keyword.arg, expression(frame, keyword.value)))
    return frame.emit(callee, *arguments)


def _spread(frame: Frame, tree: ast.expr) -> Node:
    """The tuple of what stands behind a `*`."""
    if isinstance(tree, ast.GeneratorExp | ast.ListComp) and not _binds_a_name(tree):
        return comprehensions.comprehension(frame, tree, comprehensions.FOLDS["tuple"])
    return frame.emit(tuple, expression(frame, tree))


def _binds_a_name(tree: ast.expr) -> bool:
    return any(isinstance(node, ast.NamedExpr) for node in ast.walk(tree))


def _display(frame: Frame, items: list[ast.expr]) -> Node:
    if not any(isinstance(item, ast.Starred) for item in items):
        return frame.emit(prim.make_tuple, *(expression(frame, item) for item in items))
    parts = [
        _spread(frame, item.value)
        if isinstance(item, ast.Starred)
        else frame.emit(prim.make_tuple, expression(frame, item))
        for item in items
    ]
    return frame.emit(intrinsics.join_tuples, *parts)


def _dict(frame: Frame, keys: list[ast.expr | None], values: list[ast.expr]) -> Node:
    plain = keys.index(None) if None in keys else len(keys)
    entries = [expression(frame, x) for pair in zip(keys[:plain], values) for x in pair if x]
    result = frame.emit(intrinsics.make_dict, *entries)
    for key, value in zip(keys[plain:], values[plain:], strict=True):
        if key is None:
            frame.emit(dict.update, result, expression(frame, value))
        else:
            frame.emit(operator.setitem, result, expression(frame, key), expression(frame, value))
    return result


def _formatted(frame: Frame, pieces: list[ast.expr]) -> Node:
    fields: list[Node] = []
    parts: list[Any] = []
    for position, piece in enumerate(pieces):
        count = len(fields)
        parts.append(_template(frame, piece, fields))
        later = (node for other in pieces[position + 1 :] for node in ast.walk(other))
        if len(fields) == count + 1 and any(isinstance(node, ast.Call) for node in later):
            settled = frame.emit(intrinsics.settled_field, parts[-1], fields[-1])
            parts[-1], fields[-1] = (frame.emit(operator.getitem, settled, i) for i in (0, 1))
    if all(isinstance(part, str) for part in parts):
        return frame.emit(intrinsics.format_text, "".join(parts), *fields)
    template = functools.reduce(functools.partial(frame.emit, prim.add), parts)
    return frame.emit(intrinsics.format_text, template, *fields)


def _template(frame: Frame, tree: ast.expr, fields: list[Node]) -> str:
    """An f-string as a template for `str.format`, whose arguments are appended to `fields`."""
    match tree:
        case ast.JoinedStr(values=pieces):
            return "".join(_template(frame, piece, fields) for piece in pieces)
        case ast.FormattedValue(value=value, conversion=conversion, format_spec=spec):
            fields.append(expression(frame, value))
            suffix = f"!{chr(conversion)}" if conversion >= 0 else ""
            return f"{{{suffix}:{_template(frame, spec, fields) if spec else ''}}}"
    assert isinstance(tree, ast.Constant)
    return str(tree.value).replace("{", "{{").replace("}", "}}")
