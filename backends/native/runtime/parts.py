"""Lists the runtime's functions by the part that defines them. Each part is built on first use."""

import ctypes
import importlib
from dataclasses import dataclass
from typing import Any

import numpy as np

from anfjit.backends.native.runtime import settings
from anfjit.backends.native.target import Target
from anfjit.ir.abi import sorts, system

COMPLEX_UFUNCS: dict[str, np.ufunc] = {"cpow": np.power} | {
    f"ca{name}": getattr(np, f"arc{name}") for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh")
}


@dataclass(frozen=True)
class Part:
    """A function `define(module, *arguments)` in a sibling file, and the names that it exports."""

    file: str
    exports: tuple[str, ...]
    arguments: tuple[str, ...] = ()
    # Level 0 builds six times sooner, which suits code whose time goes to calls and atomics.
    speed_level: int = 1

    def prepare(self) -> dict[str, int]:
        """Ready this process for the part's code. Return the imports that have no library."""
        if self.file == "threads":
            settings.get_num_threads()  # Settles the default, which native code cannot work out.
        ufuncs = {f"numpy_{ufunc.__name__}": id(ufunc) for ufunc in COMPLEX_UFUNCS.values()}
        return {settings.SYMBOL: settings.ADDRESS, **_numpy_api(), **ufuncs}

    def generate(self, target: Target) -> tuple[str, dict[str, int]]:
        """Return the part's LLVM text, and the addresses of the routines that it links."""
        # Deferred, as a process that builds no part has no use for the builder.
        from anfjit.backends.native.runtime.builder import Module

        module = Module(target)
        importlib.import_module(f"{__package__}.{self.file}").define(module, *self.arguments)
        return str(module), module.imports


def _standing_in(*routines: str) -> tuple[str, ...]:
    return tuple(f"anfjit_{name}" for name in routines)


_PARTS = [
    Part("refs", ("anfjit_retain", "anfjit_release", "anfjit_hold")),
    Part("buffers", ("anfjit_buffer", "anfjit_destroy_buffer")),
    Part(
        "lists",
        (
            *("anfjit_list", "anfjit_list_reserve", "anfjit_registry", "anfjit_enrol"),
            *(
                "anfjit_find_proxy",
                "anfjit_add_proxy",
                "anfjit_next_stored",
                "anfjit_proxy_list",
                "anfjit_add_crossing",
            ),
        ),
    ),
    Part("boxing", ("anfjit_box_array", "anfjit_box_scalar")),
    Part("threads", ("anfjit_parallel_for", "anfjit_watched_for", "anfjit_report"), speed_level=0),
    Part("dispatch", ("anfjit_dispatch",)),
    Part("timers", ("anfjit_tick", "anfjit_sample", "anfjit_thread")),
    Part(
        "text",
        ("anfjit_extend_text", "anfjit_decimal_length", "anfjit_write_decimal"),
        ("building",),
    ),
    Part(
        "text",
        tuple(f"anfjit_text_{name}" for name in ("find", "rfind", "count", "replace")),
        ("searching",),
    ),
    Part("text", ("anfjit_text_of_float", "anfjit_float_of_text"), ("floats",)),
    Part("stacks", ("anfjit_stack_limit", "anfjit_stack_is_spent", "anfjit_scratch")),
    Part("ufuncs", ("anfjit_ufunc_loop", "anfjit_ufunc_loop_fails")),
    Part("pcg", ("anfjit_seed_pcg",)),
    Part("twister", ("anfjit_twist",)),
    *(Part("gemm", (f"anfjit_gemm_{letter}",), (letter,)) for letter in "sdcz"),
    *(
        Part("contraction", (f"anfjit_contract_{letter}", f"anfjit_has_nan_{letter}"), (letter,), 2)
        for letter in "sd"
    ),
    *(
        Part("sorting", (f"anfjit_sort_{method}_{dtype}",), (method, dtype))
        for method in sorts.METHODS.values()
        for dtype in sorts.DTYPES
    ),
    Part("partitioning", ("anfjit_partition",), speed_level=0),
    *(
        Part("factors", (f"anfjit_{name}_{letter}",), (name, letter), speed_level=0)
        for name in ("getrf", "potrf")
        for letter in "sdcz"
    ),
    Part("eigenvalues", ("anfjit_syevd_d",), speed_level=0),
    *(Part("gesv", (f"anfjit_gesv_{letter}",), (letter,)) for letter in "sdcz"),
    Part("systems", _standing_in("clock_gettime"), speed_level=0),
    Part("systems.windows", _standing_in(*system.WINDOWS_STAND_INS), speed_level=0),
    Part("systems.portable", (*_standing_in(*system.STRING_STAND_INS), "anfjit_product_modulo")),
    Part("systems.complex_loops", _standing_in(*system.COMPLEX_ROUTINES), speed_level=0),
]
PART_OF = {name: part for part in _PARTS for name in part.exports}


def address_of(function: Any) -> int:
    """Return the address of a `ctypes` function."""
    return ctypes.cast(function, ctypes.c_void_p).value or 0


# Slots of the table of NumPy 2's C API.
_API_SLOTS = {
    "PyArray_Type": 2,
    "PyArray_DescrFromType": 45,
    "PyArray_Scalar": 60,
    "PyArray_NewCopy": 85,
    "PyArray_NewFromDescr": 94,
    "PyArray_DescrNew": 95,
    "PyArray_SetBaseObject": 282,
    "PyArray_Partition": 296,
    "PyArray_ArgPartition": 297,
}


def _numpy_api() -> dict[str, int]:
    return {name: sorts.api_table()[slot] for name, slot in _API_SLOTS.items()}
