"""Explains a function that CPython hosts: which lines it runs, and what became of the others."""

from __future__ import annotations

import ast
import types
from collections.abc import Iterator

from anfjit._fallback import Fallback
from anfjit._splitting import Host, RegionSite
from anfjit.ir.errors import CompileError
from anfjit.ir.source import Span
from anfjit.passes.parse.scopes import own_nodes
from anfjit.passes.parse.source import find_definition
from anfjit.passes.split.regions import side_exits
from anfjit.pipeline.dispatch.arbiter import detour
from anfjit.pipeline.inspect.explain import survey
from anfjit.pipeline.inspect.explanation import Explanation, Note


def explain_host(name: str, fallback: Fallback, cause: CompileError) -> Explanation:
    """Regions and helpers are typed by the values that reach them, so only a call shows all."""
    host, spans = fallback.host, [_start(fallback.source)]
    assert isinstance(host, Host)
    notes = [Note(cause.span or spans[0], "Python", cause.reason)]
    if not host.has_sites:
        notes += [x for x in _in_python(fallback.source, host) if x.place != notes[0].place]
        return Explanation(f"{name}: all of it runs in Python", spans, notes)
    for helper in (None, *fallback.parts.values()):
        owner, parts = (fallback, []) if helper is None else (helper.fallback, [helper])
        if isinstance(owner.host, Host):
            marked = {note.place for note in notes}
            notes += [x for x in _in_python(owner.source, owner.host) if x.place not in marked]
            notes += [note for site in owner.host.regions.values() for note in _of_site(site)]
            parts += [site.region for site in owner.host.regions.values()]
        for part in parts:
            start = _start(part.__wrapped__)
            for resource in part.recompile():
                places, found = survey(resource)
                spans += places
                notes += [Note(start, "compiled", f"for {resource.signature}"), *found]
    return Explanation(f"{name}: Python runs it, around compiled parts", spans, notes)


def _start(function: types.FunctionType) -> Span:
    code = function.__code__
    return Span(code.co_filename, code.co_firstlineno, function=code.co_name)


def _of_site(site: RegionSite) -> Iterator[Note]:
    region, start = site.region, _start(site.region.__wrapped__)
    if region.has_code:
        yield Note(start, "crosses", f"entering takes about {detour()} ns")
    elif region.refusal is not None:
        yield Note(region.refusal.span or start, "Python", region.refusal.reason)
    elif site.has_loop:
        yield Note(start, "compiled", "if it can be, for the values that reach it")


def _in_python(function: types.FunctionType, host: Host) -> Iterator[Note]:
    try:
        body = find_definition(function).body
    except CompileError:
        return
    offered: set[int] = set()
    for site in host.regions.values():
        if (site.has_loop and site.region.refusal is None) or site.region.has_code:
            tree = find_definition(site.region.__wrapped__)
            inside = {node.lineno for node in ast.walk(tree) if isinstance(node, ast.stmt)}
            offered |= inside - {node.lineno for node in side_exits(tree)}
    start = _start(function)
    for node in own_nodes(body if isinstance(body, list) else []):
        is_text = isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)
        if isinstance(node, ast.stmt) and node.lineno not in offered and not is_text:
            yield Note(Span(start.file, node.lineno, function=start.function), "Python")
