"""Strings that are built, searched, formatted and parsed while the function runs."""

import math

import numpy as np
from registry import case, ints

INTEGERS = [0, 1, -1, 9, 10, -10, 255, 999, 1000, -123456, 10**18 - 1, 10**18, 2**63 - 1, -(2**63)]
EDGES = [0.0, -0.0, 0.5, 1.5, 2.5, 0.125, 0.15, 2.675, 1e-4, 9.9e-5, 9.9996, 99.5, 1e15, 1e16, 1e23]
EDGES += [-1e-9, 123456.789, 5e-324, 2.2250738585072014e-308, 1.7976931348623157e308]
EDGES += [math.inf, -math.inf, math.nan]


def floats(count=300):
    generator = np.random.default_rng(0)
    any_bits = generator.integers(0, 2**63, count).view(float)
    usual = generator.normal(size=count) * 10.0 ** generator.integers(-6, 18, count)
    short = generator.integers(-(10**5), 10**5, count) / 10.0 ** generator.integers(0, 7, count)
    powers = 2.0 ** generator.integers(-1074, 1024, count)
    return (EDGES + np.concatenate([any_bits, usual, short, powers]).tolist(),)


def strings(count, longest, letters="ab\u0100\U00010000"):
    lengths = ints(longest, count, seed=longest)
    picks = (ints(9, n, seed=seed) for seed, n in enumerate(lengths))
    return ["".join(letters[max(i - 5, 0)] for i in own) for own in picks]


@case(lambda: (INTEGERS,))
def integers_formatted(values):
    return [
        (str(n), f"{n:05d}|{n:+}|{n:,}|{n:*^9x}|{n:<#12_b}|{n:#06X}|{n: =8o}|{n:.2e}", hex(n))
        for n in values
    ]


@case(floats)
def floats_formatted(values):
    return [
        (repr(x), f"{x:.0f} {x:.2f} {x:e} {x:.0e} {x:g} {x:.3} {x:.17g} {x:+012.3E} {x:>9,.1%}")
        for x in values
    ]


@case(lambda: floats(10))
def precision_and_width_known_at_run_time(values):
    return [f"{x:{n - 3}.{n}f} {x:.{n}} {x:.{n}g}" for x in values for n in range(20)]


@case(lambda: ([("ab", 3, 0.25, True), ("\xe9t\xe9", -41, -1e10, False)],))
def templates_of_every_kind(rows):
    lines = []
    for name, n, x, flag in rows:
        either = None if flag else n
        lines.append(f"{name:>6}|{name:.1}|{name:-^7s}|{flag}|{flag:3}|{either}|{{{x!s:7}}}")
        lines.append("%-4s|%5s|%+05d|%#x|%8.3f|%g|%r|100%%|{%i}" % (name, x, n, n, x, n, x, n))  # noqa: UP031
        lines.append("{1} {0:3} {unit} {1!r}".format(n, x, unit=name) + format(n, "03"))  # noqa: UP032
        lines.append(f"{np.int8(n)} {np.float64(x)} {np.float32(x):.2f} {np.bool_(flag)}")
    return lines


@case(lambda: (["a", "b"], 1.5))
def fields_that_python_formats(names, x):
    return [f"{name!r} {x:#.0f} {np.float32(x / 7)} {np.float64(x)!r}" for name in names]


@case(lambda: (1.5,))
def specification_of_the_wrong_type(x):
    return f"{x:d}"


@case(lambda: ([repr(x) for x in floats(100)[0]] + [f"{x:.30e}" for x in floats(5)[0]],))
def floats_parsed(texts):
    return [float(text) for text in texts]


NUMERALS = " 1.5\n|+.5|5.|-1E3|1e+400|1e-400|1_0.0_1|-Infinity|NaN|00012|9007199254740993|1e23".split("|")
NUMERALS += "|.|-|e5|1e|1e+|1..2|1_|_1|1_.2|1__2|--1|1 2|0x10|infinit|1e5.0|+-1|1\0".split("|")


@case(lambda: ([*NUMERALS, "0." + "0" * 200 + "7e201", "1e" + "9" * 30],))
def odd_numerals_parsed(texts):
    found = []
    for text in texts:
        try:
            found.append(float(text))
        except ValueError:
            found.append(None)
    return found


@case(lambda: (strings(25, 70), strings(14, 6)))
def parts_found_and_replaced(texts, parts):
    return [
        (t.find(p), t.rfind(p), t.count(p), p in t, t < p, t >= t[:9] + p, t == t[:66])
        + (t.replace(p, "x"), t.replace(p, p + p, 2), t.replace(p, ""))
        + ((*t.partition(p), *t.rpartition(p)) if p else ("",) * 6)
        for t in texts
        for p in parts
    ]


@case(lambda: (strings(4, 7), strings(4, 3)))
def searches_between_bounds(texts, parts):
    return [
        (t.find(p, i, j), t.rfind(p, i), t.count(p, i, j), t.startswith(p, i), t.endswith(p, i, j))
        for t in texts
        for p in parts
        for i in range(-8, 9, 2)
        for j in range(-7, 9, 3)
    ]


@case(lambda: (300,))
def search_in_repetitive_text(n):
    part = "\u0100" * n + "\x01" + "\u0100" * n
    text = "\u0100" * (3 * n) + "\U00010000" * n
    return text.find(part), (text + part).find(part), (text + part + text).rfind(part)


@case(lambda: (200,))
def appending_leaves_earlier_strings_alone(n):
    text, kept = "", []
    for i in range(n):
        if i % 7 == 0:
            kept.append(text + "!")
        text += chr(200 + i)
        kept.append(text)
        text = text[1:] + text[-1] if i % 5 == 0 else text[:-1] if i % 11 == 0 else text
    return kept


@case(lambda: (["", "Hello, World@[`{" * 3, "Stra\xdfe \xb5", "a\r\nb\x1c\x85c\u2028\t"],))
def cases_and_classes(texts):
    return [
        (t.lower(), t.upper(), t.splitlines(), [c.isalpha() + 2 * c.isspace() for c in t])
        for t in texts
    ]


@case(lambda: ({"steps": 3, "gain": 0.5, "name": "first"},))
def settings_of_mixed_types(settings):
    x = 0.0
    for _ in range(settings["steps"]):
        x = 0.5 * x + settings["gain"] ** 2 + abs(settings["gain"]) / settings["steps"]
    return x, -settings["gain"], math.sqrt(settings["gain"]), round(settings["gain"])


@case(lambda: (["3", None, [1], (2,), 2],))
def wrong_types_raise_type_errors(values):
    found = []
    for value in values:
        try:
            found.append(len(range(value)))
        except TypeError:
            found.append(-1)
        try:
            found.append(float(value))
        except TypeError:
            found.append(-2)
        try:
            found.append(-value + 2**value)
        except TypeError:
            found.append(-3)
        try:
            found.append(math.floor(value) + math.exp(value) // 1)
        except TypeError:
            found.append(-4)
    return found
