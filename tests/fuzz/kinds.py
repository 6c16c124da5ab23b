"""The kinds of generated program, each with its way of being checked."""

import collections
import contextlib
import random
import re
from collections.abc import Callable
from typing import NamedTuple
from unittest import mock

import numpy as np

import anfjit
from anfjit.backends.gpu import mirrors
from anfjit.ir.loops.hardware import Hardware
from anfjit.passes.lower.kernels import movement, reductions
from anfjit.passes.schedule import parallelize, vectorize_nests
from anfjit.passes.schedule.device import mapping
from anfjit.passes.schedule.kernels import choosing, finding, split_tiling
from fuzz import differential, kernels, nests, objects, programs, smooth, worlds
from fuzz.differential import Difference, load, observe_call
from support.derivatives import direction_like, moved, slope
from support.devices import PIPELINE, counting, eager
from support.large import as_if_large

FLOAT_ARGUMENTS = (0, 1, 2, 3, 8)  # of a smooth program


class Kind(NamedTuple):
    generate: Callable
    pipelines_for: Callable
    check: Callable  # raises `Difference`, or counts the calls that had a result to compare
    is_strict: bool = True  # else any program will do, even one that reads an unbound variable

    def program_for(self, seed, folder):
        if not self.is_strict:
            return self.generate(seed)
        return differential.program_for(seed, folder, self.generate)

    def check_seed(self, seed, folder):
        return self.check(self.program_for(seed, folder), folder, self.pipelines_for(seed, folder))


def check_nests(program, folder, pipelines):
    """Threads get far smaller chunks than usual, so that CPython need not run long loops.

    Most programs also get vector lanes where those would not pay.
    """
    rng = random.Random(f"thresholds {program.seed}")
    with (
        mock.patch.object(parallelize, "CHUNK_WORK", rng.choice([10, 100, 1000])),
        mock.patch.object(
            vectorize_nests, "WORTHWHILE", rng.choice([vectorize_nests.WORTHWHILE, 0.1, 0.1])
        ),
    ):
        return differential.check(program, folder, pipelines, messages=True)


def check_kernels(program, folder, pipelines):
    """Mostly with random schedules; otherwise with the scheduler's, as if the caches were tiny."""
    rng, used = random.Random(f"schedules {program.seed}"), collections.Counter()
    choose, is_random = choosing.choose_schedule, rng.random() < 0.7

    def schedule(kernel, _):
        tiny = Hardware(core_cache=256, shared_cache=4096)
        steps = kernels.any_schedule(kernel, rng) if is_random else choose(kernel, tiny)
        used.update({f"compiled with {type(step).__name__}" for step in steps} - set(used))
        return steps

    with (
        mock.patch.object(choosing, "choose_schedule", schedule),
        mock.patch.object(choosing, "MIN_TRIPS", 8),
        mock.patch.object(finding, "MIN_ITERATIONS", 0),
        mock.patch.object(movement, "_LARGE", 0),
        mock.patch.multiple(
            split_tiling,
            BAND_BYTES=0,
            MIN_BANDS=1,
            ROWS_PER_EDGE=0,
            MIN_FOLDED_ROW=0,
            BLOCK_BYTES=rng.choice([0, 40, 900]),
        ),
    ):
        return check_nests(program, folder, pipelines) + used


def any_program(seed, attempt):
    return (programs, nests, programs, nests, kernels)[seed % 5].generate(seed, attempt)


def check_on_device(program, folder, pipelines):
    """Even the smallest nests go there. Half of the programs get groups and chunks as readily."""
    rng = random.Random(f"device {program.seed}")
    with contextlib.ExitStack() as patches, counting(pipelines[0]) as counts:
        patches.enter_context(eager(rng.choice([0, 0, 0, 300])))
        if rng.random() < 0.5:
            patches.enter_context(mock.patch.object(mapping, "MIN_SHARED_TRIPS", 3))
            patches.enter_context(
                mock.patch.multiple(reductions, FEW_TERMS=2, DEVICE_TERMS=1, DEVICE_GROUP=2)
            )
            patches.enter_context(mock.patch.object(mirrors, "SMALL", 0))
        found = differential.check(program, folder, pipelines)
    return found + collections.Counter({"compiled with a launch": int(counts["launches"] > 0)})


def repetitive_program(seed, attempt):
    """Mostly one body thrice over, with other numbers, and matrices that swap or coincide."""
    if seed % 4 == 0:
        return any_program(seed // 4, attempt)
    program, rng = programs.generate(seed, attempt), random.Random(f"repeats {seed}")
    *body, ending = program.body
    turns = rng.choices(["pass", "a, b = b, a", "a = a.copy()", "b = a", "i, j = j, i + 1"], k=2)
    others = [re.sub(r"(?<=[-+*] )[1-9]\b", str(rng.randint(1, 9)), line) for line in body]
    program.body = [*body, turns[0], *others, turns[1], *body, ending]
    return program


def check_as_large(program, folder, pipelines):
    with as_if_large():
        return differential.check(program, folder, pipelines)


def check_derivatives(program, folder, pipelines):
    """Both modes agree on the slope along a direction, and with finite differences in CPython."""
    fn, compared = load(program, folder), 0
    budget = {"tape_bytes": 256} if program.seed % 3 == 0 else {}

    def forward(a, b, u, v, i, j, step, one, x, flag, tangents):
        def fixed(a, b, u, v, x):
            return fn(a, b, u, v, i, j, step, one, x, flag)

        return anfjit.jvp(fixed, (a, b, u, v, x), tangents)

    both = anfjit.value_and_grad(fn, FLOAT_ARGUMENTS, **budget), forward
    compiled = {p: [anfjit.jit(f, pipeline=p, strict=True) for f in both] for p in pipelines}
    for call in range(len(program.shapes)):
        outcome, args = observe_call(fn, program, call), program.arguments(call)
        if outcome.error is not None or not np.isfinite(outcome.result):
            continue
        directions = tuple(direction_like(args[k], k) for k in FLOAT_ARGUMENTS)

        def value_at(distance):
            args = list(program.arguments(call))
            for k, direction in zip(FLOAT_ARGUMENTS, directions):
                args[k] = moved(args[k], direction, distance)
            return fn(*args)

        coarse, fine = slope(value_at, 1e-5), slope(value_at, 1e-6)
        scale = max(1, abs(fine), abs(outcome.result))
        if not abs(coarse - fine) < 1e-7 * scale:  # a kink or a jump lies within the step
            continue
        for pipeline, (reverse, forward) in compiled.items():
            where = f"seed {program.seed}, {pipeline}, call {call}"
            try:
                value, gradients = reverse(*program.arguments(call))
                other_value, tangent = forward(*program.arguments(call), directions)
            except Exception as error:
                raise Difference(f"{where}: {error!r}") from error
            along = sum(np.sum(g * direction) for g, direction in zip(gradients, directions))
            for what, actual, expected, tolerance in (
                ("the value in reverse mode", value, outcome.result, 1e-8),
                ("the value in forward mode", other_value, outcome.result, 1e-8),
                ("the slope in forward mode", tangent, fine, 1e-6),
                ("the slope in reverse mode", along, tangent, 1e-9),
            ):
                if not abs(actual - expected) <= tolerance * scale:
                    raise Difference(f"{where}: {what} is {actual}, not {expected}")
        compared += 1
    return collections.Counter(returned=compared)


KINDS = {
    "arrays": Kind(programs.generate, differential.pipelines_for, differential.check),
    "nests": Kind(nests.generate, lambda *_: ["native"], check_nests),
    "kernels": Kind(kernels.generate, lambda *_: ["native"], check_kernels),
    "device": Kind(any_program, lambda *_: [PIPELINE], check_on_device),
    "large": Kind(repetitive_program, lambda *_: ["native"], check_as_large),
    "gradients": Kind(smooth.generate, lambda *_: ["vm", "native"], check_derivatives),
    "objects": Kind(
        objects.generate,
        lambda seed, _: ["native"] if seed % 4 else ["vm", "native"],
        worlds.check,
        is_strict=False,
    ),
}
