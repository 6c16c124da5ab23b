"""Calls a program on objects several times under a plain `jit`, in a world that changes."""

import collections
import contextlib
import copy
import io
import random
import warnings
from unittest import mock

import numpy as np

import anfjit
from anfjit import _splitting
from anfjit._jit import Jitted
from anfjit.pipeline.dispatch.arbiter import Arbiter
from fuzz.differential import Difference, load
from fuzz.objects import GLOBALS, SORT_OF
from support.compare import Outcome, assert_outcomes_match, observe

LENGTHS = (0, 1, 3, 4, 5, 6, 8, 15, 16, 17, 18, 30, 64, 65, 70)  # around the sizes of a fetch
STRANGERS = (2.5, True, 2**70, 2**62, None, "x", np.int64(3))


class World:
    """The arguments and globals of one program. What a call does to them stays for the next."""

    def __init__(self, program, module):
        self.rng, self.module = random.Random(f"world {program.seed}"), module
        self.program, self.arguments = program, {}
        self.objects = [x for x in program.variables if SORT_OF[x] not in ("count", "big")]
        self.extent = self.rng.choice(LENGTHS[2:])  # of the arrays
        self.turning_point = self.rng.choice([3, 3, 4, 4, 5, None])  # the call with a new type
        module.update(COUNT=0, SCALE=2)
        for name in program.variables:
            self[name] = self.make(SORT_OF[name])
        if self.rng.random() < 0.3:
            self.alias()

    def __getitem__(self, name):
        return (self.arguments if name.islower() else self.module)[name]

    def __setitem__(self, name, value):
        (self.arguments if name.islower() else self.module)[name] = value

    def make(self, sort, lengths=LENGTHS):
        rng, module = self.rng, self.module
        length = rng.choice(lengths if rng.random() < 0.1 else lengths[2:])
        numbers = [rng.randrange(-3, 12) for _ in range(length)]
        keys = rng.sample(range(length + 2), length)
        match sort:
            case "count":
                return rng.choice([0, 1, 2, 2, 3, 3, 4, 5])
            case "big":
                return rng.choice([3, 3, 2**20, 2**31 + 1, 2**40, 2**62, -(2**63)])
            case "list":
                return numbers
            case "rows":
                return [self.make("list", LENGTHS[:10]) for _ in numbers]
            case "dict":
                return dict(zip(keys, numbers))
            case "names":
                return {"ab": 1} | {f"w{key}": number for key, number in zip(keys, numbers)}
            case "words":
                return [f"w{number}é"[: key % 5] for key, number in zip(keys, numbers)]
            case "records":
                return [(key, self.make("list", LENGTHS[:6])) for key in keys]
            case "arrays":
                return [self.make("array") for _ in numbers[:18]]
            case "groups":
                return {key: self.make("list", LENGTHS[:6]) for key in keys}
            case "set":
                return set(keys)
            case "deque":
                return collections.deque(numbers)
            case "point":
                return module["Point"](rng.randrange(9), length, self.make("list", lengths))
            case "points":
                return [self.make("point", LENGTHS[:6]) for _ in numbers]
            case "pair":
                return module["Pair"](rng.randrange(9), length)
            case "node":
                head = None
                for number in [*numbers[:20], 1]:
                    head = module["Node"](number, head)
                return head
            case "array":
                return np.arange(self.extent) * rng.randrange(5)
            case "text":
                return "".join(rng.choices("aab é", k=length))

    def places(self):
        """Those that hold an object, as (sort, owner, key). An instance's owner is its `vars`."""
        found = [(SORT_OF[name], self, name) for name in self.objects]
        for sort, owner, key in found:
            value = owner[key]
            if sort in ("rows", "groups", "points", "arrays") and value:
                keys = list(value) if sort == "groups" else range(len(value))
                inner = {"points": "point", "arrays": "array"}.get(sort, "list")
                found += [(inner, value, key) for key in (keys[0], keys[-1])]
            elif sort == "point" and hasattr(value, "tags"):
                found.append(("list", vars(value), "tags"))
        return found

    def some(self, *sorts):
        found = [owner[key] for sort, owner, key in self.places() if sort in sorts]
        return self.rng.choice(found) if found else None

    def alias(self):
        places = self.places()
        pairs = [(x, y) for x in places for y in places if x is not y and x[0] == y[0]]
        if pairs:
            (_, owner, key), (_, other, other_key) = self.rng.choice(pairs)
            owner[key] = other[other_key]

    def renew(self):
        if places := self.places():
            sort, owner, key = self.rng.choice(places)
            owner[key] = self.make(sort)

    def refill(self):
        sort = self.rng.choice(["list", "dict", "set"])
        if (value := self.some(sort)) is not None:
            value.clear()
            (value.extend if sort == "list" else value.update)(self.make(sort))

    def estrange(self):
        """One item gets another type, often far from the start."""
        stranger = self.rng.choice(STRANGERS)
        flat = "list", "dict", "names", "words", "set", "deque", "point", "pair", "node"
        match value := self.some(*flat):
            case list() | collections.deque() if value:
                value[self.rng.choice([0, -1, len(value) // 2])] = stranger
            case dict() if value:
                value[self.rng.choice([*value, 1.0, True])] = stranger
            case set():
                value.add(self.rng.choice([2.5, 2**70, 3.0, True]))
            case object(x=_):
                value.x = stranger
            case object(next=following):
                (following or value).value = stranger

    def rebind(self):
        """Something that the program names gets another value, or is hidden by an instance."""
        module, point = self.module, self.some("point")
        changes = [
            (module, "SCALE", self.rng.choice([3, 5, 0.5, 2**62])),
            (module, "COUNT", self.rng.choice([0, 10, 2**63 - 2])),
            (module, "mix", module["other_mix"]),
        ]
        if point is not None:
            changes += [
                (module["Point"], "step", self.rng.choice([2, 4, 1.5])),
                (module["Point"], "size", module["other_size"]),
                (module["Point"], "gap", 6),
                (point, "size", module["own_size"]),
                (point, "step", 5),
                (point, "__class__", module["Heavy"]),
            ]
        text = "\n".join(self.program.body).replace(".move(", ".step")
        if point is not None:
            text += " __class__"
        named = [change for change in changes if change[1] in text]
        owner, name, value = self.rng.choice(named or changes)
        module.update({name: value}) if owner is module else setattr(owner, name, value)

    def change(self, call):
        """Types stay for the first calls, so that the later ones meet a dispatch table."""
        for name in self.program.variables:
            if name not in self.objects:
                self[name] = self.make(SORT_OF[name])
        self.rng.choice([self.alias, self.renew, self.renew, self.refill])()
        if call == self.turning_point:
            self.rng.choice([self.estrange, self.rebind])()

    def observe(self, fn):
        """A copy of all that the call could reach, since later calls go on to change that."""
        args = tuple(self.arguments[name] for name in self.program.parameters)
        held = [owner[key] for _, owner, key in self.places()]
        with contextlib.redirect_stdout(io.StringIO()) as printed:
            outcome = observe(fn, args)
        state = {
            "arguments": self.arguments,
            "globals": {name: self.module[name] for name in GLOBALS},
            "steps": [self.module[name].step for name in ("Point", "Heavy")],
            "printed": printed.getvalue().splitlines(),
            "held": held + [value for _, value in outcome.passed_in],
        }
        state, result = copy.deepcopy((state, outcome.result))
        return Outcome(tuple(state.values()), [], [], result, outcome.error)


def history(program, module, fn):
    """The outcome of each call. The module is left as it was found."""
    classes = {cls: dict(vars(cls)) for cls in (module["Point"], module["Heavy"])}
    with mock.patch.dict(module), warnings.catch_warnings(action="ignore"):
        world, outcomes = World(program, module), []
        for call in program.shapes:
            outcomes.append(world.observe(fn))
            world.change(call + 1)
    for cls, members in classes.items():
        for name in {"step", "size", "gap"} & {*members}:
            setattr(cls, name, members[name])
    return outcomes


@contextlib.contextmanager
def always_compiled():
    """No timing gives a call to Python. Yields the names of the classes that obtained code."""
    obtained, obtain = set(), Jitted._obtain

    def noting(jitted, *args):
        resource = obtain(jitted, *args)
        obtained.add(type(jitted).__name__)
        return resource

    def call(arbiter, /, *args, **kwargs):
        return arbiter.compiled(*args, **kwargs)

    with (
        mock.patch.object(Arbiter, "call", call),
        mock.patch.object(Jitted, "_obtain", noting),
        mock.patch.object(_splitting, "_WORTH_FUSING", 4),
    ):
        yield obtained


def check(program, folder, pipelines):
    """Raise `Difference`, or count the calls that returned and say how the program was compiled."""
    fn = load(program, folder)
    expected = history(program, fn.__globals__, fn)
    for pipeline in pipelines:
        with always_compiled() as obtained:
            actual = history(program, fn.__globals__, anfjit.jit(fn, pipeline=pipeline))
        for call, outcomes in enumerate(zip(expected, actual)):
            try:
                assert_outcomes_match(*outcomes)
            except AssertionError as error:
                where = f"seed {program.seed}, {pipeline}, call {call}"
                raise Difference(f"{where}: {error}") from error
    how = "whole" if "Jitted" in obtained else "in parts" if obtained else "not at all"
    returned = sum(outcome.error is None for outcome in expected)
    return collections.Counter({"returned": returned, f"compiled {how}": 1})
