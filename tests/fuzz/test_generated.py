"""The short run of the program generator, and the proof that it catches miscompilations."""

import os
import platform
import subprocess
import sys
from pathlib import Path

import pytest

from fuzz.differential import Difference, check, check_seed, program_for
from fuzz.planted import FAULTS

# After a change to the generator, `python tests/fuzz/run.py --planted` finds new seeds.
CATCHING_SEEDS = {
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
}


@pytest.mark.parametrize("seed", range(30))
def test_a_generated_program_matches_cpython(seed, tmp_path):
    check_seed(seed, tmp_path)


@pytest.mark.parametrize("fault", FAULTS)
def test_a_planted_miscompilation_is_caught(fault, tmp_path):
    program = program_for(CATCHING_SEEDS[fault], tmp_path)
    check(program, tmp_path, ["native"])
    with FAULTS[fault](), pytest.raises(Difference) as caught:
        check(program, tmp_path, ["native"])
    assert "PipelineError" not in str(caught.value)  # a wrong answer, and not a broken compiler


def test_generated_programs_match_on_the_oldest_processor():
    cpu = "x86-64" if platform.machine() == "x86_64" else "generic"
    script = Path(__file__).with_name("run.py")
    command = [sys.executable, script, "--start=40", "--count=8", "--jobs=1"]
    run = subprocess.run(
        command, env={**os.environ, "ANFJIT_CPU": cpu}, capture_output=True, text=True
    )
    assert run.stdout.startswith("8 programs, 0 failed"), run.stdout + run.stderr
