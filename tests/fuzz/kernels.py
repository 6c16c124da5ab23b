"""Random programs for the schedules: stencils in time, recurrences, products and transpositions.

Any of them may have a dependence that rules a schedule out. `any_schedule` tries random steps on
each kernel and keeps those that are accepted, so the checks of legality are what is tested.
"""

import dataclasses
import random

import numpy as np

from anfjit.ir.kernels import Fuse, Jam, Reorder, Tile, TimeTile, Transpose, Wavefront
from anfjit.passes.schedule.kernels.distances import IllegalSchedule
from anfjit.passes.schedule.kernels.lowering import apply_schedule
from fuzz.programs import indented, laid_out

HEADER = """\
import math

import numpy as np


def program(a, b, c, s, e, u, w, z, v, steps, x):
    n, m = a.shape
"""
FOOTER = "    return a, b, c, u, w, z, v\n"
AXES = {
    "a": "nm",
    "b": "nm",
    "c": "nm",
    "s": "nn",
    "e": "mn",
    "u": "m",
    "w": "m",
    "z": "m",
    "v": "n",
}
CALLS = 5


@dataclasses.dataclass
class Kernels:
    seed: int
    body: list = dataclasses.field(repr=False)  # of lines
    dtype: str
    layouts: dict
    shapes: list  # one per call

    @property
    def source(self):
        return HEADER + "".join(f"    {line}\n" for line in self.body) + FOOTER

    def arguments(self, call):
        """In the last call some arrays share memory."""
        rng = np.random.default_rng([self.seed, call])
        sizes = dict(zip("nm", self.shapes[call]))

        def make(name, extra=0):
            shape = tuple(sizes[axis] + extra for axis in AXES[name])
            data = (
                rng.uniform(0.1, 1, shape) if self.dtype[0] in "fc" else rng.integers(0, 9, shape)
            )
            data = data + 1j * rng.random(shape) if self.dtype[0] == "c" else data
            return laid_out(data.astype(self.dtype), self.layouts[name])

        a, b, c, s, e, u, w, z, v = map(make, AXES)
        if call == CALLS - 1:
            table, line = make("a", 1), make("u", 1)
            ways = [(a, a, u, u), (table[1:, 1:], table[:-1, :-1], line[1:], line[:-1])]
            a, b, u, w = [*ways, (a, b, a[len(a) // 2], w)][self.seed % 3]
        return a, b, c, s, e, u, w, z, v, int(rng.choice([0, 1, 2, 3, 5, 7, 9])), 2


def generate(seed, attempt=0):
    rng = random.Random(f"kernels {seed}/{attempt}")
    dtype = rng.choice(["f8", "f8", "f8", "f4", "i8", "i4", "i2"])
    odd = rng.choice([0, 0, 0, 1])
    layouts = {
        name: rng.choices(["c", "fortran", "strided", "reversed"], [6, odd, odd, odd])[0]
        for name in AXES
    }
    shapes = [(rng.randint(17, 70), rng.randint(20, 50))] * CALLS
    if rng.random() < 0.3:
        shapes[2:] = [(rng.randint(5, 70), rng.randint(5, 50)) for _ in shapes[2:]]
    writer = _Writer(rng, dtype[0] == "f")
    kind = rng.choice(
        [writer.sweeps] * 3
        + [writer.recurrence] * 3
        + [writer.nest] * 2
        + [writer.chains, writer.stages, writer.line, writer.columns]
    )
    body = kind()
    if kind in (writer.sweeps, writer.stages) and "min(" not in "".join(body) and seed % 8 == 0:
        dtype = "c16"
    return Kernels(seed, body, dtype, layouts, shapes)


def any_schedule(kernel, rng):
    """Up to three steps, of many that are tried."""
    names, kept = list(kernel.loops), []
    for _ in range(30):
        one, some = (
            rng.choice(names),
            names[(at := rng.randrange(len(names))) : at + rng.choice([2, 2, 3])],
        )
        tile = rng.choice([None, None, (rng.choice([4, 8, 11]), rng.choice([5, 16]))])
        steps = [
            Wavefront(one, rng.choice([0, 1, 1, 2, 3]), rng.choice([2, 4, 8]), tile),
            Wavefront(one, rng.choice([0, 1, 2]), rng.choice([2, 4, 8])),
            TimeTile(one, rng.choice([1, 2, 3, 4])),
            TimeTile(names[0], rng.choice([2, 3, 4])),
            Fuse(),
            Transpose(one),
            Reorder(tuple(rng.sample(some, len(some)))),
            Tile({name: rng.choice([3, 8, 16]) for name in some if rng.random() < 0.8} or {one: 5}),
            Jam(one, rng.choice([2, 3])),
        ]
        step = rng.choices(steps, [3, 3, 2, 3, 2, 1, 1, 1, 0.5])[0]
        try:
            apply_schedule(dataclasses.replace(kernel, schedule=[*kept, step]))
        except IllegalSchedule:
            continue
        kept.append(step)
        if len(kept) == 3 or rng.random() < 0.5:
            break
    return kept


def shifted(index, by):
    return f"{index} {'+-'[by < 0]} {abs(by)}" if by else index


class _Writer:
    def __init__(self, rng, is_float):
        self.rng, self.is_float = rng, is_float

    def combined(self, terms, on_elements=False):
        """It stays small, and depends on the order of its terms."""
        total, *rest = terms
        for term in rest:
            forms = ["{} + {}", "{} - {}", "{} + {}"]
            forms += ["min({}, {})", "max({}, {} - 1)", "({0} if {1} > x else {1})"] * on_elements
            total = "(" + self.rng.choice(forms).format(total, term) + ")"
        return f"{total} * {0.9 / len(terms):.2f}" if self.is_float else f"({total} + 1) & 63"

    def offsets(self, reach):
        return [self.rng.choice([0, 0, *range(-reach, reach + 1)]) for _ in range(2)]

    def slices(self, name, margin, offsets):
        parts = (f"{margin + by}:{by - margin or ''}" for by in offsets[: len(AXES[name])])
        return f"{name}[{', '.join(parts)}]"

    def sweeps(self):
        rng = self.rng
        names = rng.choice(["abc", "abc", "abc", "uwz"])
        body = [line for _ in range(rng.choice([1, 1, 2, 3, 4])) for line in self._sweep(names)]
        p, q, r = names
        swaps = [f"{p}, {q} = {q}, {p}", f"{p}, {q}, {r} = {q}, {r}, {p}", "pass", "pass"]
        body.insert(rng.choice([len(body), len(body), 0]), rng.choice(swaps))
        return [
            f"for t in range({rng.choice(['steps', 'steps', '1, steps + 2', '6'])}):",
            *indented(body),
        ]

    def _sweep(self, names):
        rng, margin = self.rng, self.rng.choice([1, 1, 2])
        target, is_flat = rng.choice(names), names == "uwz"
        others = [name for name in names if name != target]
        sources = [rng.choice(others * 3 + [target]) for _ in range(rng.choice([1, 2, 4]))]
        symbol = rng.choice(["=", "=", "+="])
        kind = rng.choices(["slices", "whole", "loops", "edge", "odd"], [6, 1.5, 3, 3, 0.5])[0]
        if kind == "slices":
            value = self.combined(
                [self.slices(name, margin, self.offsets(margin)) for name in sources]
            )
            return [f"{self.slices(target, margin, [0, 0])} {symbol} {value}"]
        if kind == "whole":
            return [f"{target}[:] {symbol} {self.combined(sources)}"]
        if kind == "edge":
            to, of = rng.choice([(0, 1), (-1, -2), (0, -2), (1, 1), (-1, -1), (4, 2)])
            form = (
                "{}[{}]"
                if is_flat
                else rng.choice(["{}[{}, :]", "{}[:, {}]", "{}[{}, 3]", "{}[2:, {}]"])
            )
            value = rng.choice([form.format(sources[0], of)] * 3 + ["t", "s[0, t % 5]"])
            return [f"{form.format(target, to)} = {value}"]
        if kind == "odd":
            forms = ["{0}[::-1]", "{0}[t % 3]", "np.roll({0}, 1, 0)", "{0}[2]"]
            return [f"{target}[:] {symbol} {rng.choice(forms).format(sources[0])}"]
        indices = "j" if is_flat else "ij"

        def element(name, offsets):
            return f"{name}[{', '.join(map(shifted, indices, offsets))}]"

        value = self.combined([element(name, self.offsets(margin)) for name in sources], True)
        lines = [f"{element(target, [0, 0])} {symbol} {value}"]
        for index in indices[::-1]:
            lines = [
                f"for {index} in range({margin}, {'n' if index == 'i' else 'm'} - {margin}):",
                *indented(lines),
            ]
        return lines

    def stages(self):
        """Arrays that are stored whole, each made from neighbours in those before."""
        rng, lines, shrunk = self.rng, [], {"a": 0, "b": 0}
        for name in ["p", "q", "r"][: rng.choice([1, 2, 3])]:
            size = max(shrunk.values()) + rng.choice([1, 2])
            terms = []
            for source in [[*shrunk][-1]] * 4 + [rng.choice([*shrunk])]:
                extra = size - shrunk[source]
                starts = (rng.randint(0, extra) for _ in range(2))
                terms.append(
                    f"{source}[{', '.join(f'{at}:{at - extra or None}' for at in starts)}]"
                )
            lines.append(f"{name} = {self.combined(terms)}")
            shrunk[name] = size
        ends = [f"c = {name}", f"c[{size}:, :-{size}] = {name}", f"a[:-{size}, {size}:] += {name}"]
        return [*lines, rng.choice(ends)]

    def recurrence(self):
        rng = self.rng
        storage = rng.choice(["table", "table", "table", "swapped", "three", "one", "parity"])

        def cell(rows, columns):
            j = shifted("j", columns)
            match storage:
                case "swapped" | "three":
                    return f"{'uwz'[-rows % (2 + (storage == 'three'))]}[{j}]"
                case "one":
                    return f"u[{j}]"
                case "parity":
                    return f"a[({shifted('i', rows)}) % 2, {j}]"
            return f"a[{shifted('i', rows)}, {j}]"

        near = [(0, -1), (-1, 0), (-1, -1)] * 3 + [
            (rng.randint(-2, 2), rng.randint(-2, 2)) for _ in range(8)
        ]
        terms = [cell(*rng.choice(near)) for _ in range(rng.choice([2, 3, 4]))]
        extras = [
            "v[i]",
            "e[j, i]",
            "b[i, j - 1]",
            "s[0, j % 5]",
            "c[i - 1, j]",
            "a[i, 2]",
            "a[3, j]",
            "u[2]",
        ]
        terms += rng.choices(extras, [4, 2, 2, 1, 1, 0.3, 0.3, 0.3], k=rng.choice([0, 1, 2]))
        head, body, tail = [], [], []
        if rng.random() < 0.4:
            head.append(f"{cell(0, 0).replace('j', rng.choice('1110'))} = v[i]")
        if has_state := rng.random() < 0.3:
            head.append(f"kept = {rng.choice(['v[i]', cell(-1, 0).replace('j', '1')])}")
            terms.append("kept")
            body.append(f"old = {rng.choice(terms)}")
        rng.shuffle(terms)
        store = f"{cell(0, 0)} = {self.combined(terms, True)}"
        test = f"{rng.choice(terms)} > {rng.choice(['b[i, j]', 'v[i]'])}"
        other = f"{cell(0, 0)} = {self.combined(terms[:2], True)}"
        body += rng.choice(
            [[store]] * 4
            + [
                [f"if {test}:", f"    {store}"],
                [f"if {test}:", f"    {store}", "else:", f"    {other}"],
            ]
            + [
                [f"if {test}:", "    continue", store],
                [store, f"c[i, j] = {cell(0, 0)} - {terms[0]}"],
            ]
        )
        body += ["kept = old"] * has_state
        if rng.random() < 0.3:
            tail.append(
                rng.choice(
                    [
                        f"v[i] = {terms[0].replace('j', '(m - 3)')}",
                        f"{cell(0, 0).replace('j', 'm - 2')} = x",
                    ]
                )
            )
        tail += {"swapped": ["u, w = w, u"], "three": ["u, w, z = z, u, w"]}.get(storage, [])
        rows = rng.choice(["2, n - 2"] * 4 + ["n - 3, 1, -1"])
        banded = "max(2, i - 12), min(m - 2, i + 14)"
        columns = rng.choice(
            ["2, m - 2"] * 6 + ["m - 3, 1, -1", banded, "2, min(i, m - 2)", "2, m - 2, 2"]
        )
        lines = [*head, f"for j in range({columns}):", *indented(body), *tail]
        lines = [f"for i in range({rows}):", *indented(lines)]
        return ["for t in range(2):", *indented(lines)] if rng.random() < 0.15 else lines

    def columns(self):
        """Each step fills a column from those beside it."""
        rng, lines = self.rng, []
        for target in rng.sample("abc", rng.choice([1, 2, 3])):
            rows = rng.choice([[":"] * 3] * 3 + [["1:-1", ":-2", "2:"]])
            places = ["t - 1", "t - 1", "t", "t + 1", "0", "steps % 3"]
            terms = [
                f"{rng.choice(['abc'[own], target])}[{rows[own]}, {rng.choice(places)}]"
                for own in range(3)
            ]
            lines.append(f"{target}[{rows[0]}, t] = {self.combined(terms)}")
        return [f"for t in range({rng.choice(['1, m - 1', 'm - 2, 0, -1'])}):", *indented(lines)]

    def line(self):
        """One serial loop in place, as in a knapsack, or with tests of its index at the edges."""
        rng = self.rng
        gap = rng.choice(["steps", "steps - 3", "int(s[i, 0] * 3)", "i", "1", "2", "z.size // 2"])
        other = rng.choice(["u[j - k]"] * 3 + ["u[j + k]", "w[j - k]", "a[i - 1, j - k]"])
        target = "a[i, j]" if other[0] == "a" else "u[j]"
        store = f"{target} = {self.combined(rng.sample([target, other, 'v[i]'], 3), True)}"
        tests = ["k <= j", "j >= k and j + k < m", "j > 0 and j < m - 1", "j + k < m", "not j < k"]
        edges = ["j == 0 or j == m - 1", "j < k", "j < 2", "j != m - 1", "j > m - k - 1"]
        skip = rng.choice(["continue", f"{target} = x"])
        forms = [[store], [store, f"z[j] = {other}"], [f"if {rng.choice(tests)}:", f"    {store}"]]
        body = rng.choice(
            [*forms, [f"if {rng.choice(edges)}:", f"    {skip}", "else:", f"    {store}"]]
        )
        steps = rng.choice(
            ["m", "m - 1, -1, -1"] * len(body) + ["k, m", "m - 1, k - 1, -1", "m - k"]
        )
        start = ["k = p[i]"] * ("k" not in steps and rng.random() < 0.5)
        lines = [f"k = {gap}", f"for j in range({steps}):", *indented(start + body)]
        return ["p = np.arange(5) * steps - 1", "for i in range(1, 5):", *indented(lines)]

    def chains(self):
        """Each row sums over those before it, as in a triangular solve."""
        rng = self.rng
        total = rng.choice(["total", "total", "v[i]", "s[i, i]"])
        other = rng.choice(
            ["v[k]", "v[k]", "s[k, k]", "s[k, 0]", "s[3, k]", "v[n - 1 - k]", "v[i]"]
        )
        steps = rng.choice(["i", "i", "i + 1", "n", "i + 1, n", "i // 2"])
        value = self.combined([total, f"s[i, k] * {other}"])
        end = rng.choice(
            ["v[i] = {}", "v[i] = {}", "s[i, i] = {}", "v[n - 1 - i] = {}", "s[i, 0] = {}"]
        )
        root = (
            f"math.sqrt({total} + {rng.choice(['0.02', '9'])})"
            if self.is_float and rng.random() < 0.3
            else total
        )
        lines = [
            "total = a[i, 0]",
            f"for k in range({steps}):",
            f"    {total} = {value}",
            end.format(root),
        ]
        return ["for i in range(n):", *indented(lines)]

    def nest(self):
        rng = self.rng
        indices = rng.sample("ijk", 3) if rng.random() < 0.5 else rng.sample("ij", 2)
        down = [index for index in indices if index != "j"]
        has_slices = indices[-1] == "j" and rng.random() < 0.5

        def element(name, hazard):
            rows = rng.sample(down, len(down)) if hazard else sorted(down)
            own = iter(rows * 2)
            parts = []
            for axis in AXES[name]:
                by = rng.choice([-1, 0, 1]) if rng.random() < hazard else 0
                along = f"{1 + by}:{by - 1 or ''}" if has_slices else shifted("j", by)
                parts.append(along if axis == "m" else shifted(next(own), by))
            return f"{name}[{', '.join(parts)}]"

        target, hazard = rng.choice("aaaeu"), rng.choice([0, 0.3, 1])
        terms = [element(rng.choice("besv"), 1) for _ in range(2)]
        terms += [element(target, hazard) for _ in range(rng.choice([0, 1, 1, 2]))]
        lines = [f"{element(target, 0)} = {self.combined(terms, not has_slices)}"]
        if len(indices) == 3 and indices[-1] == "k" and rng.random() < 0.5:
            value = self.combined(["total", *terms[:2]], True)
            lines = [
                "total = b[i, j]",
                "for k in range(1, n - 1):",
                f"    total = {value}",
                "a[i, j] = total",
            ]
            indices.pop()
        for depth, index in reversed(list(enumerate(indices[: len(indices) - has_slices]))):
            stop = "m - 1" if index == "j" else "min(n - 1, 20)" if index == "k" else "n - 1"
            if depth and rng.random() < 0.15:
                stop = f"min({indices[0]} + 2, {stop})"
            lines = [f"for {index} in range(1, {stop}):", *indented(lines)]
        return lines
