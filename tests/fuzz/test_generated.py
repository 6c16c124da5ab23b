"""The short run of the program generators, and the proof that they catch miscompilations."""

import os
import platform
import subprocess
import sys
from pathlib import Path

import pytest

from fuzz.differential import Difference
from fuzz.kinds import KINDS
from fuzz.planted import FAULTS
from support.devices import device
from support.sampling import slow_unless

COUNTS = {"arrays": 18, "nests": 10, "kernels": 12, "gradients": 3, "objects": 12, "device": 4}
# After a change to a generator, `python tests/fuzz/run.py --kind KIND --planted FAULT` finds new
# seeds. With ANFJIT_NUM_THREADS=1 it finds those that need no race.
CATCHING_SEEDS = {
    "arrays": {
        "fusion_passes_a_write": 1277,
        "cse_ignores_writes": 581,
        "licm_ignores_writes": 447,
        "a_write_overtakes_a_read": 7,
        "overlap_is_never_tested": 4,
        "overlap_test_forgets_negative_strides": 8,
        "masked_lanes_join_a_reduction": 44,
        "an_index_is_clamped_not_checked": 23,
        "a_range_is_cut_one_too_late": 17,
        "chunks_leave_out_a_remainder": 25,
    },
    "nests": {
        "passes_are_always_independent": 12,
        "arguments_never_overlap": 57,
        "threads_lose_a_sum": 10,
    },
    "kernels": {
        "any_nest_may_be_tiled": 187,
        "a_wavefront_is_skewed_too_little": 5,
        "time_steps_do_not_trail_each_other": 30,
        "any_loop_may_run_in_lockstep": 116,
    },
    "gradients": {
        "an_assignment_keeps_the_old_cotangent": 0,
        "the_tape_holds_what_was_overwritten": 0,
    },
    "objects": {
        "a_removed_key_stays_in_python": 64,
        "a_commit_misses_the_last_item": 5,
        "a_redone_call_stores_twice": 39,
        "a_region_that_raises_drops_its_variables": 16,
        "an_object_reached_twice_gets_two_proxies": 708,
        "an_instance_never_hides_its_class": 643,
    },
}


@pytest.mark.parametrize(
    ("kind", "seed"),
    [
        pytest.param(kind, seed, marks=slow_unless(seed < count // 6))
        for kind, count in COUNTS.items()
        for seed in range(count)
    ],
)
def test_a_generated_program_matches_cpython(kind, seed, tmp_path, request):
    if kind == "device":
        request.getfixturevalue(device.__name__)
    compared = KINDS[kind].check_seed(seed, tmp_path)
    assert compared["returned"] or kind != "gradients"  # it leaves out errors and kinks


@pytest.mark.parametrize("fault", FAULTS)
@pytest.mark.slow
def test_a_planted_miscompilation_is_caught(fault, tmp_path):
    [(kind, seed)] = [(KINDS[k], own[fault]) for k, own in CATCHING_SEEDS.items() if fault in own]
    program = kind.program_for(seed, tmp_path)
    kind.check(program, tmp_path, ["native"])
    with FAULTS[fault](), pytest.raises(Difference) as caught:
        kind.check(program, tmp_path, ["native"])
    assert "PipelineError" not in str(caught.value)  # a wrong answer, and not a broken compiler


@pytest.mark.slow
def test_generated_programs_match_on_the_oldest_processor():
    cpu = "x86-64" if platform.machine() == "x86_64" else "generic"
    script = Path(__file__).with_name("run.py")
    command = [sys.executable, script, "--start=40", "--count=8", "--jobs=1"]
    run = subprocess.run(
        command, env={**os.environ, "ANFJIT_CPU": cpu}, capture_output=True, text=True
    )
    assert run.stdout.startswith("8 programs, 0 failed"), run.stdout + run.stderr
