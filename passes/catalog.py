"""The passes that a pipeline file may name."""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeVar

from anfjit.ir import prim
from anfjit.ir.graph import FuncGraph, all_nodes
from anfjit.ir.loops.statements import Module
from anfjit.passes.analysis.alias import annotate_aliases
from anfjit.passes.fusion.fuse import fuse, fuse_for_device
from anfjit.passes.optimize.constant_fold import constant_fold
from anfjit.passes.optimize.cse import cse
from anfjit.passes.optimize.dce import dce
from anfjit.passes.optimize.inline import inline
from anfjit.passes.optimize.licm import licm
from anfjit.passes.optimize.schedule import schedule
from anfjit.passes.optimize.simplify import simplify
from anfjit.passes.schedule.kernels.choosing import schedule_kernels
from anfjit.passes.schedule.kernels.finding import find_kernels
from anfjit.passes.schedule.parallel_regions import thread_loops
from anfjit.passes.schedule.parallelize import parallelize
from anfjit.passes.schedule.prune import prune
from anfjit.passes.schedule.split_ranges import split_ranges
from anfjit.passes.schedule.stages import split_stages
from anfjit.passes.schedule.vectorize import vectorize
from anfjit.passes.schedule.vectorize_nests import widen_loops
from anfjit.passes.schedule.versions import version_loops

T = TypeVar("T")


def invalidating_fusion(run: Callable[[FuncGraph], T]) -> Callable[[FuncGraph], T]:
    """Placements hold only for the graph that `fuse` saw, so any later rewrite drops them."""

    def apply(top: FuncGraph) -> T:
        for node in all_nodes(top):
            node.placement = None
        return run(top)

    return apply


# Few programs need the next two, so they are imported only for those.
def autodiff(top: FuncGraph) -> None:
    if any(node.callee is prim.differentiate for node in all_nodes(top)):
        from anfjit.passes.autodiff import expand_derivatives

        expand_derivatives(top)


def batch(top: FuncGraph) -> None:
    if any(node.callee is prim.mapped for node in all_nodes(top)):
        from anfjit.passes.optimize.batch import batch_products

        batch_products(top)


_REWRITES = (autodiff, inline, constant_fold, simplify, cse, licm, batch, dce, schedule)
GRAPH_PASSES: dict[str, Callable[[FuncGraph], None]] = {
    **{run.__name__: invalidating_fusion(run) for run in _REWRITES},
    "alias": annotate_aliases,
    "fuse": fuse,
    "fuse_for_device": fuse_for_device,
}
KERNEL_PASSES: dict[str, Callable[[Module], None]] = {
    run.__name__: run for run in (find_kernels, schedule_kernels)
}
LOOP_PASSES: dict[str, Callable[[Module], None]] = {
    run.__name__: run
    for run in (
        version_loops,
        thread_loops,
        widen_loops,
        split_stages,
        split_ranges,
        prune,
        parallelize,
        vectorize,
    )
}

PASS_NAMES = (*GRAPH_PASSES, *KERNEL_PASSES, *LOOP_PASSES)

DEFAULT_PASSES = (
    "autodiff",
    "inline",
    "constant_fold",
    "cse",
    "simplify",
    "licm",
    "batch",
    "dce",
    "schedule",
)
DEFAULT_LOWERING = ("fuse", *KERNEL_PASSES, *LOOP_PASSES)
DEVICE_LOWERING = ("fuse_for_device", *LOOP_PASSES)
