"""What differs by operating system behaves alike on each. Portable stand-ins run on all."""

import ctypes
import itertools
import math
import random
import sys
import warnings

import numpy as np
import pytest

import anfjit
from anfjit.backends import store
from anfjit.backends.native.engine import compile_module, runtime_address
from anfjit.ir.abi import libraries, system
from support import systems
from support.compare import assert_matches

U64 = ctypes.c_uint64


def routine(name, result, *parameters):
    return ctypes.CFUNCTYPE(result, *parameters)(runtime_address(f"anfjit_{name}"))


@pytest.mark.parametrize("program", systems.PROGRAMS, ids=lambda program: program.__name__)
def test_programs_that_call_the_system_match_cpython(program):
    is_exact = program not in (systems.complex_functions, systems.real_functions)
    assert_matches(program, systems.PROGRAMS[program], exact=is_exact)


def test_the_clocks_are_pythons_and_seeds_differ():
    jitted = anfjit.jit(read := systems.clocks_and_entropy, strict=True)
    jitted()
    (before, _), (found, seeds_differ), (after, _) = read(), jitted(), read()
    assert seeds_differ
    assert all(a <= b <= c for a, b, c in zip(before, found, after))


def test_routines_borrowed_from_numpy_give_its_results():
    def borrow(a):
        draws = np.random.default_rng(1).standard_normal(3)
        return np.linalg.eigvals(a[:3, :3]), np.fft.rfft(a), np.partition(a, 2), draws

    assert_matches(borrow, lambda: (np.random.default_rng(0).random((5, 8)),), exact=False)


def test_the_integers_of_a_random_state_are_longs():
    def draw(rng, large):
        picks = rng.permutation(4), rng.permutation(np.int64(4)), rng.choice(9, 3)
        return picks, rng.randint(5, size=2), rng.poisson(3.0, 2), rng.randint(large)

    for large in (2**31, 2**31 + 1):
        assert_matches(draw, lambda: (np.random.RandomState(0), large))


def test_only_the_function_that_needs_a_missing_routine_runs_in_python(monkeypatch):
    def draw(seed):
        return np.random.default_rng(seed).gumbel()

    def other_draw(seed):
        return np.random.default_rng(seed).laplace()

    find = libraries.routine
    monkeypatch.setattr(libraries, "routine", lambda name: None if "gumbel" in name else find(name))
    with pytest.warns(anfjit.FallbackWarning, match="gumbel"):
        assert anfjit.jit(draw)(1) == draw(1)
    with warnings.catch_warnings(action="error"):
        assert anfjit.jit(other_draw)(1) == other_draw(1)


def test_a_function_that_the_c_library_cannot_serve_runs_in_python(monkeypatch):
    def tail(x):
        return math.erfc(x)

    find = system.c_routine
    monkeypatch.setattr(system, "c_routine", lambda name: None if name == "erfc" else find(name))
    with pytest.warns(anfjit.FallbackWarning, match="erfc"):
        assert anfjit.jit(tail)(0.5) == tail(0.5)


def test_the_cache_has_a_private_folder_and_no_use_for_an_open_one(tmp_path, monkeypatch):
    monkeypatch.setenv("ANFJIT_CACHE_DIR", str(tmp_path))
    store.write(key := store.key("test"), b"code\r\n\x1a")
    assert store.read(key) == b"code\r\n\x1a" and list(store.sizes()) == [key]
    if sys.platform == "win32":
        security, shared = ctypes.WinDLL("advapi32"), ctypes.c_void_p()
        convert = security.ConvertStringSecurityDescriptorToSecurityDescriptorW
        assert convert("D:(A;;FA;;;WD)", 1, ctypes.byref(shared), None)
        assert security.SetFileSecurityW(store.location(), 4, shared)
    else:
        next(tmp_path.iterdir()).chmod(0o777)
    assert store.read(key) is None and not store.can_write()


def test_the_stand_in_for_wide_remainders_is_exact():
    product_modulo, rng = routine("product_modulo", U64, U64, U64, U64), random.Random(0)
    edges = [2**bits + step for bits in (1, 32, 63) for step in (-1, 0, 1)]
    edges += [2**64 - 1, 2**63 + 2**32 - 1, 2**63 + 2**32 - 2]
    drawn = ([rng.getrandbits(rng.choice([20, 40, 64])) | 1 for _ in "abm"] for _ in range(5000))
    for a, b, m in [*itertools.product(edges, repeat=3), *drawn]:
        assert product_modulo(a, b, m) == a * b % m


def test_the_stand_ins_for_strings_agree_with_python():
    memmem, rng = routine("memmem", U64, *[ctypes.c_char_p, U64] * 2), random.Random(0)
    wmemcmp = routine("wmemcmp", ctypes.c_int, ctypes.c_char_p, ctypes.c_char_p, U64)
    for _ in range(500):
        text, part = (bytes(rng.choices(b"\0\xff", k=rng.randint(1, most))) for most in (30, 6))
        found = memmem(text, len(text), part, len(part))
        start = ctypes.cast(text, ctypes.c_void_p).value
        assert (found - start if found else -1) == text.find(part)
    for a, b in itertools.product(["ab", "a\uffff", "a\U00010000", "ba"], repeat=2):
        order = wmemcmp(a.encode("utf-32-le"), b.encode("utf-32-le"), 2)
        assert (order < 0, order > 0) == (a < b, a > b)


@pytest.mark.parametrize(("real", "suffix"), [("double", ""), ("float", "f")])
def test_the_complex_stand_ins_give_numpys_bits(real, suffix):
    pair = f"{{{real}, {real}}}"
    code = compile_module(f"""
        declare {pair} @anfjit_cpow{suffix}({real}, {real}, {real}, {real})
        define void @f(ptr %out) {{
          %z = call {pair} @anfjit_cpow{suffix}({real} 0.5, {real} 2.0, {real} 1.5, {real} -1.0)
          store {pair} %z, ptr %out
          ret void
        }}""")
    out = np.zeros(1, np.complex64 if suffix else np.complex128)
    ctypes.CFUNCTYPE(None, ctypes.c_void_p)(code.address("f"))(out.ctypes.data)
    assert out == np.power(np.full_like(out, 0.5 + 2j), np.full_like(out, 1.5 - 1j))
