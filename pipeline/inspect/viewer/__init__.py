"""The `index.html` of a dump: one page, which needs nothing else."""

from __future__ import annotations

import json
import linecache
import os
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from importlib import resources
from pathlib import PurePath
from typing import Any

from anfjit.ir.graph import CNode, Node
from anfjit.ir.source import Span
from anfjit.ir.text.naming import Lineage
from anfjit.ir.text.printer import Listing
from anfjit.passes.fusion.demands import has_no_loop
from anfjit.pipeline.inspect.explanation import Note
from anfjit.pipeline.inspect.viewer.rows import Row, graph_rows

_CONTEXT = 3  # lines of source around those that have nodes
_SCRIPTS = ("common.js", "difference.js", "layout.js", "picture.js", "rows.js", "page.js")

Line = tuple[str, int]  # a file, and a number in it


class Page:
    """Collects stages. Each shows a document, which is a list of rows. Equal ones are shared."""

    def __init__(self, title: str) -> None:
        self.title = title
        self.stages: list[dict[str, Any]] = []
        self._rows: dict[str, int] = {}  # as JSON
        self._documents: dict[tuple[str, tuple[int, ...]], int] = {}
        self._places: dict[Line, int] = {}
        self._labels: dict[Line, str] = {}  # for what has no text, as an imported operator
        self._fused: defaultdict[int, set[int]] = defaultdict(set)  # whose loops compute a place
        self._notes: defaultdict[int, dict[str, None]] = defaultdict(dict)
        self._seconds: dict[int, float] = {}

    def _place(self, span: Span | None) -> int:
        if span is None:
            return -1
        self._labels.setdefault(line := (span.file, span.line), span.function)
        return self._places.setdefault(line, len(self._places))

    def add_graph(
        self, name: str, level: str, seconds: float | None, text: Listing, lineage: Lineage
    ) -> None:
        nodes = [node for node in text.line_of if isinstance(node, CNode)]
        if any(node.placement for node in nodes):
            self._note_fusion(nodes)
        rows = graph_rows(text, lineage, self._place)
        self._add("graph", rows, name=name, level=level, seconds=seconds, nodes=len(nodes))

    def _note_fusion(self, nodes: list[CNode]) -> None:
        homes: defaultdict[Node, set[int]] = defaultdict(set)
        for node in reversed(nodes):
            own = {self._place(node.span)}
            if has_no_loop(node):
                self._fused[self._place(node.span)] |= homes[node] - {-1}
                own |= homes[node]
            for operand in node.operands:
                homes[operand] |= own

    def add_text(
        self,
        kind: str,
        lines: Iterable[tuple[str, Span | None]],
        name: str,
        level: str,
        seconds: float | None = None,
    ) -> None:
        """Stages of one `kind` can be compared."""
        rows = [{"text": line.expandtabs(), "place": self._place(span)} for line, span in lines]
        self._add(kind, rows, name=name, level=level, seconds=seconds, nodes=None)

    def _add(self, kind: str, rows: list[Row], **stage: Any) -> None:
        numbers = tuple(self._rows.setdefault(_json(row), len(self._rows)) for row in rows)
        document = self._documents.setdefault((kind, numbers), len(self._documents))
        self.stages.append(stage | {"document": document})

    def add_notes(self, notes: Iterable[Note]) -> None:
        for note in notes:
            told = f"{note.subject}: {note}" if note.subject else str(note)
            self._notes[self._place(note.span)][told] = None

    def set_times(self, seconds: Mapping[Span, float]) -> None:
        self._seconds = {self._place(span): own for span, own in seconds.items()}

    def _source(self) -> list[Row]:
        """A file's name has no line number."""
        rows: list[Row] = []
        files = list(dict.fromkeys(file for file, _ in self._places))
        for file in files:
            rows.append({"text": _shortest_name(file, files), "place": -1})
            used, known = [n for own, n in self._places if own == file], linecache.getlines(file)
            near = {n + step for n in used for step in range(-_CONTEXT, _CONTEXT + 1)}
            for number in sorted({*used, *(n for n in near if 0 < n <= len(known))}):
                text = linecache.getline(file, number) if known else self._labels[file, number]
                place = self._places.get((file, number), -1)
                rows.append({"text": text.rstrip().expandtabs(4), "place": place, "number": number})
        return rows

    def html(self) -> str:
        data = {
            "title": self.title,
            "stages": self.stages,
            "documents": [{"kind": kind, "rows": rows} for kind, rows in self._documents],
            "source": self._source(),
            "fused": {place: sorted(homes) for place, homes in self._fused.items()},
            "notes": {place: list(notes) for place, notes in self._notes.items()},
            "seconds": self._seconds,
        }
        folder = resources.files(__name__)
        parts = {
            "style": (folder / "page.css").read_text("utf-8"),
            "script": "\n".join((folder / name).read_text("utf-8") for name in _SCRIPTS),
            "data": f'{_json(data)[:-1]},"rows":[{",".join(self._rows)}]}}',
        }
        template = (folder / "page.html").read_text("utf-8")
        return re.sub(r"\{\{(\w+)\}\}", lambda found: parts[found[1]], template)


def _json(value: Any) -> str:
    """With no `<` left, the user's text cannot end the element that it stands in."""
    return json.dumps(value, separators=(",", ":")).replace("<", "\\u003c")


def _shortest_name(file: str, files: list[str]) -> str:
    """With as many folders as tell it from the others."""
    parts, others = PurePath(file).parts, [PurePath(own).parts for own in files if own != file]
    sizes = range(1, len(parts))
    size = next((n for n in sizes if all(own[-n:] != parts[-n:] for own in others)), len(parts))
    return os.path.join("", *parts[-size:])
