"""Code for the processors and systems that no test can run on builds, and asks for what exists."""

import ctypes
import functools
import re

import llvmlite.binding as llvm
import numpy as np
import pytest

import anfjit
from anfjit.backends.native import engine, symbols
from anfjit.backends.native.functions import write_module
from anfjit.backends.native.runtime import parts
from anfjit.backends.native.target import described
from anfjit.ir.abi import libraries, system
from support import systems

CPUS = {
    "apple": ("arm64-apple-darwin23.0.0", "apple-m1", set()),
    "neoverse": ("aarch64-unknown-linux-gnu", "neoverse-n1", set()),
    "avx512": ("x86_64-unknown-linux-gnu", "skylake-avx512", {"avx512bw", "avx512vl", "fma"}),
    "avx2": ("x86_64-unknown-linux-gnu", "haswell", {"avx2", "fma"}),
}
# Each is listed for arm64 in `libSystem.tbd`, of the macOS SDK.
LIBSYSTEM = set(
    """__exp10 __sincos_stret __sincosf_stret atan2 atoi bzero calloc clock_gettime_nsec_np cos cosf
    erfc exp feclearexcept fmod fmodf free getentropy hypot hypotf log malloc memchr memcmp memcpy
    memmem memmove memset memset_pattern16 pow pthread_attr_destroy pthread_attr_init
    pthread_attr_setstacksize pthread_cond_init pthread_cond_signal pthread_cond_wait pthread_create
    pthread_get_stackaddr_np pthread_get_stacksize_np pthread_getspecific pthread_key_create
    pthread_key_delete pthread_mutex_init pthread_mutex_lock pthread_mutex_unlock pthread_self
    pthread_setspecific pthread_sigmask realloc sched_yield sigfillset sin sinf strtod tan tanf
    wmemcmp""".split()
)


@functools.cache
def target(name):
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    return described(*CPUS[name])


def assembly(text, target):
    with engine._optimized(text, target, 2, True) as (module, machine):
        return machine.emit_assembly(module)


def lacking_on_macos(text, speed_level, given=()):
    object_code, _ = engine._emit((text, target("apple"), speed_level, speed_level < 2))
    assert object_code.startswith(b"\xcf\xfa\xed\xfe")
    names = set(symbols.undefined(object_code)) - {*given, *parts.PART_OF, *system.MACOS.stand_ins}
    is_pythons = lambda name: "Py" in name[:3] and hasattr(ctypes.pythonapi, name)
    return {name for name in names if not is_pythons(name) and libraries.routine(name) is None}


@functools.cache
def lowered(program, make_args):
    return anfjit.jit(program, strict=True).compile(*make_args()).results["loops"]


def test_the_runtime_builds_for_macos_and_calls_only_what_that_has():
    variants = {(part.file, part.file == "text" and part.arguments): part for part in parts._PARTS}
    del variants["systems.windows", False], variants["contraction", False]
    needed = set()
    for part in variants.values():
        needed |= lacking_on_macos(part.generate(target("apple"))[0], 0, part.prepare())
    assert {"pthread_create", "clock_gettime_nsec_np", "malloc"} <= needed <= LIBSYSTEM


def test_programs_build_for_macos_and_call_only_what_that_has():
    needed = set()
    for program in (systems.PROGRAMS | {systems.clocks_and_entropy: tuple}).items():
        needed |= lacking_on_macos(write_module(lowered(*program), target("apple")), 2)
    assert {"getentropy", "wmemcmp", "erfc"} <= needed <= LIBSYSTEM


@pytest.mark.parametrize(
    ("cpu", "letter", "sums"),
    [("apple", "s", 24), ("neoverse", "d", 24), ("avx512", "s", 24), ("avx2", "d", 12)],
)
def test_the_product_kernel_fills_the_registers_and_does_not_spill(cpu, letter, sums):
    text, _ = parts.PART_OF[f"anfjit_contract_{letter}"].generate(target(cpu))
    blocks = re.split(r"^\.?LBB\w+:", assembly(text, target(cpu)), flags=re.MULTILINE)
    products = {block: len(re.findall(r"\t(vfmadd\d+p|fmla)", block)) for block in blocks}
    assert max(products.values()) == sums
    for block in (block for block, count in products.items() if count > 1):
        on_the_stack = [
            line for line in block.splitlines() if re.search(r"%r[sb]p|\[(sp|x29)", line)
        ]
        assert not [line for line in on_the_stack if re.search(r"mm\d|\t[qds]\d", line)]


def sums(a, b):
    return (a * b).sum(), np.where(a > 0, np.exp(a), b)


def arrays():
    return np.ones(5000), np.ones(5000)


@pytest.mark.parametrize(
    ("cpu", "lanes", "instruction"),
    [("apple", 16, r"fadd\.2d"), ("avx512", 32, r"vaddpd.*zmm"), ("avx2", 16, r"vaddpd.*ymm")],
)
def test_a_sum_keeps_several_whole_registers_in_flight(cpu, lanes, instruction):
    text = write_module(lowered(sums, arrays), target(cpu))
    assert max(map(int, re.findall(r"fadd <(\d+) x double>", text))) == lanes
    assert re.search(instruction, assembly(text, target(cpu)))
