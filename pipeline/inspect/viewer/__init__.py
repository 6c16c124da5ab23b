"""The `index.html` of a dump: one page, which needs nothing else."""

from __future__ import annotations

import json
import linecache
import re
from collections import defaultdict
from collections.abc import Iterable
from importlib import resources
from pathlib import PurePath
from typing import Any

from anfjit.ir.graph import CNode, FuncGraph, Node
from anfjit.ir.source import Span
from anfjit.ir.text.printer import listing
from anfjit.ir.viz import drawing
from anfjit.passes.fusion.demands import has_no_loop

_CONTEXT = 3  # lines of source around those that have nodes
_REMARK = re.compile(r"# (\S+:\d+)$")


class Page:
    """Collects stages. Each shows a document, and stages that changed nothing share one."""

    def __init__(self, title: str) -> None:
        self.title = title
        self.stages: list[dict[str, Any]] = []
        self._documents: list[dict[str, Any]] = []
        self._places: dict[tuple[str, int], int] = {}
        self._by_name: dict[str, int] = {}
        self._fused: defaultdict[int, set[int]] = defaultdict(set)  # whose loops compute a place

    def _place(self, span: Span | None) -> int:
        if span is None:
            return -1
        number = self._places.setdefault((span.file, span.line), len(self._places))
        self._by_name.setdefault(str(span), number)
        return number

    def add_graph(self, name: str, level: str, seconds: float | None, graph: FuncGraph) -> None:
        text = listing(graph)
        places = [-1] * len(text.lines)
        nodes = [node for node in text.line_of if isinstance(node, CNode)]
        for node in nodes:
            places[text.line_of[node]] = self._place(node.span)
        for function in text.functions:
            self._place(function.span)
        document: dict[str, Any] = {"kind": "graph", "lines": text.lines, "places": places}
        if self._known(document) is None:
            boxes = drawing.lay_out(text)
            numbers = {box: number for number, box in enumerate(boxes)}
            document["boxes"] = [
                [b.label, b.detail, b.kind, b.line, b.depth, b.row, round(b.column, 2)]
                + [numbers[source] for source in b.inputs]
                for b in boxes
            ]
            if any(node.placement for node in nodes):
                self._note_fusion(nodes)
        self._add(name, level, seconds, len(nodes), document)

    def _note_fusion(self, nodes: list[CNode]) -> None:
        homes: defaultdict[Node, set[int]] = defaultdict(set)
        for node in reversed(nodes):
            own = {self._place(node.span)}
            if has_no_loop(node):
                self._fused[self._place(node.span)] |= homes[node] - {-1}
                own |= homes[node]
            for operand in node.operands:
                homes[operand] |= own

    def add_loops(self, name: str, seconds: float | None, text: str) -> None:
        """A line belongs to the place of the innermost loop that names one."""
        lines, places = text.splitlines(), []
        open_loops: list[tuple[int, int]] = []  # indentation and place
        for line in lines:
            indent = len(line) - len(line.lstrip())
            while open_loops and open_loops[-1][0] >= indent:
                open_loops.pop()
            if remark := _REMARK.search(line):
                open_loops.append((indent, self._by_name.get(remark[1], -1)))
            places.append(open_loops[-1][1] if open_loops else -1)
        self._add(name, "pass", seconds, None, {"kind": "loops", "lines": lines, "places": places})

    def add_text(self, name: str, level: str, located: Iterable[tuple[str, Span | None]]) -> None:
        pairs = [(line.expandtabs(), self._place(span)) for line, span in located]
        document = {"kind": name, "lines": [p[0] for p in pairs], "places": [p[1] for p in pairs]}
        self._add(name, level, None, None, document)

    def _known(self, document: dict[str, Any]) -> int | None:
        same = (i for i, old in enumerate(self._documents) if old["lines"] == document["lines"])
        return next(same, None)

    def _add(
        self, name: str, level: str, seconds: float | None, nodes: int | None, document: Any
    ) -> None:
        if (number := self._known(document)) is None:
            number = len(self._documents)
            self._documents.append(document)
        stage = {"name": name, "level": level, "seconds": seconds, "nodes": nodes}
        self.stages.append(stage | {"document": number})

    def _source(self) -> list[tuple[str, int | None, int]]:
        """Rows of text, line number and place. A file's name has no line number."""
        rows: list[tuple[str, int | None, int]] = []
        for file in dict.fromkeys(file for file, _ in self._places):
            rows.append((PurePath(file).name, None, -1))
            used, known = [n for own, n in self._places if own == file], linecache.getlines(file)
            near = {n + step for n in used for step in range(-_CONTEXT, _CONTEXT + 1)}
            for number in sorted({*used, *(n for n in near if 0 < n <= len(known))}):
                text = linecache.getline(file, number).rstrip().expandtabs(4)
                rows.append((text, number, self._places.get((file, number), -1)))
        return rows

    def html(self) -> str:
        data = {
            "title": self.title,
            "stages": self.stages,
            "documents": self._documents,
            "source": self._source(),
            "fused": {place: sorted(homes) for place, homes in self._fused.items()},
            "sizes": [drawing.BOX_WIDTH, drawing.BOX_HEIGHT, drawing.COLUMN, drawing.ROW],
        }
        folder = resources.files(__name__)
        parts = {
            "style": (folder / "page.css").read_text("utf-8"),
            "script": (folder / "page.js").read_text("utf-8"),
            # With no `<` left, the user's text cannot end the element that it stands in.
            "data": json.dumps(data, separators=(",", ":")).replace("<", "\\u003c"),
        }
        template = (folder / "page.html").read_text("utf-8")
        return re.sub(r"\{\{(\w+)\}\}", lambda found: parts[found[1]], template)
