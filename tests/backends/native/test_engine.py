"""LLVM text compiles, links and runs, and what cannot is an exception."""

import ctypes
import gc
from concurrent.futures import ThreadPoolExecutor

import pytest

from anfjit.backends.native import target
from anfjit.backends.native.engine import LLVMError, compile_module, runtime_address

I64 = ctypes.c_int64


def call(code, name, *arguments):
    return ctypes.PYFUNCTYPE(I64, *[I64] * len(arguments))(code.address(name))(*arguments)


def constant_function(value):
    return f"define i64 @f() {{ ret i64 {value} }}"


@pytest.mark.parametrize("speed_level", range(4))
def test_a_module_runs_and_uses_undeclared_intrinsics(speed_level):
    text = "define i64 @f(i64 %x) { %y = call i64 @llvm.ctpop.i64(i64 %x) ret i64 %y }"
    assert call(compile_module(text, speed_level=speed_level), "f", 0b10110) == 3


def test_modules_built_on_many_threads_may_share_names():
    with ThreadPoolExecutor(4) as pool:
        codes = list(pool.map(lambda n: compile_module(constant_function(n)), range(16)))
    del codes[::2]
    gc.collect()
    assert [call(code, "f") for code in codes] == list(range(1, 16, 2))


def test_an_exported_variable_has_an_address():
    code = compile_module("@v = global i64 7 define i64 @f() { %x = load i64, ptr @v ret i64 %x }")
    I64.from_address(code.address("v")).value += 1
    assert call(code, "f") == 8


def test_python_data_links_without_its_address_in_the_object():
    code = compile_module(
        "@PyFloat_Type = external global i8\n"
        "define ptr @f() { ret ptr @PyFloat_Type }\n"
        "declare void @anfjit_retain(ptr)\n"
        "define ptr @g() { ret ptr @anfjit_retain }"
    )
    assert call(code, "f") == id(float)
    assert call(code, "g") == runtime_address("anfjit_retain")
    for address in (id(float), runtime_address("anfjit_retain")):
        assert address.to_bytes(8, "little") not in code.object_code


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            "declare i64 @nowhere() define i64 @f() { %x = call i64 @nowhere() ret i64 %x }",
            "nowhere",
        ),
        ("@anfjit_no = external global i8 define ptr @f() { ret ptr @anfjit_no }", "anfjit_no"),
        ("\ndefine i64 @f() { ret i64 %missing }", r":2:.*undefined value"),
        ("define i64 @f() { %x = add i64 %x, 1 ret i64 %x }", "own value"),
    ],
)
def test_a_bad_module_raises_and_later_ones_still_work(text, message):
    with pytest.raises(LLVMError, match=message):
        compile_module(text)
    assert call(compile_module(constant_function(5)), "f") == 5


def test_an_unknown_export_is_named():
    with pytest.raises(KeyError, match="other"):
        compile_module(constant_function(1)).address("other")


def test_dumps_show_optimised_code_that_llvm_has_not_vectorised():
    code = compile_module("""
        define void @scale(ptr noalias %p, i64 %n) {
        entry:
          %three = fadd float 1.0, 2.0
          br label %loop
        loop:
          %i = phi i64 [0, %entry], [%next, %loop]
          %at = getelementptr float, ptr %p, i64 %i
          %x = load float, ptr %at
          %y = fmul float %x, %three
          store float %y, ptr %at
          %next = add nsw i64 %i, 1
          %more = icmp slt i64 %next, %n
          br i1 %more, label %loop, label %done
        done:
          ret void
        }""")
    assert "3.000000e+00" in code.optimized_ir()
    assert "x float>" not in code.optimized_ir()
    assert "scale:" in code.assembly()


@pytest.mark.skipif(not target.host().is_x86, reason="names x86 CPUs")
def test_the_environment_selects_a_lesser_cpu(monkeypatch):
    monkeypatch.setenv("ANFJIT_CPU", "x86-64")
    lesser = target.host()
    assert (lesser.vector_bytes, lesser.has_fma, lesser.has_masks) == (16, False, False)
    text = "define double @f(double %x) { %y = fadd double %x, 1.0 ret double %y }"
    assert "\taddsd" in compile_module(text).assembly()


def test_an_unknown_cpu_is_refused(monkeypatch):
    monkeypatch.setenv("ANFJIT_CPU", "abacus")
    with pytest.raises(ValueError, match="ANFJIT_CPU.*abacus"):
        target.host()
