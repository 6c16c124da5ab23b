"""Dates, structured data, float16, and bytes that are swapped or unaligned, against NumPy."""

import numpy as np
import pytest

import anfjit
from support.compare import assert_matches, assert_same_outcome

pytestmark = [
    pytest.mark.parametrize("pipeline", ["vm", "native"]),
    pytest.mark.filterwarnings("ignore::RuntimeWarning"),
]
START = np.datetime64("2000-02-28T12")


def dates():
    days = np.array(["2024-02-29", "1969-12-31", "NaT", "1600-03-01", "2024-02-29"], "M8[D]")
    return days, np.array([90, -7, 5, "NaT", 0], "m8[m]")


def date_arithmetic(when, span):
    week = np.timedelta64(1, "W")
    return (
        (when + span, when - START, when - when[::-1] + week, when + 3, -span, abs(span)),
        (span * 3, 0.5 * span, span / 2, span // -2, span / 0.3, span / 0),
        (span / week, span // span[1], span % span[1], span % span),
        (when > START, when == when, span != span, np.isnat(when), np.maximum(when, START)),
    )


def date_units(when, span):
    months = when.astype("datetime64[M]")
    return (
        (
            months,
            when.astype("M8[Y]"),
            months.astype("M8[s]"),
            when.astype("M8[2W]"),
            months - when,
        ),
        (span.astype("m8[h]"), span.astype(float), when.view("i8"), when[0].astype("M8[M]")),
        (np.timedelta64(len(span), "s"), np.datetime64(when[1], "h"), np.arange(3).astype("m8[D]")),
        when.view("i8")[0].astype("M8[s]"),
    )


def date_functions(when, span):
    return (
        (np.sort(when), np.unique(when), when[:2].min(), when.max(), when.argmax(), np.diff(when)),
        (np.argsort(when, kind="stable"), np.searchsorted(np.sort(when), START), span[:3].mean()),
        (span.sum(), span.cumsum(), np.concatenate([span, np.diff(when)]), np.repeat(when, 2)),
        (np.where(span > span[1], when, START), np.arange(when[1], when[1] + 3), when[[1, 0]]),
    )


def more_date_functions(when, span):
    many, earliest = np.sort(np.tile(when, 40)), None
    for day in when:
        if earliest is None or day < earliest:
            earliest = day
    when[:4].sort()
    return (
        (earliest, np.array([day for day in when if day > START]), np.append(when, START)),
        (np.searchsorted(many, when[3]), many.searchsorted(when[:2], "right"), np.ptp(when[:3])),
        (
            np.unique(when, return_counts=True),
            np.isin(when, when[2:4]),
            span.clip(span[1], span[2]),
        ),
        ((span / span[2]).astype("m8[s]"), span[:2].reshape(2, 1).mean((0, 1))),
    )


def date_loop(when, span):
    latest, kept = when[0], np.empty(len(when), "M8[m]")
    for i, (day, offset) in enumerate(zip(when, span)):
        latest = max(latest, day)
        kept[i] = day + offset if offset else "NaT"
    when[1:] += np.timedelta64(2, "D")
    span[0] = span[1] * 2
    return when, latest, kept, np.array([when[0], latest]), f"{when[0]}"


@pytest.mark.parametrize(
    "function", [date_arithmetic, date_units, date_functions, more_date_functions, date_loop]
)
def test_dates_and_durations(function, pipeline):
    assert_matches(function, dates, pipeline)


@pytest.mark.filterwarnings("ignore::anfjit.FallbackWarning")
def test_a_list_with_nat_is_sorted_as_cpython_sorts_it(pipeline):
    assert_matches(lambda when, span: sorted(when), dates, pipeline, strict=False)


def test_every_day_is_in_its_month(pipeline):
    def months(days):
        return days.astype("M8[M]"), days.astype("M8[M]").astype("M8[D]")

    assert_matches(months, lambda: (np.arange(-900_000, 200_000, 7).astype("M8[D]"),), pipeline)


def test_another_unit_is_another_type(pipeline):
    def later(when, span):
        return when + span

    jitted = anfjit.jit(later, pipeline, strict=True)
    for unit in "DDDhhD":
        made = np.arange(3).astype(f"M8[{unit}]"), np.timedelta64(5, unit)
        assert_same_outcome(later, jitted, lambda: (made[0].copy(), np.timedelta64(1, "D")))
        assert_same_outcome(later, jitted, lambda: (np.arange(3).astype("M8[D]"), made[1]))


POINT = np.dtype([("x", "f4"), ("y", ">f8")])
BODY = np.dtype(
    [("alive", "?"), ("at", POINT), ("speed", "f8", (2,)), ("born", "M8[D]"), ("id", "S3")]
)


def bodies():
    table = np.zeros(4, BODY)
    table["alive"], table["at"]["y"], table["id"] = [1, 0, 1, 1], [1.5, 2.5, -3, 4], b"abc"
    table["speed"], table["born"] = np.arange(8).reshape(4, 2), np.arange(4).astype("M8[D]")
    return table, table[2]


def body_loop(table, one):
    for body in table:
        if body["alive"]:
            body["at"]["x"] += body["speed"] @ one["speed"]
            body["speed"] *= 0.5
            body["born"] = one["born"] + 1
    x, y = one["at"]
    return x, y, one, table[0], table["at"]["y"], len(one), table.shape, table[1][0]


def body_moves(table, one):
    table[0], table[1] = table[1], table[0]  # elements are views, so this is no swap
    table["at"][3] = 7, 8.5
    table[1:] = table[:-1]
    table[np.array(2)]["alive"] = False
    kept = table[table["alive"]]
    return kept, table[::-2], table[[3, 0]].copy(), table[..., 1]


def made_bodies(table, one):
    pairs = np.zeros((2, len(table)), dtype=[("count", "i2"), ("mean", "f8", 2)])
    pairs["count"][1] = 3
    pairs[0, 1]["mean"] = table["speed"].sum(axis=0)
    points = np.array([(1, 2), (3, one["speed"][0])], POINT)
    return (
        np.concatenate([pairs, pairs]),
        points,
        np.zeros_like(table),
        table["speed"] @ table["speed"].T,
    )


def arranged_points(table, one):
    points = np.array([(3, 1), (2, 1), (1, 5), (4, 0)], [("x", "f4"), ("y", "f8")])
    first = points[0].copy()
    points[0] = 0
    points.sort(order="y")
    padded = np.dtype([("tag", "u1"), ("size", "f8")], align=True)
    return (
        (first, np.where(table["alive"], points, first), np.full(2, first), np.array(list(points))),
        (
            table.reshape(2, -1).T,
            np.array((1, 2), POINT),
            np.zeros(2, padded),
            np.zeros(1, "f8,i2"),
        ),
    )


@pytest.mark.parametrize(
    "function",
    [body_loop, body_moves, made_bodies, arranged_points, lambda table, one: table["mass"]],
)
def test_structured_arrays(function, pipeline):
    assert_matches(function, bodies, pipeline)


def test_a_tuple_is_stored_field_by_field(pipeline):
    def store(table):
        table[1] = 5, 300

    assert_matches(store, lambda: (np.zeros(2, "f8,u1"),), pipeline)


@pytest.mark.filterwarnings("ignore::anfjit.FallbackWarning")
def test_a_list_is_an_axis_and_no_record(pipeline):
    assert_matches(lambda: np.array([[1, 2], [3, 4]], POINT), tuple, pipeline, strict=False)


@pytest.mark.filterwarnings("ignore::anfjit.FallbackWarning")
def test_a_warm_call_sees_renamed_fields_and_another_class_of_element(pipeline):
    def first(table):
        return table["a"][0], table[0]

    jitted, table = anfjit.jit(first, pipeline), np.array([(1, 2)], [("a", "i4"), ("b", "i4")])
    assert [jitted(table)[0] for _ in range(3)] == [1, 1, 1]
    assert type(jitted(table.view((np.record, table.dtype)))[1]) is np.record
    table.dtype.names = "b", "a"
    assert jitted(table)[0] == 2


def test_a_store_leaves_the_bytes_between_fields(pipeline):
    def copy_first(part, whole):
        part[1] = part[0]

    def arguments():
        whole = np.array([(1, 2, 3), (4, 5, 6)], "i4,i4,i4")
        return whole[["f0", "f2"]], whole

    assert_matches(copy_first, arguments, pipeline)


@pytest.mark.filterwarnings("ignore::anfjit.FallbackWarning")
def test_a_store_to_a_field_is_undone_for_python(pipeline):
    def count(table, n):
        table["at"]["x"][0] += 1
        return n**9

    assert_matches(count, lambda: (bodies()[0], 10**6), pipeline, strict=False)


def test_every_float16_is_loaded_stored_and_rounded(pipeline):
    def convert(halves, singles, doubles):
        return halves.astype(np.float32), -halves, singles.astype("f2"), doubles.astype("f2")

    def arguments():
        halves = np.arange(2**16, dtype=np.uint16).view(np.float16)
        ties = (halves[:-1].astype(float) + halves[1:]) / 2
        near = np.concatenate([ties, ties * (1 + 1e-12), ties * (1 - 1e-6), [65520, 1e300, 1e-300]])
        return halves, near.astype(np.float32), near

    assert_matches(convert, arguments, pipeline)


def test_float16_rounds_after_each_operation(pipeline):
    def compute(a, b):
        total = a[0]
        for x in a:
            total = total * 0.9 + x
        return (
            (a * b + 0.1) / (b + 3),
            total,
            np.cumsum(a),
            a.max(),
            np.sqrt(np.arange(5, dtype="i1")),
        )

    def arguments():
        return tuple(np.random.default_rng(1).random((2, 300)).astype(np.float16) * 9)

    assert_matches(compute, arguments, pipeline)


def unaligned(values):
    table = np.zeros(values.shape, [("pad", "u1"), ("value", values.dtype)])
    table["value"] = values
    return table["value"]


@pytest.mark.parametrize("store", [unaligned, lambda x: x.astype(x.dtype.newbyteorder())])
def test_other_storage_changes_no_number(store, pipeline):
    def compute(a, z, i):
        a[0] = a[1] * 2
        a[i, 1] += z.imag
        views = a.T, a.reshape(-1), a[i], a.copy(), np.sort(a), np.zeros(2, a.dtype), a.dtype
        return views, a @ a, np.linalg.inv(a), a.sum(0), np.fft.fft(z), np.asarray(a, float)

    def arguments():
        a = np.random.default_rng(0).random((3, 3))
        return store(a), store(np.array([1 + 2j, 3 - 1j], "c8")), store(np.array([2, 0], "i2"))

    assert_matches(compute, arguments, pipeline, exact=False)


def test_a_view_in_another_byte_order_keeps_the_bytes(pipeline):
    def read(raw):
        raw.view(">u2")[0] += 1
        return raw.view(">u4")

    assert_matches(read, lambda: (np.arange(8, dtype=np.uint8),), pipeline)


@pytest.mark.parametrize("dtype", ["f2", ">f8"])
def test_a_gradient_goes_through_other_storage(dtype, pipeline):
    def total(x, weights, scratch):
        scratch[:] = x * weights
        return (scratch * x.astype(dtype)).sum()

    x, weights = np.array([0.5, 2.0], dtype), np.array([3.0, 0.25], dtype)
    gradient = anfjit.jit(anfjit.grad(total), pipeline, strict=True)
    assert gradient(x, weights, np.zeros(2, dtype)).tolist() == (2 * x * weights).tolist()
