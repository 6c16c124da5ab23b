"""Generates small programs on Python's own objects. `worlds.py` makes what they are called with."""

import dataclasses
import random
import re
from pathlib import Path

SCENERY = Path(__file__).with_name("scenery.py").read_text()
CALLS = 6
GLOBALS = ("COUNT", "SCALE", "ITEMS", "TABLE", "ORIGIN")
# The variables of each sort. Those in capitals are globals, and the others parameters.
SORTS = {
    "list": ["xs", "ys", "ITEMS"],
    "rows": ["rows"],
    "dict": ["d", "e", "TABLE"],
    "names": ["names"],
    "words": ["words"],
    "records": ["records"],
    "arrays": ["arrays"],
    "groups": ["groups"],
    "set": ["s", "s2"],
    "deque": ["q"],
    "point": ["p", "r", "ORIGIN"],
    "points": ["ps"],
    "pair": ["pair"],
    "node": ["head", "tail"],
    "array": ["a", "b"],
    "text": ["text"],
}
SORT_OF = {name: sort for sort, names in SORTS.items() for name in names}
SORT_OF |= {"n": "count", "k": "count", "big": "big"}

# In a template, @ is an object of the sort and $ another, N a number, I an index and K a key.
PARTS = {
    "list": [("rows", "@[I]"), ("point", "@.tags"), ("groups", "@.setdefault(K, [])")],
    "point": [("points", "@[I]")],
    "array": [("arrays", "@[I]")],
}
READS = {
    "list": ["@[I]", "@[I]", "len(@)", "sum(@)", "total(@)", "@.count(K)", "max(@)", "sum(@[1:4])"]
    + ["(@ is $)", "(@ == $)", "sum([v + N for v in @ if v % 2])", "push(@, N)", "@.pop()"]
    + ["len(f'{@}')", "sorted(@)[I]", "(K in @)", "(@ + $)[I]", "len(set(@))", "@.index(K)"],
    "words": ["len(@[I])", "len('-'.join(@))", "(W in @)", "(@[0] < @[-1])"],
    "records": ["@[I][0]", "len(@[I][1])", "dict(@)[K][0]", "min(@)[0]"],
    "arrays": ["len(@)", "int(@[I][0])"],
    "rows": ["len(@)", "@[I][I]", "sum(len(row) for row in @)", "(@[0] is @[-1])"],
    "dict": ["@.get(K, 1)", "@.get(K, N)", "@[K]", "len(@)", "sum(@.values())", "@.pop(K, 0)"]
    + ["(K in @)", "@.setdefault(K, N)", "list(@)[I]", "(@ is $)", "(@ == $)"]
    + ["list(@.copy())[-1]", "next(iter(@))", "len(str(@))", "max(@, key=@.get)"],
    "names": ["@.get(W, 0)", "len(@)", "(W in @)", "@['ab']"],
    "groups": ["len(@)", "len(@.get(K, []))", "sum(len(v) for v in @.values())"],
    "set": ["(K in @)", "len(@)", "len(@ & $)", "max(@)"],
    "deque": ["len(@)", "@[I]", "@.popleft()", "sum(@)"],
    "point": ["@.x", "@.y", "@.size()", "@.gap", "@.step", "(@ is $)", "Point.step"],
    "points": ["@[I].x", "len(@)", "sum(v.size() for v in @)"],
    "pair": ["@.x", "@.y"],
    "node": ["@.value", "@.next.value", "(@.next is None)", "(@.next is $)"],
    "array": ["int(@[I])", "len(@)", "int(@.sum())"],
    "text": ["len(@)", "@.count('a')", "ord(@[I])", "len(W)", "@.find(W)"],
}
WRITES = {
    "list": ["@[I] = N", "@[I] += N", "@.append(N)", "@.append(N)", "@.insert(I, N)", "@.pop(I)"]
    + ["@.reverse()", "@.sort()", "del @[I]", "del @[-2:]", "@.extend($[:2])", "@.clear()"]
    + ["@[0], $[-1] = $[-1], @[0]", "@[1:3] = [N]", "@.remove(K)", "push(@, N)"]
    + ["@[:] = $[::-1]", "@[::2] = @[::2][::-1]", "print(@)", "del @[:2]", "@ = $", "@ = [N, 2]"],
    "words": ["@.append(W)", "@[I] += 'b'", "@[I] = W", "@.sort()", "@.pop(0)"],
    "records": ["@.append((N, L))", "@[I] = (N, @[0][1])", "@[I][1].append(N)", "@.sort()"],
    "arrays": ["@[I][0] += 1", "@.append(a)", "@[I] = @[0] + k", "@[I] += 1", "@.reverse()"],
    "rows": ["@[I][I] = N", "@.append([N])", "@.append(L)", "@[I] = L", "@.pop()", "@.reverse()"]
    + ["@[0], @[-1] = @[-1], @[0]", "@[I].append(N)", "@.sort(key=len)"],
    "dict": ["@[K] = N", "@[K] = N", "@[K] = $.get(K, 0) + N", "@[K] += N", "del @[K]", "@.clear()"]
    + ["@.pop(K, None)", "@.popitem()", "@.update($)", "@[k] = @.pop(k, 0)", "@ = $", "print(@)"],
    "names": ["@[W] = N", "@[W] = @.get(W, 0) + 1", "@.pop(W, 0)"],
    "groups": ["@.setdefault(K, []).append(N)", "@[K] = L", "@.pop(K, None)", "@[K][I] = N"],
    "set": ["@.add(K)", "@.add(N)", "@.discard(K)", "@.remove(K)", "@.update($)", "@.clear()"]
    + ["@.difference_update({K, 2})", "@ ^= $", "@ &= $", "@ |= {K}"],
    "deque": ["@.append(N)", "@.appendleft(N)", "@.pop()", "@.rotate(k)", "@[I] = N", "@.clear()"],
    "point": ["@.x = N", "@.y += N", "@.move(N)", "@.x, $.y = $.y, @.x", "@.tags = L"]
    + ["@ = $", "@ = Point(N, 2, L)", "@.step = N"],
    "points": ["@[I].x += N", "@.append(Point(N, 1, L))", "@.append(P)", "@.pop()", "@[I] = P"]
    + ["@.sort(key=lambda v: v.x)"],
    "pair": ["@.x = N", "@.y -= N"],
    "node": ["@.value += N", "@.next = Node(N, @.next)", "@.next = @.next.next", "@.next = None"]
    + ["@.next.value = N", "@ = @.next", "@ = Node(N, $)", "@.next = $"],
    "array": ["@[I] = N % 99", "@[I] += 1", "@[:] = $[::-1]", "@[1:] += k"]
    + ["@[:] = @ * 2 + $ - k", "@ = (@ + $) * 2 - k", "@ = $[::-1]"],
    "text": ["@ += W[:3]", "@ = @[1:] + 'a'", "@ = @.upper()"],
}
# Each loop gives its header, the first lines of its body, and the numbers that it has bound.
LOOPS = {
    "list": [("for # in @:", [], "#"), ("for #, #v in enumerate(@[:9]):", [], "#v")]
    + [("for #, #v in zip(@[:70], $):", [], "#v"), ("for # in range(len(@)):", [], "@[#]")],
    "rows": [("for #v in @[:9]:", ["# = len(#v)"], "#v[0]")],
    "dict": [("for # in @:", [], "#"), ("for #, #v in list(@.items()):", [], "#v")],
    "names": [("for #v, # in @.items():", [], "len(#v)")],
    "groups": [("for #, #v in @.items():", [], "len(#v)")],
    "words": [("for #v in @[:70]:", ["# = len(#v)"], "#")],
    "records": [("for #, #v in @[:70]:", [], "len(#v)")],
    "arrays": [("for #, #v in enumerate(@[:70]):", ["#v[0] += 1"], "#")],
    "set": [("for # in sorted(@):", [], "#")],
    "deque": [("for # in list(@):", [], "#")],
    "points": [("for #v in @[:70]:", ["# = #v.y", "#v.x += 1"], "#v.size()")],
    "node": [("#v = @\nwhile #v is not None and fuel:",
              ["fuel -= 1", "# = #v.value", "#v.value += 1", "#v = #v.next"], "#")],
    "array": [("for # in range(len(@)):", ["@[#] += 1"], "#")],
    "text": [("for #v in @:", ["# = ord(#v)"], "#")],
}  # fmt: skip
GROWS = re.compile(r"^(.*)\.(append|appendleft|insert|extend)\(")


@dataclasses.dataclass
class Program:
    seed: int
    body: list = dataclasses.field(repr=False)  # of lines
    variables: list  # those of `SORT_OF` that it may use
    shapes: range = range(CALLS)

    @property
    def parameters(self):
        return [name for name in self.variables if name.islower()]

    @property
    def source(self):
        header = f"\n\ndef program({', '.join(self.parameters)}):\n"
        return SCENERY + header + "".join(f"    {line}\n" for line in self.body)


def indented(lines):
    return [f"    {line}" for line in lines]


class _Writer:
    def __init__(self, rng):
        self.rng, self.needs_python = rng, rng.random() < 0.5
        self.sorts = rng.sample([*SORTS, "list", "list", "dict", "point"], rng.choice([1, 2, 2]))
        self.overflows = rng.random() < 0.3
        self.numbers, self.indices = ["t", "t", "u", "k"], []
        self.loops = self.depth = 0
        self.has_function = False

    def pick(self, *choices):
        return self.rng.choice(choices)

    def chance(self, probability):
        return self.rng.random() < probability

    def thing(self, sort):
        wholes = [(whole, part) for whole, part in PARTS.get(sort, ()) if whole in self.sorts]
        if wholes and self.chance(0.5) and self.depth < 4:
            return self.fill(*self.pick(*wholes))
        if sort in self.sorts or sort not in PARTS:
            return self.pick(*SORTS[sort])
        return SORTS[sort][0]

    def fill(self, sort, template):
        things = {mark: self.thing(sort) for mark in "@$" if mark in template}
        makers = {
            "N": self.number,
            "I": lambda: self.pick("0", "-1", "k", "1", *self.indices),
            "K": lambda: self.pick("k", "1", "3", "n", "70", *self.indices),
            "W": lambda: self.pick("'ab'", "'é'", "text", "str(k)", "f'w{t % 4}'", "text[:2]"),
            "L": lambda: self.thing("list"),
            "P": lambda: self.thing("point"),
        }
        return re.sub(r"[@$]|\b[NIKWLP]\b", lambda m: things.get(m[0]) or makers[m[0]](), template)

    def from_table(self, table):
        parts = [part for part, wholes in PARTS.items() if any(w in self.sorts for w, _ in wholes)]
        sort = self.pick(*self.sorts, *self.sorts, *parts)
        return self.fill(sort, self.pick(*table[sort]))

    def number(self):
        self.depth += 1
        roll = self.rng.random() if self.depth < 3 else 0
        if roll < 0.45:
            found = self.pick(*self.numbers, "2", "7", self.pick("COUNT", "SCALE", "n"))
        elif roll < 0.8:
            found = self.from_table(READS)
            found = f"int{found}" if found.startswith("(") else found
        elif self.overflows and roll < 0.92:
            found = self.fill(None, self.pick("(N * big)", "(N + big)", "(N * 3037000500)"))
        else:
            calls = ["inner(N)"] * 3 * self.has_function
            forms = "(N + N)", "(N - N)", "(N % 7)", "(N // k)", "mix(N, N)", *calls
            found = self.fill(None, self.pick(*forms))
        self.depth -= 1
        return found

    def condition(self):
        return self.fill(None, self.pick("N % 2", "N > N", "N % 3 == 0", "N < 5"))

    def python(self):
        thing = self.thing(self.pick(*self.sorts))
        shown = "t" if thing == "ps" else thing
        forms = f"poke({thing})", f"t += poke({thing})", f"peek({shown})", "print(t, poke(u))"
        return [self.pick(*forms)]

    def simple(self):
        roll = self.rng.random()
        if roll < 0.55:
            line = self.from_table(WRITES)
            while re.match(r".*, \[\]\) = ", line):  # a call cannot be assigned to
                line = self.from_table(WRITES)
            if self.loops and "Node(" in line:  # a long chain is too deep to copy and compare
                return ["if fuel > 180:", "    fuel -= 1", f"    {line}"]
            grown = GROWS.match(line) if self.loops else None
            return [f"if len({grown[1]}) < 90:", f"    {line}"] if grown else [line]
        if roll < 0.62 and self.needs_python:
            return [f"if {self.condition()}:", *indented(self.python())]
        forms = ["t += N", "t += N", "u = N", "t = N", "COUNT += 1", "SCALE = N", "print(N, u)"]
        forms += ["t = t * big + N", "u += big"] * 2 * self.overflows
        forms += ["late = N", "t += late", "Point.step = k"] * self.needs_python
        return [self.fill(None, self.pick(*forms))]

    def block(self, level, most=2):
        count = self.rng.randint(1, most)
        return indented([line for _ in range(count) for line in self.statement(level + 1)])

    def statement(self, level):
        roll = self.rng.random() + 0.2 * level
        if roll < 0.25:
            return self.loop(level)
        if roll < 0.35:
            return self.guarded(self.block(level))
        if roll < 0.45:
            otherwise = ["else:", *self.block(level, 1)] if self.chance(0.3) else []
            return [f"if {self.condition()}:", *self.block(level), *otherwise]
        if self.chance(0.2 if self.loops else 0.04):
            jumps = ["break", "continue"] * 2 * bool(self.loops)
            jump = self.pick("return t, u", "raise ValueError(t)", *jumps)
            return [f"if {self.condition()}:", f"    {jump}"]
        return self.simple()

    def guarded(self, block):
        if self.needs_python and self.chance(0.3):
            return ["with Guard():", *block]
        lines, form = ["try:", *block], self.rng.random()
        if form < 0.8:
            caught = self.pick("LookupError", "(LookupError, ArithmeticError)", "Exception")
            again = [f"if {self.condition()}:", "    raise"] if self.chance(0.2) else []
            lines += [f"except {caught}:", *indented(self.simple() + again)]
        return lines + (["finally:", *indented(self.simple())] if form > 0.6 else [])

    def loop(self, level):
        name, sorts = "ijlm"[min(self.loops, 3)], [sort for sort in self.sorts if sort in LOOPS]
        if sorts and self.chance(0.5):
            header, first, number = self.pick(*LOOPS[sort := self.pick(*sorts)])
        else:
            sort, first, number = None, [], "#"
            header = self.pick("for # in range(n):", "for # in range(n, k, -2):", "")
            if not header:
                header, first = "# = 0\nwhile # < n and fuel:", ["# += 1", "fuel -= 1"]
        filled = self.fill(sort, "|".join([header, number, *first])).replace("#", name)
        header, number, *first = filled.split("|")
        self.numbers.append(number), self.indices.append(name)
        self.loops += 1
        body = self.block(level)
        if self.needs_python and self.chance(0.1 if sort else 0.6):
            side_exit = indented([f"if {self.condition()}:", *indented(self.python())])
            body = self.pick(body + side_exit, side_exit + body)
        if self.chance(0.25):
            body += indented(
                [self.pick("t += 6 // (3 - #)", "u += 1 + (4, 5, 6)[#]").replace("#", name)]
            )
        self.loops -= 1
        self.numbers.pop(), self.indices.pop()
        otherwise = ["else:", *self.block(level + 1, 1)] if self.chance(0.15) else []
        after = [f"u = {name}"] if self.needs_python and self.chance(0.15) else []
        return [*header.split("\n"), *indented(first), *body, *otherwise, *after]

    def function(self):
        change = self.pick(["nonlocal u", "u += 1"], [self.from_table(READS)], [])
        lines = ["def inner(z):", *indented([*change, f"return z + {self.number()}"])]
        self.has_function = True
        return lines

    def body(self):
        lines = self.function() if self.chance(0.2) else []
        steps = [self.statement(0) for _ in range(self.rng.randint(1, 2) - self.needs_python)]
        if self.needs_python:
            loop = self.loop(0)
            steps += [self.python(), self.guarded(indented(loop)) if self.chance(0.4) else loop]
            self.rng.shuffle(steps)
        lines += [line for step in steps for line in step]
        kept = self.pick("u", self.thing(self.pick(*self.sorts)), self.number())
        if "t += late" in "".join(lines):
            lines = ["if k > 1:", "    late = 2", *lines]
        declared = [name for name in GLOBALS if name in "".join(lines)]
        start = [f"global {name}" for name in declared] + ["t, u, fuel = 0, 1, 200"]
        return [*start, *lines, f"return t, {kept}"]


def generate(seed):
    body = _Writer(random.Random(f"objects {seed}")).body()
    words = set(re.findall(r"\w+", "\n".join(body)))
    return Program(seed, body, [name for name in SORT_OF if name in words])
