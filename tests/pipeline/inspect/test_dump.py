"""Dumps: one folder per function and signature, one file per action."""

import re

import numpy as np
import pytest

from anfjit.ir.errors import PipelineError
from anfjit.ir.text import from_text, to_text
from anfjit.ir.types.values import abstract_of
from anfjit.pipeline import Pipeline, Resource


def scale(x):
    return 2 * x + 1


@pytest.fixture
def dump(load, user, tmp_path):
    """Run two small actions, and return the dump folders that now exist."""
    user.graph = lambda resource: setattr(resource, "graph", from_text("graph f() { return 1 }"))
    pipeline = load("actions: [user:graph, user:finish]")

    def dump(source, abstracts=()):
        pipeline.run(Resource(source, abstracts, dump=tmp_path / "dumps"))
        return sorted((tmp_path / "dumps").iterdir())

    return dump


def names(folder):
    return sorted(path.name for path in folder.iterdir())


def test_the_native_pipeline_dumps_every_stage(tmp_path):
    pipeline = Pipeline.load("native")
    pipeline.run(Resource(scale, (abstract_of(np.ones((3, 4))),), dump=tmp_path))
    [folder] = tmp_path.iterdir()
    stems = [f"{i:02}_{action}" for i, action in enumerate(pipeline.actions)]
    code = [f"07_task_emit.{suffix}" for suffix in ("kernels", "loops", "ll", "opt.ll", "s")]
    code.append("index.html")
    assert names(folder) == sorted([s + end for s in stems for end in (".ir", ".dot")] + code)
    typed = (folder / "03_abstract_specialize.ir").read_text()
    assert "f64[3,4]" in typed and "return 2 * x + 1" in typed
    assert "define" in (folder / "07_task_emit.ll").read_text()
    for stem in stems:
        text = (folder / f"{stem}.ir").read_text()
        assert to_text(from_text(text)) == text


def test_signatures_and_namesakes_get_folders_of_their_own(dump):
    closures = [lambda: n for n in range(2)]
    assert len(dump(closures[0])) == len(dump(closures[0])) == 1
    assert len(dump(closures[0], (abstract_of(1),))) == 2
    assert len(dump(closures[1])) == 3


@pytest.mark.parametrize(
    "name", ["../../up", "a/b\\c:\n\0", "名前", "x" * 999, "", "\ud800"], ids=ascii
)
def test_any_function_name_gives_a_plain_folder_name(dump, name):
    def fn():
        pass

    fn.__qualname__ = name
    [folder] = dump(fn)
    assert re.fullmatch(r"\w[\w-]{,140}", folder.name, re.ASCII)
    assert "00_user_graph.ir" in names(folder)


def test_a_failure_is_dumped_and_a_rerun_replaces_only_our_files(dump, user, tmp_path):
    finish, user.finish = user.finish, lambda resource: 1 / 0
    with pytest.raises(PipelineError):
        dump(scale)
    [folder] = (tmp_path / "dumps").iterdir()
    first, page = ["00_user_graph.dot", "00_user_graph.ir"], "index.html"
    assert names(folder) == [*first, "01_user_finish.error", "01_user_finish.failed.ir", page]
    assert "ZeroDivisionError" in (folder / "01_user_finish.error").read_text()

    (folder / "notes.txt").touch()
    user.finish = finish
    dump(scale)
    assert names(folder) == [*first, "01_user_finish.dot", "01_user_finish.ir", page, "notes.txt"]


def test_a_dump_folder_that_cannot_be_made_is_named(dump, tmp_path):
    (tmp_path / "dumps").write_text("mine")
    with pytest.raises(PipelineError, match="cannot dump to .*dumps"):
        dump(scale)
    assert (tmp_path / "dumps").read_text() == "mine"
