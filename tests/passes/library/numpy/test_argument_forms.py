"""Less usual forms of argument give NumPy's outcome."""

import warnings

import numpy as np
import pytest

from support.compare import assert_matches
from support.large import function_from
from support.sampling import is_drawn

CALLS = [
    "np.zeros(t)",
    "np.ones(t)",
    "np.full(t, 2.0)",
    "np.empty(t).shape",
    "x.reshape(t)",
    "np.reshape(x, t)",
    "x.reshape(*t)",
    "x.transpose(p)",
    "np.transpose(x, p)",
    "x.sum(axis=p)",
    "np.max(x, axis=p)",
    "x.mean(p)",
    "np.tile(x, t)",
    "np.broadcast_to(x.T, t)",
    "np.broadcast_shapes(t, t)",
    "np.flip(x, p)",
    "np.roll(x, t, p)",
    "np.pad(x, t)",
    "np.expand_dims(x, p)",
    "np.squeeze(x[:1, :1], p)",
    "np.moveaxis(x, p, (0, 1))",
    "np.indices(t)",
    "np.unravel_index(3, t)",
    "np.ravel_multi_index(p, t)",
    "x[p]",
    "np.resize(x, t)",
    "np.zeros_like(x, shape=t)",
    "np.repeat(x, t, 0)",
    "np.split(x, p)",
    "np.delete(x, p, 1)",
    "np.insert(x[0], p, 5)",
    "np.take(x, p)",
    "np.random.default_rng(0).random(t)",
    "np.random.default_rng(0).normal(size=t)",
    "np.random.RandomState(0).randint(0, 5, t)",
    "np.tensordot(x, x, (p, p))",
    "np.linalg.norm(x, axis=p)",
    "np.fft.fftn(x, axes=p)",
    "np.fft.fft2(x, t)",
    "np.rot90(x, 1, p)",
    "np.median(x, p)",
    "[i for i in np.ndindex(t)]",
    "np.fromfunction(lambda i, j: i + j, t)",
    "np.lib.stride_tricks.sliding_window_view(x.T, t)",
    "np.count_nonzero(x, p)",
    "np.gradient(x, axis=p)",
    "x.item(p)",
    "np.apply_over_axes(np.sum, x, p)",
    "np.fft.fftshift(x, p)",
    "np.add.reduce(x, p)",
    "np.partition(x[0], p)[:2]",
    "np.ix_(t, p)",
    "np.var(x, p)",
    "np.any(x, p)",
    "np.nansum(x, p)",
    "np.ptp(x, p)",
    "np.average(x, p)",
    "np.quantile(x, 0.5, p)",
    "np.roll(x, (1, 2))",
    "np.roll(x, (1, 2.0))",
]
FORMS = ["tuple({})", "{}", "range({0}[0], {0}[1] - 1, -1)", "np.array({})"]


def arguments():
    return np.arange(6.0).reshape(2, 3), [3, 2], [1, 0]


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("pipeline", ["vm", "native"])
def test_a_sequence_whose_length_is_not_known_is_not_taken_for_an_integer(tmp_path, form, pipeline):
    for call in (own for own in CALLS if is_drawn(own + form, 0.4 if pipeline == "vm" else 0.05)):
        lines = [f"t, p = {form.format('t')}, {form.format('p')}", f"return {call}"]
        with warnings.catch_warnings(action="ignore"):
            function = function_from(tmp_path, lines, "x, t, p")
            assert_matches(function, arguments, pipeline, strict=False, exact=False)


OTHER_FORMS = [
    "np.array_split([2.0, 1.0, 4.0, 3.0], t[1])",
    "np.moveaxis(x.tolist(), 0, 1)",
    "np.hanning(t[0] / 1)",
    "np.triu_indices(3.0)",
    "x.ravel(None), x.flatten('f')",
    "np.tensordot(x, x.T, np.array(1))",
    "np.linalg.norm(x[0], np.array(p[0]))",
    "np.convolve(x[0], x[1], 1)",
    "np.tile(x, np.True_)",
    "np.reshape(x, None)",
    "'abc'.startswith(tuple([str(k) for k in t] + ['ab'])), 'abc'.endswith(tuple(map(str, t)))",
    "np.concatenate((x, x.T))",
    "np.zeros(2.5)",
    "np.fft.fftfreq(np.uint8(t[1]))",
]


@pytest.mark.parametrize("call", OTHER_FORMS)
@pytest.mark.parametrize("pipeline", ["vm", "native"])
def test_a_form_that_the_library_does_not_know_is_not_taken_for_an_error(tmp_path, call, pipeline):
    with warnings.catch_warnings(action="ignore"):
        function = function_from(tmp_path, [f"return {call}"], "x, t, p")
        assert_matches(function, arguments, pipeline, strict=False, exact=False)
