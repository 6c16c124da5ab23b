"""Paddle's models give Paddle's outputs. `tools/export_paddle_models.py` made both."""

import functools
import json
import os
import random
import re
import zipfile
from pathlib import Path

import numpy as np
import pytest

import anfjit
from anfjit.ir.errors import FormatError

EXHAUSTIVE = os.environ.get("ANFJIT_TEST_EXHAUSTIVE") == "1"
FORMATS = ("json", "pdmodel")
both = pytest.mark.parametrize("kind", FORMATS)
NAMED = (
    "top_k argmax p_norm reduce_sum matmul floor_divide relu6 while_nested no_dimensions".split()
)


@functools.cache
def archive(kind):
    with zipfile.ZipFile(Path(__file__).parent / "paddle" / f"{kind}.zip") as files:
        return {name: files.read(name) for name in files.namelist()}


def unpacked(folder, kind, name):
    for suffix in kind, "pdiparams", "npz":
        if (data := archive(kind).get(f"{name}.{suffix}")) is not None:
            (folder / f"{name}.{suffix}").write_bytes(data)
    return folder / f"{name}.{kind}"


def assert_matches_paddle(path, pipeline):
    with np.load(path.with_suffix(".npz")) as arrays:
        inputs, outputs = ([arrays[key] for key in arrays if key[0] == side] for side in "io")
    results = anfjit.jit(anfjit.load(path), pipeline, strict=True)(*inputs)
    results = results if isinstance(results, tuple) else [results]
    for place, (actual, expected) in enumerate(zip(results, outputs, strict=True)):
        assert (place, actual.dtype, actual.shape) == (place, expected.dtype, expected.shape)
        slack = 1e-4 * abs(expected).max() if "mobilenet" in path.name else 3e-6
        np.testing.assert_allclose(actual, expected, rtol=2e-5, atol=slack, err_msg=f"at {place}")


def samples():
    draw = random.Random(0).random
    for kind in FORMATS:
        for name in [name[:-4] for name in archive(kind) if name.endswith(".npz")]:
            for pipeline, share in ("vm", 0.2), ("native", 0.03):
                is_drawn = (draw() < share and "mobilenet" not in name) or (
                    pipeline == "vm" and name in NAMED
                )
                if EXHAUSTIVE or is_drawn:
                    yield kind, name, pipeline


@pytest.mark.parametrize(("kind", "name", "pipeline"), list(samples()))
def test_model_matches_paddle(tmp_path, kind, name, pipeline):
    assert_matches_paddle(unpacked(tmp_path, kind, name), pipeline)


@pytest.mark.parametrize(("kind", "pipeline"), [("json", "openvino"), ("pdmodel", "native")])
def test_mobilenet_matches_paddle(tmp_path, kind, pipeline):
    assert_matches_paddle(unpacked(tmp_path, kind, "mobilenet_v2"), pipeline)


@both
def test_open_axes_take_other_sizes(tmp_path, kind):
    run = anfjit.jit(anfjit.load(unpacked(tmp_path, kind, "reshape")), "vm")
    assert [y.shape for y in run(np.ones((5, 3, 4), np.float32))] == [(5, 12), (5, 2, 6)]


@both
def test_all_unsupported_operators_are_listed(tmp_path, kind):
    path = unpacked(tmp_path, kind, "encoder")
    path.write_bytes(path.read_bytes().replace(b"gelu", b"gulp").replace(b"softmax", b"softmix"))
    with pytest.raises(FormatError, match="not supported: gulp, softmix"):
        anfjit.load(path)


@both
@pytest.mark.parametrize(
    ("damage", "problem"),
    [
        (lambda data: data[:-1], "cut short"),
        (lambda data: data + b"0", "more weights"),
        (lambda data: b"\x80\x04" + data, "another format"),
        (lambda data: archive("json")["conv1d.pdiparams"], "another model"),
        (None, "missing"),
    ],
)
def test_damaged_weights_are_refused(tmp_path, kind, damage, problem):
    weights = (path := unpacked(tmp_path, kind, "linear")).with_suffix(".pdiparams")
    weights.write_bytes(damage(weights.read_bytes())) if damage else weights.unlink()
    with pytest.raises(FormatError, match=problem):
        anfjit.load(path)


@both
def test_damaged_model_loads_or_is_refused_clearly(tmp_path, kind):
    draw, refused = random.Random(0), 0
    for name in ["while_nested", "conv2d"] * (1000 if EXHAUSTIVE else 40):
        data = bytearray((path := unpacked(tmp_path, kind, name)).read_bytes())
        data[draw.randrange(len(data))] = draw.choice(b"\x00\x01\x12\xff0189a-")
        path.write_bytes(data[: draw.randrange(len(data))] if draw.random() < 0.1 else data)
        try:
            anfjit.load(path)
        except FormatError:
            refused += 1
    assert refused > 10


def test_other_json_is_refused(tmp_path):
    (path := tmp_path / "config.json").write_text(json.dumps({"layers": 3}))
    with pytest.raises(FormatError, match="not a Paddle model"):
        anfjit.load(path)


@both
def test_samples_hold_no_paths(kind):
    pattern = re.compile(rb"/(tmp|home|root|usr|work)/|site-packages|\.py\b")
    models = {name: data for name, data in archive(kind).items() if name.endswith(kind)}
    assert [name for name, data in models.items() if pattern.search(data)] == []
