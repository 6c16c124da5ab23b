"""Parses expressions, and the targets of assignments."""

from __future__ import annotations

import ast
import operator
from collections.abc import Callable
from typing import Any

from anfjit.ir import prim
from anfjit.ir.graph import Node, ValueNode
from anfjit.passes import intrinsics
from anfjit.passes.parse.frame import FALLS_THROUGH, Frame, Outcomes
from anfjit.passes.parse.liveness import assigned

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
_DESCRIPTIONS = {
    ast.Lambda: "a lambda inside a function",
    ast.GeneratorExp: "a generator expression",
    ast.Set: "a set",
    ast.SetComp: "a set",
    ast.Yield: "a generator",
    ast.YieldFrom: "a generator",
}


def expression(frame: Frame, tree: ast.expr) -> Node:
    with frame.at(tree):
        return _expression(frame, tree)


def _expression(frame: Frame, tree: ast.expr) -> Node:
    match tree:
        case ast.Constant(value=value):
            return ValueNode(value)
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
        case ast.Call(func=callee, args=arguments, keywords=keywords):
            return _call(frame, expression(frame, callee), arguments, keywords)
        case ast.Attribute(value=owner):
            return frame.emit(getattr, expression(frame, owner), attribute_name(frame, tree))
        case ast.Subscript(value=owner, slice=key):
            return frame.emit(operator.getitem, expression(frame, owner), expression(frame, key))
        case ast.Slice(lower=lower, upper=upper, step=step):
            bounds = [part and expression(frame, part) for part in (lower, upper, step)]
            return frame.record("slice", None, *bounds)
        case ast.Tuple(elts=items):
            return _call(frame, ValueNode(prim.make_tuple), items, [])
        case ast.List(elts=items):
            return frame.emit(list, _call(frame, ValueNode(prim.make_tuple), items, []))
        case ast.Dict(keys=keys, values=values):
            return _dict(frame, keys, values)
        case ast.ListComp() | ast.DictComp():
            return _comprehension(frame, tree)
        case ast.JoinedStr():
            fields: list[Node] = []
            template = _template(frame, tree, fields)
            return frame.emit(intrinsics.format_text, template, *fields)
    raise frame.refuse(_DESCRIPTIONS.get(type(tree), f"`{ast.unparse(tree)}`"))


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
    if tree.attr.startswith("__") and not tree.attr.endswith("__"):
        raise frame.refuse(f"the private attribute `{tree.attr}`")
    return tree.attr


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
                items = frame.emit(intrinsics.unpack, value, len(targets))
                for position, inner in enumerate(targets):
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
        frame.record("starred", None, frame.emit(tuple, expression(frame, item.value)))
        if isinstance(item, ast.Starred)
        else expression(frame, item)
        for item in items
    ]
    for keyword in keywords:
        if keyword.arg is None:
            raise frame.refuse("a call with `**`")
        arguments.append(frame.record("keyword", keyword.arg, expression(frame, keyword.value)))
    return frame.emit(callee, *arguments)


def _dict(frame: Frame, keys: list[ast.expr | None], values: list[ast.expr]) -> Node:
    result = frame.emit(dict)
    for key, value in zip(keys, values, strict=True):
        if key is None:
            raise frame.refuse("`**` in a dict")
        frame.emit(operator.setitem, result, expression(frame, key), expression(frame, value))
    return result


def _comprehension(frame: Frame, tree: ast.ListComp | ast.DictComp) -> Node:
    if any(isinstance(node, ast.NamedExpr) for node in ast.walk(tree)):
        raise frame.refuse("`:=` in a comprehension")
    result = frame.emit(list if isinstance(tree, ast.ListComp) else dict)

    def add() -> Outcomes:
        if isinstance(tree, ast.ListComp):
            frame.emit(list.append, result, expression(frame, tree.elt))
        else:
            entry = expression(frame, tree.key), expression(frame, tree.value)
            frame.emit(operator.setitem, result, *entry)
        return FALLS_THROUGH

    def filtered(tests: list[ast.expr], clauses: list[ast.comprehension]) -> Outcomes:
        if not tests:
            return iterate(clauses) if clauses else add()
        test = condition(frame, tests[0])
        return frame.branch(test, lambda: filtered(tests[1:], clauses), lambda: FALLS_THROUGH)

    def iterate(clauses: list[ast.comprehension]) -> Outcomes:
        def body() -> Outcomes:
            # Its variables are its own, even inside a `try` that watches those names.
            own = assigned([clauses[0].target])
            watched = frame.mirrors
            frame.mirrors = [{n: c for n, c in cells.items() if n not in own} for cells in watched]
            bind(frame, clauses[0].target, frame.graph.add_parameter("item"))
            filtered(clauses[0].ifs, clauses[1:])
            frame.mirrors = watched
            frame.graph.set_output(frame.emit(prim.make_tuple, True))
            return FALLS_THROUGH

        iterable = read_only(frame, clauses[0].iter)
        frame.emit(prim.for_each, iterable, frame.arm("body", body).graph)
        return FALLS_THROUGH

    iterate(tree.generators)
    return result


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
