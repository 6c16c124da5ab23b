"""Random programs, and the arguments to call them with. A seed decides everything."""

import dataclasses
import random

import numpy as np

from fuzz.expressions import DTYPES, Axis, Expressions, Value, castable, name_of

HELPERS = """\
import numpy as np


def difference(p, q):
    return p - q


def repeated(p, q, count=2):
    return p + q if count == 0 else repeated(p, q, count - 1) + q


def overwrite(target, source):
    target[...] = source
    return target


"""
HEADER = """\
def program(a, b, u, v, i, j, step, one, x, flag):
    n, m = a.shape
    k = t = 0
"""
N, M = Axis("n"), Axis("m")
TINY, SMALL, ODD = (2, 3, 4), (2, 3, 4, 5, 7, 8, 9), (13, 16, 17, 31, 33, 64, 67)
LARGE = ((257, 301), (40, 2100), (2100, 35), (3, 20011), (1100, 3))


@dataclasses.dataclass
class Program:
    seed: int
    body: list = dataclasses.field(repr=False)  # of lines
    dtypes: tuple  # of the matrices, u and v
    layouts: tuple  # of a, b, u and v
    sharing: str
    shapes: list  # one per call

    @property
    def source(self):
        return HELPERS + HEADER + "".join(f"    {line}\n" for line in self.body)

    def arguments(self, call):
        rng = np.random.default_rng([self.seed, call])
        n, m = self.shapes[call]
        dtypes = self.dtypes[0], *self.dtypes
        shapes = (n, m), (n, m), (n,), (m,)
        a, b, u, v = (_array(rng, *parts) for parts in zip(shapes, dtypes, self.layouts))
        if self.sharing == "same":
            b = a
        elif self.sharing == "shifted":
            both = _array(rng, (n + 1, m), dtypes[0], self.layouts[0])
            a, b = both[1:], both[:-1]
        elif self.sharing == "row" and n and v.dtype == a.dtype:
            v = a[n // 2]
        i, j = rng.integers(-4, 6, 2).tolist()
        step, x = int(rng.choice([1, 2, 3, -1, -2])), float(rng.choice([0.1, -2.5, 3.0]))
        return a, b, u, v, i, j, step, 1, x, bool(rng.integers(2))


def _array(rng, shape, dtype, layout):
    stored = tuple(2 * n for n in shape) if layout == "strided" else shape
    if dtype.kind in "fc":
        data = rng.normal(0, 4, stored)
        if data.size and rng.random() < 0.15:
            data.flat[rng.integers(data.size, size=3)] = rng.choice([0, -0.0, np.inf, np.nan], 3)
        data = data + 1j * rng.normal(0, 4, stored) if dtype.kind == "c" else data
    else:
        low, high = (0, 2) if dtype.kind == "b" else (-9, 10) if rng.random() < 0.8 else (-999, 999)
        data = rng.integers(low, high, stored)
    data = data.astype(dtype, order="F" if layout == "fortran" else "C")
    steps = {"strided": 2, "reversed": -1}
    return data[(slice(None, None, steps[layout]),) * len(shape)] if layout in steps else data


def laid_out(data, layout):
    """The same values in another order in memory."""
    if layout == "strided":
        return np.repeat(data, 2, axis=-1)[..., ::2]
    if layout == "reversed":
        return np.flip(np.flip(data).copy())
    return data.copy(order="F" if layout == "fortran" else "C")


def generate(seed, attempt=0):
    rng = random.Random(f"{seed}/{attempt}")
    common = rng.choice(DTYPES)
    dtypes = tuple(common if rng.random() < 0.7 else rng.choice(DTYPES) for _ in range(3))
    layouts = tuple(rng.choices(["c", "fortran", "strided", "reversed"], [7, 1, 1, 1], k=4))
    sharing = rng.choices(["none", "same", "shifted", "row"], [6, 1, 1, 1])[0]
    shapes = [_shape(rng) for _ in range(rng.choice([1, 1, 3]))]
    arrays = {"a": (N, M), "b": (N, M), "u": (N,), "v": (M,)}
    typed = {k: (dtype, axes) for (k, axes), dtype in zip(arrays.items(), (dtypes[0], *dtypes))}
    writer = Statements(rng, typed)
    body = writer.block(rng.randint(2, 4), 2, keep=True)
    fresh = [name for name in writer.arrays if name not in arrays]
    results = [name for name in fresh if rng.random() < 0.4]
    results += [writer.array(writer.axes(), 1).text, "k", "float(t)"]
    body.append(f"return {', '.join(results)}")
    return Program(seed, body, dtypes, layouts, sharing, shapes)


def _shape(rng):
    kind = rng.choices(["tiny", "small", "odd", "edge", "large"], [2, 3, 5, 1, 1.5])[0]
    if kind == "large":
        return rng.choice(LARGE)
    if kind == "edge":
        return tuple(rng.sample([rng.choice([0, 1]), rng.choice([0, 1, 5, 19])], 2))
    sizes = {"tiny": TINY, "small": SMALL, "odd": ODD + SMALL[:4]}[kind]
    return rng.choice(sizes), rng.choice(sizes)


def indented(lines):
    return [f"    {line}" for line in lines]


class Statements(Expressions):
    """Each method writes one kind of statement, as a list of lines."""

    def __init__(self, rng, arrays):
        super().__init__(rng, arrays)
        self.names = 0
        self.in_loop = False

    def fresh(self, prefix):
        self.names += 1
        return f"{prefix}{self.names}"

    def block(self, count, depth, keep=False):
        """What a block defines is forgotten after it, since it may not have run."""
        saved = dict(self.arrays), list(self.recent)
        lines = []
        for _ in range(count):
            nested, inside = depth > 0, depth < 2
            kind = self.pick(
                define=5, stale=3, assign=5, update=4, store=2, rebind=2, count=1, total=2,
                branch=2 * nested, loop=3 * nested, attempt=nested, unbound=0.5, elements=nested,
                leave=1.5 * inside,
            )  # fmt: skip
            lines += getattr(self, f"_{kind}_statement")(depth - 1)
        if not keep:
            self.arrays, self.recent = saved
        return lines

    def inner(self, depth):
        return indented(self.block(self.rng.randint(1, 2), depth))

    def _define_statement(self, depth, axes=None, prefer=None):
        axes, name = axes or self.axes(), self.fresh("w")
        text, dtype = self.array(axes, self.rng.choice([0, 1, 1, 2]), prefer)
        self.arrays[name] = dtype, axes
        return [f"{name} = {text}"]

    def _stale_statement(self, depth):
        """A write to an operand, between a value's definition and its use."""
        axes, victim = self.axes(), self.rng.choice("ab")
        lines = self._define_statement(depth, axes, victim)
        name = next(reversed(self.arrays))
        lines += self._update_statement(depth, victim)
        return lines + self._define_statement(depth, axes, name)

    def _target_and_source(self, prefer):
        axes, prefer = self.axes(), prefer or self.rng.choice(list(self.arrays))
        target, depth = self.view(axes, prefer), self.rng.choice([0, 0, 1, 1, 2])
        source = self.operand(axes, lambda own: self.array(own, depth, prefer))
        return target, castable(source, target.dtype)

    def _assign_statement(self, depth):
        target, source = self._target_and_source(None)
        if "[" not in source.text or self.rng.random() < 0.8:
            return [f"{target.text}[...] = {_wrapping(source, target.dtype)}"]
        return [f"overwrite({target.text}, {_wrapping(source, target.dtype)})"]

    def _update_statement(self, depth, prefer=None):
        (text, dtype), source = self._target_and_source(prefer)
        symbols = {"b": "|^&", "c": "+-", "f": "++-*/"}.get(dtype.kind, "++-*^")
        text += "[...]" * text.endswith(".T")
        return [f"{text} {self.rng.choice(symbols)}= {_wrapping(source, dtype)}"]

    def _store_statement(self, depth):
        target = self.element()
        return [f"{target.text} = {_wrapping(castable(self.scalar(), target.dtype), target.dtype)}"]

    def _rebind_statement(self, depth):
        name = self.rng.choice(list(self.arrays))
        dtype, axes = self.arrays[name]
        value = castable(self.array(axes, self.rng.choice([0, 1])), dtype)
        return [f"{name} = {_wrapping(value, dtype)}"]

    def _count_statement(self, depth):
        return [f"k = {self.integer()} % 23 - 5"]

    def _total_statement(self, depth):
        """`t` starts as an int, and becomes a Python or a NumPy float."""
        value = self.scalar().text
        return [f"t += {self.rng.choice([f'float({value})', f'np.float64({value})', 'x', 'k'])}"]

    def _branch_statement(self, depth):
        lines = [f"if {self.test()}:", *self.inner(depth)]
        return lines + (["else:", *self.inner(depth)] if self.rng.random() < 0.5 else [])

    def _loop_statement(self, depth):
        name, outer = self.fresh("r"), self.in_loop
        bounds = self.rng.choice(["2", "3", "i", "j, i", "3, -1, -1", "j, i, step", "min(n, 4)"])
        lines = [f"for {name} in range({bounds}):"]
        if self.rng.random() < 0.3:
            limit = self.rng.choice(["3", "i"])
            lines = [f"{name} = 0", f"while {name} < {limit}:", f"    {name} += 1"]
        self.integers, self.in_loop = [*self.integers, name], True
        lines += self.inner(depth)
        self.integers, self.in_loop = self.integers[:-1], outer
        return lines + (["else:", *self.inner(depth)] if self.rng.random() < 0.2 else [])

    def _elements_statement(self, depth):
        """A scalar loop whose indices come close to the bounds, and sometimes pass them."""
        name, (target, source) = self.fresh("e"), self.rng.choices(["v", "a[0]", "b[-1]"], k=2)
        dtypes = [self.arrays[text[0]][0] for text in (target, source)]
        bounds = self.rng.choice(["m", "1, m", "m - 1", "m - 1, -1, -1", "0, m, 2", "-m, m"])
        shift = self.rng.choice(["", " - 1", " - 1", " + 1", " + i", " // 2"])
        value = castable(Value(f"{source}[{name}{shift}]", dtypes[1]), dtypes[0])
        loop = [f"for {name} in range({bounds}):"]
        loop.append(f"    {target}[{name}] += {_wrapping(value, dtypes[0])}")
        return ["try:", *indented(loop), "except IndexError:", "    k += 1"]

    def _attempt_statement(self, depth):
        body = self.inner(depth)
        risk = self.rng.choice(["t += float(u[i * 3].real)", "k = 7 // (i - j) % 5"])
        body.insert(self.rng.choice([0, len(body)]), f"    {risk}")
        caught = self.rng.choice(["IndexError", "(IndexError, ArithmeticError, ValueError)"])
        lines = ["try:", *body, f"except {caught}:", *self.inner(0)]
        return lines + (
            ["finally:", *indented(self._update_statement(0))] if self.rng.random() < 0.3 else []
        )

    def _unbound_statement(self, depth):
        name = self.fresh("maybe")
        lines = [f"if {self.test()}:", f"    {name} = {self.integer(1)}"]
        return lines + ["try:", f"    t += {name}", "except UnboundLocalError:", "    t -= 0.5"]

    def _leave_statement(self, depth):
        ways = ["break", "continue"] * 3 * self.in_loop
        way = self.rng.choice([*ways, "return None", "return u", "raise ValueError('left')"])
        return [f"if {self.test()}:", f"    {way}"]


def _wrapping(value, dtype):
    return value.text if value.dtype == dtype else f"{value.text}.astype({name_of(dtype)})"
