"""Pipeline files and user actions, made on the spot."""

import sys
import textwrap
import types

import pytest

from anfjit.pipeline import Pipeline


@pytest.fixture
def load(tmp_path):
    """Write text or bytes to a file, and load it."""

    def load(content, name="mine.yaml"):
        path = tmp_path / name
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(textwrap.dedent(content).encode() if isinstance(content, str) else content)
        return Pipeline.from_yaml(path)

    return load


@pytest.fixture
def user(monkeypatch):
    """A module for actions, so that `user.f = ...` can be named as `user:f`."""
    module = types.ModuleType("user")
    module.finish = lambda resource: resource.results.update(output=resource.source)
    monkeypatch.setitem(sys.modules, "user", module)
    return module
