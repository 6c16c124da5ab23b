"""The examples in the README, the docs and `examples/` run."""

import importlib
import re
import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from huggingface_hub import hf_hub_download

import anfjit
from anfjit.pipeline import Pipeline
from support.devices import device

ROOT = Path(__file__).resolve().parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(language):
    for page in PAGES:
        texts = re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.S)
        if texts and "on this page are one program" in page.read_text():
            texts = ["\n".join(texts)]
        yield from (pytest.param(text, id=f"{page.stem}-{n}") for n, text in enumerate(texts))


@pytest.mark.parametrize("code", list(blocks("python")))
@pytest.mark.filterwarnings("error::anfjit.FallbackWarning")
def test_python_example_runs(code, request, tmp_path, monkeypatch):
    if '"opencl"' in code:
        request.getfixturevalue(device.__name__)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    (tmp_path / "example.py").write_text(code)
    assert "anfjit" in code and runpy.run_path(str(tmp_path / "example.py"))


@pytest.mark.parametrize("text", list(blocks("yaml")))
def test_pipeline_example_loads(text, tmp_path):
    (tmp_path / "example.yaml").write_text(text)
    assert Pipeline.from_yaml(tmp_path / "example.yaml").actions[-1] == "execute"


def test_the_listings_of_the_architecture_are_the_compilers(tmp_path, monkeypatch):
    def bare(line):
        """Numbers name nodes, or are the machine's vector width."""
        return re.sub(r"\d+", "0", line.partition("  #")[0].strip())

    monkeypatch.chdir(tmp_path)
    page = (ROOT / "docs" / "architecture.md").read_text()
    Path("example.py").write_text(re.search(r"```python\n(.*?)```", page, re.S)[1])
    runpy.run_path("example.py")
    listings = re.findall(r"```text (\S+)\n(.*?)```", page, re.S)
    assert len(listings) > 4
    for name, listing in listings:
        [file] = tmp_path.glob(f"stages/*/{name}")
        dumped = map(bare, file.read_text().splitlines())
        shown = [line for line in map(bare, listing.splitlines()) if line != "..."]
        assert [line for line in shown if line not in dumped] == [], name


def test_quickstart_gets_numpys_answer(capsys):
    runpy.run_path(str(ROOT / "examples" / "quickstart.py"), run_name="__main__")
    assert "the same answer" in capsys.readouterr().out


def test_the_curve_fit_finds_the_parameters():
    truth, found = runpy.run_path(str(ROOT / "examples" / "fit_curve.py"))["main"]()
    assert found == pytest.approx(truth, rel=0.02)


@pytest.mark.slow
def test_the_conductivity_is_recovered_and_drawn(tmp_path):
    main = runpy.run_path(str(ROOT / "examples" / "recover_conductivity.py"))["main"]
    assert main(tmp_path / "plot.png") < 0.05
    assert (tmp_path / "plot.png").read_bytes().startswith(b"\x89PNG")


@pytest.fixture
def example(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "examples")
    return importlib.import_module


@pytest.mark.slow
def test_the_digits_are_learnt_and_the_export_predicts_the_same_elsewhere(example, tmp_path):
    digits = example("digits")
    assert digits.main(tmp_path) >= 0.97
    assert (tmp_path / "digits.png").read_bytes().startswith(b"\x89PNG")
    np.save(tmp_path / "images.npy", images := digits.load_data()[1][:99])
    script = "np.save('logits', anfjit.jit(anfjit.load('digits.anf'))(np.load('images.npy')))"
    command = [sys.executable, "-c", f"import anfjit, numpy as np; {script}"]
    subprocess.run(command, cwd=tmp_path, check=True)
    anfjit.checkpoint.load(tmp_path / "digits.safetensors", net := digits.make_net())
    np.testing.assert_allclose(np.load(tmp_path / "logits.npy"), net.eval()(images), atol=1e-4)


@pytest.mark.slow
def test_the_transformer_learns_a_text_and_goes_on_with_it(example, tmp_path, capsys):
    (tmp_path / "text").write_text("zwölf Boxkämpfer jagen Viktor. " * 40, "utf-8")
    losses = example("char_transformer").main(tmp_path, tmp_path / "text", rounds=2, depth=1)
    assert losses[-1] < 0.1
    assert capsys.readouterr().out.count("Boxkämpfer jagen Viktor") > 6


@pytest.mark.slow  # it downloads a model
def test_minilm_is_fine_tuned_and_onnx_runtime_predicts_the_same(example, tmp_path):
    tuning, path = example("fine_tune"), tmp_path / "tuned.onnx"
    before, after, scores = tuning.main(path, epochs=2)
    assert before < 0.5 and after > 0.85

    original, tuned = onnx.load(hf_hub_download(tuning.MODEL, "onnx/model.onnx")), onnx.load(path)
    old, new = ({x.name: x.raw_data for x in own.graph.initializer} for own in (original, tuned))
    assert {*old, "head.weight", "head.bias"} <= set(new)
    assert all((new[name] == old[name]) == name.startswith("embeddings.") for name in old)

    options = onnxruntime.SessionOptions()
    options.optimized_model_filepath = str(tmp_path / "fused.onnx")
    session = onnxruntime.InferenceSession(path, options)
    kinds = [node.op_type for node in onnx.load(tmp_path / "fused.onnx").graph.node]
    assert [sum(x in own for own in kinds) for x in ("LayerNorm", "Gelu", "Softmax")] == [13, 6, 6]

    names, held_out = [own.name for own in original.graph.input], tuning.load_data()[1][0]
    for rows, padding in (32, 0), (1, 5):
        given = [np.pad(own[:rows], ((0, 0), (0, padding))) for own in held_out]
        [found] = session.run(None, dict(zip(names, given)))
        np.testing.assert_allclose(found, scores[:rows], atol=1e-4, strict=True)


@pytest.mark.slow
def test_the_gpt_of_nested_dicts_learns_one_text_and_then_another(example):
    gpt = example("tiny_gpt")
    assert gpt.main() == [gpt.FIRST_TEXT, gpt.SECOND_TEXT]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_lead_somewhere(page):
    def exists(file, anchor):
        target = page.parent / file if file else page
        if not anchor or not target.exists():
            return target.exists()
        headings = re.findall(r"^#+ (.*)", target.read_text(), re.M)
        return anchor in [re.sub(r"[^\w -]", "", x.lower()).replace(" ", "-") for x in headings]

    prose = re.sub(r"```.*?```", "", page.read_text(), flags=re.S)
    assert [x for x in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", prose) if not exists(*x)] == []
