"""Explains a function that CPython hosts: which lines it runs, and what became of the others."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from anfjit._jit import Jitted
from anfjit._splitting import Host, RegionSite
from anfjit.ir.errors import CompileError
from anfjit.ir.source import Span
from anfjit.passes.parse.scopes import own_nodes
from anfjit.passes.parse.source import find_definition
from anfjit.passes.split.regions import side_exits
from anfjit.pipeline.dispatch.arbiter import detour
from anfjit.pipeline.explain import survey
from anfjit.pipeline.explanation import Explanation, Note


def explain_host(jitted: Jitted, cause: CompileError) -> Explanation:
    """Regions and helpers are typed by the values that reach them, so only a call shows all."""
    host, spans = jitted._host, [_start(jitted)]
    assert host is not None
    notes = [Note(cause.span or spans[0], "Python", cause.reason)]
    if not host.has_sites:
        notes += [x for x in _in_python(jitted, host) if x.place != notes[0].place]
        return Explanation(f"{jitted.__qualname__}: all of it runs in Python", spans, notes)
    for owner in (jitted, *jitted._parts.values()):
        parts = [owner] * (owner is not jitted)
        if owner._host is not None:
            marked = {note.place for note in notes}
            notes += [x for x in _in_python(owner, owner._host) if x.place not in marked]
            notes += [note for site in owner._host.regions.values() for note in _of_site(site)]
            parts += [site.region for site in owner._host.regions.values()]
        for part in parts:
            for signature in {key.signature for key in part._executor.phases}:
                resource = part._executor.compile(part._source, signature, part._pipeline)
                places, found = survey(resource)
                spans += places
                notes += [Note(_start(part), "compiled", f"for {resource.signature}"), *found]
    return Explanation(
        f"{jitted.__qualname__}: Python runs it, around compiled parts", spans, notes
    )


def _start(jitted: Jitted) -> Span:
    code = jitted._source.__code__
    return Span(code.co_filename, code.co_firstlineno, function=code.co_name)


def _of_site(site: RegionSite) -> Iterator[Note]:
    region, start = site.region, _start(site.region)
    if region._executor.phases:
        yield Note(start, "crosses", f"entering takes about {detour()} ns")
    elif region.refusal is not None:
        yield Note(region.refusal.span or start, "Python", region.refusal.reason)
    elif site.has_loop:
        yield Note(start, "compiled", "if it can be, for the values that reach it")


def _in_python(jitted: Jitted, host: Host) -> Iterator[Note]:
    try:
        body = find_definition(jitted._source).body
    except CompileError:
        return
    offered: set[int] = set()
    for site in host.regions.values():
        if (site.has_loop and site.region.refusal is None) or site.region._executor.phases:
            tree = find_definition(site.region._source)
            inside = {node.lineno for node in ast.walk(tree) if isinstance(node, ast.stmt)}
            offered |= inside - {node.lineno for node in side_exits(tree)}
    start = _start(jitted)
    for node in own_nodes(body if isinstance(body, list) else []):
        is_text = isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)
        if isinstance(node, ast.stmt) and node.lineno not in offered and not is_text:
            yield Note(Span(start.file, node.lineno, function=start.function), "Python")
