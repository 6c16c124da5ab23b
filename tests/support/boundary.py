"""For tests of what is compiled where Python takes part."""

import linecache

import pytest

from anfjit.pipeline.dispatch.arbiter import Arbiter

BACKENDS = pytest.mark.parametrize("pipeline", ["vm", "native"])


@pytest.fixture
def without_arbiter(monkeypatch):
    """No timing gives a call to Python, so compiled code runs wherever there is some."""
    monkeypatch.setattr(Arbiter, "_start_turn", lambda *_: None)


def compiled_parts(jitted):
    """The signatures of each region or helper that has code, by the text of its first line."""
    host = jitted._fallback.host
    regions = [site.region for site in host.regions.values()] if host else []
    found = {}
    for part in (*regions, *jitted._fallback.parts.values()):
        code = part.__wrapped__.__code__
        line = linecache.getline(code.co_filename, code.co_firstlineno).strip()
        for resource in part._executor.phases.values():
            found.setdefault(line, []).append(resource.signature)
    return found
