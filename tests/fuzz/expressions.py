"""Random expressions, all of which NumPy and a correct compiler must agree on bit for bit.

An operation that "Meaning" lets regroup (a float sum, `@`) only gets small whole numbers, whose
sums are exact in any order. `+ 0` follows one that may pick either sign of zero.
"""

from typing import NamedTuple

import numpy as np

# Slices of one family have the same length on any axis, so their results broadcast together.
CUTS = {
    "all": [":", ":", ":", "::-1"],
    "less": ["1:", ":-1", "1:", ":-1", ":0:-1", "-2::-1"],
    "half": ["::2", "::-2"],
    "from": ["i:"],
    "span": ["j:i"],
    "step": ["::step", "::-step"],
    "back": ["i:j:-step"],
    "one": [":one", "-one:"],  # an extent of 1 that is known only at run time
}
BOOL, INT, FLOAT = np.dtype(bool), np.dtype(np.int64), np.dtype(float)
REALS = [np.dtype(code) for code in "f8 f8 f8 f4 f4 i8 i8 i4 i2 i1 u1 u2 u4 u8 ?".split()]
DTYPES = [*REALS, np.dtype("c16"), np.dtype("c8")]


class Axis(NamedTuple):
    size: str  # "n" or "m"
    cut: str = "all"


class Value(NamedTuple):
    text: str
    dtype: np.dtype


def name_of(dtype):
    return "np.bool_" if dtype == BOOL else f"np.{dtype.name}"


def real(value):
    if value.dtype.kind != "c":
        return value
    part = np.finfo(value.dtype).dtype
    return Value(f"{value.text}.astype({name_of(part)})", part)


def number(value):
    return Value(f"({value.text} * 3)", INT) if value.dtype == BOOL else value


def whole(value):
    value = real(value)
    if value.dtype.kind != "f":
        return value
    return Value(f"np.clip(np.floor({value.text}), -9, 9)", value.dtype)


def castable(value, dtype):
    """Casting a NaN or a huge float to an integer is undefined, so such a value is compared."""
    value = value if dtype.kind == "c" else real(value)
    if dtype.kind in "iu" and value.dtype.kind == "f":
        return Value(f"({value.text} > 1)", BOOL)
    return value


class Expressions:
    def __init__(self, rng, arrays):
        self.rng = rng
        self.arrays = arrays  # name: (dtype, axes)
        self.integers = ["i", "j", "k"]
        self.recent = []  # (value, axes), repeated to give CSE and LICM something to do

    def pick(self, **weights):
        return self.rng.choices(list(weights), list(weights.values()))[0]

    def axis(self):
        cut = self.pick(all=12, less=5, half=1, span=1, step=1, back=1, **{"from": 1})
        return Axis(self.rng.choice("nm"), cut)

    def axes(self):
        first, second = self.axis()._replace(size="n"), self.axis()._replace(size="m")
        shapes = [(first, second), (first,), (second,), (second, first)]
        return self.rng.choices(shapes, [6, 2, 3, 1])[0]

    def position(self, size):
        index = self.rng.choice(self.integers)
        return self.rng.choices(["0", "-1", f"{index} % {size}", index], [3, 3, 8, 1])[0]

    def view(self, axes, prefer=None):
        """A variable, or a view of one; None if no variable has these axes."""
        options = []
        for name, (dtype, own) in self.arrays.items():
            if own == axes:
                options.append((name, Value(name, dtype)))
            if any(axis.cut != "all" for axis in own):
                continue
            sizes, wanted = [axis.size for axis in own], [axis.size for axis in axes]
            if len(set(wanted)) < len(wanted) or not set(wanted) <= set(sizes):
                continue
            cuts = {axis.size: self.rng.choice(CUTS[axis.cut]) for axis in axes}
            parts = ", ".join(cuts.get(size) or self.position(size) for size in sizes)
            flip = ".T" if len(axes) == 2 and sizes != wanted else ""
            options.append((name, Value(f"{name}[{parts}]{flip}", dtype)))
        preferred = [option for option in options if option[0] == prefer]
        return self.rng.choice(preferred or options)[1]

    def array(self, axes, depth, prefer=None):
        again = [value for value, own in self.recent if own == axes]
        if again and self.rng.random() < 0.2:
            return self.rng.choice(again)
        if depth <= 0:
            return self.view(axes, prefer)
        kind = self.pick(
            binary=12, unary=3, where=2, cast=1, roll=2, scan=1, reduce=3, centre=2,
            matmul=1, gather=1.5, reshape=1, sliced=1.5, outer=0.5, helper=1, created=0.7,
        )  # fmt: skip
        value = getattr(self, f"_{kind}")(axes, lambda own=axes: self.array(own, depth - 1, prefer))
        self.recent.append((value, axes))
        return value

    def operand(self, axes, make):
        """Something that broadcasts to `axes`."""
        kind = self.pick(same=6, last=2, column=2 * (len(axes) == 2), one=1, scalar=1)
        if kind == "column":
            value = make(axes[:1])
            return Value(f"{value.text}[:, None]", value.dtype)
        if kind == "one":
            at = self.rng.randrange(len(axes))
            return self.view((*axes[:at], axes[at]._replace(cut="one"), *axes[at + 1 :]))
        return self.element() if kind == "scalar" else make(axes[-1:] if kind == "last" else axes)

    def element(self):
        name = self.rng.choice(list(self.arrays))
        dtype, axes = self.arrays[name]
        return Value(f"{name}[{', '.join(self.position(axis.size) for axis in axes)}]", dtype)

    def _binary(self, axes, make):
        left = number(make())
        if self.rng.random() < 0.3:
            left, weak = real(left), self.rng.choice(["0", "1", "2", "3", "0.5", "1.0", "x"])
            right = Value(weak, np.result_type(left.dtype, 1 if weak.isdigit() else 1.0))
        else:
            right = self.operand(axes, make)
        symbol = self.rng.choice("+ + + - - * * / < >= == // % & ^ max".split())
        if symbol not in "+-":
            left, right = real(left), real(right)
        if symbol in ("//", "%", "&", "^") and np.result_type(left.dtype, right.dtype).kind == "f":
            symbol = "-"
        left, right = self.rng.sample([left, right], 2)
        dtype = np.result_type(left.dtype, right.dtype)
        if symbol == "max":
            name = self.rng.choice(["maximum", "minimum"])
            return Value(f"(np.{name}({left.text}, {right.text}) + 0)", dtype)
        if symbol in ("<", ">=", "=="):
            dtype = BOOL
        elif symbol == "/" and dtype.kind != "f":
            dtype = FLOAT
        return Value(f"({left.text} {symbol} {right.text})", dtype)

    def _unary(self, axes, make):
        text, dtype = number(real(make()))
        forms = ["(-{})", "np.abs({})", "np.square({})", "{}.copy()"]
        forms += ["np.sqrt(np.abs({}))", "np.floor({})"] if dtype.kind == "f" else ["(~{})"]
        return Value(self.rng.choice(forms).format(text), dtype)

    def _where(self, axes, make):
        test, yes, no = real(self.view(axes)), make(), self.operand(axes, make)
        text = f"np.where({test.text} > 1, {yes.text}, {no.text})"
        return Value(text, np.result_type(yes.dtype, no.dtype))

    def _cast(self, axes, make):
        dtype = self.rng.choice(DTYPES)
        return Value(f"{castable(make(), dtype).text}.astype({name_of(dtype)})", dtype)

    def _roll(self, axes, make):
        text, dtype = make()
        shift = self.rng.choice(["1", "-1", "5", *self.integers])
        return Value(f"np.roll({text}, {shift}, {self.rng.randrange(len(axes))})", dtype)

    def _scan(self, axes, make):
        text, dtype = make()
        axis = self.rng.randrange(len(axes))
        return Value(f"np.cumsum({text}, axis={axis})", np.zeros(1, dtype).cumsum().dtype)

    def reduced(self, value, arguments):
        name = self.pick(sum=5, max=2, min=1, any=0.5, all=0.5)
        text, dtype = whole(value) if name == "sum" else real(value)
        dtype = (getattr(np.zeros(1, dtype), name)() + 0).dtype
        return Value(f"({text}.{name}({arguments}) + 0)", dtype)

    def _other(self, axis):
        return self.axis()._replace(size="m" if axis.size == "n" else "n")

    def _reduce(self, axes, make):
        if len(axes) == 2:
            return self._centre(axes, make)
        at, other = self.rng.randrange(2), self._other(axes[0])
        return self.reduced(make((*axes, other) if at else (other, *axes)), f"axis={at}")

    def _centre(self, axes, make):
        value = number(make())
        axis = self.rng.choice([-1, -1, 0, None])
        total = self.reduced(value, f"axis={axis}, keepdims=True")
        return Value(f"({value.text} - {total.text})", np.result_type(value.dtype, total.dtype))

    def _matmul(self, axes, make):
        if len(axes) == 2:
            inner = Axis(axes[0].size, "all")
            left = number(whole(self._outer((axes[0], inner), make)))
            right = whole(make((inner, axes[1])))
        else:
            inner = self._other(axes[0])
            left, right = number(whole(make((*axes, inner)))), whole(make((inner,)))
        dtype = np.result_type(left.dtype, right.dtype)
        if dtype.kind == "f":
            left, right = (
                x if x.dtype.kind in "fb" else Value(f"({x.text} % 7)", x.dtype)
                for x in (left, right)
            )
        return Value(f"({left.text} @ {right.text} + 0)", dtype)

    def _gather(self, axes, make):
        source, keys = make((Axis(axes[0].size), *axes[1:])), real(make(axes[:1]))
        index = f"{castable(keys, INT).text}.astype(np.int64)"
        size = axes[0].size
        index = self.rng.choices([f"{index} % {size}", f"-1 - {index} % {size}", index], [6, 3, 1])
        return Value(f"{source.text}[{index[0]}]", source.dtype)

    def _reshape(self, axes, make):
        if any(axis.cut != "all" for axis in axes) or len(axes) == 1:
            text, dtype = make()
            return Value(f"{text}[None][0]" if len(axes) == 2 else f"{text}.ravel()", dtype)
        text, dtype = make(self.rng.choice([axes, axes[::-1]]))
        flat = self.rng.choice([".copy()", ".ravel()", ".flatten()"])
        return Value(f"{text}{flat}.reshape({axes[0].size}, {axes[1].size})", dtype)

    def _sliced(self, axes, make):
        order = self.rng.choice([1, -1])
        text, dtype = make(tuple(Axis(axis.size) for axis in axes)[::order])
        cuts = ", ".join(self.rng.choice(CUTS[axis.cut]) for axis in axes)
        return Value(f"{text}{'.T' * (order < 0)}[{cuts}]", dtype)

    def _outer(self, axes, make):
        if len(axes) == 1:
            return make()
        left, right = number(real(make(axes[:1]))), real(make(axes[1:]))
        return Value(f"np.outer({left.text}, {right.text})", np.result_type(left[1], right[1]))

    def _helper(self, axes, make):
        left, right = number(make()), make()
        name = self.rng.choice(["difference", "repeated"])
        return Value(f"{name}({left.text}, {right.text})", np.result_type(left[1], right[1]))

    def _created(self, axes, make):
        if len(axes) == 1 and axes[0].cut == "all":
            return Value(f"np.arange({axes[0].size})", INT)
        text, dtype = self.view(axes)
        return Value(f"np.{self.rng.choice(['zeros', 'ones'])}_like({text})", dtype)

    def scalar(self, depth=1):
        if self.rng.random() < 0.5:
            return real(self.element())
        return self.reduced(self.array(self.axes(), depth), "")

    def integer(self, depth=2):
        """A Python int, far from overflow."""
        if depth == 0 or self.rng.random() < 0.2:
            return self.rng.choice([*self.integers, *self.integers, "n", "1", "3", "-2", "7"])
        forms = ["({} + {})", "({} - {})", "({} * {})", "({} // ({} | 1))", "({} % ({} | 1))"]
        forms += ["min({}, {})", "max({}, {})", "({} ^ {})", "({} >> ({} & 3))", "abs({} - {})"]
        return self.rng.choice(forms).format(self.integer(depth - 1), self.integer(depth - 1))

    def test(self):
        match self.pick(flag=2, integer=5, element=2, both=1):
            case "flag":
                return self.rng.choice(["flag", "not flag"])
            case "integer":
                symbol = self.rng.choice(["<", "<=", ">", "!=", "=="])
                return f"{self.integer(1)} {symbol} {self.integer(1)}"
            case "element":
                return f"{self.scalar(0).text} > 1"
        return f"({self.test()} {self.rng.choice(['and', 'or'])} {self.test()})"
