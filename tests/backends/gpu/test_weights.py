"""Weights stay on the device between calls, and whoever looks finds the present numbers."""

import copy
import gc
import pickle

import numpy as np
import pytest

import anfjit
from anfjit import nn, optim
from support.devices import PIPELINE, counting

pytestmark = pytest.mark.usefixtures("device")


class Counter(anfjit.Cell):
    def __init__(self):
        self.counts = anfjit.Parameter(np.zeros(99))

    def construct(self):
        self.counts += 1


def total(cell):
    return cell.counts.sum()


TOTALS = {pipeline: anfjit.jit(total, pipeline) for pipeline in ("vm", "native")}
READERS = {
    "value": lambda cell: cell.counts.value[0],
    "numpy": lambda cell: np.max(cell.counts),
    "pickle": lambda cell: pickle.loads(pickle.dumps(cell.counts)).value[0],
    "deepcopy": lambda cell: copy.deepcopy(cell).counts.value[0],
    "vm": lambda cell: TOTALS["vm"](cell) / 99,
    "native": lambda cell: TOTALS["native"](cell) / 99,
}


@pytest.fixture(scope="module")
def step():
    return anfjit.jit(lambda cell: cell(), PIPELINE, strict=True)


def test_every_reader_finds_the_present_numbers(step):
    cell, count = Counter(), 0
    for name, read in [*READERS.items()] * 4:  # later calls have dispatch tables
        step(cell)
        with counting() as counts:
            step(cell)
        count += 2
        assert counts == {"launches": 1} and read(cell) == count, name


def test_changes_on_the_host_reach_the_device(step):
    cell = Counter()
    step(cell)
    cell.counts.value[0] = 10
    step(cell)
    assert list(cell.counts[:2]) == [11, 2]
    step(cell)
    cell.counts.value = np.full(99, 50.0)
    step(cell)
    assert cell.counts[0] == 51

    @anfjit.jit
    def doubles(cell):
        cell.counts.value = cell.counts * 2

    for expected in (104, 210, 422):
        step(cell)
        doubles(cell)
    assert cell.counts[0] == expected


@pytest.mark.parametrize("hold", [lambda x: x, lambda x: x[3:], memoryview])
def test_an_array_that_is_held_elsewhere_is_kept_up_to_date(step, hold):
    cell = Counter()
    held = hold(cell.counts.value)
    for count in (1, 2):
        step(cell)
        assert held[0] == count


def interrupt_once(monkeypatch, owner, name, error=KeyboardInterrupt):
    def interrupted(*_):
        monkeypatch.undo()
        raise error

    monkeypatch.setattr(owner, name, interrupted)
    return pytest.raises(error)


@pytest.mark.parametrize("error", [KeyboardInterrupt, MemoryError])
def test_an_error_while_a_weight_comes_back_loses_nothing(step, device, monkeypatch, error):
    cell = Counter()
    step(cell)
    with interrupt_once(monkeypatch, device.driver, "download", error):
        cell.counts.value.sum()
    assert (cell.counts.value == 1).all()


def test_ctrl_c_at_the_end_of_a_call_leaves_no_weight_out_of_date(step, device, monkeypatch):
    cell = Counter()
    with interrupt_once(monkeypatch, device, "holds"):
        step(cell)
    assert (cell.counts.value == 1).all()


def test_a_weight_that_is_gone_frees_its_memory(device):
    cell, step = Counter(), anfjit.jit(lambda cell: cell(), PIPELINE, strict=True)
    step(cell)
    [mirror] = device.mirrors.within(*np.lib.array_utils.byte_bounds(cell.counts._residence.array))
    del cell, step
    gc.collect()
    device.mirrors.pool.give_back(device.mirrors.take(1))
    assert mirror not in device.mirrors.all


@pytest.mark.slow
def test_training_matches_the_interpreter_and_moves_only_its_batches():
    x = np.random.default_rng(0).normal(size=(40, 30)).astype(np.float32)
    labels, found = np.arange(40) % 20, []
    for pipeline in ("vm", PIPELINE):
        nn.seed(0)
        net = nn.Sequential(nn.Dense(30, 24), nn.relu, nn.Dense(24, 20))
        optimizer = optim.Adam(net.parameters(), 0.01)

        @anfjit.jit(pipeline=pipeline, strict=True)
        def train(x, labels):
            loss, gradients = anfjit.value_and_grad(
                lambda: nn.cross_entropy(net(x), labels), None, weights=net.parameters()
            )()
            optimizer.step(gradients)
            return loss

        losses = [train(x, labels)]
        with counting() as counts:
            losses += [train(x, labels) for _ in range(4)]
        found.append([losses, *(weight.value for weight in net.parameters())])
    for expected, actual in zip(*found):
        np.testing.assert_allclose(actual, expected, atol=1e-4)
    assert counts["uploads"] <= 4 * 2 and counts["launches"] > 4 * 10
