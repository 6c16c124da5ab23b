"""Writes loop IR statements as an LLVM function. Variables are stack slots, which LLVM promotes."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from anfjit.backends.native.compiled import ENTRY
from anfjit.backends.native.llvm_text import UNALIGNED
from anfjit.backends.native.module import UNNAMED, ModuleWriter, has_many_branches
from anfjit.backends.native.outlining import (
    Outlined,
    is_large,
    is_worth_outlining,
)
from anfjit.backends.native.releasing import Releases
from anfjit.backends.native.target import Target
from anfjit.backends.native.values import ValueWriter, llvm_type
from anfjit.backends.native.vectors import write_vector_loop
from anfjit.ir.loops import ops
from anfjit.ir.loops import statements as st
from anfjit.ir.loops.node import Expr
from anfjit.ir.loops.opcodes import Op
from anfjit.ir.loops.types import I64, REF
from anfjit.ir.source import Span

_COLD = "cold noinline memory(argmem: readwrite, inaccessiblemem: readwrite) "
# Bytes of scratch. What is neither tiny nor within a frame's share goes where there is room.
_TINY, _FRAME_SHARE, _LINE = 128, 8 << 10, 64
_TIMERS_SCOPE = -(1 << 40)  # an alias scope that no array has

AddTimers = Callable[[str, list[str], str], str]  # see `timing.with_timers`


def write_module(
    module: st.Module,
    target: Target,
    places: dict[Span, int] | None = None,
    add_timers: AddTimers | None = None,
) -> str:
    """The places in the source that the text refers to by number are added to `places`."""
    has_repeats, is_timed = any(own.is_shared for own in module.functions), add_timers is not None
    if not has_repeats and not is_large(*(function.body for function in module.functions)):
        text = _write(module, ModuleWriter(target, places, False, is_timed), add_timers)
        if not has_many_branches(text):
            return text
    module.is_split = True
    return _write(module, ModuleWriter(target, places, True, is_timed), add_timers)


def _write(module: st.Module, writer: ModuleWriter, add_timers: AddTimers | None) -> str:
    writer.add(FunctionWriter(writer).whole(module.functions[0], f"@{ENTRY}", ""))
    for function in writer.pending:
        writer.add(FunctionWriter(writer).whole(function, writer.function(function), "internal "))
    if add_timers is None:
        return writer.finish()
    tag = writer.alias_scope(_TIMERS_SCOPE)
    return add_timers(
        writer.finish(), [writer.function(x) for x in writer.pending if x.is_cold], tag
    )


class FunctionWriter:
    def __init__(self, module: ModuleWriter, outlined: Outlined | None = None) -> None:
        self.module, self._outlined = module, outlined
        self.values = ValueWriter(module)
        self.line, self.instruction = self.values.line, self.values.instruction
        self.alloca = self.values.alloca
        self.slots: dict[st.Variable, str] = {}
        # Inside a vector loop: writes a statement if that differs by lane, and says so.
        self.in_lanes: Callable[[st.Statement], bool] | None = None
        self._in_frame = self._overflow = 0
        self.ends: dict[st.Label, str] = {}
        self.releases = Releases(self.values, self.slots)
        self._shared, self._shared_words = "", 0  # where its threads find the values they need

    def finish(self, header: str, result: str, attributes: str = "") -> str:
        if self._overflow:
            self._allocate_overflow()
        if self._shared:
            self.values.frame.append(f"  {self._shared} = alloca [{self._shared_words} x i64]")
        self.line(f"ret {result}")
        self.values.lines += self.releases.lines
        return self.values.definition(f"{header} {attributes}#0")

    def _allocate_overflow(self) -> None:
        """Take `%overflow` from the stack if the thread has plenty, or else from the heap."""
        size = self._overflow + _LINE
        take = self.module.external("anfjit_scratch", "noalias ptr", ["i64"])
        opening = [
            f"%heap = call ptr {take}(i64 {size})",
            "%is_local = icmp eq ptr %heap, null",
            f"%local_size = select i1 %is_local, i64 {size}, i64 0",
            f"%local = alloca i8, i64 %local_size, align {_LINE}",
            "%block = select i1 %is_local, ptr %local, ptr %heap",
            "%address = ptrtoint ptr %block to i64",
            "%negated = sub i64 0, %address",
            f"%padding = and i64 %negated, {_LINE - 1}",
            "%overflow = getelementptr inbounds i8, ptr %block, i64 %padding",
        ]
        free = self.module.external("free", "void", ["ptr"])
        self.values.frame += [f"  {line}" for line in opening]
        self.line(f"call void {free}(ptr %heap)")

    def _scratch(self, size: int) -> str:
        if size <= _TINY or self._in_frame + size <= _FRAME_SHARE:
            self._in_frame += size if size > _TINY else 0
            return self.alloca(f"[{max(size, 1)} x i8]", f", align {_LINE if size >= 256 else 8}")
        offset, self._overflow = self._overflow, self._overflow + -(-size // _LINE) * _LINE
        return self.instruction(f"getelementptr inbounds i8, ptr %overflow, i64 {offset}")

    def whole(self, function: st.Function, name: str, linkage: str) -> str:
        for position, parameter in enumerate(function.parameters):
            self.values.define(parameter, f"%p{position}")
        result = llvm_type(function.result)
        self.slots[function.output] = self.alloca(result)
        self.releases.open_table(function.body)
        self.body(function.body)
        value = self.instruction(f"load {result}, ptr {self.slots[function.output]}")
        parameters = ", ".join(map(self.values.typed, function.parameters))
        header = f"{linkage}{result} {name}({parameters})"
        attributes = _COLD * function.is_cold + "alwaysinline " * function.draws
        attributes += "noinline " * function.is_shared
        return self.finish(header, f"{result} {value}", attributes)

    def body(self, body: st.Body) -> None:
        values = self.values
        for statement in body:
            values.place = getattr(statement, "span", None) or statement.origin or values.place
            values.mark(values.place)
            if self.in_lanes is None or not self.in_lanes(statement):
                self.statement(statement)
                self.releases.take(statement.defines)

    def alias_scope(self, number: int) -> str:
        return self.module.alias_scope(self._outlined.scope(number) if self._outlined else number)

    def _pointer(self, access: st.Load | st.Store) -> str:
        """An access that is masked off goes to a spare word."""
        pointer = self.values.typed(access.address)
        if access.mask is None:
            return pointer + UNALIGNED + self.alias_scope(access.alias_scope)
        test = self.values.typed(ops.across_lanes(Op.ANY, access.mask))
        chosen = self.instruction(f"select {test}, {pointer}, ptr {self.alloca('i64')}")
        return f"ptr {chosen}{UNALIGNED}"

    def statement(self, statement: st.Statement) -> None:
        values, line, emit = self.values, self.line, self.instruction
        match statement:
            case st.Declare(variable=variable):
                self.slots[variable] = self.alloca(llvm_type(variable.type))
                if variable.type is REF:
                    line(f"store ptr null, ptr {self.slots[variable]}")
            case st.Get(result=result, variable=variable):
                values.define(
                    result, emit(f"load {llvm_type(result.type)}, ptr {self.slots[variable]}")
                )
            case st.Set(variable=variable, value=value):
                line(f"store {values.typed(value)}, ptr {self.slots[variable]}")
            case st.Load(result=result):
                place = self._pointer(statement)
                values.define(result, emit(f"load {llvm_type(result.type)}, {place}"))
            case st.Store(value=value):
                line(f"store {values.typed(value)}, {self._pointer(statement)}")
            case st.ColdBlock(body=body):
                self.body(body)
            case st.Stack(result=result, size=size):
                values.define(result, self._scratch(size))
            case st.Call(result=result, callee=callee, arguments=arguments):
                self._call(result, callee, arguments)
            case st.Retain(value=value):
                self._call(None, "anfjit_retain", [value])
            case st.Drop():
                self.releases.drop(statement)
            case st.If():
                self._if(statement)
            case st.For() | st.Loop():
                self.loop(statement)
            case st.Block(label=label, body=body):
                self.ends[label] = end = values.fresh("end")
                with values.scope():
                    self.body(body)
                self.values.start_block(end)
            case st.Exit(label=label, drops=drops) if label in self.ends:
                self.releases.leave(self.ends[label], drops)
            case st.Exit() if self._outlined is not None:
                self._outlined.leave(self, statement)
            case _:
                raise AssertionError(f"no code for {statement}")

    def _call(self, result: Expr | None, callee: st.Function | str, arguments: list[Expr]) -> None:
        kind = "void" if result is None else llvm_type(result.type)
        if isinstance(callee, str):
            name = self.module.external(callee, kind, [llvm_type(x.type) for x in arguments])
        else:
            name = self.module.function(callee)
        call = f"call {kind} {name}({', '.join(map(self.values.typed, arguments))})"
        if result is None:
            self.line(call)
        else:
            self.values.define(result, self.instruction(call))

    def _if(self, statement: st.If) -> None:
        with self.when(self.values.value(statement.test), statement.rare) as otherwise:
            with self.values.scope(is_rare=statement.rare):
                self.body(statement.then)
            otherwise()
            with self.values.scope():
                self.body(statement.otherwise)

    @contextmanager
    def when(self, test: str, rare: bool = False) -> Iterator[Callable[[], None]]:
        """Write a two-way branch. Call what it yields to begin the second way."""
        then, otherwise, end = (self.values.fresh(name) for name in ("then", "else", "end"))
        self.values.branch(test, then, otherwise, self.module.rarely if rare else "")
        yield lambda: self.values.jump(end, otherwise)
        self.values.start_block(end)

    @contextmanager
    def counting(self, counter: str, stop: str, step: int) -> Iterator[str]:
        """Repeat while the slot `counter` is below `stop`. Yields its value."""
        values = self.values
        with values.scope(repeats=True):
            top, body, end = self.values.start_block(), values.fresh("body"), values.fresh("end")
            index = self.instruction(f"load i64, ptr {counter}")
            more = self.instruction(f"icmp slt i64 {index}, {stop}")
            values.branch(more, body, end)
            yield index
            self.line(
                f"store i64 {self.instruction(f'add nsw i64 {index}, {step}')}, ptr {counter}"
            )
            self.line(f"br label %{top}{self.module.not_unrolled if step > 1 else ''}")
            values.label(end)

    def loop(self, loop: st.For | st.Loop) -> None:
        is_outermost = self._outlined is None and self.in_lanes is None
        if isinstance(loop, st.For) and loop.grain is not None:
            self._on_threads(loop, *map(self.values.value, (loop.start, loop.stop)))
        elif self.module.is_large and is_outermost and is_worth_outlining(loop):
            outlined = Outlined(loop, self.module.is_large)
            own = FunctionWriter(self.module, outlined)
            own.values.place = self.values.place
            definition = outlined.define(own)
            outlined.call(self, self.module.add_loop("loop", definition))
        elif isinstance(loop, st.For):
            self.run_range(loop, *map(self.values.value, (loop.start, loop.stop)))
        else:
            with self.values.scope(repeats=True):
                top = self.values.start_block()
                self.body(loop.body)
                self.values.jump(top)

    def run_range(self, loop: st.For, start: str, stop: str) -> None:
        counter = self.alloca("i64")
        self.line(f"store i64 {start}, ptr {counter}")
        if loop.simd is not None and write_vector_loop(self, loop, counter, stop):
            return
        with self.counting(counter, stop, 1) as index:
            self.values.define(loop.index, index)
            self.body(loop.body)

    def _on_threads(self, loop: st.For, start: str, stop: str) -> None:
        """The loop becomes a function of a range, which finds the values it needs in memory."""
        outlined = Outlined(loop, self.module.is_large)
        shared, chunk = outlined.values, FunctionWriter(self.module, outlined)
        memory = self._shared = self._shared or self.values.fresh("%s")
        self._shared_words = max(self._shared_words, len(shared))
        for position, leaf in enumerate(shared):
            place = self.instruction(f"getelementptr i64, ptr {memory}, i64 {position}")
            self.line(f"store {self.values.typed(leaf)}, ptr {place}")
            place = chunk.instruction(f"getelementptr i64, ptr %shared, i64 {position}")
            chunk.values.define(
                leaf, chunk.instruction(f"load {llvm_type(leaf.type)}, ptr {place}")
            )
        chunk.values.place = self.values.place
        first = chunk.values.value(loop.start)
        bounds = [chunk.instruction(f"add i64 {first}, {end}") for end in ("%low", "%high")]
        chunk.run_range(loop, *bounds)
        header = f"internal i64 {UNNAMED}(ptr %shared, i64 %low, i64 %high)"
        name = self.module.add_loop("chunk", chunk.finish(header, "i64 0", "noinline "))

        assert loop.grain is not None and loop.grain.type is I64
        count, grain = self.instruction(f"sub i64 {stop}, {start}"), self.values.typed(loop.grain)
        watch = "ptr null, ptr null"
        if loop.while_waiting is not None and loop.watched is not None:
            watch = (
                f"ptr {self.module.function(loop.while_waiting)}, {self.values.typed(loop.watched)}"
            )
        pool = self.module.external(
            "anfjit_watched_for", "i64", ["ptr", "ptr", "i64", "i64", "ptr", "ptr"]
        )
        with self.when(self.instruction(f"icmp sge {grain}, {count}")) as otherwise:
            self.instruction(f"call i64 {name}(ptr {memory}, i64 0, i64 {count})")
            otherwise()
            self.instruction(
                f"call i64 {pool}(ptr {name}, ptr {memory}, i64 {count}, {grain}, {watch})"
            )
