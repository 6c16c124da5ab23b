"""The disk cache gives what a compilation would, or nothing."""

import importlib
import os
import subprocess
import sys
import warnings

import numpy as np
import pytest

import anfjit
from anfjit.backends import store
from anfjit.pipeline import Pipeline
from support.cases import load
from support.compare import assert_same_outcome


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("ANFJIT_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache" / os.path.basename(store.location())


@pytest.fixture
def runs(monkeypatch):
    """The resources that pipelines have run on."""
    seen, run = [], Pipeline.run
    monkeypatch.setattr(Pipeline, "run", lambda *given: seen.append(given[1]) or run(*given))
    return seen


def scaled(x, k=2):
    return x[k] * k


def test_a_second_jit_of_a_function_compiles_nothing_and_raises_the_same(runs):
    for _ in range(2):
        jitted = anfjit.jit(scaled, strict=True)
        assert jitted(np.arange(3.0)) == 4.0
        with pytest.raises(IndexError, match="index 7 is out of bounds") as caught:
            jitted(np.arange(3.0), 7)
        assert "return x[k] * k" in caught.value.__notes__[0]
    assert len(runs) == 1


@pytest.mark.parametrize(
    ("group", "name"),
    [
        ("language", "class_with_operators"),
        ("language", "unstable_step_assert_raises"),
        ("language_corners", "frozen_dataclass_raises"),
        ("everyday", "states_as_keys"),
        ("fallback", "overflow_is_redone"),
        ("fallback", "python_writes_to_a_local_array"),
    ],
)
def test_restored_code_matches_python_and_warns_alike(runs, group, name):
    fn, make_args = load(group)[name]
    messages = []
    for _ in range(2):
        runs.clear()
        jitted = anfjit.jit(fn)
        with warnings.catch_warnings(record=True, action="always") as caught:
            assert_same_outcome(fn, jitted, make_args, exact=False)
        messages.append(([str(warning.message) for warning in caught], jitted._fallback._warned))
    assert not runs and messages[0] == messages[1]


def test_gradients_and_arguments_that_become_static_are_cached(runs):
    for _ in range(2):
        runs.clear()
        slope = anfjit.jit(anfjit.grad(scaled), strict=True)
        assert slope(np.ones(3), k=1).tolist() == [0, 1, 0]
        total = anfjit.jit(lambda x, axis: x.sum(axis), strict=True)
        assert total(np.ones((2, 3)), 1).tolist() == [3, 3]
    assert not runs


HELPERS = """
import enum, dataclasses, numpy as np
GAIN = 2
TABLE = np.array([1, 2])
class Mode(enum.Enum):
    FAST = 1
@dataclasses.dataclass
class Box:
    size: int = 3
    unit = 5
    def area(self):
        return self.size * self.unit
def offset_by(k):
    return lambda x: x + k
shift = offset_by(7)
def inner(x, power=2):
    return x ** power
def helper(x):
    return inner(x) * GAIN + TABLE[1] + Mode.FAST.value + Box().area() + shift(x)
"""
MAIN = "import cached_helpers\ndef main(x):\n    return cached_helpers.helper(x)\n"


@pytest.fixture
def project(tmp_path, monkeypatch):
    """Imports `main` afresh, with this text for the file of its helpers."""
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    (tmp_path / "cached_main.py").write_text(MAIN)

    def forget():
        for name in ("cached_main", "cached_helpers"):
            sys.modules.pop(name, None)

    def with_helpers(text):
        forget()
        (tmp_path / "cached_helpers.py").write_text(text)
        importlib.invalidate_caches()
        return importlib.import_module("cached_main").main

    yield with_helpers
    forget()


def test_no_edit_to_a_helper_in_another_file_gives_stale_code(project, runs):
    first = anfjit.jit(project(HELPERS), strict=True)(3)
    for old, new, compiles in [
        ("x ** power", "x *  power", True),
        ("power=2", "power=3", True),
        ("GAIN = 2", "GAIN = 4", True),
        ("FAST = 1", "FAST = 8", True),
        ("int = 3", "int = 4", True),
        ("unit = 5", "unit = 6", True),
        ("size * self", "size + self", True),
        ("offset_by(7)", "offset_by(9)", True),
        ("[1, 2]", "[1, .5]", True),
        ("[1, 2]", "[1, 3]", False),  # an array's elements are read at run time
    ]:
        main = project(HELPERS.replace(old, new))
        runs.clear()
        assert anfjit.jit(main, strict=True)(3) == main(3) != first, new
        assert len(runs) == compiles, new


def test_restored_code_notices_a_rebound_global(project, runs):
    anfjit.jit(project(HELPERS))(3)
    jitted = anfjit.jit(main := project(HELPERS))
    assert [jitted(3) for _ in range(3)] == [main(3)] * 3 and len(runs) == 1
    sys.modules["cached_helpers"].GAIN = 10
    assert jitted(3) == main(3)


def test_options_and_the_processor_are_part_of_the_key(runs, monkeypatch):
    for options in ({}, {"strict": True}, {"fastmath": True}, {"static": "k"}):
        anfjit.jit(scaled, **options)(np.ones(3))
    monkeypatch.setenv("ANFJIT_CPU", "x86-64" if os.uname().machine == "x86_64" else "generic")
    anfjit.jit(scaled)(np.ones(3))
    assert len(runs) == 5


def test_compile_dump_and_cache_false_run_every_action(runs, tmp_path, cache):
    x = np.ones(3)
    uncached = anfjit.jit(scaled, cache=False)
    assert [uncached(x) for _ in range(3)] == [2.0] * 3 and not cache.parent.exists()
    anfjit.jit(scaled)(x)
    assert "execute" in anfjit.jit(scaled).compile(x).timings
    anfjit.jit(scaled, dump=tmp_path / "dump")(x)
    anfjit.jit(scaled, cache=False)(x)
    (tmp_path / "mine.yaml").write_text(
        "extends: native\ninsert: [{after: parse, action: 'builtins:repr'}]"
    )
    for _ in range(2):
        anfjit.jit(scaled, pipeline=tmp_path / "mine.yaml")(x)
    assert len(runs) == 7


@pytest.mark.parametrize(
    "damage", [lambda data: b"", lambda data: data[:-9] + bytes([data[-9] ^ 1]) + data[-8:]]
)
def test_a_damaged_entry_is_rebuilt(runs, cache, damage):
    anfjit.jit(scaled)(np.ones(3))
    for victim in sorted(cache.iterdir()):
        victim.write_bytes(damage(victim.read_bytes()))
    assert anfjit.jit(scaled)(np.ones(3)) == anfjit.jit(scaled)(np.ones(3)) == 2.0
    assert len(runs) == 2


def test_a_folder_that_others_can_reach_is_not_used(cache, monkeypatch):
    store.write(key := store.key("test"), b"code")
    assert store.read(key) == b"code"
    assert not any(path.stat().st_mode & 0o077 for path in (cache, *cache.iterdir()))
    cache.chmod(0o770)
    assert store.read(key) is None and not store.can_write()
    cache.chmod(0o700)
    monkeypatch.setattr(store, "location", lambda: str(cache))
    monkeypatch.setattr(os, "geteuid", lambda: cache.stat().st_uid + 1)
    assert store.read(key) is None


def test_a_disk_that_takes_nothing_only_loses_the_caching(cache, monkeypatch):
    def fail(*_, **__):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "replace", fail)
    assert anfjit.jit(scaled)(np.ones(3)) == 2.0
    assert list(cache.iterdir()) == []


def test_what_was_used_longest_ago_makes_room(cache, monkeypatch):
    monkeypatch.setattr(store, "MAX_BYTES", 16 * 35_000)
    for age, name in enumerate(["a1", "a2", "a3"]):
        store.write(name, bytes(10_000))
        os.utime(cache / name, (age, age))
    assert store.read("a1")
    store.write("a4", bytes(10_000))
    assert sorted(path.name for path in cache.iterdir()) == ["a1", "a3", "a4"]


def test_nothing_is_stored_once_anfjits_own_files_have_changed(cache, monkeypatch):
    files = store._first_sources()
    assert any(path.endswith("arithmetic.py") for path, *_ in files)
    assert any(path.endswith("_jit.py") for path, *_ in files)
    monkeypatch.setattr(store, "_sources", lambda: files[1:])
    assert anfjit.jit(scaled)(np.ones(3)) == 2.0
    assert list(cache.iterdir()) == []


SCRIPT = """
import sys, numpy as np, anfjit
@anfjit.jit(strict=True)
def f(a):
    return np.exp(a @ a / 1e3)
a = np.ones((200, 200))
assert all(np.allclose(f(a), np.exp(0.2)) for _ in range(3))
print(*sys.modules)
"""


def test_processes_share_a_cache_and_a_hit_imports_no_compiler(tmp_path):
    (tmp_path / "script.py").write_text(SCRIPT)

    def start():
        command = [sys.executable, tmp_path / "script.py"]
        return subprocess.Popen(command, stdout=subprocess.PIPE, text=True)

    for process in [start(), start()]:
        assert "anfjit.backends.native.dispatcher" in process.communicate()[0].split()
    modules = set(start().communicate()[0].split())
    passes = {name for name in modules if name.startswith("anfjit.passes.")}
    assert passes == {f"anfjit.passes.resolve{name}" for name in ("", ".guards", ".symbols")}
    heavy = ("anfjit.ir.prim", "anfjit.backends.native.runtime.builder")
    assert modules.isdisjoint({*heavy, "pydantic", "yaml", "rich", "networkx"})


def saved_model(path, weights, shift=1.0):
    anfjit.export(lambda x, i: (x @ weights)[i] + shift, np.ones(2), 0, path=path)
    return anfjit.load(path)


def test_a_graph_is_cached_by_its_structure_and_not_by_its_weights(tmp_path):
    x, found = np.array([1.0, 2.0]), []
    for name, scale, shift in [("a", 1.0, 1.0), ("b", 5.0, 1.0), ("c", 5.0, 2.0)]:
        weights = scale * np.arange(80.0).reshape(2, 40)
        model = anfjit.jit(saved_model(tmp_path / f"{name}.anf", weights, shift))
        assert model(x, 3) == (x @ weights)[3] + shift
        found.append(model.compilations[0].from_cache)
    assert found == [False, True, False]


def imported_model(path, weights, shape):
    from onnx import TensorProto, helper, numpy_helper, save

    nodes = [
        helper.make_node("MatMul", ["x", "w"], ["h"]),
        helper.make_node("Reshape", ["h", "s"], ["y"]),
    ]
    ends = [[helper.make_tensor_value_info(name, TensorProto.DOUBLE, None)] for name in "xy"]
    constants = [
        numpy_helper.from_array(weights, "w"),
        numpy_helper.from_array(np.array(shape), "s"),
    ]
    save(helper.make_model(helper.make_graph(nodes, "model", *ends, constants)), path)
    return anfjit.jit(anfjit.load(path))


def test_an_imported_model_shares_code_with_another_file_and_names_its_own(tmp_path):
    found = []
    for name, scale, shape in [("a", 1.0, (2, 3)), ("b", 5.0, (2, 3)), ("c", 5.0, (3, 2))]:
        weights = scale * np.arange(12.0).reshape(2, 6)
        model = imported_model(tmp_path / f"{name}.onnx", weights, shape)
        assert model(np.ones(2)).tolist() == weights.sum(0).reshape(shape).tolist()
        with pytest.raises(ValueError) as caught:
            model(np.ones(3))
        assert f"{name}.onnx" in caught.value.__notes__[0]
        found.append([own.from_cache for own in model.compilations])
    assert found == [[False] * 2, [True] * 2, [False] * 2]


def test_an_edited_graph_does_not_get_the_old_code(tmp_path):
    graph = saved_model(tmp_path / "model.anf", np.ones((2, 40)))
    assert anfjit.jit(graph)(np.ones(2), 0) == 3
    manager = anfjit.ir.manage(graph)
    manager.set_input(manager.find("add")[-1], 0, anfjit.ir.prim.subtract)
    assert anfjit.jit(graph)(np.ones(2), 0) == 1
