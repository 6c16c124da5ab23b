"""Programs in the idioms of everyday scripts."""

import copy
import functools
import itertools
import math
from collections import Counter, defaultdict, deque
from dataclasses import dataclass

import numpy as np
from registry import case, rand

EVALUATIONS = 0
BEST = None


@case(lambda: (7,))
def nested_functions_call_each_other(n):
    steps = [0]

    def down(k, by=1):
        steps[0] += 1
        return up(k - by) if k > 0 else n

    def up(k):
        return down(k // 2, 2) + 0.5

    return down(n), up(n), steps


@case(lambda: ("2*(3+4)+5",))
def recursive_descent(text):
    at = 0

    def factor():
        nonlocal at
        at += 1
        if text[at - 1] != "(":
            return ord(text[at - 1]) - ord("0")
        value = expression()
        at += 1
        return value

    def term():
        nonlocal at
        value = factor()
        while at < len(text) and text[at] == "*":
            at += 1
            value *= factor()
        return value

    def expression():
        nonlocal at
        value = term()
        while at < len(text) and text[at] == "+":
            at += 1
            value += term()
        return value

    return expression()


def counted(x):
    global EVALUATIONS, BEST
    EVALUATIONS += 1
    if BEST is None or x < BEST:
        BEST = x
    return x * x


@case(lambda: (rand(4),))
def helper_assigns_globals(x):
    global BEST
    before, BEST = EVALUATIONS, None
    total = sum(counted(v) for v in x)
    return total, EVALUATIONS - before, BEST


def line(x, slope, offset=1.0, power=1):
    return slope * x**power + offset


@case(lambda: ([2.0], [2.0, 3.0], [1.0, 2.0, 3.0, 4.0]))
def star_on_lists(one, two, too_many):
    found = [line(2.0, *one), line(2.0, *two), line(*two, power=2), line(*one, *two)]
    try:
        line(2.0, *too_many)
    except TypeError:
        found.append(-1.0)
    return found, math.copysign(*two)


@dataclass
class Spring:
    stiffness: float
    rest: float = 1.0


@case(lambda: ({"slope": 2.0, "power": 2.0}, {"stiffness": 3.0}))
def double_star_on_dicts(options, config):
    errors = 0
    for wrong in ({"offset": 1.0}, {"slope": 1.0, "x": 2.0}, {"slope": 1.0, "tilt": 2.0}):
        try:
            line(1.0, **wrong)
        except TypeError:
            errors += 1
    return line(3.0, **options), Spring(**config, rest=2.0), Spring(*config.values()), errors


@case(lambda: ([[1, 2, 3], [4, 5]], [("a", 1.5), ("b", 2.5)]))
def star_on_builtins(rows, pairs):
    names, values = zip(*pairs)
    return names, values, max(*rows[0]), min(9, *rows[1], key=lambda v: -v)


@case(lambda: ([[1, 2, 3], [4, 5]],))
def star_on_itertools(rows):
    return list(itertools.chain(*rows)), list(itertools.product(*rows))


@case(lambda: ([(0, 1), (1, 2), (0, 3), (3, 4), (2, 4), (5, 6)],))
def breadth_first_search(edges):
    graph = defaultdict(list)
    for a, b in edges:
        graph[a].append(b)
        graph[b].append(a)
    depth, queue = {0: 0}, deque([0])
    while queue:
        node = queue.popleft()
        for other in graph[node]:
            if other not in depth:
                depth[other] = depth[node] + 1
                queue.append(other)
    return depth, graph, queue, graph[9], graph.get(10), 10 in graph


@case(lambda: (np.arange(9.0), 4, deque([1, 2], 3)))
def sliding_window(x, width, given):
    window, means = deque(maxlen=width), []
    for value in x:
        window.append(value)
        means.append(sum(window) / len(window) + np.max(window) + window[0] - window[-1])
    given.extendleft(range(2))
    given += [7]
    nothing = deque("ab", 0)
    return means, window, window.maxlen, list(reversed(window)), nothing, window == window.copy()


@case(lambda: (300,))
def both_ends_of_a_deque(n):
    queue, dropped, state = deque(), [], 1
    for i in range(n):
        state = state * 48271 % 2147483647
        if state % 7 < (4 if i < n // 2 else 2) or not queue:
            queue.appendleft([i]) if state % 2 else queue.append([i])
        else:
            dropped.append(queue.popleft() if state % 3 else queue.pop())
        queue.rotate(state % 5 - 2)
    for i in range(n):
        queue.append([i])
        dropped.append(queue.popleft())
    queue.extend(queue)
    queue.append([-1])
    queue[0] = [-2]
    queue.remove([-2])
    queue.reverse()
    kept = list(queue)
    queue.clear()
    queue.appendleft([0])
    return kept, dropped, queue


@case(lambda: (0,))
def pop_from_an_empty_deque(n):
    return deque(range(n)).popleft()


@case(lambda: (["the", "cat", "the"], Counter(a=2, hat=1)))
def word_counts(words, seen):
    counts = Counter(words)
    seen.update(counts)
    seen.subtract(words[:1])
    del seen["nothing"], seen["hat"]
    return counts["dog"], counts.total(), seen - counts, seen == counts


@case(lambda: (Counter([3, 1, 1, 2, 2]),))
def commonest_counts(counts):
    return counts.most_common(2)


@case(lambda: ([(1, 2), (1, 2), (2, 1)], defaultdict(float, {1: 1.0})))
def transition_table(moves, weights):
    follows = defaultdict(lambda: defaultdict(int))
    for first, second in moves:
        follows[first][second] += 1
        weights[first] += 0.5
    return follows[1], follows[3], len(follows)


@case(lambda: (defaultdict(list),))
def pop_ignores_the_factory(table):
    table[1].append(2.0)
    return table.pop(2)


TEXTS = ["", " \t", " One, two,,THREE \n", "straße ǅ İ ٣²", "a\r\nb\n\x85c\u2003", "42", "ABC1", "éa"]


@case(lambda: (list(TEXTS),))
def splitting_strings(texts):
    found = []
    for t in texts:
        found.append((t.split(), t.split(","), t.split(None, 1), t.split(sep=",", maxsplit=1)))
    return found, [(t.splitlines(), t.partition(", "), t.rfind(",")) for t in texts]


@case(lambda: (list(TEXTS),))
def editing_strings(texts):
    trimmed = [(t.strip(), t.lstrip(" O"), t.rstrip(), t.removeprefix("4")) for t in texts]
    replaced = [(t.replace(",", "; "), t.replace("", "-", 2), t.removesuffix("a")) for t in texts]
    return trimmed, replaced, [(t.lower(), t.upper(), t.replace("", ".")) for t in texts]


@case(lambda: (list(TEXTS),))
def classifying_strings(texts):
    classes = [(t.isdigit(), t.isalpha(), t.isalnum(), t.isspace()) for t in texts]
    return classes, [(t.isupper(), t.islower(), t.endswith(("a", "1"))) for t in texts]


@case(lambda: ({"a": 1},))
def raise_from_sets_the_cause(table):
    try:
        try:
            return table["b"]
        except KeyError as error:
            raise ValueError("no such setting") from error
    except ValueError as error:
        return error


@functools.cache
def paths(rows, columns):
    return 1 if rows == 0 or columns == 0 else paths(rows - 1, columns) + paths(rows, columns - 1)


@case(lambda: (25,))
def cached_helper(n):
    return paths(n, n), paths(rows=3, columns=n)


@case(lambda: ("kitten", "sitting", [1, 2, 1, 3, 2, 1, 1.0]))
def cached_nested_functions(a, b, mixed):
    calls = []

    @functools.cache
    def distance(i, j):
        if i == 0 or j == 0:
            return i + j
        change = distance(i - 1, j - 1) + (a[i - 1] != b[j - 1])
        return min(distance(i - 1, j) + 1, distance(i, j - 1) + 1, change)

    @functools.lru_cache(2)
    def noted(k):
        calls.append(k)
        return k

    return distance(len(a), len(b)), [noted(k) for k in mixed], calls


class Tree:
    def __init__(self, key, parent=None):
        self.key, self.parent = key, parent
        self.left = self.right = None

    def insert(self, key):
        side = self.left if key < self.key else self.right
        if side is not None:
            return side.insert(key)
        leaf = Tree(key, self)
        if key < self.key:
            self.left = leaf
        else:
            self.right = leaf
        return leaf

    def __iter__(self):
        if self.left is not None:
            yield from self.left
        yield self.key
        if self.right is not None:
            yield from self.right


@case(lambda: (rand(40),))
def search_tree(keys):
    root = Tree(keys[0])
    for key in keys[1:]:
        node = root.insert(key)
    depth = 0
    while node is not root:
        node, depth = node.parent, depth + 1
    return list(root), depth


@dataclass
class Branch:
    weight: float
    children: list


def total_weight(branch):
    return branch.weight + sum(total_weight(child) for child in branch.children)


@case(lambda: (4,))
def tree_with_lists_of_children(depth):
    def grow(level):
        return Branch(0.5**level, [grow(level + 1) for _ in range(depth - level)])

    return total_weight(grow(0))


def subsets(items):
    if not items:
        yield []
        return
    for rest in subsets(items[1:]):
        yield rest
        yield [items[0], *rest]


@case(lambda: ([1, 2, 3],))
def recursive_generator(items):
    return list(subsets(items))


@case(lambda: (2.0,))
def walk_down_a_short_chain(weight):
    branch, total = Branch(1.0, [Branch(weight, [Branch(3.0, [])])]), 0.0
    while branch.children:
        branch = branch.children[0]
        total += branch.weight
    return total


@case(lambda: (6,))
def nested_functions_apart_call_each_other(n):
    def even(k):
        return k == 0 or odd(k - step)

    step = 1

    def odd(k):
        return k != 0 and even(k - step)

    return even(n), odd(n)


def brackets(prefix, unopened, unclosed):
    if not unopened:
        return prefix + ")" * unclosed
    return "." + brackets(prefix + "(", unopened - 1, unclosed + 1)


class Recorder:
    def __init__(self):
        self.__text = ""

    def __call__(self, letter):
        self.__text += letter

    def __repr__(self):
        return f"<{self.__text}>"


@case(lambda: (7,))
def strings_grow_from_constants(n):
    plain, nested, recorder = "", "", Recorder()
    for i in range(n):
        plain += "ab" if i % 2 else "c"
        nested = f"({nested}{i})"
        recorder("x")
    shown = f"{recorder} {recorder!r:>12}", str([Spring(2.0)]), f"{n / 2:.1f}"
    return plain, nested, brackets("", n, 0), shown


@case(lambda: (["12", " -7 ", "+1_0", "", "1__0", "_1", "1_", "-", "1.0", str(-(2**63))],))
def integers_from_text(texts):
    found = []
    for text in texts:
        try:
            found.append(int(text))
        except ValueError:
            found.append(None)
    return found, hex(found[1]), texts[2].zfill(6), texts[0].rjust(3, "."), texts[0].ljust(1)


@dataclass(frozen=True)
class Site:
    row: int
    column: int


@case(lambda: ([1, 2], {(1, 2): "a", (1, 2, 3): "b"}, {Site(1, 2): 3}))
def states_as_keys(state, names, spins):
    names[tuple(state * 2)] = "c"
    spins[Site(*state)] += 1
    spins[Site(2, 1)] = 0
    found = names[tuple(state)], (1, 2, 1, 2) in names, tuple(state[:1]) in names
    return found, copy.copy(names), names.popitem(), list(reversed(spins))


@case(lambda: ([3.0, 4.0],))
def star_on_a_list_fills_star_args(values):
    def weigh(first, *others):
        return first + sum(others) * len(others)

    large = [double for value in values if (double := 2 * value) > 7]
    return weigh(*values), weigh(0, *values, 1, *large), math.hypot(*values), double


@case(lambda: ({1, 2, 3}, [[1], 2]))
def sets_shrink_and_unrelated_types_do_not_add(keys, mixed):
    keys.difference_update([1], [5])
    keys.intersection_update(range(3))
    return mixed[0] + mixed[1]
