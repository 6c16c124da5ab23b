"""What `export` writes, `load` reads whole; anything else it refuses."""

import collections
import dataclasses
import enum
import importlib
import json
import os
import random
import re
import struct
import subprocess
import sys
import tracemalloc
import zlib
from pathlib import Path

import numpy as np
import pytest

import anfjit
from anfjit.ir import manage, prim
from anfjit.ir.errors import DerivativeError, FormatError
from anfjit.ir.primitive import Primitive
from anfjit.ir.text import TextError, from_text, to_text
from anfjit.passes import library
from anfjit.passes.library.registry import DERIVATIVES
from support.compare import assert_same_outcome

SAMPLE = Path(__file__).with_name("version_1.anf")
both = pytest.mark.parametrize("pipeline", ["vm", "native"])

W = np.arange(12.0).reshape(3, 4) / 16
LAYERS = [np.eye(4) / 2, np.ones((4, 4)) / 8]
Report = collections.namedtuple("Report", "output passes")


class Mode(enum.Enum):
    PLAIN, DOUBLE = 1, 2


class TooLarge(ValueError):
    pass


def model(x, limit=4.0):
    """The function in SAMPLE, which was exported with `dynamic={"x": 0}`."""
    y = np.tanh(x @ W)
    for layer in LAYERS:
        y = y @ layer
    passes = 0
    while np.abs(y).sum() < limit and passes < 9:
        y, passes = 2 * y, passes + 1
    if limit > 100:
        raise TooLarge(f"limit {limit}")
    return Report(np.linalg.solve(np.eye(4) + LAYERS[1], np.sort(y).T), passes)


def rows(count):
    return np.linspace(-1, 2, 3 * count).reshape(count, 3)


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    path = tmp_path_factory.mktemp("saved") / "model.anf"
    anfjit.export(model, rows(2), path=path, dynamic={"x": 0})
    return path


def through_file(tmp_path, f, *args, **options):
    anfjit.export(f, *args, path=tmp_path / "f.anf", **options)
    return anfjit.load(tmp_path / "f.anf")


@both
def test_it_runs_on_every_length_and_layout(saved, pipeline):
    run = anfjit.jit(anfjit.load(saved), pipeline)
    for x in (rows(5), rows(1), np.asfortranarray(rows(4)), rows(6)[::-2]):
        assert_same_outcome(model, run, lambda: (x,), exact=False)
    assert run(limit=0.0, x=rows(2)).passes == 0
    with pytest.raises(TooLarge, match="limit 200.0"):
        run(rows(2), 200.0)


@both
def test_a_file_of_version_1_still_runs(pipeline):
    output, passes = anfjit.jit(anfjit.load(SAMPLE), pipeline)(rows(5))
    assert passes == model(rows(5)).passes
    np.testing.assert_allclose(output, model(rows(5)).output, atol=1e-13)


def test_it_runs_in_a_process_without_the_source(saved, tmp_path):
    code = f"""
import anfjit, numpy as np
report = anfjit.jit(anfjit.load({str(saved)!r}))(np.linspace(-1, 2, 21).reshape(7, 3))
np.save("output.npy", report.output)
"""
    subprocess.run([sys.executable, "-c", code], cwd=tmp_path, check=True)
    np.testing.assert_allclose(np.load(tmp_path / "output.npy"), model(rows(7)).output, atol=1e-13)
    assert os.path.dirname(__file__).encode() not in saved.read_bytes()


@both
@pytest.mark.parametrize(
    ("args", "name"),
    [
        ((np.ones((2, 4)),), "x"),
        ((np.ones(3),), "x"),
        ((np.ones((2, 3), np.float32),), "x"),
        (([[1.0, 2.0, 3.0]],), "x"),
        ((rows(2), "much"), "limit"),
    ],
)
def test_other_inputs_are_refused_by_name(saved, pipeline, args, name):
    with pytest.raises(TypeError, match=f"parameter `{name}` takes"):
        anfjit.jit(anfjit.load(saved), pipeline)(*args)


@both
def test_a_fixed_length_is_checked_after_shapes_generalise(tmp_path, pipeline):
    run = anfjit.jit(through_file(tmp_path, lambda x: x.mean(), np.ones(3)), pipeline)
    for wrong in (4, 5):
        assert run(np.ones(3)) == 1
        with pytest.raises(TypeError, match=r"`x` takes f64\[3\]"):
            run(np.ones(wrong))


@both
def test_a_result_keeps_the_layout_that_later_nodes_count_on(tmp_path, pipeline):
    def flat(x):
        return (x + 1).reshape(-1)

    run = anfjit.jit(through_file(tmp_path, flat, rows(2), dynamic=True), pipeline)
    assert_same_outcome(flat, run, lambda: (rows(4).T,))


@both
def test_arguments_that_were_compiled_in_must_come_again(tmp_path, pipeline):
    def total(x, axis, how):
        return x.sum(axis) if how == "sum" else x.max(axis)

    run = anfjit.jit(through_file(tmp_path, total, rows(2), 1, "sum"), pipeline)
    assert_same_outcome(total, run, lambda: (rows(2), 1, "sum"), exact=False)
    for args, name in [((0, "sum"), "axis"), ((1, "max"), "how")]:
        with pytest.raises(TypeError, match=f"`{name}` takes"):
            run(rows(2), *args)


@dataclasses.dataclass
class Layer:
    weights: dict
    mode: Mode
    rng: np.random.Generator

    def apply(self, x, *, gain=1.0):
        self.weights["calls"] += 1
        noise = self.rng.normal(size=x.shape) * self.weights["calls"]
        return gain * x * self.weights["w"] * self.mode.value + noise


@both
def test_a_method_is_saved_with_the_state_of_its_object(tmp_path, pipeline):
    layer = Layer(
        {"w": np.arange(3.0), "calls": np.zeros(1)}, Mode.DOUBLE, np.random.default_rng(1)
    )
    run = anfjit.jit(through_file(tmp_path, layer.apply, np.ones(3)), pipeline)
    for gain in (1.0, 3.0):
        np.testing.assert_array_equal(
            run(np.ones(3), gain=gain), layer.apply(np.ones(3), gain=gain)
        )


@both
def test_loaded_graphs_have_gradients_and_gradients_export(tmp_path, pipeline):
    def loss(x):
        return np.linalg.det(np.eye(4) + np.outer(x @ W, x @ W)) + np.linalg.norm(x)

    x = rows(1)[0]
    expected = anfjit.jit(anfjit.grad(loss), "vm")(x)
    for found in (
        anfjit.grad(through_file(tmp_path, loss, x)),
        through_file(tmp_path, anfjit.grad(loss), x),
    ):
        np.testing.assert_allclose(anfjit.jit(found, pipeline)(x), expected, rtol=1e-12)


def test_a_rule_that_was_left_behind_is_not_replaced_in_silence(tmp_path):
    clipped = anfjit.custom_vjp(lambda x: x * 1.0)
    clipped.defvjp(lambda x: (x, None), lambda _, g: (g / 2,))
    graph = through_file(tmp_path, through_file(tmp_path, lambda x: clipped(x), 1.0))
    assert anfjit.jit(graph, "vm")(3.0) == 3.0
    with pytest.raises(DerivativeError, match="custom_vjp"):
        anfjit.grad(graph)(3.0)


def test_each_rule_that_a_file_may_name_has_a_name_of_its_own():
    for module in ("linalg", "special", "fft", "sparse"):
        importlib.import_module(f"scipy.{module}")
    library.scipy.load_rules()
    named = {rule for target, rule in DERIVATIVES.items() if not isinstance(target, Primitive)}
    names = [rule.__name__ for rule in set(DERIVATIVES.values())]
    assert len(named) > 10
    assert [rule.__name__ for rule in named if names.count(rule.__name__) > 1] == []


def test_an_edited_graph_is_saved_with_its_dynamic_axes(saved, tmp_path):
    graph = anfjit.load(saved)
    [node] = manage(graph).find(np.tanh)
    manage(graph).set_input(node, 0, prim.negative)
    again = through_file(tmp_path, graph)
    assert "tanh" not in to_text(again) and again.parameters[0].type.shape == (None, 3)


def test_what_cannot_be_saved_is_refused(tmp_path):
    shared = np.zeros(4)
    tail, swapped = shared[2:], np.ones(2, np.dtype(float).newbyteorder())

    def writes_shared(x):
        tail[0] = x
        return shared.sum()

    for function, args, message in [
        (lambda x: json.dumps(x), (1,), "json.dumps"),
        (lambda f, x: f(x), (rows, 1), "parameter `f`"),
        (lambda: rows, (), "returns"),
        (writes_shared, (1.0,), "share memory"),
        (lambda days: days[1:], (np.zeros(2, "M8[D]"),), "datetime64"),
        (lambda x: x + swapped, (1.0,), "byte order"),
    ]:
        with pytest.raises(anfjit.CompileError, match=message):
            anfjit.export(function, *args, path=tmp_path / "f.anf")
    for dynamic, message in [({"y": 0}, "'y'"), ({"x": 2}, "axis 2 of `x`")]:
        with pytest.raises(ValueError, match=message):
            anfjit.export(model, rows(2), path=tmp_path / "f.anf", dynamic=dynamic)
    assert list(tmp_path.iterdir()) == []


def test_a_failed_write_leaves_the_old_file(saved, tmp_path, monkeypatch):
    def full(_):
        raise OSError(28, "No space left on device")

    (path := tmp_path / "f.anf").write_bytes(b"old")
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match="f.anf"):
        anfjit.export(anfjit.load(saved), path=path)
    assert list(tmp_path.iterdir()) == [path] and path.read_bytes() == b"old"
    os.mkfifo(pipe := tmp_path / "pipe")
    with pytest.raises(OSError, match="Not a regular file"):
        anfjit.export(anfjit.load(saved), path=pipe)


def test_weights_are_neither_saved_nor_loaded_through_a_copy(tmp_path):
    weights = np.ones((2000, 2000))[:, ::2].T
    anfjit.export(lambda: 1, path=tmp_path / "f.anf")  # imports the compiler
    tracemalloc.start()
    try:
        anfjit.export(lambda i: weights[i, i], 0, path=tmp_path / "f.anf")
        saving = tracemalloc.get_traced_memory()[1]
        tracemalloc.reset_peak()
        run = anfjit.jit(anfjit.load(tmp_path / "f.anf"), "vm")
        assert run(5) == 1
        loading = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert saving < 0.5 * weights.nbytes and weights.nbytes < loading < 1.25 * weights.nbytes


def refusal(tmp_path, data):
    (tmp_path / "bad.anf").write_bytes(data)
    with pytest.raises(FormatError, match="cannot load .*bad.anf: ") as caught:
        anfjit.load(tmp_path / "bad.anf")
    return str(caught.value)


def with_header(data, change):
    """The file with another header, and a checksum to suit."""
    length = struct.unpack_from("<Q", data, 16)[0]
    text = change(data[32 : 32 + length].decode()).encode()
    sizes = struct.pack("<IQ", zlib.crc32(text), len(text))
    return data[:12] + sizes + data[24:32] + text + data[32 + length :]


def test_damage_is_named(tmp_path):
    data = SAMPLE.read_bytes()
    for bad, message in [
        (b"", "empty"),
        (b"PK\3\4 a zip file", "not a saved anfjit graph"),
        (data[:20], "cut short"),
        (data[:-1], "cut short"),
        (data + b"\n", "damaged"),
        (data.replace(b"\r\n", b"\n"), "not a saved anfjit graph"),
        (data[:8] + b"\2" + data[9:], "version 2, .* upgrade anfjit"),
        (data.replace(b"tanh", b"sinh"), "header's checksum"),
        (data[:-70] + b"\1" + data[-69:], "checksum of `"),
    ]:
        assert re.search(message, refusal(tmp_path, bad))


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("%a: object = py_call($builtins.eval, (), '1')", "`builtins.eval`, which"),
        ("%a: object = py_call($numpy.load, (), 'x')", "`numpy.load`, which"),
        ("%a: object = py_call($numpy.add, (), 1, 2)", "runs in Python"),
        ("%a: object = $builtins.print(1)", "neither a primitive nor a graph"),
        ("%a: const[None] = c_call((), 'abort', None)", "C routine 'abort'"),
    ],
)
def test_a_file_cannot_name_other_code(tmp_path, body, message):
    def change(text):
        return json.dumps(json.loads(text) | {"graph": f"graph f() {{ {body}; return 0 }}"})

    assert message in refusal(tmp_path, with_header(SAMPLE.read_bytes(), change))


def mutated(text, rng):
    pieces = re.findall(r"[%$@]?\w+|\W", text)
    extremes = ["9" * 30, "-1", "None", "()", "(" * 2000, "$W", "1e999", "''", "\0"]
    for _ in range(rng.randint(1, 3)):
        at = rng.randrange(len(pieces))
        pieces[at : at + rng.randint(0, 2)] = [
            rng.choice([*extremes, *rng.choices(pieces, k=9), ""])
        ]
    return "".join(pieces)


ROUNDS = 5000 if os.environ.get("ANFJIT_TEST_EXHAUSTIVE") == "1" else 120


@pytest.mark.slow
def test_fuzzed_files_load_or_are_refused_within_bounded_memory(tmp_path):
    data, rng, outcomes = SAMPLE.read_bytes(), random.Random(0), collections.Counter()

    def change(text):
        header = json.loads(text)
        place = rng.choice([header, *header["constants"].values()])
        key = "graph" if place is header else "parts"
        place[key] = mutated(place[key], rng)
        return json.dumps(header) if rng.random() < 0.9 else mutated(text, rng)

    anfjit.load(SAMPLE)
    tracemalloc.start()
    try:
        for _ in range(ROUNDS // 2):
            (tmp_path / "f.anf").write_bytes(with_header(data, change))
            try:
                outcomes[type(anfjit.load(tmp_path / "f.anf")).__name__] += 1
            except FormatError:
                outcomes["refused"] += 1
        assert tracemalloc.get_traced_memory()[1] < 50e6
    finally:
        tracemalloc.stop()
    assert outcomes["refused"] > outcomes["FuncGraph"] > 0


@pytest.mark.slow
def test_fuzzed_text_parses_or_is_refused_with_its_place():
    text, rng, refused = to_text(anfjit.load(SAMPLE)), random.Random(1), 0
    for _ in range(ROUNDS):
        try:
            to_text(from_text(mutated(text, rng)))
        except TextError as error:
            refused += bool(re.match(r"line \d+, column \d+: ", str(error)))
    assert ROUNDS / 2 < refused < ROUNDS
