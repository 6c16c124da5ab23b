"""Turns LLVM text into machine code that is loaded in this process."""

import contextlib
import functools
import itertools
import re
import threading
from collections.abc import Iterator, Mapping, Sequence

import llvmlite.binding as llvm

from anfjit.backends import store
from anfjit.backends.native import perf, symbols
from anfjit.backends.native.availability import require_native
from anfjit.backends.native.module import SPLIT, has_many_branches
from anfjit.backends.native.runtime import parts
from anfjit.backends.native.target import Target, host, target_machine
from anfjit.ir.abi import libraries, system
from anfjit.ir.errors import CompileError

# Re-entrant, since linking a module may build a part of the runtime.
_lock = threading.RLock()
system.at_fork(before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release)
_library_numbers = itertools.count()
_runtime: dict[parts.Part, "MachineCode"] = {}

_INTERNAL_NAME = re.compile(r"internal [^@]*@([\w.]+)")


class LLVMError(RuntimeError):
    """A module that does not parse, verify or link."""


class MissingRoutine(CompileError, LLVMError):
    """This system lacks something that the code calls, so Python may run the function instead."""


_Source = tuple[str, Target, int, bool]  # the text, the target, the speed level, and `brief`


class MachineCode:
    """A loaded object file. Its addresses are valid for as long as this object lives."""

    def __init__(
        self,
        object_code: bytes,
        exports: Sequence[str],
        imports: Mapping[str, int] | None = None,
        source: _Source | None = None,
    ) -> None:
        require_native()
        self.object_code, self._source = object_code, source
        with _lock:
            found = _imports_of(object_code, imports or {})
            try:
                self._library = _load(object_code, exports, found)
            except RuntimeError as error:
                raise LLVMError(f"cannot link the module: {error}") from None
        self._addresses = {name: self._library[name] for name in exports}

    def address(self, name: str) -> int:
        """Return the address of a function or variable that the module exports."""
        if name not in self._addresses:
            raise KeyError(f"the module exports no symbol named {name!r}")
        return self._addresses[name]

    def announce(self, owner: str) -> None:
        """To `perf`, if it is watching."""
        if perf.is_wanted():
            perf.announce(self.object_code, self._addresses, owner)

    def keep_for_ever(self) -> None:
        self._library.detach()

    @property
    def source(self) -> _Source:
        if self._source is None:
            raise ValueError("code from the disk cache has no LLVM text; `compile` gives it")
        return self._source

    def optimized_ir(self) -> str:
        """Return the optimised module. It is optimised anew, since only dumps need it."""
        with _lock, _optimized(*self.source) as (module, _):
            return str(module)

    def assembly(self, text: str | None = None) -> str:
        """Return the listing of the module, or of another form of it. It is compiled anew."""
        with _lock, _optimized(text or self.source[0], *self.source[1:]) as (module, machine):
            return machine.emit_assembly(module)


def compile_module(text: str, target: Target | None = None, speed_level: int = 2) -> MachineCode:
    """Parse, verify, optimise, emit and load a module."""
    if speed_level not in range(4):
        raise ValueError(f"speed_level must be 0, 1, 2 or 3; got {speed_level!r}")
    is_brief = text.startswith(SPLIT) or has_many_branches(text)
    source = text, target or host(), speed_level, is_brief
    return MachineCode(*_emit(source), source=source)


def runtime_address(name: str) -> int:
    """Return the address of a runtime function, loading its part of the runtime on first use."""
    part = parts.PART_OF[name]
    with _lock:
        if part not in _runtime:
            _runtime[part] = _runtime_part(part)
            # Arrays and worker threads call into this code until the process ends.
            _runtime[part].keep_for_ever()
            _runtime[part].announce("runtime")
        return _runtime[part].address(name)


def _runtime_part(part: parts.Part) -> MachineCode:
    key = store.key("runtime", part.exports, host())
    imports = part.prepare()
    if (object_code := store.read(key)) is not None:
        with contextlib.suppress(LLVMError):
            return MachineCode(object_code, part.exports, imports)
    text, own_imports = part.generate(host())
    source = text, host(), part.speed_level, True
    object_code, _ = _emit(source)
    # Another process finds the imports by their names alone, or not at all.
    if all(imports.get(name, _address(name)) == own for name, own in own_imports.items()):
        store.write(key, object_code)
    return MachineCode(object_code, part.exports, imports | own_imports, source)


def _emit(source: _Source) -> tuple[bytes, list[str]]:
    """Return the object file, and the names that it exports."""
    with _lock, _optimized(*source) as (module, machine):
        exports = [
            value.name
            for value in itertools.chain(module.functions, module.global_variables)
            if not value.is_declaration and value.linkage == llvm.Linkage.external
        ]
        return machine.emit_object(module), exports


@contextlib.contextmanager
def _optimized(
    text: str, target: Target, speed_level: int, brief: bool = False
) -> Iterator[tuple[llvm.ModuleRef, llvm.TargetMachine]]:
    machine = target_machine(target.triple, target.cpu, target.features, speed_level)
    # The layout must be known while parsing, when omitted alignments are filled in. It goes on
    # the first line, so that line numbers in errors still match the text.
    header = f'target triple = "{target.triple}" target datalayout = "{target.data_layout}" '
    # A context never forgets a type or a constant, so each module gets its own.
    with llvm.create_context() as context, contextlib.ExitStack() as cleanup:
        try:
            module = cleanup.enter_context(llvm.parse_assembly(header + text, context))
            module.verify()
        except RuntimeError as error:
            raise LLVMError(str(error)) from None
        _run_passes(module, machine, speed_level, brief, text)
        yield module, machine


def _run_passes(
    module: llvm.ModuleRef, machine: llvm.TargetMachine, speed_level: int, brief: bool, text: str
) -> None:
    """If `brief`, the whole gets a few. The small functions of a split module then get the rest."""
    with llvm.create_pipeline_tuning_options(speed_level) as options:
        options.loop_vectorization = options.slp_vectorization = options.loop_interleaving = False
        with llvm.create_pass_builder(machine, options) as builder:
            if brief:
                manager = llvm.create_new_module_pass_manager()
                manager.add_always_inliner_pass()
                manager.add_sroa_pass()
                manager.add_simplify_cfg_pass()
            else:
                manager = builder.getModulePassManager()
            _run(manager, module, builder)
        small = _small_functions(text) if text.startswith(SPLIT) else set()
        for function in module.functions if small else ():
            if function.name in small:
                with llvm.create_pass_builder(machine, options) as builder:
                    _run(builder.getFunctionPassManager(), function, builder)


def _run(manager: llvm.NewPassManager, code: object, builder: llvm.PassBuilder) -> None:
    manager.run(code, builder)
    # `close` finds the empty `_dispose` of another base class first, and leaks the passes.
    llvm.NewPassManager._dispose(manager)
    manager.detach()


def _small_functions(text: str) -> set[str]:
    """The entry is never one: what is left of it only allocates, checks and calls."""
    found = (
        _INTERNAL_NAME.match(own) for own in text.split("\ndefine ") if not has_many_branches(own)
    )
    return {match[1] for match in found if match}


def _imports_of(object_code: bytes, given: Mapping[str, int]) -> dict[str, int]:
    found = {name: given.get(name) or _address(name) for name in symbols.undefined(object_code)}
    if missing := [name for name, address in found.items() if not address]:
        raise MissingRoutine(f"cannot link to `{'`, `'.join(missing)}`, which this system lacks")
    return found


def _address(name: str) -> int:
    """0 if nothing has that name."""
    if name in host().system.stand_ins:
        return runtime_address(f"anfjit_{name}")
    if name in parts.PART_OF:
        return runtime_address(name)
    if (routine := libraries.routine(name)) is not None:
        return parts.address_of(routine)
    return system.c_routine(name) or 0


def _load(
    object_code: bytes, exports: Sequence[str], imports: Mapping[str, int]
) -> llvm.ResourceTracker:
    builder = llvm.JITLibraryBuilder().add_object_img(object_code)
    for name, address in imports.items():
        builder.import_symbol(name, address)
    for name in exports:
        builder.export_symbol(name)
    return builder.link(_linker(), f"anfjit{next(_library_numbers)}")


@functools.cache
def _linker() -> llvm.LLJIT:
    return llvm.create_lljit_compiler(use_jit_link=host().system.has_jit_link, suppress_errors=True)
