"""Random programs that return one number and are smooth nearly everywhere, to differentiate."""

import dataclasses
import random

import numpy as np

from fuzz.expressions import FLOAT, Value, number
from fuzz.programs import SMALL, M, N, Program, Statements, indented, laid_out

# Factors on the weights of kinds. Those left out give no floats, or catch exceptions.
EMPHASIS = {"cast": 0, "attempt": 0, "unbound": 0, "created": 0, "elements": 4, "total": 2}


@dataclasses.dataclass
class SmoothProgram(Program):
    def arguments(self, call):
        rng = np.random.default_rng([self.seed, call])
        n, m = self.shapes[call]
        arrays = (rng.uniform(-1.5, 1.5, shape) for shape in ((n, m), (n, m), n, m))
        return *map(laid_out, arrays, self.layouts), *super().arguments(call)[4:]


def generate(seed, attempt=0):
    rng = random.Random(f"smooth {seed}/{attempt}")
    layouts = tuple(rng.choices(["c", "fortran", "strided", "reversed"], [7, 1, 1, 1], k=4))
    shapes = [tuple(rng.choices((*SMALL, 17), k=2)) for _ in range(rng.choice([1, 1, 2]))]
    axes = {"a": (N, M), "b": (N, M), "u": (N,), "v": (M,)}
    writer = _Smooth(rng, {name: (FLOAT, own) for name, own in axes.items()})
    body = writer.block(rng.randint(2, 4), 2, keep=True)
    kept = [name for name in writer.arrays if name in "ab" or rng.random() < 0.8]
    body.append(f"return t + {' + '.join(f'np.sum(np.sin({name}))' for name in kept)}")
    return SmoothProgram(seed, body, (FLOAT,) * 3, layouts, "none", shapes)


class _Smooth(Statements):
    def pick(self, **weights):
        return super().pick(**{kind: w * EMPHASIS.get(kind, 1) for kind, w in weights.items()})

    def _binary(self, axes, make):
        forms = ["({} + {})", "({} - {})", "({} * {})", "({} * {})", "({} / (1 + {} ** 2))"]
        forms += ["np.maximum({}, 0.9 * {})", "np.hypot({}, 2 + np.sin({}))", "({} * x + {})"]
        operands = self.rng.sample([make().text, self.operand(axes, make).text], 2)
        return Value(self.rng.choice(forms).format(*operands), FLOAT)

    def _unary(self, axes, make):
        forms = ["(-{})", "np.tanh({})", "np.cos({})", "{}.copy()", "np.abs({} - 0.1)"]
        forms += ["np.sqrt(1 + {} ** 2)", "np.exp(np.sin({}))", "np.sort({})", "np.clip({}, -1, 1)"]
        return Value(self.rng.choice(forms).format(make().text), FLOAT)

    def _matmul(self, axes, make):
        if len(axes) == 2:
            return self._outer(axes, make)
        inner = self._other(axes[0])
        return Value(f"({make((*axes, inner)).text} @ {make((inner,)).text})", FLOAT)

    def reduced(self, value, arguments):
        name = self.pick(sum=4, mean=1, max=2, min=1, var=1, prod=0.5)
        return Value(f"{number(value).text}.{name}({arguments})", FLOAT)

    def _update_statement(self, depth, prefer=None):
        (text, _), source = self._target_and_source(prefer)
        text += "[...]" * text.endswith(".T")
        forms = ["{} += {}", "{} -= {}", "{} *= np.sin({})", "{} /= 2 + np.cos({})"]
        return [self.rng.choice([*forms, "{} *= {}"]).format(text, source.text)]

    def _total_statement(self, depth):
        value, name = self.scalar().text, self.fresh("kept")
        match self.pick(add=3, chain=2, listed=1, settle=1):
            case "add":
                return [f"t += {value}"]
            case "chain":
                return [f"t = np.sin(t + {value}) * x"]
            case "listed":
                lines = [f"{name} = [u * {value}]", *self._update_statement(depth, "u")]
                return [*lines, f"{name}.append(u)", f"t += {name}[0] @ {name}[i % 2]"]
        body = [f"{name} *= 0.6", *self._store_statement(depth), f"t += {name}"]
        return [f"{name} = 1 + np.tanh({value})", f"while {name} > 0.3:", *indented(body)]

    def _elements_statement(self, depth):
        name, (target, source) = self.fresh("e"), self.rng.choices(["v", "a[0]", "b[-1]"], k=2)
        bounds = self.rng.choice(["m", "1, m", "m - 1, -1, -1", "0, m, 2"])
        other = self.rng.choice([name, f"{name} - 1", f"{name} // 2", f"({name} + i) % m"])
        form = self.rng.choice(["{} += {} * x", "{} *= np.cos({})", "{} = np.tanh({} + t)"])
        store = form.format(f"{target}[{name}]", f"{source}[{other}]")
        return [f"for {name} in range({bounds}):", f"    {store}"]

    def _leave_statement(self, depth):
        ways = [*["break", "continue"] * 3 * self.in_loop, "return t + np.sum(a * b)"]
        return [f"if {self.test()}:", f"    {self.rng.choice(ways)}"]
