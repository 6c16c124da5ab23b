"""The classes, globals and helpers of a program on objects. Its file starts with this text."""

import collections
import dataclasses

COUNT = 0
SCALE = 2
ITEMS = []
TABLE = {}
ORIGIN = None


class Point:
    step = 1

    def __init__(self, x, y, tags):
        self.x = x
        self.y = y
        self.tags = tags

    def size(self):
        return self.x + self.y

    def move(self, by):
        self.x += by * self.step

    @property
    def gap(self):
        return self.x - self.y


class Heavy(Point):
    step = 3

    def size(self):
        return self.x * 2


@dataclasses.dataclass(slots=True)
class Pair:
    x: int
    y: int


class Node:
    def __init__(self, value, next):
        self.value = value
        self.next = next


class Guard:
    """Swallows a failed look-up."""

    def __enter__(self):
        print("enter", COUNT)

    def __exit__(self, kind, error, traceback):
        print("exit", kind)
        return isinstance(error, LookupError)


def other_size(self):
    return self.y - 1


def own_size():
    return 41


def mix(u, v):
    return u * 3 + v


def other_mix(u, v):
    return u - v


def push(items, value):
    global COUNT
    COUNT += 1
    if len(items) < 90:
        items.append(value)
    return len(items)


def total(items):
    result = 0
    for item in items:
        result += item
    return result


def poke(thing):
    """No compiler sees through this. It changes its argument, a global and a class."""
    globals()["COUNT"] += 1
    match thing:
        case list([first, *_]):
            thing.reverse()
            thing[len(thing) // 2] = first
        case dict() if thing:
            key = next(iter(thing))
            thing[key] = thing.pop(key)
        case set():
            thing ^= {3}
        case collections.deque():
            thing.rotate()
        case Point():
            vars(thing)["x"] += 1
            type(thing).step = 1 + COUNT % 2
        case Node():
            thing.next = thing.next and thing.next.next
    return COUNT % 5


def peek(thing):
    """Prints what Python sees at this moment."""
    shown = vars(thing).get("x", vars(thing).get("value")) if hasattr(thing, "__dict__") else thing
    print(sorted(shown) if isinstance(shown, set) else shown, globals()["COUNT"])
    return 1
