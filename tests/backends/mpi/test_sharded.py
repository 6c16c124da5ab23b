"""The `sharded` pipeline: real jobs, whose programs are in `sharded_jobs.py`, and its graphs."""

from pathlib import Path

import numpy as np
import pytest

import anfjit
from anfjit import nn, optim
from anfjit.ir import prim
from anfjit.ir.abi import collectives
from anfjit.ir.graph import all_nodes
from anfjit.passes.distributed import data_parallel
from anfjit.pipeline import Pipeline
from support.ranks import assert_succeeds, launch

JOBS = Path(__file__).with_name("sharded_jobs.py")
NUMERICAL = [
    "clipped_adam_in_a_loop",
    "accumulated_gradients_with_a_penalty",
    "tied_recurrent_frozen_and_transposed_weights",
    "ranks_that_take_other_paths",
    "weights_that_have_to_stay_whole",
]
BETWEEN_STEPS = [
    "one_rank_reads_and_all_change_the_weights",
    "mistakes_are_errors_and_training_goes_on",
    "two_nets_that_read_each_other",
    "a_signal_waits_for_the_step_and_a_sleeping_rank_is_read",
    "the_shards_of_dead_nets_are_freed",
]


def assert_jobs_pass(jobs, ranks, cwd):
    assert_succeeds(result := launch(JOBS, *jobs, ranks=ranks, cwd=cwd))
    assert result.stdout.count("passed") == len(jobs) * (ranks or 1)


@pytest.mark.slow
def test_two_ranks_reach_the_weights_of_one_process_in_machine_code(tmp_path):
    assert_jobs_pass([*NUMERICAL, BETWEEN_STEPS[0], "a_last_batch_of_one_row"], 2, tmp_path)


@pytest.mark.slow
def test_three_ranks_reach_the_weights_of_one_process_on_vm(tmp_path):
    assert_jobs_pass([f"{job}:vm" for job in NUMERICAL], 3, tmp_path)


def test_weights_are_whole_to_whoever_asks_and_mistakes_are_errors(tmp_path):
    assert_jobs_pass([f"{job}:vm" for job in BETWEEN_STEPS], 2, tmp_path)


@pytest.mark.slow
def test_a_rank_that_dies_leaves_a_checkpoint_that_any_number_of_ranks_resume(tmp_path):
    result = launch(JOBS, "save_and_die", ranks=2, cwd=tmp_path)
    assert result.returncode != 0 and "Killed" in result.stdout + result.stderr
    for ranks in (None, 3):
        assert_jobs_pass(["resume"], ranks, tmp_path)


@pytest.fixture
def graph_of(monkeypatch):
    """What the last of three ranks compiles."""

    class Job(collectives.Job):
        rank, size = 2, 3

    monkeypatch.setattr(collectives, "current_job", Job)
    monkeypatch.setattr(data_parallel, "BUCKET_BYTES", 2000)

    def graph_of(step, *arguments, **options):
        pipeline = Pipeline.load("sharded").until("sharded")
        return anfjit.jit(step, pipeline, **options).compile(*arguments).graph

    return graph_of


@pytest.mark.parametrize("dynamic", [False, True])
def test_only_a_few_layers_are_whole_at_any_time(graph_of, dynamic):
    net = nn.Sequential(*(x for _ in range(10) for x in (nn.Dense(40, 40), np.tanh)))
    optimizer = optim.Adam(net.parameters())

    def step(x):
        optimizer.step(anfjit.grad(lambda: net(x).sum(), None, net.parameters())())

    order = graph_of(step, np.ones((50, 40), np.float32), dynamic=dynamic).order
    last_use = {}
    for place, node in enumerate(order):
        for operand in node.operands:
            while getattr(operand, "traits", prim.add).is_view:
                operand = operand.inputs[1]
            last_use[operand] = place
    lives = [
        range(place, last_use[node])
        for place, node in enumerate(order)
        if getattr(node.type, "size", None) == 1600 and not node.traits.is_view
    ]
    assert max(sum(place in life for life in lives) for place in range(len(order))) <= 3
    stored = [x.inputs[1] for x in order if x.callee is prim.assign]
    assert {x.type.size for x in stored if hasattr(x, "value")} == {12, 532}
    biases = [x for x in order if x.callee is prim.scatter_means and len(x.operands) > 2]
    assert [len(x.type.items) for x in biases] == [10]


def test_a_step_that_cannot_shard_says_why(graph_of):
    collectives.current_job.rank = 0
    net = nn.Dense(3, 2)
    gradient = anfjit.grad(lambda x: net(x).sum(), None, net.parameters())
    with pytest.warns(anfjit.FallbackWarning, match="weight.* stays whole .* does not change it"):
        top = graph_of(lambda x: gradient(x), np.ones(3))
    assert sum(node.callee is prim.all_reduce for node in all_nodes(top)) == 2
