"""Pieces of ordinary scripts, with objects, text and libraries in them. None may be slowed."""

import bisect
import collections
import decimal
import io
import json
import logging
import math
import random
import re
from dataclasses import dataclass

import numpy as np
import scipy.optimize
import scipy.signal
import scipy.stats
from registry import case, rand

LOG = logging.getLogger(__name__)


@dataclass
class Particle:
    x: float
    v: float
    mass: float


class Tree:
    def __init__(self, key):
        self.key, self.left, self.right = key, None, None


def balanced(low, high):
    if low >= high:
        return None
    node = Tree((low + high) // 2)
    node.left, node.right = balanced(low, node.key), balanced(node.key + 1, high)
    return node


def particles(n):
    return [Particle(0.37 * i, 0.0, 1.0 + i % 3) for i in range(n)]


# Large arguments, of which little or each part once is used


@case(lambda: (particles(30_000), 200))
def masses_at_a_stride(system, count):
    return sum(system[i * 149].mass for i in range(count))


@case(lambda: (sorted(rand(500_000).tolist()), rand(300, seed=1)))
def ranks_in_a_sorted_list(ordered, wanted):
    return [bisect.bisect(ordered, float(x)) for x in wanted]


@case(lambda: (balanced(0, 60_000), 400))
def depths_in_a_tree(root, count):
    total = 0
    for i in range(count):
        node, key = root, i * 149
        while node.key != key:
            node = node.left if key < node.key else node.right
            total += 1
    return total


@case(lambda: (particles(10_000), 0.01))
def move_each_particle(system, dt):
    for p in system:
        p.v -= p.x * dt / p.mass
        p.x += p.v * dt


@case(lambda: (particles(60), 20))
def forces_between_particles(system, steps):
    for _ in range(steps):
        for p in system:
            for q in system:
                gap = q.x - p.x
                p.v += 1e-3 * q.mass * gap / (1.0 + gap * gap)
        for p in system:
            p.x += 1e-3 * p.v


@case(lambda: (collections.deque(range(100_000)), 100))
def turn_a_long_queue(queue, count):
    for _ in range(count):
        queue.append(queue.popleft() + 1)
    return queue[0]


# Arguments of other kinds


@case(lambda: ([{"name": f"n{i}", "score": i * 0.5, "age": i % 90} for i in range(10_000)],))
def mean_over_records(records):
    adults = [record["score"] for record in records if record["age"] >= 18]
    return sum(adults) / len(adults)


@case(lambda: (np.ma.masked_less(rand(2000), 0.3), 20))
def masked_relaxation(values, steps):
    for _ in range(steps):
        values = 0.5 * (values + values.mean())
    return values.filled(0.0)


# A value that came from Python goes on into a hot loop


@case(lambda: (rand(40_000),))
def crossings_after_a_filter(signal):
    smooth = scipy.signal.lfilter([0.2], [1.0, -0.8], signal - 0.55)
    count = 0
    for i in range(1, len(smooth)):
        count += smooth[i - 1] < 0.0 <= smooth[i]
    return count


@case(lambda: (50_000,))
def walk_on_legacy_draws(steps):
    kicks = np.random.RandomState(1).standard_normal(steps)
    x = peak = 0.0
    for kick in kicks:
        x = 0.9 * x + kick
        peak = max(peak, x)
    return peak


@case(lambda: (json.dumps({"rate": 3.7, "steps": 60_000, "label": "chaos"}),))
def map_from_a_settings_file(text):
    settings = json.loads(text)
    rate, x = settings["rate"], 0.5
    for _ in range(settings["steps"]):
        x = rate * x * (1.0 - x)
    return x


def relax(field):
    for i in range(1, len(field) - 1):
        field[i] = 0.5 * (field[i - 1] + field[i + 1])


@case(lambda: (rand(2000), 10))
def helper_between_library_calls(field, rounds):
    skews = []
    for _ in range(rounds):
        relax(field)
        skews.append(scipy.stats.skew(field))
    return skews


# A call into Python in every iteration, or in a few


@case(lambda: (200_000,))
def logging_now_and_then(steps):
    x = 0.0
    for step in range(steps):
        x = 0.5 * x + step % 7
        if step % 20_000 == 0:
            LOG.debug("step %d: %g", step, x)
    return x


@case(lambda: (10_000, 3))
def short_loop_after_each_draw(count, terms):
    source, total = random.Random(2), 0.0
    for _ in range(count):
        x = source.random()
        for k in range(terms):
            total += x * k
    return total


@case(lambda: (rand(150) + 1.0,))
def roots_one_by_one(targets):
    return [scipy.optimize.brentq(lambda x, t=t: x * math.exp(x) - t, 0.0, 2.0) for t in targets]


@case(lambda: (5000,))
def compound_interest_in_decimals(days):
    balance, rate = decimal.Decimal(100), decimal.Decimal("1.0001")
    for _ in range(days):
        balance = (balance * rate).quantize(decimal.Decimal("0.0001"))
    return balance


# Large integers, containers and text


@case(lambda: (np.zeros(400),))
def digits_of_factorials(out):
    product = 1
    for k in range(len(out)):
        product *= k + 1
        out[k] = product.bit_length()


@case(lambda: ("ACGGTTACAGTCCGATTGCA" * 3000, 6))
def commonest_substring(strand, width):
    counts = collections.Counter()
    for i in range(len(strand) - width):
        counts[strand[i : i + width]] += 1
    return max(counts.values())


@case(lambda: (rand(3000, 3),))
def table_as_text(table):
    out = io.StringIO()
    out.write("\n".join(f"{row[0]:.3f},{row[1]:.3f},{row[2]:.3e}" for row in table))
    return out.getvalue()


@case(lambda: ("\n".join(f"t={i} level={i * 37 % 101}" for i in range(5000)),))
def levels_in_a_log(text):
    pattern, highest = re.compile(r"level=(\d+)"), 0
    for line in text.splitlines():
        highest = max(highest, int(pattern.search(line).group(1)))
    return highest
