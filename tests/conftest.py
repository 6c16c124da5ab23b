"""Settings shared by every test."""

import os
import sys
from pathlib import Path

import pytest

from support.sampling import SEED, is_drawn

ROOT = Path(__file__).resolve().parent.parent

# `python -m pytest` puts the checkout on the path, where `import ir` would load a second copy
# of `anfjit.ir`.
sys.path[:] = [entry for entry in sys.path if Path(entry).resolve() != ROOT]

os.environ["ANFJIT_VERIFY"] = "1"
os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # for the tests that import ONNX Runtime themselves
# No folder can be made there. A hit would hide a fault that a test has planted in the compiler.
os.environ["ANFJIT_CACHE_DIR"] = os.devnull
for variable in ("ANFJIT_PIPELINE", "ANFJIT_DUMP", "ANFJIT_DISABLE", "ANFJIT_LOG"):
    os.environ.pop(variable, None)


def pytest_addoption(parser):
    parser.addoption("--share", type=float, default=1, help="run a seeded sample of the tests")


def pytest_collection_modifyitems(config, items):
    share = config.getoption("--share")
    drawn = {item: share == 1 or is_drawn(item.nodeid, share) for item in items}
    config.hook.pytest_deselected(items=[item for item in items if not drawn[item]])
    items[:] = [item for item in items if drawn[item]]


def pytest_configure():
    from anfjit.backends.native.runtime import settings

    settings.unthrottled.value = True


def pytest_terminal_summary(terminalreporter):
    terminalreporter.write_line(f"ANFJIT_TEST_SEED={SEED} picks this run's sample of the tables")


@pytest.fixture(autouse=True)
def _forget_extensions():
    yield
    from anfjit.ir.types import markers

    markers.PRIMITIVES.clear()
    markers.IMPLEMENTATIONS.clear()
