import copy
import os
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy

import anfjit
from anfjit import checkpoint, nn, optim
from anfjit.ir.errors import FormatError
from anfjit.ir.types.models import weights_of

X = np.random.default_rng(0).normal(size=(8, 3)).astype(np.float32)


def make(seed, width=4, order=slice(None)):
    nn.seed(seed)
    net = nn.Sequential(nn.Dense(3, width), nn.BatchNorm(width), nn.Dropout(0.3))
    return net, optim.AdamW(net.parameters()[order], optim.CosineDecay(0.1, 10, warmup=2))


def state(*cells):
    return {name: own.value.tobytes() for name, own in weights_of(cells).items()}


def train(net, optimizer, steps):
    for _ in range(steps):
        optimizer.step(anfjit.grad(lambda: np.mean(net(X) ** 3), None, optimizer.weights)())


@pytest.mark.parametrize("pipeline", ["vm", "native"])
def test_a_resumed_run_continues_bit_for_bit(tmp_path, pipeline):
    compiled, path = anfjit.jit(train, pipeline, strict=True), tmp_path / "größe 1.safetensors"
    first, resumed = make(0), make(1)
    compiled(*first, 3)
    checkpoint.save(path, *first)
    compiled(*first, 4)
    assert state(*first) != state(*resumed)
    checkpoint.load(path, *resumed)
    compiled(*resumed, 4)
    assert state(*first) == state(*resumed)


def test_version_1_opens_whole_whatever_the_order_of_the_optimisers_weights():
    path = Path(__file__).with_name("version_1.safetensors")
    stored, (net, optimizer) = (
        safetensors.numpy.load_file(path),
        make(5, order=slice(None, None, -1)),
    )
    checkpoint.load(path, net, optimizer)
    assert optimizer.steps.value == 3
    assert np.array_equal(net[1].running_var, stored["layers.1.running_var"])
    assert np.array_equal(optimizer.means[0], stored["optimizer.means.layers.1.bias"])
    assert sorted(state(net, optimizer).values()) == sorted(x.tobytes() for x in stored.values())


def test_a_model_loads_without_its_optimiser_and_from_any_safetensors_file(tmp_path):
    net, optimizer = make(0)
    net[0].weight.value = np.asfortranarray(net[0].weight)
    checkpoint.save(tmp_path / "both", net, optimizer)
    arrays = {name: np.ascontiguousarray(own.value) for name, own in weights_of(net).items()}
    safetensors.numpy.save_file(arrays, tmp_path / "plain")
    for name in ("both", "plain"):
        checkpoint.load(tmp_path / name, other := make(1)[0])
        assert state(other) == state(net)


def renamed(net):
    net[0].offset = vars(net[0]).pop("bias")


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (renamed, r"'layers.0.offset' is not in the file\n  'layers.0.bias' is in the file, but"),
        (lambda net: net.layers.__setitem__(1, nn.BatchNorm(5)), r"float32\[4\] .* float32\[5\]"),
        (lambda net: net.layers.__setitem__(1, nn.BatchNorm(4, dtype=float)), r"float64\[4\] here"),
        (lambda net: net[2].state.value.setflags(write=False), "'layers.2.state' is read-only"),
    ],
)
def test_what_does_not_fit_is_reported_before_anything_changes(tmp_path, change, words):
    checkpoint.save(tmp_path / "c", make(0)[0])
    change(net := make(1)[0])
    before = state(net)
    with pytest.raises(ValueError, match=words):
        checkpoint.load(tmp_path / "c", net)
    assert state(net) == before


def test_an_optimiser_needs_its_state_and_its_own_model(tmp_path):
    net, optimizer = make(0)
    checkpoint.save(tmp_path / "c", net)
    with pytest.raises(ValueError, match="'optimizer.means.layers.0.weight' is not in the file"):
        checkpoint.load(tmp_path / "c", net, optimizer)
    with pytest.raises(ValueError, match="not the model's"):
        checkpoint.save(tmp_path / "c", copy.deepcopy(net), optimizer)


def test_damaged_and_newer_files_are_refused(tmp_path):
    net, path = make(0)[0], tmp_path / "c"
    checkpoint.save(path, net)
    whole = path.read_bytes()
    for data in (b"", whole[:20], whole[:-1], whole + b"\n", b"\xff" * 64):
        path.write_bytes(data)
        with pytest.raises(FormatError, match="as safetensors"):
            checkpoint.load(path, net)
    safetensors.numpy.save_file({"w": np.ones(1)}, path, {"anfjit.checkpoint": "2"})
    with pytest.raises(FormatError, match="version '2'"):
        checkpoint.load(path, net)
    with pytest.raises(FileNotFoundError, match="absent"):
        checkpoint.load(tmp_path / "absent", net)


def test_a_save_that_fails_leaves_the_old_file(tmp_path, monkeypatch):
    def disk_is_full(_):
        raise OSError(28, "No space left on device")

    checkpoint.save(path := tmp_path / "c", make(0)[0])
    before = path.read_bytes()
    monkeypatch.setattr(os, "fsync", disk_is_full)
    with pytest.raises(OSError, match="No space"):
        checkpoint.save(path, make(1)[0])
    assert path.read_bytes() == before and list(tmp_path.iterdir()) == [path]


class Holder(anfjit.Cell):
    def __init__(self, *values):
        self.held = [anfjit.Parameter(value) for value in values]


@pytest.mark.parametrize("dtype", [np.complex64, np.complex128])
def test_complex_parameters_come_back_bit_for_bit_and_open_as_pairs(tmp_path, dtype):
    z = np.array([[1 + 2j, complex(-0.0, np.inf)], [complex(np.nan, -0.0), 1e-30j]], dtype)
    values = z.T, z[0, 0], z[:0], z.real
    checkpoint.save(path := tmp_path / "c", net := Holder(*values))
    checkpoint.load(path, other := Holder(*map(np.zeros_like, values)))
    assert state(other) == state(net)
    pairs = safetensors.numpy.load_file(path)["held.0"]
    np.testing.assert_array_equal(pairs, np.stack([z.T.real, z.T.imag], -1), strict=True)


@pytest.mark.skipif(np.longdouble().itemsize == 8, reason="it is a double here")
@pytest.mark.parametrize("dtype", [np.longdouble, np.clongdouble])
def test_a_dtype_that_safetensors_lacks_is_named(tmp_path, dtype):
    with pytest.raises(TypeError, match=f"'held.1'.*{np.dtype(dtype)}"):
        checkpoint.save(tmp_path / "c", Holder(1.0, np.ones(2, dtype)))
    assert not list(tmp_path.iterdir())


def test_the_name_that_safetensors_keeps_is_refused(tmp_path):
    vars(held := Holder())["__metadata__"] = anfjit.Parameter(np.ones(2))
    with pytest.raises(ValueError, match="'__metadata__'"):
        checkpoint.save(tmp_path / "c", held)
    assert not list(tmp_path.iterdir())


def test_no_flipped_bit_loads_other_values(tmp_path):
    values = np.float32([1, 2]), np.float32([3, 4]), np.complex64(5j)
    checkpoint.save(path := tmp_path / "c", net := Holder(*values))
    whole, refused = path.read_bytes(), []
    for place in range(len(whole)):
        damaged = bytearray(whole)
        damaged[place] ^= 1 << place % 8
        path.write_bytes(damaged)
        before = state(other := Holder(*map(np.zeros_like, values)))
        try:
            checkpoint.load(path, other)
        except ValueError as error:
            refused.append(str(error))
            assert state(other) == before
        else:
            assert state(other) == state(net)
    assert all("do not match its checksum" in message for message in refused[-24:])


def test_equal_states_give_equal_files(tmp_path):
    for name in "abcdef":
        checkpoint.save(tmp_path / name, Holder(1j, 2.0))
    assert len({path.read_bytes() for path in tmp_path.iterdir()}) == 1
