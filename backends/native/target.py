"""Describes the CPU that native code is built for."""

import contextlib
import functools
import os
from dataclasses import dataclass

import llvmlite.binding as llvm

from anfjit.ir.abi.system import LINUX, System, of_triple

# LLVM cannot be asked what a CPU name implies, and it aborts on a name that it does not know.
# So each accepted name is listed, with the features that the host needs to run its code.
_V2 = ("sse4.2", "popcnt")
_V3 = _V2 + ("avx", "avx2", "fma", "bmi", "bmi2", "f16c", "lzcnt", "movbe")
_V4 = _V3 + ("avx512f", "avx512bw", "avx512cd", "avx512dq", "avx512vl")
_NAMED_CPUS: dict[str, dict[str, tuple[str, ...]]] = {
    "x86_64": {
        "x86-64": (),
        "x86-64-v2": _V2,
        "nehalem": _V2,
        "sandybridge": _V2 + ("avx",),
        "x86-64-v3": _V3,
        "haswell": _V3,
        "skylake": _V3 + ("adx",),
        "x86-64-v4": _V4,
        "skylake-avx512": _V4,
    },
    "aarch64": {"generic": ()},
    "arm64": {"generic": ()},
}


@dataclass(frozen=True)
class Target:
    """A CPU, in the terms that LLVM and the vectoriser need."""

    triple: str
    cpu: str
    features: str
    vector_bytes: int
    has_fma: bool
    has_masks: bool
    data_layout: str

    @property
    def is_x86(self) -> bool:
        return self.triple.startswith("x86_64")

    @property
    def system(self) -> System:
        return of_triple(self.triple)

    @property
    def vector_registers(self) -> int:
        return 16 if self.is_x86 and not self.has_masks else 32

    @property
    def packs_complex(self) -> bool:
        """Whether a C routine takes a `float complex` in one register, rather than in two."""
        return self.is_x86 and self.system is LINUX

    @property
    def function_attributes(self) -> str:
        """The body of an attribute group, without which LLVM splits 512-bit vectors in two."""
        bits = self.vector_bytes * 8
        return f'nounwind "prefer-vector-width"="{bits}" "min-legal-vector-width"="{bits}"'


def host() -> Target:
    """Return this machine's CPU, or the lesser one that `ANFJIT_CPU` names."""
    return named(os.environ.get("ANFJIT_CPU", "").strip())


@functools.cache
def named(cpu: str) -> Target:
    """Return the target for an LLVM CPU name that this machine can run; "" is the machine's own."""
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    triple, own = llvm.get_process_triple(), llvm.get_host_cpu_name()
    detected = llvm.FeatureMap()
    with contextlib.suppress(RuntimeError):  # on macOS, the CPU's name has to tell
        detected = llvm.get_host_cpu_features()
    present = {name for name, enabled in detected.items() if enabled}
    if cpu in ("", own):
        return described(triple, own, present, detected.flatten())
    return described(triple, cpu, _features_of(cpu, triple.partition("-")[0], present))


def described(triple: str, cpu: str, present: set[str], features: str = "") -> Target:
    """Return the target for a CPU that has the features `present`, whether or not it is here."""
    triple += "" if of_triple(triple).has_jit_link else "-elf"
    has_masks = {"avx512bw", "avx512vl"} <= present
    return Target(
        triple=triple,
        cpu=cpu,
        features=features,
        vector_bytes=64 if has_masks else 32 if "avx2" in present else 16,
        has_fma="fma" in present or not triple.startswith("x86_64"),
        has_masks=has_masks,
        data_layout=str(target_machine(triple, cpu, features, 2).target_data),
    )


def _features_of(cpu: str, architecture: str, present: set[str]) -> set[str]:
    known = _NAMED_CPUS.get(architecture, {})
    if cpu not in known:
        raise ValueError(f"ANFJIT_CPU must be one of {', '.join(known)}; got {cpu!r}")
    if missing := [name for name in known[cpu] if name not in present]:
        raise ValueError(f"ANFJIT_CPU={cpu} needs {', '.join(missing)}, which this CPU lacks")
    return set(known[cpu])


@functools.cache
def target_machine(triple: str, cpu: str, features: str, speed_level: int) -> llvm.TargetMachine:
    """Return LLVM's code generator, set to emit objects that may be loaded anywhere."""
    reloc, model = ("pic", "small") if of_triple(triple).has_jit_link else ("static", "large")
    return llvm.Target.from_triple(triple).create_target_machine(
        cpu=cpu, features=features, opt=speed_level, reloc=reloc, codemodel=model
    )
