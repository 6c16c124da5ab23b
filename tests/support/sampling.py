"""Which of many slow cases a run takes."""

import os
import random
import subprocess
from pathlib import Path

import pytest


def _commit():
    """Outside a git checkout there is none, and the sample is always the same."""
    root = Path(__file__).resolve().parents[2]
    if not (root / ".git").exists():
        return "0"
    command = ["git", "-C", root, "rev-parse", "--short=8", "HEAD"]
    try:
        return subprocess.run(command, capture_output=True, text=True).stdout.strip() or "0"
    except FileNotFoundError:
        return "0"


EXHAUSTIVE = os.environ.get("ANFJIT_TEST_EXHAUSTIVE") == "1"
# Left in the environment, so that pytest's workers collect the same tests.
SEED = os.environ["ANFJIT_TEST_SEED"] = os.environ.get("ANFJIT_TEST_SEED") or _commit()


def is_drawn(name, share, seed=SEED):
    return EXHAUSTIVE or random.Random(f"{name} {seed}").random() < share


def slow_unless(is_quick):
    return () if is_quick else pytest.mark.slow


def all_in_ci(names, share):
    """Parameters of which a drawn share is quick, and the rest are marked as slow."""
    return [pytest.param(name, marks=slow_unless(is_drawn(name, share))) for name in names]


def third_in_ci(names, share):
    return all_in_ci([name for name in names if is_drawn(name, 1 / 3)], share)


# Parametrises a test by `pipeline`, and leaves `native` out of the quick run.
native_in_ci = pytest.mark.parametrize(
    "pipeline", ["vm", pytest.param("native", marks=pytest.mark.slow)]
)
