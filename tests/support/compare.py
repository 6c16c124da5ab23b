"""The one definition of "matches CPython", for every test and for the benchmark.

Two calls match when they agree on the exception type, or else the result, and on the arguments
afterwards: in types, dtypes, shapes, writeability, values and aliasing. Floats are compared

- bit for bit by default, except that any NaN equals any NaN;
- with `exact=False`, to within `EPS_MULTIPLE` times the dtype's eps times the largest finite
  magnitude in the array, which suits sums and products that cancel;
- with `ulps=N`, each to within N units in its own last place.

NaNs and infinities must be in the same places, and all but floats is always exact.
"""

import collections
import dataclasses
import enum
import random
import reprlib
import types

import numpy as np
from numpy.lib.array_utils import byte_bounds

# By bytes per float. NumPy adds up columns one row at a time, so on a tall float64 table its own
# error reaches a hundred eps; narrower floats have too few digits to be given as many.
EPS_MULTIPLE = {2: 4, 4: 32, 8: 256, 12: 256, 16: 256}

_SEQUENCES = (tuple, list, collections.deque)
_GENERATORS = (np.random.Generator, np.random.RandomState, random.Random)
_MUTABLE = (np.ndarray, list, collections.deque, dict, set, bytearray, *_GENERATORS)
_OPAQUE = (type, enum.Enum, types.ModuleType, types.FunctionType)


def assert_matches(
    fn, make_args, pipeline="native", *, strict=True, exact=True, ulps=None, **jit_options
):
    """Check `fn` compiled against `fn` in CPython, and return the compiled function."""
    import anfjit

    compiled = anfjit.jit(fn, pipeline=pipeline, strict=strict, **jit_options)
    assert_same_outcome(fn, compiled, make_args, exact, ulps=ulps)
    return compiled


def assert_same_outcome(reference, candidate, make_args, exact=True, *, ulps=None):
    """Call both on fresh arguments, and check that nothing tells the two calls apart."""
    expected = observe(reference, make_args())
    actual = observe(candidate, make_args())
    assert_outcomes_match(expected, actual, exact, ulps=ulps)


@dataclasses.dataclass
class Outcome:
    """What one call did."""

    arguments: tuple
    passed_in: list  # (path, object) for each mutable object in the arguments before the call
    outside: list  # (name, object) for each mutable global or closure variable
    result: object = None
    error: Exception | None = None


def observe(fn, args):
    outcome = Outcome(tuple(args), _mutable_parts("original args", tuple(args)), _outside(fn))
    try:
        with np.errstate(all="ignore"):
            outcome.result = fn(*args)
    except Exception as error:
        outcome.error = error
    return outcome


def assert_outcomes_match(expected, actual, exact=True, *, ulps=None):
    if type(expected.error) is not type(actual.error):
        raise AssertionError(
            f"exception: expected {_ending(expected)}, got {_ending(actual)}"
        ) from (actual.error or expected.error)
    if [path for path, _ in expected.passed_in] != [path for path, _ in actual.passed_in]:
        raise AssertionError("make_args must build the same arguments each time")

    comparison = _Comparison(exact, ulps)
    originals = [(p, a, b) for (p, a), (_, b) in zip(expected.passed_in, actual.passed_in)]
    for path, a, b in originals + [(name, value, value) for name, value in expected.outside]:
        comparison.pair(path, a, b)
    comparison.compare("result", expected.result, actual.result)
    comparison.compare("args", expected.arguments, actual.arguments)
    for path, a, b in originals:  # the caller may still hold what the call took out of a container
        comparison.compare(path, a, b)
    comparison.compare_shared_memory()


def _ending(outcome):
    if outcome.error is None:
        return "a normal return"
    return f"{type(outcome.error).__name__}({str(outcome.error)!r})"


def _fail(path, what, expected, actual):
    raise AssertionError(f"{path}: {what}: expected {expected}, got {actual}")


class _Comparison:
    """Walks two object graphs in step, pairing each mutable object with its counterpart."""

    def __init__(self, exact, ulps):
        self.exact, self.ulps = exact, ulps
        self.pairs = []  # also keeps the objects alive, so that their ids stay theirs
        self.expected_paths, self.actual_paths = {}, {}
        self.compared = set()

    def pair(self, path, expected, actual):
        first = self.expected_paths.get(id(expected)), self.actual_paths.get(id(actual))
        if first[0] != first[1]:
            _fail(path, "identity", *(f"the object at {p}" if p else "a new object" for p in first))
        if first[0] is None:
            self.expected_paths[id(expected)] = self.actual_paths[id(actual)] = path
            self.pairs.append((path, expected, actual))

    def compare(self, path, expected, actual):
        if type(expected) is not type(actual):
            _fail(path, "type", _describe(expected), _describe(actual))
        if _is_mutable(expected):
            self.pair(path, expected, actual)
            if id(expected) in self.compared:
                return
            self.compared.add(id(expected))

        if isinstance(expected, np.ndarray):
            if expected.flags.writeable != actual.flags.writeable:
                _fail(path, "writeable", expected.flags.writeable, actual.flags.writeable)
            self.compare_arrays(path, expected, actual)
        elif isinstance(expected, np.generic | float | complex):
            self.compare_arrays(path, np.asarray(expected), np.asarray(actual))
        elif (parts := _parts(expected)) is not None:
            actual_parts = _parts(actual)
            steps = [step for step, _ in parts], [step for step, _ in actual_parts]
            if steps[0] != steps[1]:
                _fail(path, "contents", reprlib.repr(expected), reprlib.repr(actual))
            for (step, a), (_, b) in zip(parts, actual_parts):
                self.compare(path + step, a, b)
        elif expected != actual:
            _fail(path, "value", repr(expected), repr(actual))

    def compare_arrays(self, path, expected, actual):
        if expected.dtype != actual.dtype:
            _fail(path, "dtype", expected.dtype, actual.dtype)
        if expected.shape != actual.shape:
            _fail(path, "shape", expected.shape, actual.shape)
        if isinstance(expected, np.ma.MaskedArray):
            masks = np.ma.getmaskarray(expected), np.ma.getmaskarray(actual)
            self.compare_arrays(f"{path}.mask", *masks)
        expected, actual = np.asarray(expected), np.asarray(actual)
        if expected.dtype.names:
            for name in expected.dtype.names:
                self.compare_arrays(f"{path}[{name!r}]", expected[name], actual[name])
        elif expected.dtype == object:
            for index in np.ndindex(expected.shape):
                self.compare(f"{path}{list(index)}", expected[index], actual[index])
        elif (wrong := self.differences(expected, actual)).any():
            index = tuple(np.argwhere(wrong)[0].tolist())
            what = f"value ({wrong.sum()} of {wrong.size} differ)" if index else "value"
            _fail(f"{path}{list(index) or ''}", what, repr(expected[index]), repr(actual[index]))

    def differences(self, expected, actual):
        if expected.dtype.kind in "bmM":  # as bits: NaT is NaT, and True must be stored as 1
            bits = f"u{expected.itemsize}"
            return expected.view(bits) != actual.view(bits)
        if expected.dtype.kind not in "fc":
            return expected != actual
        with np.errstate(all="ignore"):
            slack = self.slack(expected)
            real = self.float_differences(expected.real, actual.real, slack)
            if expected.dtype.kind == "f":
                return real
            return real | self.float_differences(expected.imag, actual.imag, slack)

    def slack(self, expected):
        """The absolute error allowed, or None for none."""
        if self.exact and self.ulps is None:
            return None
        real, imag = (
            np.where(np.isfinite(p), np.abs(p), 0) for p in (expected.real, expected.imag)
        )
        size = np.maximum(real, imag)
        info = np.finfo(size.dtype)
        if self.ulps is not None:
            below_max = np.minimum(size, np.nextafter(info.max, size.dtype.type(0)))
            return self.ulps * np.spacing(below_max).astype(np.longdouble)
        unit = max(info.eps * size.max(initial=0), info.smallest_subnormal)
        return EPS_MULTIPLE[size.itemsize] * np.longdouble(unit)

    def float_differences(self, expected, actual, slack):
        same = (expected == actual) & (np.signbit(expected) == np.signbit(actual))
        same |= np.isnan(expected) & np.isnan(actual)
        if slack is None:
            return ~same
        close = np.isfinite(expected) & np.isfinite(actual) & (np.abs(expected - actual) <= slack)
        if self.ulps is not None:  # sin(-0.0) has a sign, but the sign of a sum depends on order
            close &= expected != actual
        return ~(same | close)

    def compare_shared_memory(self):
        arrays = [pair for pair in self.pairs if isinstance(pair[1], np.ndarray)]
        expected = _sharing([pair[1] for pair in arrays])
        actual = _sharing([pair[2] for pair in arrays])
        for i, j in sorted(expected ^ actual):
            shared = (i, j) in expected
            _fail(f"{arrays[i][0]} and {arrays[j][0]}", "share memory", shared, not shared)


def _sharing(arrays):
    """The pairs of positions whose arrays have an element in common."""
    spans = sorted((*byte_bounds(array), i) for i, array in enumerate(arrays) if array.size)
    pairs, open_spans = set(), []
    for start, end, i in spans:
        open_spans = [(other_end, j) for other_end, j in open_spans if other_end > start]
        for _, j in open_spans:
            if np.shares_memory(arrays[i], arrays[j]):
                pairs.add((min(i, j), max(i, j)))
        open_spans.append((end, i))
    return pairs


def _describe(value):
    return f"{type(value).__module__}.{type(value).__qualname__} {reprlib.repr(value)}"


def _is_record(value):
    if isinstance(value, _OPAQUE):
        return False
    return dataclasses.is_dataclass(value) or hasattr(value, "__dict__")


def _is_mutable(value):
    return isinstance(value, _MUTABLE) or (_is_record(value) and not isinstance(value, tuple))


def _parts(value):
    """The (path step, child) pairs of a container, or None for anything else."""
    if isinstance(value, _SEQUENCES):
        return [(f"[{i}]", item) for i, item in enumerate(value)]
    if isinstance(value, dict):
        keys = [(f".keys()[{i}]", key) for i, key in enumerate(value)]
        return keys + [(f".values()[{i}]", item) for i, item in enumerate(value.values())]
    if isinstance(value, set | frozenset):
        return [(f"{{{i}}}", item) for i, item in enumerate(sorted(value, key=repr))]
    if isinstance(value, slice | range):
        return [(f".{name}", getattr(value, name)) for name in ("start", "stop", "step")]
    if isinstance(value, np.random.Generator):
        return [(".state", value.bit_generator.state)]
    if isinstance(value, _GENERATORS):
        return [(".state", value.__getstate__())]
    if isinstance(value, BaseException):
        return [(".args", value.args), (".__cause__", value.__cause__)]
    if _is_record(value) and not isinstance(value, np.ndarray):
        fields = dataclasses.fields(value) if dataclasses.is_dataclass(value) else ()
        names = {field.name for field in fields} | set(getattr(value, "__dict__", ()))
        return [(f".{name}", getattr(value, name)) for name in sorted(names)]
    return None


def _mutable_parts(path, value):
    found, pending = {}, [(path, value)]
    while pending:
        path, value = pending.pop()
        if id(value) in found:
            continue
        if _is_mutable(value):
            found[id(value)] = (path, value)
        if not isinstance(value, _GENERATORS):  # whose state is a copy made on request
            pending += [(path + step, part) for step, part in reversed(_parts(value) or [])]
    return list(found.values())


def _outside(fn):
    if not isinstance(fn, types.FunctionType):
        return []
    variables = {name: fn.__globals__.get(name) for name in fn.__code__.co_names}
    for name, cell in zip(fn.__code__.co_freevars, fn.__closure__ or ()):
        if cell != types.CellType():  # an empty cell equals only another empty cell
            variables[name] = cell.cell_contents
    return [(name, value) for name, value in variables.items() if isinstance(value, _MUTABLE)]
