"""Random nests of loops over single elements, for the passes that thread and vectorise them."""

import dataclasses
import random
from typing import NamedTuple

import numpy as np

from fuzz.programs import indented, laid_out

HEADER = """\
import math

import numpy as np


def program(a, b, s, u, w, v, c, p, q, d, x):
    n, m = a.shape
    out, row, col = np.zeros((n, m), a.dtype), np.ones(n), np.zeros(m, a.dtype)
    tally = np.zeros(n, c.dtype)
    total, count, seen = 0.0, 0, False
"""
FOOTER = "    return out, row, col, tally, float(total), int(count), bool(seen)\n"
# The axes of each array. Those in `p` and `q` are positions along their own axis.
FLOATS = {"a": "nm", "b": "nm", "s": "nn", "u": "n", "w": "n", "v": "m"}
FRESH = {"out": "nm", "row": "n", "col": "m", "tally": "n"}
AXES = FLOATS | FRESH | {"c": "nm", "p": "n", "q": "m"}
INTEGERS = ("c", "tally", "p", "q")
POSITIONS = {"n": "p", "m": "q"}
PARTNERS = {"a": "b", "b": "a", "u": "w", "w": "u"}  # which may share memory
SIZES = (1, 2, 3, 5, 8, 9, 12, 16, 17, 23, 32, 37, 41)
CALLS = 6


@dataclasses.dataclass
class Nests:
    seed: int
    body: list = dataclasses.field(repr=False)  # of lines
    dtypes: tuple  # of the floats, and of `c`
    layouts: dict
    shapes: list  # one per call
    sharing: list  # likewise

    @property
    def source(self):
        return HEADER + "".join(f"    {line}\n" for line in self.body) + FOOTER

    def arguments(self, call):
        """Every other call has a few values that make a pass fail."""
        rng = np.random.default_rng([self.seed, call])
        sizes = dict(zip("nm", self.shapes[call]))

        def make(name, extra=0):
            shape = tuple(sizes[axis] + extra for axis in AXES[name])
            if name in FLOATS:
                data, odd = rng.normal(1, 2, shape), [0, -0.0, np.inf, np.nan, 1e30, -50]
            elif name == "c":
                data, odd = rng.integers(1, 10, shape), [0, -3, 100]
            else:
                data, odd = rng.integers(0, max(*shape, 1), shape), [-1, -2, shape[0], -99]
            if call % 2 and data.size and rng.random() < 0.5:
                data.flat[rng.integers(data.size, size=2)] = rng.choice(odd, 2)
            dtype = self.dtypes[0] if name in FLOATS else self.dtypes[1] if name == "c" else int
            return laid_out(data.astype(dtype), self.layouts[name])

        a, b, s, u, w, v, c, p, q = map(make, "absuwvcpq")
        match self.sharing[call]:
            case "same":
                b, w = a, u
            case "shifted":
                table, line = make("a", 1), make("u", 1)
                b, a = (table[1:, 1:], table[:-1, :-1])[:: 1 if call % 2 else -1]
                w, u = (line[1:], line[:-1])[:: 1 if call % 2 else -1]
            case "mirrored":
                b, w = a[::-1, ::-1], u[::-1]
            case "parts" if a.size:
                u, w, v = a[:, 0], s[-1], b[len(b) // 2]
        return a, b, s, u, w, v, c, p, q, int(rng.choice([0, 0, 1, 1, -1, 2, -5])), 0.5 * call - 1


def generate(seed, attempt=0):
    rng = random.Random(f"nests {seed}/{attempt}")
    dtypes = rng.choice(["f8", "f8", "f4"]), rng.choice(["i8", "i8", "i4", "i2", "u1"])
    layouts = {
        name: rng.choices(["c", "fortran", "strided", "reversed"], [14, 1, 1, 1])[0]
        for name in "absuwvcpq"
    }
    shapes = [(rng.choice(SIZES[4:]), rng.choice(SIZES[4:]))] * CALLS
    if rng.random() < 0.4:
        shapes[2:] = [(rng.choice(SIZES), rng.choice((0, *SIZES))) for _ in shapes[2:]]
    ways = ["same", "shifted", "shifted", "mirrored", "parts"]
    sharing = ["none"] * (CALLS - 2) + [rng.choice(ways)] * 2
    writer = _Writer(rng)
    body = [line for _ in range(rng.choice([1, 1, 2])) for line in writer.nest()]
    return Nests(seed, body, dtypes, layouts, shapes, sharing)


class Index(NamedTuple):
    name: str
    axis: str  # that it runs along, or "" for a few small values
    has_margin: bool = False  # whether its neighbours are in range too


class _Writer:
    def __init__(self, rng):
        self.rng, self.names = rng, 0
        self.indices, self.floats, self.integers = [], [], []

    def pick(self, **weights):
        return self.rng.choices(list(weights), list(weights.values()))[0]

    def fresh(self, prefix):
        self.names += 1
        return f"{prefix}{self.names}"

    def nest(self):
        """Each has its own share of hazards. With few, the iterations of a loop are independent."""
        rng = self.rng
        self.hazard = rng.choice([0, 0.1, 0.1, 0.3, 1])
        self.axes = rng.choice(["n", "m", "nm", "nm", "nm", "mn", "nn", "nmn"])
        fitting = [x for x in AXES if sorted(AXES[x]) == sorted(self.axes[: len(AXES[x])])]
        fitting += [name for name in fitting if name in FRESH]
        self.targets = rng.choices(fitting, k=rng.choice([1, 1, 2]))
        lines = self._loop(0)
        match self.pick(plain=8, caught=1, repeated=1):
            case "caught":
                caught = "except (IndexError, ValueError, ZeroDivisionError):"
                return ["try:", *indented(lines), caught, "    count += 1000"]
            case "repeated":
                return ["for _ in range(2):", *indented([*lines, "a, b = b, a"])]
        return lines

    def _loop(self, depth):
        axis, name = self.axes[depth : depth + 1], self.fresh("i")
        outer = self.rng.choice(self.indices) if self.indices else None
        ranges = {"{x}": 10, "1, {x} - 1": 4, "{x} - 1, -1, -1": 1, "0, {x}, 2": 1, "d, {x}": 0.5}
        ranges |= {"{x} + d": self.hazard, "-{x}, {x}": self.hazard}
        if outer and outer.axis == axis:
            ranges |= {"{i} + 1, {x}": 4, "{i}": 4}
        if not axis:
            ranges = {"3": 3, "d + 2": 2, "-1, 2": 1, f"{self.integer(0)} % 4": 1}
        bounds = self.pick(**ranges)
        self.indices.append(Index(name, axis, bounds == "1, {x} - 1"))
        body = self._block(depth + 1, with_loop=depth + 1 < len(self.axes))
        self.indices.pop()
        return [f"for {name} in range({bounds.format(x=axis, i=outer and outer.name)}):", *body]

    def _block(self, depth, with_loop=False, level=0):
        saved, lines = (list(self.floats), list(self.integers)), []
        for _ in range(self.rng.choice([0, 1, 1, 2])):
            lines += self._statement(depth, level)
        if with_loop:
            if self.rng.random() < 0.6:
                lines += self._define(depth, level)
            lines += self._loop(depth)
        if not with_loop or self.rng.random() < 0.6:
            lines += self._statement(depth, 2) if level else self._store(depth, level)
        self.floats, self.integers = saved
        return indented(lines)

    def _statement(self, depth, level):
        nests, is_inner = level < 2, depth >= len(self.axes)
        kind = self.pick(
            define=4, store=3, update=4 * bool(self.floats), total=1.5, branch=3 * nests, leave=1,
            repeat=nests * is_inner, window=nests * (depth == len(self.axes) < 3), fail=1,
        )  # fmt: skip
        return getattr(self, f"_{kind}")(depth, level)

    def _define(self, depth, level):
        if self.rng.random() < 0.3:
            value, name = self.integer(), self.fresh("k")
            self.integers.append(name)
        else:
            value, name = self.rng.choice(["0.0", self.real(), self.real()]), self.fresh("t")
            self.floats.append(name)
        return [f"{name} = {value}"]

    def _update(self, depth, level):
        name, value = self.rng.choice(self.floats), self.real(1)
        forms = ["{0} += {1}"] * 4 + ["{0} -= {1}", "{0} = max({0}, {1})", "{0} = {0} * 0.5 + {1}"]
        return [self.rng.choice(forms).format(name, value)]

    def _store(self, depth, level):
        deep = [name for name in self.targets if len(AXES[name]) <= depth]
        if not deep and self.rng.random() > self.hazard:
            return self._total(depth, level)
        name = self.rng.choice(deep or self.targets)
        symbol = self.rng.choice(["=", "=", "+=", "+=", "-=", "*="])
        value = self.integer() if name in INTEGERS else self.real()
        if name not in INTEGERS and self.floats and self.rng.random() < 0.6:
            value = f"{self.floats[-1]} + {self.real(1)}"  # or most of them would be dead
        if name in INTEGERS and (symbol != "=" or self.rng.random() < 0.7):
            value = f"{value} % 7"
        return [f"{self.element(name, self.hazard)} {symbol} {value}"]

    def _total(self, depth, level):
        forms = {
            f"total += {self.real(1)}": 4,
            "count += 1": 2,
            f"count += {self.integer(1)}": 2,
            "seen = True": 1,
            f"total = max(total, {self.real(1)})": self.hazard,
            f"count = (count * 3 + {self.integer(0)}) % 101": self.hazard,
        }
        return [self.pick(**forms)]

    def _branch(self, depth, level):
        lines = [f"if {self.test()}:", *self._block(depth, level=level + 1)]
        if self.rng.random() < 0.4:
            other = self.rng.choice(["else:", "else:", f"elif {self.test()}:"])
            lines += [other, *self._block(depth, level=level + 1)]
        return lines

    def _leave(self, depth, level):
        way = self.pick(**{"continue": 3, "break": 1 if depth > 1 else self.hazard})
        return [f"if {self.test()}:", f"    {way}"]

    def _window(self, depth, level):
        return self._loop(depth)

    def _repeat(self, depth, level):
        steps, value, start = self.fresh("k"), self.fresh("t"), self.real(1)
        self.integers.append(steps)
        self.floats.append(value)
        body = [f"{steps} += 1", f"{value} = {value} * 1.5 + {self.real(0)}"]
        body += self._statement(depth + 2, 2) if self.rng.random() < 0.5 else []
        header = f"while {steps} < 5 and abs({value}) < 9:"
        return [f"{steps}, {value} = 0, {start}", header, *indented(body)]

    def _fail(self, depth, level):
        """Only the odd values in the arguments make these raise."""
        real, whole = self.load(FLOATS), f"int({self.load(['c'])})"
        if self.rng.random() < 0.15:
            return [f"if {real} < -40:", "    raise ValueError('far too low')"]
        if self.rng.random() < 0.15:  # CPython overflows in the store, and we just before it
            return [f"{self.element('p', self.hazard)} = {whole} * 2**59"]
        forms = [f"math.sqrt({real} + 20)", f"x / float({real})", f"float(12 // {whole})"]
        forms += [
            f"float(int(max(min({real}, 1e9), -1e9)))",
            f"float(math.floor(max(-9.0, {real}) % 5))",
        ]
        self.floats.append(name := self.fresh("t"))
        return [f"{name} = {self.rng.choice(forms)}"]

    def element(self, name, hazard):
        """It follows the innermost loops along its axes, unless `hazard` leads it elsewhere."""
        unused, parts = self.indices[::-1], []
        for axis in AXES[name]:
            along = [index for index in unused if index.axis == axis]
            index = along[-1] if along and hazard < 0.3 else along and self.rng.choice(along)
            unused = [other for other in unused if other != index]
            parts.append(self._position(axis, index, hazard))
        return f"{name}[{self.rng.choice([', '] * 5 + ['][']).join(parts)}]"

    def _position(self, axis, index, hazard):
        other = self.rng.choice(self.indices).name
        if not index:
            return self.rng.choice(["0", "-1", f"{other} % {axis}", f"{axis} // 2"])
        if self.rng.random() > hazard:
            return index.name
        forms = {
            "{i} - 1": 4, "{i} + 1": 6 if index.has_margin else 0.2, "{x} - 1 - {i}": 2,
            "-{i} - 1": 1, "-{i}": 1, "({i} + d) % {x}": 2, "({i} - 1) % {x}": 1, "{i} // 2": 1,
            "{i} + d": 0.7, "{i} - d": 0.7, "{p}[{i}]": 3, "min({i} + {j}, {x} - 1)": 1,
            "max({i} - 2, 0)": 1, "{i} - {j} % 3": 1, "(2 * {i} + {j}) % {x}": 1, "d": 0.5,
            "{i} * d": 0.5, "{i} // 2 + {j} // 2": 0.3, "{i} & 3": 0.5, "0": 1,
        }  # fmt: skip
        return self.pick(**forms).format(i=index.name, j=other, x=axis, p=POSITIONS[axis])

    def load(self, names):
        near = [*self.targets, *(PARTNERS.get(name) for name in self.targets * 3)]
        name = self.rng.choice([*names, *(name for name in near if name in names)])
        return self.element(name, self.hazard if name in self.targets else 0.3)

    def real(self, depth=2):
        if depth == 0 or self.rng.random() < 0.2:
            match self.pick(load=8, local=4 * bool(self.floats), plain=1, carried=self.hazard / 2):
                case "load":
                    return self.load([*FLOATS, *(x for x in self.targets if x not in INTEGERS)])
                case "local":
                    return self.rng.choice(self.floats)
                case "carried":
                    return "total"
            return self.rng.choice(["x", "0.25", "-3.0", f"({self.integer(0)} * 0.5)"])
        forms = ["({} + {})", "({} - {})", "({} * {})"] * 3 + ["({} / (abs({}) + 0.5))"]
        forms += [
            "min({}, {})",
            "max({}, {})",
            "math.sqrt(abs({}))",
            "(-{})",
            "({} if {test} else {})",
        ]
        operands = self.real(depth - 1), self.real(depth - 1)
        return self.rng.choice(forms).format(*operands, test=self.test(0))

    def integer(self, depth=2):
        """A Python int, far from overflow."""
        if depth == 0 or self.rng.random() < 0.3:
            stored = [f"int({self.load(['c'])})"] * 2 + [f"int({self.load(['tally', 'q'])} % 9)"]
            names = [index.name for index in self.indices] + self.integers
            return self.rng.choice([*names, *names, *stored, "d", "3"])
        forms = ["({} + {})", "({} - {})", "({} * {} % 99)", "({} // ({} | 1))", "({} ^ {})"]
        forms += ["min({}, {})", "abs({} - {})", "({} >> 1)", "({} if {test} else {})"]
        operands = self.integer(depth - 1), self.integer(depth - 1)
        return self.rng.choice(forms).format(*operands, test=self.test(0))

    def test(self, depth=1):
        index = self.rng.choice(self.indices).name
        match self.pick(load=4, real=3 * depth, index=3, both=depth, whole=1):
            case "load":
                return f"{self.load(FLOATS)} {self.rng.choice('<>')} {self.rng.choice('013')}"
            case "real":
                return f"{self.real(0)} {self.rng.choice(['<', '>=', '!='])} {self.real(1)}"
            case "index":
                other = self.rng.choice(self.indices).name
                return index + self.rng.choice([" > 0", " % 3 == 1", " < n - 1", f" != {other}"])
            case "whole":
                return f"{self.load(['c'])} > 4"
        return f"({self.test(0)} {self.rng.choice(['and', 'or'])} {self.test(0)})"
