"""The page that lists what compiles."""

import runpy
from pathlib import Path

import numpy as np
import pytest

from anfjit.passes.library.numpy.listing import numpy_entries

TOOL = runpy.run_path(str(Path(__file__).resolve().parents[4] / "tools" / "list_supported.py"))


@pytest.mark.skipif(not hasattr(np, "matvec"), reason="the page lists functions of NumPy 2.2")
def test_the_page_is_current():
    page = TOOL["PAGE"].read_text(encoding="utf-8")
    assert page == TOOL["render"](), "run `python tools/list_supported.py`"


def test_aliases_count_once():
    identity = {entry.name: entry.identity for entry in numpy_entries()}
    assert identity["np.max"] is identity["np.amax"] is identity["ndarray.max"]
    assert identity["np.sort"] is identity["ndarray.sort"]
    assert identity["np.max"] is not identity["np.min"]
