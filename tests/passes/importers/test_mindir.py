"""Models that MindSpore exported give what MindSpore gave.

`tools/export_mindir_samples.py` writes the samples.
"""

import functools
from pathlib import Path

import numpy as np
import pytest

import anfjit

FOLDER = Path(__file__).with_name("mindir")
NAMES = sorted(path.stem for path in FOLDER.glob("*.mindir"))


@functools.cache
def recorded():
    """By sample, then by call: its "in" and its "out"."""
    found = {}
    for key, array in np.load(FOLDER / "recorded.npz").items():
        name, call, side, _ = key.split("/")
        found.setdefault(name, {}).setdefault(call, {}).setdefault(side, []).append(array)
    return {name: list(calls.values()) for name, calls in found.items()}


def load(name):
    return anfjit.load(FOLDER / f"{name}.mindir")


def check(name, graph, pipeline):
    run = anfjit.jit(graph, pipeline, strict=True)
    for call in recorded()[name]:
        found = run(*call["in"])
        for actual, expected in zip(
            found if isinstance(found, tuple) else [found], call["out"], strict=True
        ):
            assert type(actual) is np.ndarray
            np.testing.assert_allclose(actual, expected, 2e-5, 2e-6, strict=True)


@pytest.mark.parametrize("pipeline", ["vm", "native"])
@pytest.mark.parametrize("name", NAMES)
def test_a_sample_gives_what_mindspore_gave(name, pipeline):
    check(name, load(name), pipeline)
