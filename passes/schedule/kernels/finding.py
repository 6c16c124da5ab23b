"""Finds the kernels of a module: the outermost statements that can be lifted."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable

from anfjit.ir.kernels import Kernel
from anfjit.ir.kernels.kernel import loops_in
from anfjit.ir.loops import ops
from anfjit.ir.loops import statements as st
from anfjit.ir.loops.node import Expr, leaves
from anfjit.passes.schedule.copying import is_check
from anfjit.passes.schedule.dependence import MissedOptimization, allocates
from anfjit.passes.schedule.kernels.lifting import Site, lift

MIN_ITERATIONS = 4096  # below this no schedule gains what it costs to find


def find_kernels(module: st.Module) -> None:
    module.has_kernels_pending = True
    for function in module.functions:
        if not (function.is_cold or function.is_crossing):
            _search(function.body, module.kernels)


def _search(body: st.Body, found: dict[Kernel, Site]) -> None:
    position, last_uses = 0, functools.cache(functools.partial(_last_uses, body))
    while position < len(body):
        statement = body[position]
        site = _run_at(body, position, last_uses) if allocates(statement) else None
        if isinstance(statement, st.For) and loops_in(statement.body):
            site = Site(body, [statement], [statement])
        if site is not None and _iterations(site.replaced) >= MIN_ITERATIONS:
            try:
                found[lift(site)] = site
                position += len(site.replaced)
                continue
            except MissedOptimization:
                pass
        if not is_check(statement) and not getattr(statement, "independent", False):
            for inner in statement.bodies:
                _search(inner, found)
        position += 1


def _iterations(body: st.Body) -> float:
    """At most, of the innermost loops."""
    total = 0.0
    for statement in body:
        inner = math.fsum(map(_iterations, statement.bodies))
        if isinstance(statement, st.For):
            inner = max(inner, 1) * max((statement.stop - statement.start).hi, 0)
        total += inner
    return total


def _mentions(statement: st.Statement) -> set[Expr]:
    return set(leaves(x for own in st.walk([statement]) for x in own.operands))


def _last_uses(body: st.Body) -> dict[Expr, int]:
    return {leaf: at for at, statement in enumerate(body) for leaf in _mentions(statement)}


def _run_at(body: st.Body, first: int, last_uses: Callable[[], dict[Expr, int]]) -> Site | None:
    """The nests from the allocation of a temporary to its last use.

    Checks between them, and allocations that last, go ahead. So the nests that they pass must
    have written only to new memory.
    """
    stop = first
    while stop < len(body) and (
        allocates(body[stop]) or is_check(body[stop]) or _is_array_nest(body[stop])
    ):
        stop += 1
    if sum(map(_is_array_nest, body[first:stop])) < 2:
        return None
    owners = (s.defines for s in body[first:stop] if allocates(s) and s.defines is not None)
    uses: dict[Expr | None, int] = {
        owner: last_uses()[owner] for owner in owners if owner in last_uses()
    }
    temporaries = {owner for owner, last in uses.items() if last < stop}
    if body[first].defines not in temporaries:
        return None
    end = position = first
    while position <= end:
        if body[position].defines in temporaries:
            end = max(end, uses[body[position].defines])
        position += 1
    site, is_visible = Site(body, body[first : end + 1], []), False
    for statement in site.replaced:
        if isinstance(statement, st.For):
            stores = (s for s in st.walk(statement.body) if isinstance(s, st.Store))
            is_visible |= any(ops.base_and_offset(s.address)[0] not in uses for s in stores)
        elif statement.defines not in temporaries and temporaries.isdisjoint(_mentions(statement)):
            if is_visible:
                return None
            site.before.append(statement)
            continue
        site.fallback.append(statement)
    return site


def _is_array_nest(statement: st.Statement) -> bool:
    return isinstance(statement, st.For) and statement.independent and not statement.reductions
