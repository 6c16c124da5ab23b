"""A graph's text as rows, which carry what the page needs to draw and to compare them.

A row's `key` names what stands on it, in every stage. A row with a `box` has a node or a return,
and one that `opens` begins a function or a region.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from typing import Any

from anfjit.ir import prim
from anfjit.ir.graph import CNode, FuncGraph, Node, ValueNode, is_call
from anfjit.ir.source import Span
from anfjit.ir.text.naming import Lineage
from anfjit.ir.text.printer import Listing, printable
from anfjit.ir.viz.networks import label_of

Row = dict[str, Any]
_LONGEST = 60  # characters of a label
_LOOPS = prim.for_each, prim.for_range, prim.while_loop
_STATEMENTS = {
    "for": _LOOPS,
    "while": _LOOPS,
    "if": (prim.branch,),
    "elif": (prim.branch,),
    "try": (prim.try_except,),
}


def graph_rows(text: Listing, lineage: Lineage, place: Callable[[Span | None], int]) -> list[Row]:
    rows: list[Row] = [{"text": line, "place": -1} for line in text.lines]

    def keys(nodes: Any) -> list[str]:
        return [f"n{lineage.numbers[x]}" for x in dict.fromkeys(nodes) if x in lineage.numbers]

    def box(label: str, value: Node, inputs: list[Node]) -> Row:
        detail = "" if value.abstract is None else _short(str(value.abstract))
        return {"label": _short(label), "detail": detail, "inputs": keys(inputs)}

    def visit(graph: FuncGraph, key: str, label: str, span: Span | None) -> None:
        seen.add(graph)
        head, last = rows[text.head_of[graph]], text.line_of[graph]
        parameters = [{"key": keys([x])[0], **box(text.names[x], x, [])} for x in graph.parameters]
        head.setdefault("key", key)
        head["place"] = place(span)
        head["opens"] = {"label": _short(label), "parameters": parameters}
        head["opens"]["is_library"] = graph.is_library
        for node in graph.order:
            [own] = keys([node])
            row = rows[text.line_of[node]]
            row.update(key=own, place=place(node.span))
            row["box"] = box(f"{text.names[node]} = {_operation(node, text)}", node, node.inputs)
            row["box"].update(after=keys(node.after), groups=list(_groups(node.span, span)))
            regions = [x for x in node.regions if x not in seen and x in text.head_of]
            for position, region in enumerate(regions):
                visit(region, f"{own}.{position}", region.name, node.span)
            if regions:
                rows[text.line_of[regions[-1]] + 1].update(key=f"{own}.end", place=row["place"])
                is_minor = bool(node.operands) and is_call(node.operands[0], prim.is_member)
                statement = "" if is_minor else _statement(node)
                title = f"{row['box']['label']} on a type" if is_minor else label_of(node)
                row["box"].update(title=_short(statement or title), is_minor=is_minor)
                row["box"]["is_statement"] = bool(statement)
            if node.span and node.span.is_backward:
                row["box"]["is_backward"] = True
        if graph.is_region and isinstance(graph.output, ValueNode):
            rows[last].update(key=f"{key}.return")
        else:
            returned = box("return", graph.output, [graph.output]) | {"is_return": True}
            rows[last].update(key=f"{key}.return", box=returned)

    seen: set[FuncGraph] = set()
    for function in text.functions:
        first = text.head_of[function]
        key = text.lines[first].partition("(")[0]
        visit(function, key, function.name, function.span)
        rows[text.line_of[function] + 1]["key"] = f"{key}.end"
        if first:
            rows[first - 1]["key"] = f"{key}.gap"
    for number, row in enumerate(rows):
        row.setdefault("key", f"line {number}")  # of a broken graph
    return rows


def _short(text: str) -> str:
    return printable(text[:_LONGEST]) + "…" * (len(text) > _LONGEST)


def _operation(node: CNode, text: Listing) -> str:
    """With the constant that says most, as in `reduce add` or `resolve np`."""
    if node.inputs[0] in text.names:
        return f"call {text.names[node.inputs[0]]}"
    label = label_of(node)
    if node.callee in (prim.reduce, prim.resolve, getattr) and node.operands:
        telling = node.operands[-1 if node.callee is getattr else 0]
        return f"{label} {label_of(telling)}" if isinstance(telling, ValueNode) else label
    return label


def _statement(node: CNode) -> str:
    """The user's words for a loop or a branch, unless it is only a part of what they became."""
    span = node.span
    source = span.text.encode()[span.column :].decode(errors="replace") if span else ""
    keyword = re.match(r"\w*", source)
    return source.rstrip(":") if keyword and node.callee in _STATEMENTS.get(keyword[0], ()) else ""


def _groups(span: Span | None, around: Span | None) -> Iterator[str]:
    """Labels for the frames that a node may stand in, outermost first."""
    if span is None:
        return
    if span.is_backward and not (around and around.is_backward):
        yield "backward"
    chain, known = _chain(span), len(_chain(around)) or 1
    for caller, own in zip(chain[known - 1 :], chain[known:]):
        yield _short(f"{own.function}, called at {caller}")
    if not around or (span.file, span.line) != (around.file, around.line):
        yield _short(f"{span}: {span.text.strip() or span.function}")


def _chain(span: Span | None) -> list[Span]:
    """From the outermost call. The library's functions have their callers' places."""
    if span is None:
        return []
    return [*(x for x in _chain(span.caller) if x.function != span.function), span]
