"""Applies the kernels' schedules, and puts the results back into the loop IR."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from anfjit.ir.kernels import Fuse, Jam, Kernel, Reorder, Tile, TimeTile, Transpose, Wavefront
from anfjit.ir.kernels.kernel import element_of, elements_in, loops_in
from anfjit.ir.loops import ops
from anfjit.ir.loops import statements as st
from anfjit.ir.loops.builder import Builder
from anfjit.ir.loops.node import leaves
from anfjit.passes.schedule.accumulators import accumulators
from anfjit.passes.schedule.copying import Copier
from anfjit.passes.schedule.dependence import MissedOptimization
from anfjit.passes.schedule.kernels import nests, split_tiling, transposing, wavefronts
from anfjit.passes.schedule.kernels.distances import IllegalSchedule, dependences, references
from anfjit.passes.schedule.kernels.lifting import Site
from anfjit.passes.schedule.ranges import Ranges
from anfjit.passes.schedule.versions import check_shape

_STEPS: dict[type, Callable[[Kernel, Any], None]] = {
    Reorder: nests.reorder,
    Tile: nests.tile,
    Jam: nests.jam,
    Transpose: transposing.transpose,
    Wavefront: wavefronts.wavefront,
    Fuse: split_tiling.fuse,
    TimeTile: split_tiling.time_tile,
}
_SHORT = 64  # iterations


def apply_schedule(kernel: Kernel) -> Kernel:
    """A copy with the steps applied, each checked against the dependences that it meets."""
    copy = replace(kernel, body=Copier().copy(kernel.body), schedule=[])
    copy.temporaries = dict(kernel.temporaries)
    for step in kernel.schedule:
        try:
            if type(step) not in _STEPS:
                raise IllegalSchedule("it is not a step of a schedule")
            _STEPS[type(step)](copy, step)
        except IllegalSchedule as error:
            where = f" at {kernel.span}" if kernel.span else ""
            raise IllegalSchedule(f"cannot apply {step} to the kernel{where}: {error}") from None
    return copy


def lower_kernels(module: st.Module) -> None:
    """A kernel with no schedule leaves the statements that it came from as they are."""
    module.has_kernels_pending = False
    for kernel, site in module.kernels.items():
        if kernel.schedule:
            first = site.home.index(site.replaced[0])
            site.home[first : first + len(site.replaced)] = _in_place(apply_schedule(kernel), site)


def _in_place(kernel: Kernel, site: Site) -> st.Body:
    for loop in loops_in(kernel.body):
        if loop.is_user_loop:
            _mark(loop)
    _add_polls(kernel.body, site.poll)
    for statement in st.walk(kernel.body):
        if (element := element_of(statement)) is not None:
            statement.address = element.value.address(element.args)  # type: ignore[attr-defined]
    b, test = Builder.scratch(), site.test
    for owner, size in kernel.temporaries.items():
        if owner not in site.allocations:  # the schedule's own, which the fallback does without
            b.emit(st.Call(owner, "anfjit_buffer", [size, ops.ZERO], span=kernel.span))
            test &= owner.ne(ops.NO_REF)
    with b.nested() as quick, b.block():
        for owner, (call, check) in site.allocations.items():
            copier = Copier()
            copier.expr.done[call.result] = owner  # type: ignore[index]
            b.emit(replace(call, result=owner, arguments=[kernel.temporaries[owner], ops.ZERO]))
            b.bodies[-1] += copier.copy(check)
        b.bodies[-1] += [*Copier().copy(site.notes), *kernel.body, *site.after]
    for loop in loops_in(site.fallback):
        loop.is_fallback, loop.is_user_loop = True, False
    b.branch(~test, site.fallback, quick, rare=True)
    return [*site.before, *b.function.body]


def _mark(loop: st.For) -> None:
    """For the passes that hand out threads and lanes. They look again at a serial inner loop."""
    found = references(loop.body, [loop.index], [loop.index])
    in_memory = [own for own in found if not isinstance(own.memory, st.Variable)]
    try:
        check_shape(loop)
        accumulators(loop)
        loop.is_dependence_free = next(dependences(in_memory, Ranges(loop)), None) is None
    except MissedOptimization:
        loop.is_prange = False
    is_innermost = not loops_in(loop.body)
    loop.is_user_loop = is_innermost and not loop.is_dependence_free


def is_bounded(loop: st.For) -> bool:
    """Whether it is short, or a pass over an array, and so ends soon enough by itself."""
    subscripts = (x for element in elements_in(loop.body) for x in element.args)
    return (loop.stop - loop.start).hi <= _SHORT or loop.index in leaves(subscripts)


def _add_polls(body: st.Body, poll: st.Body) -> None:
    for statement in body:
        if not getattr(statement, "independent", False) and not getattr(statement, "lanes", 0):
            for inner in statement.bodies:
                _add_polls(inner, poll)
            if isinstance(statement, st.For) and (statement.stop - statement.start).hi > 2:
                if loops_in(statement.body) or not is_bounded(statement):
                    statement.body += Copier().copy(poll)
