"""Pipeline files: what they may say, and how mistakes are reported."""

import subprocess
import sys

import pytest

from anfjit.ir.errors import PipelineError
from anfjit.pipeline import Pipeline
from anfjit.pipeline.config.builtin import builtin_paths

NINE = [
    "parse",
    "symbol_resolve",
    "inference_opt_prepare",
    "abstract_specialize",
    "auto_monad",
    "optimize",
    "validate",
    "task_emit",
    "execute",
]
HEAD = "actions:\n- parse\n- symbol_resolve\n- abstract_specialize\n"
CLEAN = f"name: größe\n{HEAD}- execute\n"
BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{i + 1}: &a{i + 1} [*a{i}, *a{i}]\n" for i in range(28))
MERGE_BOMB = "a0: &a0 {x: 1}\n" + "".join(
    f"a{i + 1}: &a{i + 1} {{<<: [{f'*a{i}, ' * 9}]}}\n" for i in range(12)
)


@pytest.mark.parametrize("name", ["native", "vm"])
def test_built_in_pipelines_have_all_nine_actions(name):
    pipeline = Pipeline.load(name)
    assert (pipeline.name, pipeline.actions, pipeline.has_user_actions) == (name, NINE, False)
    assert Pipeline.load(pipeline) is pipeline


def test_native_lists_the_default_passes(load):
    from anfjit.passes.catalog import DEFAULT_LOWERING, DEFAULT_PASSES

    defaults = load(f"""
        extends: native
        change:
          optimize: {{passes: {list(DEFAULT_PASSES)}}}
          task_emit: {{passes: {list(DEFAULT_LOWERING)}}}
    """)
    assert defaults.key == load("extends: native").key


@pytest.mark.parametrize("path", builtin_paths().values())
def test_a_built_in_file_passes_the_checks_that_it_is_spared(path, tmp_path):
    (copy := tmp_path / path.name).write_bytes(path.read_bytes())
    assert Pipeline.load(copy).key == Pipeline.load(path).key


def test_naming_a_built_in_pipeline_imports_no_slow_library():
    program = """if True:
        import sys
        from anfjit.pipeline import Pipeline
        hash(Pipeline.load("native").key)
        print([name for name in ("pydantic", "yaml", "rich") if name in sys.modules])
    """
    assert subprocess.check_output([sys.executable, "-c", program], text=True).strip() == "[]"


def test_the_key_follows_actions_and_options_but_not_spelling(load):
    key = load("actions: [{a:f: {x: 1, y: [2]}}]").key
    assert {key} == {load("name: other\nactions:\n- a:f:\n    y: [2]\n    x: 1", "b.yaml").key}
    assert key != load("actions: [{a:f: {x: 1, y: [3]}}]").key
    assert Pipeline.load("native").key != Pipeline.load("vm").key


def test_extends_is_relative_to_the_file_and_change_keeps_other_options(load):
    load("actions: [{a:f: {x: 1, y: 2}}]", "base.yaml")
    derived = load("extends: ../base.yaml\nchange: {a:f: {y: 3}}", "sub/derived.yaml")
    assert derived.name == "derived"
    assert derived.key == load("actions: [{a:f: {x: 1, y: 3}}]").key


def test_insertions_keep_their_order_and_can_replace_a_dropped_action(load):
    load("actions: [a:first, a:old, a:last]", "base.yaml")
    pipeline = load("""
        extends: base.yaml
        drop: [a:old]
        insert:
          - {action: b:one, after: a:old}
          - {action: b:two, after: a:old}
          - {action: b:three, before: a:last}
          - {action: b:zero, before: b:one}
    """)
    assert pipeline.actions == ["a:first", "b:zero", "b:one", "b:two", "b:three", "a:last"]


@pytest.mark.parametrize(
    "content",
    [
        CLEAN.encode("utf-8-sig"),
        CLEAN.replace("\n", "\r\n").encode(),
        CLEAN.replace("\n", "\r").encode(),
        CLEAN.replace("\n", "  # why\n\n").encode(),
        f"---\n{CLEAN}...\n".encode(),
        CLEAN.replace("execute", "execute:").encode(),
        CLEAN.encode("utf-16"),
        CLEAN.encode("utf-16-be"),
    ],
    ids=["bom", "crlf", "cr", "comments", "markers", "no options", "utf-16", "utf-16 without bom"],
)
def test_files_saved_in_other_ways_load_like_clean_ones(load, content):
    pipeline = load(content)
    assert (pipeline.name, pipeline.key) == ("größe", load(CLEAN).key)


MISTAKES = [
    (HEAD + "- optimise", 5, "unknown action `optimise`; did you mean `optimize`"),
    (HEAD + "- my.checks.count", 5, "module:function"),
    (HEAD + "- optimize:\n    passes:\n    - cse\n    - inlin", 8, "did you mean `inline`"),
    (HEAD + "- optimize:\n    pases: []", 6, "unknown key `pases`; did you mean `passes`"),
    (HEAD + "- optimize:\n  passes: []", 5, "options indented"),
    (HEAD + "- optimize: {passes: cse}", 5, "`passes`.*valid list"),
    (HEAD + "- optimize: [cse]", 5, "expected a mapping.*passes"),
    (HEAD + "- optimize: {passes: [vectorize]}", 5, "loop pass"),
    (HEAD + "- validate: {passes: []}", 5, "unknown key `passes`"),
    (HEAD + "- task_emit: {backend: nativ}", 5, "did you mean `native`"),
    (HEAD + "- task_emit: {passes: [vectorize, fuse]}", 5, "`fuse` must come before"),
    (HEAD + "- task_emit\n- optimize", 6, "`optimize` cannot come after `task_emit`"),
    (HEAD + "- parse", 5, "`parse` cannot run twice"),
    (HEAD, 1, "`execute` is missing"),
    ("actions:\n- parse\n- execute", 3, "needs `symbol_resolve` and `abstract_specialize`"),
    ("name: x\nactoins: []", 2, "unknown key `actoins`; did you mean `actions`"),
    ("name: x\n3: y", 2, "unknown key `3`"),
    ("name: x", 1, "needs `actions` or `extends`"),
    ("# nothing", 1, "empty"),
    ("- parse", 1, "expected a mapping"),
    ("later: 1\nversion: 2", 2, "version 2.*upgrade anfjit"),
    ("extends: natve", 1, "did you mean `native`"),
    ("extends: gone.yaml", 1, "cannot find .*gone.yaml"),
    ("extends: mine.yaml", 1, "cycle: mine.yaml -> mine.yaml"),
    ("extends: native\nactions: []", 2, "not both"),
    ("actions: [a:f]\ndrop: [a:f]", 2, "`drop` needs `extends`"),
    ("extends: native\ndrop: [validat]", 2, "did you mean `validate`"),
    ("extends: native\ndrop: [symbol_resolve]", 2, "needs `symbol_resolve`"),
    ("extends: native\nchange:\n  optimise: {}", 3, "did you mean `optimize`"),
    ("extends: vm\nchange:\n  task_emit: {passes: [find_kernels]}", 3, "kernel pass"),
    ("extends: native\ndrop: [cse]", 2, "did you mean `optimize.cse`"),
    ("extends: native\ndrop: [optimize.cs]", 2, "unknown pass.*did you mean `optimize.cse`"),
    ("extends: native\ndrop: [optimize.fuse]", 2, "did you mean `task_emit.fuse`"),
    ("extends: native\ndrop: [optimize.zap]", 2, r"`optimize.zap` \(valid: optimize.autodiff"),
    ("extends: native\ndrop: [task_emit.find_kernels]", 2, "`find_kernels` must come once"),
    ("extends: native\nstrict: true", 2, "did you mean the argument `strict=` of `jit`"),
    ("extends: native\nbackend: vm", 2, "did you mean the option `backend` of `task_emit`"),
    ("extends: native\ncolour: red", 2, r"unknown key `colour` \(valid: version"),
    ("extends: native\nchange:\n  optimize.cse: {a: 1}", 3, "`cse` takes no options"),
    ("extends: native\ninsert:\n- pass: dce\n  after: optimize", 4, "a `pass` beside a pass"),
    ("extends: native\ninsert:\n- pass: dc\n  after: optimize.cse", 3, "did you mean `dce`"),
    ("extends: native\ninsert:\n- pass: [dce]\n  after: optimize.cse", 3, "a pass is a name"),
    ("extends: native\ninsert:\n- after: optimize", 3, "one of `action` and `pass`"),
    ("extends: native\ninsert:\n- action: a:f", 3, "`before` and `after`"),
    ("extends: native\ninsert:\n- acton: a:f", 3, "did you mean `action`"),
    ("extends: native\ninsert:\n- action: a:f\n  after: pars", 4, "did you mean `parse`"),
    ("name: a\nextends: vm\nname: b", 3, "duplicate key `name`, first on line 1"),
    ("name: a\nactions: [parse\n", 3, "broken YAML.*from line 2"),
    ("actions:\n\t- parse", 2, "not tabs"),
    ("name:\xa0a\nextends: vm", 2, "line 1 has a no-break space"),
    ("name: a\n---\nname: b", 2, "another document"),
    ("name: a\nx: \x01", 2, "broken YAML"),
    ("\nname: 2020-13-45", 2, "not a valid timestamp"),
    ('\nname: "\\UFFFFFFFF"', 2, "`FFFFFFFF` is out of range"),
    ('name: "a\n\n  \\U00110000"', 3, "`00110000` is out of range"),
    ("%YAML 1." + "9" * 5000, 1, "`99999999` is out of range"),
    ("\nversion: 0x" + "F" * 5000, 2, "not a valid int"),
    ("name: !!timestamp {=: a}", 1, "valid timestamp"),
    ("? [a]\n: b", 1, "plain name"),
    ("name: a\n# größe".encode("latin-1"), 2, "UTF-8"),
    ("actions: " + "[" * 100_000, 1, "levels deep"),
    ("actions: &a [*a]", 1, "alias contains itself"),
    ("actions: [" + "a," * 100_000, 1, "10,000 values"),
    (BOMB, r"\d+", "10,000 values"),
    (MERGE_BOMB, r"\d+", "10,000 values"),
]


@pytest.mark.parametrize(("content", "line", "message"), MISTAKES, ids=[m[2] for m in MISTAKES])
def test_a_mistake_is_reported_with_file_and_line(load, content, line, message):
    with pytest.raises(PipelineError, match=rf"mine\.yaml:{line}: .*{message}"):
        load(content)


def test_a_cycle_through_several_files_is_spelt_out(load, tmp_path):
    (tmp_path / "other.yaml").write_text("extends: mine.yaml")
    with pytest.raises(PipelineError, match="mine.yaml -> other.yaml -> mine.yaml"):
        load("extends: other.yaml")


def test_a_huge_file_is_refused(load):
    with pytest.raises(PipelineError, match="mine.yaml: .*over 1 MB"):
        load(CLEAN + "#" * 1_100_000)


@pytest.mark.parametrize(
    ("pipeline", "message"),
    [("natve", "did you mean `native`"), ("gone.yaml", "gone.yaml: cannot read"), (3, "not int")],
)
def test_a_pipeline_that_does_not_exist_is_named(pipeline, message):
    with pytest.raises(PipelineError, match=message):
        Pipeline.load(pipeline)


def test_loading_runs_no_code(load, tmp_path, monkeypatch):
    witness = tmp_path / "ran"
    (tmp_path / "eager.py").write_text(f"open({str(witness)!r}, 'w').close()")
    monkeypatch.syspath_prepend(tmp_path)
    assert load("actions: [eager:f]").actions == ["eager:f"]
    with pytest.raises(PipelineError, match="mine.yaml:1: .*python/object"):
        load(f"name: !!python/object/apply:os.mkdir [{witness}]")
    assert not witness.exists()


@pytest.mark.parametrize("name", builtin_paths())
def test_a_built_in_pipelines_name_tells_what_its_file_would(name):
    """A cache hit goes by the name, so as not to read YAML."""
    named, read = Pipeline.load(name), Pipeline.from_yaml(builtin_paths()[name])
    for trait in ("keeps_meaning", "is_for_engine", "is_native"):
        assert getattr(named, trait) == getattr(read, trait), trait
