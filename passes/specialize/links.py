"""Deals with instances and cells that hold their own kind: trees, lists, recursive generators.

Such a type would have no end. So the next attempt gives them all one site, and a type that only
names it (`contents.Link`). An access looks the contents up there.
"""

from __future__ import annotations

from typing import Any

from anfjit.ir.errors import CompileError
from anfjit.ir.source import Span
from anfjit.ir.types.abstract import Container, parts_of
from anfjit.ir.types.contents import Link, is_back_reference
from anfjit.ir.types.lattice import HoldsItself
from anfjit.passes.specialize.interpreter import Interpreter, link_key


def break_cycle(s: Interpreter, found: HoldsItself, span: Span | None) -> None:
    """Add links, or refuse if there is no instance or cell on the way round."""
    cycle = (
        part
        for part in parts_of(found.container)
        if isinstance(part, Container) and found.container.is_among(parts_of(part))
    )
    sites = {site for part in cycle if part.kind in ("instance", "cell") for site in part.sites}
    keys = [key for key, site in s.sites.items() if site in sites]
    keys += [found.container] * is_back_reference(found.container)
    # The site of a container from Python goes by its type.
    made: list[Any] = [(key.kind, key.label) if isinstance(key, Container) else key for key in keys]
    fresh = {link_key(key) for key in made} - s.links.keys()
    if not fresh:
        kind = found.container.kind
        raise CompileError(f"cannot compile a {kind} that holds its own kind, to any depth", span)
    s.links.update({key: Link(key) for key in fresh})
