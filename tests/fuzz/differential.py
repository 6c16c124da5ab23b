"""Runs a generated program in CPython and on both back ends, and compares what they did."""

import collections
import dataclasses
import itertools
import json
import random
import runpy
import warnings

import anfjit
from anfjit.passes.catalog import DEFAULT_LOWERING, DEFAULT_PASSES
from fuzz.programs import generate
from support.compare import assert_outcomes_match, observe

FIVE_ACTIONS = ["parse", "symbol_resolve", "abstract_specialize", "optimize", "execute"]
_files = itertools.count()


class Difference(AssertionError):
    """Compiled code did something else than CPython."""


def load(program, folder):
    path = folder / f"program_{program.seed}_{next(_files)}.py"
    path.write_text(program.source)
    return runpy.run_path(str(path))["program"]


def program_for(seed, folder, generate=generate):
    """Nine times out of ten, a program whose first call raises gives way to another."""
    for attempt in itertools.count():
        program = generate(seed, attempt)
        error = observe_call(load(program, folder), program, 0).error
        if error is None or random.Random(f"keep {seed}/{attempt}").random() < 0.1:
            return program


def pipelines_for(seed, folder):
    """`vm`, and mostly `native`; else the five-action pipeline, or one with passes left out."""
    rng = random.Random(f"pipeline {seed}")
    if seed % 10 == 8:
        description = {"actions": FIVE_ACTIONS}
    elif seed % 10 == 9:
        graph, loops = (
            [name for name in names if rng.random() < 0.6]
            for names in (DEFAULT_PASSES, DEFAULT_LOWERING)
        )
        loops = [name for name in loops if name != "schedule_kernels" or "find_kernels" in loops]
        change = {"optimize": {"passes": graph}, "task_emit": {"passes": loops}}
        description = {"extends": "native", "change": change}
    else:
        return ["vm", "native"]
    path = folder / f"pipeline_{seed}.yaml"
    path.write_text(json.dumps({"name": "varied", **description}))
    return ["vm", path]


def observe_call(fn, program, call):
    with warnings.catch_warnings(action="ignore"):
        return observe(fn, program.arguments(call))


def check(program, folder, pipelines, messages=False):
    """Raise `Difference`, or count how many of the calls ran to their end."""
    fn = load(program, folder)
    expected = [observe_call(fn, program, call) for call in range(len(program.shapes))]
    for pipeline in pipelines:
        compiled = anfjit.jit(fn, pipeline=pipeline, strict=True)
        for call, outcome in enumerate(expected):
            actual = observe_call(compiled, program, call)
            try:
                assert_outcomes_match(outcome, actual)
                if messages:
                    _assert_same_message(outcome.error, actual.error)
            except AssertionError as error:
                name = getattr(pipeline, "name", pipeline)
                raise Difference(f"seed {program.seed}, {name}, call {call}: {error}") from error
    return collections.Counter(returned=sum(outcome.error is None for outcome in expected))


def _assert_same_message(expected, actual):
    """It tells which pass of a loop failed. Those about arithmetic vary, and name no value."""
    assert isinstance(expected, ArithmeticError) or str(expected) == str(actual), (
        f"expected {expected!r}, got {actual!r}"
    )


def shrink(program, folder, pipelines, check=check, may_be_unbound=False):
    """Delete statements for as long as a difference remains."""
    for start in reversed(range(len(program.body))):
        body = program.body
        inside = " " * (len(body[start]) - len(body[start].lstrip()) + 1)
        nested = itertools.takewhile(lambda line: line.startswith(inside), body[start + 1 :])
        smaller = dataclasses.replace(
            program, body=body[:start] + body[start + 1 + len([*nested]) :]
        )
        try:
            if may_be_unbound or not isinstance(
                observe_call(load(smaller, folder), smaller, 0).error, NameError
            ):
                check(smaller, folder, pipelines)
        except SyntaxError:
            continue
        except Difference as difference:
            is_broken = "NameError" in str(difference) or "not defined" in str(difference)
            program = program if is_broken and not may_be_unbound else smaller
    return program
