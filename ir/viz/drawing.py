"""Lays graphs out in rows, for the dump viewer and for notebooks. It takes near-linear time."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass, field
from html import escape

from anfjit.ir.graph import FuncGraph, Node, region_of
from anfjit.ir.text.printer import Listing, listing, printable
from anfjit.ir.viz.networks import label_of

BOX_WIDTH, BOX_HEIGHT, COLUMN, ROW = 150, 36, 170, 60
MAX_CHARACTERS = 20
MAX_PICTURED = 500


@dataclass(eq=False)
class Box:
    label: str
    detail: str
    kind: str  # "parameter", "node", "control" or "return"
    line: int  # of the text form
    depth: int  # the number of regions around it
    inputs: list[Box] = field(default_factory=list)
    row: int = 0
    column: float = 0


def lay_out(text: Listing) -> list[Box]:
    """Every box lies below its inputs, and each function below the one before it."""
    boxes: list[Box] = []
    for function in text.functions:
        own = _boxes(function, text)
        first_row = boxes[-1].row + 2 if boxes else 0
        _place(own, first_row)
        boxes += sorted(own, key=lambda box: box.row)
    return boxes


def _boxes(function: FuncGraph, text: Listing) -> list[Box]:
    """Inputs come first. What a region returns is an input of the node that has the region."""
    made: dict[Node | FuncGraph, Box] = {}

    def add(item: Node | FuncGraph, label: str, kind: str, depth: int, inputs: list[Node]) -> None:
        value = item.output if isinstance(item, FuncGraph) else item
        detail = "" if value.abstract is None else str(value.abstract)
        sources = (region_of(x) or x for x in inputs)
        earlier = [made[source] for source in dict.fromkeys(sources) if source in made]
        made[item] = Box(_short(label), _short(detail), kind, text.line_of[item], depth, earlier)

    def visit(graph: FuncGraph, depth: int) -> None:
        seen.add(graph)
        for parameter in graph.parameters:
            add(parameter, parameter.name, "parameter", depth, [])
        for node in graph.order:
            for region in node.regions:
                if region not in seen:
                    visit(region, depth + 1)
            label = f"{text.names[node]} {label_of(node)}"
            add(node, label, "control" if node.regions else "node", depth, node.inputs)
        add(graph, f"return of {graph.name}", "return", depth, [graph.output])

    seen: set[FuncGraph] = set()
    visit(function, 0)
    return list(made.values())


def _short(text: str) -> str:
    text = printable(text)
    return text if len(text) <= MAX_CHARACTERS else text[: MAX_CHARACTERS - 1] + "…"


def _place(boxes: list[Box], first_row: int) -> None:
    users: defaultdict[Box, list[Box]] = defaultdict(list)
    for position, box in enumerate(boxes):
        # One that depends on nothing stands where the program has got to.
        reached = boxes[position - 1].row if position else first_row
        box.row = max((source.row + 1 for source in box.inputs), default=reached)
        for source in box.inputs:
            users[source].append(box)
    rows: defaultdict[int, list[Box]] = defaultdict(list)
    for box in boxes:
        if not box.inputs and users[box]:
            box.row = min(user.row for user in users[box]) - 1
        rows[box.row].append(box)
    for row in sorted(rows):
        for box in rows[row]:
            above = [source.column for source in box.inputs if source.row == row - 1]
            box.column = sum(above) / len(above) if above else float("inf")
        free = 0.0
        for box in sorted(rows[row], key=lambda box: box.column):
            # It keeps near its inputs, unless that would make the picture drift sideways.
            box.column = free if box.column > free + 2 else max(free, box.column)
            free = box.column + 1


_FILLS = {"parameter": "#dcecff", "node": "#ffffff", "control": "#ffeccc", "return": "#dff3df"}


def to_svg(graph: FuncGraph) -> str | None:
    """None if the graph is too large for a notebook."""
    boxes = lay_out(listing(graph))
    if len(boxes) > MAX_PICTURED:
        return None
    edges, shapes = [], []
    for box in boxes:
        x, y = box.column * COLUMN + 2, box.row * ROW + 2
        middle = x + BOX_WIDTH / 2
        for source in box.inputs:
            x0, y0 = source.column * COLUMN + 2 + BOX_WIDTH / 2, source.row * ROW + 2 + BOX_HEIGHT
            bend = BOX_WIDTH * (box.row > source.row + 1)
            curve = f"M{x0},{y0} C{x0 + bend},{y0 + 14} {middle + bend},{y - 14} {middle},{y}"
            edges.append(f'<path d="{curve}" fill="none" stroke="#8a94a3"/>')
        shapes += [
            f'<rect x="{x}" y="{y}" width="{BOX_WIDTH}" height="{BOX_HEIGHT}" rx="6" '
            f'fill="{_FILLS[box.kind]}" stroke="#566070"/>',
            f'<text x="{middle}" y="{y + 15}" fill="#111">{escape(box.label)}</text>',
            f'<text x="{middle}" y="{y + 29}" fill="#566070">{escape(box.detail)}</text>',
        ]
    width = max(box.column for box in boxes) * COLUMN + COLUMN + BOX_WIDTH / 2
    height = max(box.row for box in boxes) * ROW + BOX_HEIGHT + 4
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" '
        f'font-family="monospace" font-size="11" text-anchor="middle">'
        f"{''.join(edges + shapes)}</svg>"
    )
