"""Miscompilations planted on purpose, to show that the program generator finds such faults."""

import contextlib
import dataclasses
import types
from unittest import mock

from anfjit.backends.native import vectors
from anfjit.ir.loops import ops
from anfjit.ir.loops.types import I64
from anfjit.passes.analysis import crossing, effects
from anfjit.passes.autodiff import reverse
from anfjit.passes.fusion import fuse
from anfjit.passes.lower import array_values
from anfjit.passes.lower.boundary import attributes, committing, fetching, journal
from anfjit.passes.lower.kernels import movement, reductions, views
from anfjit.passes.optimize import cse, licm
from anfjit.passes.schedule import dependence, parallel_regions, split_ranges
from anfjit.passes.schedule.kernels import nests, split_tiling, wavefronts
from anfjit.passes.split import variables

FAULTS = {}


def fault(owner, name):
    """The decorated function replaces `owner.name`, and gets the original as its first argument."""
    original = getattr(owner, name)  # so that a stale name fails on import, in the quick tests too

    def register(wrong):
        @contextlib.contextmanager
        def plant():
            with mock.patch.object(owner, name, lambda *args: wrong(original, *args)):
                yield

        FAULTS[wrong.__name__] = plant
        return wrong

    return register


@fault(fuse._Planner, "_can_wait")
def fusion_passes_a_write(original, *args):
    return True


@fault(cse._Eliminator, "_count")
def cse_ignores_writes(original, *args):
    pass


@fault(licm, "_hoist")
def licm_ignores_writes(original, loop, known, *rest):
    blind = mock.MagicMock(aliases=known.aliases)
    blind.__getitem__.side_effect = lambda node: effects.Effect() if node is loop else known[node]
    return original(loop, blind, *rest)


@fault(effects, "_order")
def a_write_overtakes_a_read(original, graph, known, visible):
    original(graph, known, visible)
    for node in graph.order:
        node.after = tuple(other for other in node.after if not known[other].is_removable)


@fault(movement, "write_hazard")
def overlap_is_never_tested(original, *args):
    return ops.FALSE


@fault(array_values.Memory, "byte_range")
def overlap_test_forgets_negative_strides(original, memory):
    strides = [ops.maximum(stride, 0) for stride in memory.strides]
    return original(dataclasses.replace(memory, strides=strides))


@fault(vectors._VectorLoop, "__init__")
def masked_lanes_join_a_reduction(original, writer, *args):
    def unmasked_set(self, variable, value):
        mask, self.values.mask = self.values.mask, None
        type(self)._set(self, variable, value)
        self.values.mask = mask

    original(writer, *args)
    writer.masks = True  # on any processor
    writer._set = types.MethodType(unmasked_set, writer)


@fault(views, "checked_index")
def an_index_is_clamped_not_checked(original, c, index, extent, error):
    return original(c, ops.maximum(ops.minimum(index, extent - 1), -extent), extent, error)


@fault(split_ranges, "_cuts")
def a_range_is_cut_one_too_late(original, loop):
    return {test: cut + 1 for test, cut in original(loop).items()}


@fault(reductions._Reducing, "run")
def chunks_leave_out_a_remainder(original, stage, b, tile):
    rows = tile.rows._replace(count=tile.rows.count - ops.convert(tile.chunk > 0, I64))
    original(stage, b, tile._replace(rows=rows))


@fault(dependence.Dependence, "independence")
def passes_are_always_independent(original, found):
    return ops.TRUE


@fault(dependence.Dependence, "separation")
def arguments_never_overlap(original, found):
    return ops.TRUE, original(found)[1]


@fault(parallel_regions, "leaving_term")
def threads_lose_a_sum(original, body, total, buffer, position):
    *work, store = original(body, total, buffer, position)
    store.value = ops.convert(total.neutral, store.value.type)
    return [*work, store]


@fault(nests, "check_tiles")
def any_nest_may_be_tiled(original, nest, tiled):
    with mock.patch.object(nests, "never_backward", lambda gap: True):
        return original(nest, tiled)


@fault(wavefronts.Rows, "least_skew")
def a_wavefront_is_skewed_too_little(original, rows):
    return max(original(rows) - 1, 0)


@fault(split_tiling.Stages, "_shift")
def time_steps_do_not_trail_each_other(original, plan):
    original(plan)
    plan.lag = 0


@fault(dependence.Dependence, "lockstep")
def any_loop_may_run_in_lockstep(original, found):
    return ops.TRUE


@fault(reverse.Reverse, "_addend")
def an_assignment_keeps_the_old_cotangent(original, mode, assignment):
    return original(mode, assignment) or assignment.operands[1]


@fault(reverse.Reverse, "_kept")
def the_tape_holds_what_was_overwritten(original, mode, value, node):
    return value


@fault(committing, "_remove_keys")
def a_removed_key_stays_in_python(original, *args):
    pass


@fault(crossing.Crossing, "__init__")
def an_object_reached_twice_gets_two_proxies(original, found, *args):
    original(found, *args)
    for use in found.uses:
        use.is_unique = use.is_linked or use.is_written


@fault(fetching, "note_touched")
def a_commit_misses_the_last_item(original, items, first, stop):
    original(items, first, stop - 1)


@fault(attributes, "require_no_own")
def an_instance_never_hides_its_class(original, *args):
    pass


@fault(journal, "restore")
def a_redone_call_stores_twice(original, *args):
    pass


@fault(variables.Variables, "_survey")
def a_region_that_raises_drops_its_variables(original, found, body, bound, on_error):
    original(found, body, bound, frozenset())
