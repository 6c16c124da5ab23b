"""Dumps: one folder per function and signature, one file per action."""

import re

import numpy as np
import pytest

import anfjit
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
        return sorted((tmp_path / "dumps").glob("*/"))

    return dump


def names(folder):
    return sorted(path.name for path in folder.iterdir())


def test_the_native_pipeline_dumps_every_stage(tmp_path):
    pipeline = Pipeline.load("native")
    pipeline.run(Resource(scale, (abstract_of(np.ones((3, 4))),), dump=tmp_path))
    [folder] = tmp_path.iterdir()
    stems = [f"{i:02}_{action}" for i, action in enumerate(pipeline.actions)]
    code = [f"07_task_emit.{suffix}" for suffix in ("kernels", "loops", "ll", "opt.ll", "s")]
    code += ["index.html", "passes"]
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


def helper(v):
    return np.tanh(v) + 1


def smoothed(x):
    acc = np.float64(0)
    for i in range(len(x)):
        v = helper(x[i])
        acc = 0.9 * acc + 0.1 * v
    return acc


def test_the_users_names_are_kept(tmp_path):
    resource = anfjit.jit(smoothed, dump=tmp_path).compile(np.ones(9))
    first, last = (
        (resource.results["dump"] / x).read_text() for x in ("00_parse.ir", "08_execute.ir")
    )
    assert "resolve($np)" in first and "resolve($helper)" in first
    for text in (first, last, resource.snapshots["optimize"]):
        assert re.search(r"%v\b.* = ", text) and re.search(r"body\(%i\b.*%acc\b", text)


def test_a_node_keeps_its_number_from_stage_to_stage(tmp_path):
    folder = anfjit.jit(smoothed, dump=tmp_path).compile(np.ones(9)).results["dump"]
    files = [*folder.glob("*.ir"), *folder.glob("passes/*.ir")]
    found = {re.search(r"(%\d+)\S* .*multiply\(0\.1", file.read_text())[1] for file in files}
    assert len(files) > 15 and len(found) == 1


def test_a_scalar_line_in_a_loop_has_its_own_instructions():
    compiled = anfjit.jit(smoothed).compile(np.ones(900)).results["compiled"]
    own = [line for line, span in compiled.located(True) if span and "0.9 * acc" in span.text]
    assert sum("mul" in line for line in own) >= 2


def test_several_dumps_are_listed_unless_the_user_has_a_page(dump, tmp_path):
    def odd():
        pass

    odd.__qualname__ = 'odd"<b>'
    page = tmp_path / "dumps" / "index.html"
    [first] = dump(scale)
    dump(odd)
    assert f'href="{first.name}/index.html"' in page.read_text()
    assert "odd&quot;&lt;b&gt;()" in page.read_text()
    page.write_text("mine")
    dump(smoothed)
    assert page.read_text() == "mine"


def test_an_error_and_a_warning_give_the_path_of_the_page(tmp_path):
    def fails(x):
        return np.loadtxt([str(x)])

    with pytest.raises(anfjit.CompileError) as caught:
        anfjit.jit(fails, strict=True, dump=tmp_path)(1)
    [page] = tmp_path.glob("*/index.html")
    assert str(page) in caught.value.__notes__[0]
    with pytest.warns(anfjit.FallbackWarning, match=r"index\.html"):
        anfjit.jit(fails, dump=tmp_path)(1)
