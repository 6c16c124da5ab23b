"""Descriptors, hooks, dataclasses and namespaces mean what they do in CPython."""

import dataclasses
import enum
import functools
from types import SimpleNamespace

import pytest

import anfjit
from support.compare import assert_matches


class Tonnes:
    def __set_name__(self, owner, name):
        self.name = name

    def __get__(self, body, owner=None):
        return self if body is None else body.__dict__[self.name] / 1000

    def __set__(self, body, value):
        body.__dict__[self.name] = value * 1000


class Positive:
    def __set_name__(self, owner, name):
        self.private = "_" + name

    def __get__(self, body, owner=None):
        return 1.0 if body is None else getattr(body, self.private)

    def __set__(self, body, value):
        if value <= 0:
            raise ValueError("not positive")
        setattr(body, self.private, value)


class Body:
    mass = Tonnes()

    def __init__(self):
        self.mass = 2.0


@dataclasses.dataclass
class Ball:
    radius: float = Positive()


class Square:
    def __init__(self, side):
        self.side, self.computed = side, 0

    @functools.cached_property
    def area(self):
        self.computed += 1
        return self.side**2

    @property
    def absent(self):
        return self.nothing


class Defaults:
    def __init__(self):
        self.own = 1

    def __getattr__(self, name):
        if name == "known":
            return 5
        raise AttributeError(name)


@dataclasses.dataclass(slots=True)
class Counted:
    z: int
    a: int = dataclasses.field(default=3, init=False)


@dataclasses.dataclass
class Key:
    z: int


@dataclasses.dataclass(eq=False)
class Entry(Key):
    a: int = 0


class Ordered(Square):
    def __init__(self):
        self.z = 1
        super().__init__(2)
        self.a = 3


class Access(enum.Flag):
    READ = 1
    WRITE = 2


def descriptor_on_a_new_instance():
    body = Body()
    body.mass += 1.0
    return body.mass, body.__dict__["mass"], body.__dict__.get("other"), "mass" in body.__dict__


def cached_once(square):
    first = square.area
    square.side += 1
    return first, square.area, square.computed


def namespace(given):
    given.total += given.step
    return SimpleNamespace(z=given.total, a=[1.0]), hasattr(given, "other")


CASES = [
    (descriptor_on_a_new_instance, tuple),
    (lambda r: Ball(r).radius, lambda: (2.0,)),
    (lambda r: Ball(r).radius, lambda: (-2.0,)),
    (cached_once, lambda: (Square(3),)),
    (lambda s: (hasattr(s, "absent"), getattr(s, "absent", 7)), lambda: (Square(3),)),
    (lambda d: (d.own, d.known, hasattr(d, "other"), getattr(d, "z", 0)), lambda: (Defaults(),)),
    (lambda: Counted(1).a, tuple),
    (lambda: Entry(1, 2) == Entry(1, 3), tuple),
    (namespace, lambda: (SimpleNamespace(total=1.0, step=2),)),
]


@pytest.mark.parametrize("pipeline", ["vm", "native"])
@pytest.mark.parametrize(("function", "make_args"), CASES)
def test_attributes_match_cpython(function, make_args, pipeline):
    assert_matches(function, make_args, pipeline)


@pytest.mark.parametrize("pipeline", ["vm", "native"])
def test_a_returned_instance_has_its_attributes_in_the_order_of_assignment(pipeline):
    def make():
        return Ordered(), Entry(1), SimpleNamespace(z=1, a=2)

    made = anfjit.jit(make, pipeline=pipeline, strict=True)()
    assert [list(vars(x)) for x in made] == [list(vars(x)) for x in make()]


@pytest.mark.filterwarnings("ignore::anfjit.FallbackWarning")
@pytest.mark.parametrize(
    "function",
    [lambda n: SimpleNamespace(a=n) == SimpleNamespace(a=n), lambda n: Access(n) is Access.READ],
)
def test_what_a_library_defines_for_a_class_is_not_passed_over(function):
    assert_matches(function, lambda: (3,), strict=False)
