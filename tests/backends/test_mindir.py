"""A MindIR file that anfjit writes reads back with the same meaning."""

import numpy as np
import pytest

import anfjit
from support import mindir_exports
from support.sampling import all_in_ci


@pytest.mark.parametrize("name", all_in_ci(mindir_exports.CASES, 0.5))
def test_a_written_file_reads_back(name, tmp_path):
    calls = mindir_exports.write(name, tmp_path / "m.mindir")
    run = anfjit.jit(anfjit.load(tmp_path / "m.mindir"), "vm", strict=True)
    for arguments, expected in calls:
        found = run(*arguments)
        for a, b in zip(found if isinstance(found, tuple) else [found], expected, strict=True):
            np.testing.assert_allclose(a, b, 1e-4, 1e-5, strict=True)


def test_weights_and_inputs_keep_their_names(tmp_path):
    mindir_exports.write("edited_lenet", tmp_path / "m.mindir")
    graph, again = mindir_exports.edited_lenet()[0], anfjit.load(tmp_path / "m.mindir")
    assert set(again.names.weights) == set(graph.names.weights) != set()
    assert again.names.inputs == graph.names.inputs


def test_what_the_format_cannot_hold_is_named_and_nothing_is_written(tmp_path):
    with pytest.raises(anfjit.CompileError, match=r"(?s)MindIR cannot hold the op.*np\.sort\(x\)"):
        anfjit.export(lambda x: np.sort(x), np.ones(9, "f"), path=tmp_path / "m.mindir")
    assert not list(tmp_path.iterdir())


def test_a_remainder_that_mindspore_would_round_is_refused(tmp_path):
    with pytest.raises(anfjit.CompileError, match="this form of the operation `Mod`"):
        anfjit.export(lambda x: x % 0.1, np.ones(3), path=tmp_path / "m.mindir")


def test_a_loop_in_which_an_array_grows_is_refused(tmp_path):
    def grow(x):
        while x.sum() < 100:
            x = np.concatenate([x, x])
        return x

    with pytest.raises(anfjit.CompileError, match="an array may change its shape"):
        anfjit.export(grow, np.ones(3, "f"), path=tmp_path / "m.mindir")
