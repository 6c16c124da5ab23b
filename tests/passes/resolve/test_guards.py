"""Whatever the compiler learnt from a live object, a later change to it is noticed."""

import abc
import ast
import builtins
import dataclasses
import enum
import gc
import importlib.util
import os
import sys
import threading
import types
import typing
from pathlib import Path

import numpy as np
import pytest

import anfjit
from anfjit.ir.types.origins import is_foreign
from anfjit.pipeline.dispatch import compiling
from support.compare import assert_matches

WORLD = """
import abc, dataclasses, enum, functools, typing
import numpy as np
import anfjit

class Base:
    def who(self): return 1
class Other:
    def who(self): return 2
class C(Base):
    __match_args__ = ("x",)
    def __init__(self): self.x, self.y = 1, 2
    def who(self): return super().who()
class Abstract(abc.ABC): pass
class E(enum.Enum):
    A = 1
    B = 2
    def __init__(self, value): self.w = 1.0
@dataclasses.dataclass
class D:
    a: int = 1
class N(typing.NamedTuple):
    a: int = 1
class One(anfjit.Cell):
    def construct(self): return 1
class Two(anfjit.Cell):
    def construct(self): return 2
def g(x=0): return x + 1
def first(x):
    match x:
        case C(found): return found
def bump(x):
    x.y = 7
    return x.y
c, cell, vectorized = C(), One(), np.vectorize(g)
f = lambda: {}
"""
CHANGES = [
    ("getattr(C, 'flag', 0)", "C.flag = 5"),
    ("hasattr(g, 'k')", "g.k = 5"),
    ("hasattr(E.A, 'k')", "E.A.k = 5"),
    ("E.A.w", "E.A.w = 9.0"),
    ("E.A.value", "E.A._value_ = 9"),
    ("f'{E.A}'", "E.__str__ = lambda self: 'new'"),
    ("E.A != E.B", "E.__eq__ = lambda a, b: True"),
    ("E.A in (E.B,)", "E.__eq__ = lambda a, b: True"),
    ("D().a", "D.__init__.__defaults__ = (7,)"),
    ("N().a", "N.__new__.__defaults__ = (7,)"),
    ("N().a", "N.a = property(lambda self: 7)"),
    ("isinstance(c, Abstract)", "Abstract.register(C)"),
    ("isinstance(c, Other)", "C.__bases__ = (Other,)"),
    ("c.who()", "C.__bases__ = (Other,)"),
    ("c.who()", "c.__class__ = Other"),
    ("cell()", "cell.__class__ = Two"),
    ("getattr(c, 'z', 1)", "C.__getattr__ = lambda self, name: 5"),
    ("c.x", "C.x = property(lambda self: 42)"),
    ("c.x", "C.__getattribute__ = lambda s, n: 9 if n == 'x' else object.__getattribute__(s, n)"),
    ("bump(C())", "C.__setattr__ = lambda self, name, value: vars(self).update({name: 0})"),
    ("C().who()", "C.__new__ = lambda cls: Other()"),
    ("callable(c)", "C.__call__ = g"),
    ("C.__name__", "C.__name__ = 'Renamed'"),
    ("first(c)", "C.__match_args__ = ('y',)"),
    ("sum(x for x in (1, 2))", "sum = max"),
    ("vectorized(np.ones(1))[0]", "vectorized.pyfunc = abs; vectorized._ufunc.clear()"),
]


def load(path, text):
    path.write_text(text)
    spec = importlib.util.spec_from_file_location(path.stem, path)
    spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
    return module


@pytest.mark.filterwarnings("ignore::anfjit.FallbackWarning")
@pytest.mark.parametrize(("expression", "change"), CHANGES)
def test_a_change_after_warm_calls_is_noticed(expression, change, tmp_path):
    script = WORLD.replace("{}", expression) + f"def change():\n    {change}\n"
    world = load(
        tmp_path / "world.py", script.replace("    sum = max", "    globals()['sum'] = max")
    )
    before, calls = world.f(), [anfjit.jit(world.f, pipeline=name) for name in ("vm", "native")]
    assert anfjit.jit(world.f, pipeline="vm", strict=True)() == before
    assert [call() for call in calls for _ in range(4)] == [before] * 8
    world.change()
    assert world.f() != before
    assert [call() for call in calls] == [world.f()] * 2


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("if x:\n        x += 1\n        x += 2", "if x:\n        x += 1\n    x += 2"),
        ("x = dict(a=x)['a']", "x = dict(b=x)['a']"),
        (
            "try:\n        x = 1 // x\n    except KeyError:\n        pass",
            "x = 1 // x\n    try:\n        pass\n    except KeyError:\n        pass",
        ),
    ],
)
def test_a_source_that_was_edited_after_import_is_refused(old, new, tmp_path):
    module = load(path := tmp_path / "edited.py", f"def f(x):\n    {old}\n    return x\n")
    path.write_text(f"def f(x):\n    {new}\n    return x\n")
    with pytest.raises(anfjit.CompileError, match="not the code that Python loaded"):
        anfjit.jit(module.f, strict=True)(0)


@pytest.mark.parametrize("name", ["wave", "random", "torch", "numpy"])
def test_a_module_is_the_users_whatever_its_name(name, tmp_path):
    text = "class P:\n    c = 3\ndef g(): return P().c\ndef f(): return g()\n"
    module = load(tmp_path / f"{name}.py", text)
    assert not any(map(is_foreign, (module, module.P, module.g)))
    assert_matches(module.f, tuple, "vm")


def test_libraries_are_known_by_their_files():
    theirs = sys, os, abc.ABC, enum.Enum, dataclasses.replace, np, np.finfo, typing.Generic
    assert all(map(is_foreign, (*theirs, anfjit.Cell, pytest.MonkeyPatch.undo)))
    assert not is_foreign(types.ModuleType("os"))


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_fork_while_another_thread_compiles_leaves_the_collector_on():
    started, finish = threading.Event(), threading.Event()

    def compile_slowly():
        with compiling.without_cycle_collection():
            started.set()
            finish.wait()

    (thread := threading.Thread(target=compile_slowly)).start()
    started.wait()
    if (child := os.fork()) == 0:
        os._exit(not gc.isenabled())
    finish.set()
    thread.join()
    assert os.waitpid(child, 0)[1] == 0


_LOOKS = {"vars", "dir", "hasattr", "getattr", "issubclass", "class_member", "read_field"}
_INSIDES = {"__dict__", "__mro__", "__bases__", "__globals__", "__defaults__", "__closure__"}


def unguarded_reads(source):
    """Reflection in code that runs while compiling, which is what takes the interpreter `s`."""
    for function in ast.walk(ast.parse(source)):
        if isinstance(function, ast.FunctionDef) and "s" in [a.arg for a in function.args.args[:1]]:
            yield from (ast.unparse(node) for node in ast.walk(function) if _is_reflection(node))


def _is_reflection(node):
    if not isinstance(node, ast.Call):
        return isinstance(node, ast.Attribute) and node.attr in _INSIDES
    owner, _, name = ast.unparse(node.func).rpartition(".")
    if name == "getattr" and len(node.args) == 3 and isinstance(node.args[1], ast.Constant):
        return node.args[1].value in _INSIDES  # otherwise it probes a node or a type of ours
    if name == "unwrap" or (name == "getattr" and ast.unparse(node.args[0]) in vars(builtins)):
        return False
    if name == "issubclass" and ast.unparse(node.args[1]) == "BaseException":
        return False  # the layout of its instances settles that
    return name in _LOOKS or owner == "inspect" or (owner, name) == ("dataclasses", "fields")


def test_the_library_and_the_specialiser_read_objects_only_through_the_reader():
    assert len(list(unguarded_reads("def f(s, c): return vars(c), c.__mro__, getattr(c, s)"))) == 3
    passes = Path(__file__).parents[3] / "passes"
    files = [file for name in ("library", "specialize") for file in (passes / name).rglob("*.py")]
    found = [(file.name, read) for file in files for read in unguarded_reads(file.read_text())]
    assert len(files) > 50
    assert found == []
