"""The device that the tests run on: OpenCL's first, or that of `ANFJIT_TEST_DEVICE=cuda`."""

import collections
import contextlib
import functools
import importlib.util
import os
import re
from unittest import mock

import pytest

import anfjit
from anfjit.backends.gpu import open_device
from anfjit.backends.gpu.source import write_source
from anfjit.backends.gpu.spellings import SPELLINGS
from anfjit.ir.errors import DeviceError
from anfjit.passes.schedule.device import launches
from support.compare import assert_same_outcome

PIPELINE = os.environ.get("ANFJIT_TEST_DEVICE", "opencl")


@functools.cache
def _trouble():
    try:
        open_device(PIPELINE, None)
    except DeviceError as error:
        return str(error)
    return None


def needs(is_there, what):
    if not is_there and not os.environ.get("ANFJIT_TEST_NO_SKIPS"):
        pytest.skip(f"it needs {what}")


@pytest.fixture
def device():
    needs(not _trouble(), f"a device: {_trouble()}")
    return open_device(PIPELINE, None)


def assert_nvrtc_compiles(resource, may_spill=True):
    """The kernels of a function that was compiled for either back end."""
    needs(importlib.util.find_spec("cuda"), "NVRTC")
    from anfjit.backends.gpu.cuda import compile_source

    kernels = resource.results["loops"].device.kernels
    for architecture in ("sm_80", "sm_90") if kernels else ():
        _, report = compile_source(write_source(kernels, SPELLINGS["cuda"]).text, architecture)
        spills = re.findall(r"(\d+) bytes spill stores", report)
        assert len(spills) >= len(kernels) and (may_spill or set(spills) == {"0"}), report


def assert_matches_on_device(function, make_args, exact=True, **options):
    """Returns the counts of launches and transfers."""
    compiled = anfjit.jit(function, PIPELINE, **{"strict": True, **options})
    resource = compiled.compile(*make_args())
    with counting() as counts:
        assert_same_outcome(function, compiled, make_args, exact)
    if PIPELINE != "cuda":
        assert_nvrtc_compiles(resource)
    return counts


def eager(least_work=0):
    """What is compiled inside launches its nests, however small they are."""
    return mock.patch.multiple(launches, MIN_WORK=least_work, MIN_POINTS=2)


@contextlib.contextmanager
def counting(pipeline=PIPELINE):
    """Afterwards, what it yields has the launches, failures, uploads and downloads inside."""
    total = open_device(pipeline, None).mirrors.counts
    before, found = total.copy(), collections.Counter()
    yield found
    found.update(total - before)
