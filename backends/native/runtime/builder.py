"""A small C-like layer over the builder of LLVM text, in which addresses are plain 64-bit integers.

Types and constants are those of `llvmlite.ir`, whose own builder would take five times as long.
"""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeAlias

from llvmlite import ir

from anfjit.backends.native.llvm_text import (
    Builder,
    vector,
)
from anfjit.backends.native.target import Target
from anfjit.ir.abi.layout import WORD

I8, I32, I64 = ir.IntType(8), ir.IntType(32), ir.IntType(64)
VOID = ir.VoidType()


def _arithmetic(name: str) -> Callable[[Word, Operand], Word]:
    def apply(self: Word, other: Operand) -> Word:
        return self.f.compute(self.type, f"{name} {_typed(self)}, {_name(other)}")

    return apply


def _comparison(name: str) -> Callable[[Word, Any], Any]:
    def apply(self: Word, other: Operand) -> Word:
        return self.f.compute("i1", f"icmp {name} {_typed(self)}, {_name(other)}")

    return apply


class Word:
    """A signed integer, an address or a condition. `word[offset]` is the word at a byte offset."""

    def __init__(self, f: Function, type: str, name: str) -> None:
        self.f, self.type, self._name = f, type, name

    @property
    def name(self) -> str:
        return self._name

    __add__, __sub__, __mul__ = _arithmetic("add"), _arithmetic("sub"), _arithmetic("mul")
    __floordiv__, __mod__ = _arithmetic("sdiv"), _arithmetic("srem")
    __and__, __or__, __xor__ = _arithmetic("and"), _arithmetic("or"), _arithmetic("xor")
    __lshift__, __rshift__ = _arithmetic("shl"), _arithmetic("lshr")
    __eq__, __ne__ = _comparison("eq"), _comparison("ne")
    __lt__, __le__ = _comparison("slt"), _comparison("sle")
    __gt__, __ge__ = _comparison("sgt"), _comparison("sge")

    def __invert__(self) -> Word:
        return self ^ -1

    def __bool__(self) -> bool:
        raise TypeError("a generated value is unknown while generating: use `with f.when(...)`")

    def __getitem__(self, offset: Operand) -> Word:
        return self.load(offset, I64)

    def __setitem__(self, offset: Operand, value: Operand) -> None:
        self.store(offset, value)

    def _pointer(self, offset: Operand) -> str:
        address = self if isinstance(offset, int) and offset == 0 else self + offset
        return _typed(address.convert("inttoptr", "ptr"))

    def load(self, offset: Operand, type: ir.Type) -> Word:
        """Load from memory of any alignment."""
        return self.f.compute(str(type), f"load {type}, {self._pointer(offset)}, align 1")

    def store(self, offset: Operand, value: Operand) -> None:
        self.f.line(f"store {_typed(value)}, {self._pointer(offset)}, align 1")

    def atomic_load(self, offset: Operand) -> Word:
        return self.f.compute("i64", f"load atomic i64, {self._pointer(offset)} seq_cst, align 8")

    def publish(self, offset: Operand, value: Operand) -> None:
        """Store so that whoever loads this value also sees the stores before it."""
        self.f.line(f"store atomic {_typed(value)}, {self._pointer(offset)} release, align 8")

    def atomic(self, operation: str, offset: Operand, value: Operand) -> Word:
        """Update a word in one step, and return what it held."""
        operands = f"{self._pointer(offset)}, {_typed(value)}"
        return self.f.compute("i64", f"atomicrmw {operation} {operands} seq_cst")

    def try_swap(self, offset: Operand, old: Operand, new: Operand) -> Word:
        """Replace `old` by `new` in one step, and return whether the word held `old`."""
        operands = f"{self._pointer(offset)}, {_typed(old)}, {_typed(new)}"
        pair = self.f.compute("{i64, i1}", f"cmpxchg {operands} seq_cst seq_cst")
        return self.f.compute("i1", f"extractvalue {_typed(pair)}, 1")

    def choose(self, yes: Operand, no: Operand) -> Word:
        return self.f.compute(_type(yes), f"select {_typed(self)}, {_typed(yes)}, {_typed(no)}")

    def min(self, other: Operand) -> Word:
        return (self < other).choose(self, other)

    def max(self, other: Operand) -> Word:
        return (self > other).choose(self, other)

    def leading_zeros(self) -> Word:
        return self.f.call("llvm.ctlz.i64", self, ir.IntType(1)(0))

    def trailing_zeros(self) -> Word:
        return self.f.call("llvm.cttz.i64", self, ir.IntType(1)(0))

    def round_up(self, power_of_two: int) -> Word:
        return (self + (power_of_two - 1)) & -power_of_two

    def divide_up(self, divisor: Operand) -> Word:
        """Divide a positive number, rounding up, without overflow."""
        return (self - 1) // divisor + 1

    def convert(self, instruction: str, type: ir.Type | str) -> Word:
        return self.f.compute(str(type), f"{instruction} {_typed(self)} to {type}")

    def spread(self, lanes: int) -> Word:
        return Word(self.f, vector(self.type, lanes), self.f.splat(self.type, lanes, self.name))

    def narrow(self) -> Word:
        """Convert to a C `int`."""
        return self.convert("trunc", I32)

    def sign_extend(self) -> Word:
        return self.convert("sext", I64)


class Variable(Word):
    """A word that can be set. Each use reads its latest value."""

    @property
    def name(self) -> str:
        return self.f.compute(self.type, f"load {self.type}, ptr {self._name}").name

    def set(self, value: Operand) -> None:
        self.f.line(f"store {_typed(value)}, ptr {self._name}")


Operand: TypeAlias = Word | int | ir.Constant


def _type(operand: Operand) -> str:
    return "i64" if isinstance(operand, int) else str(operand.type)


def _name(operand: Operand) -> str:
    if isinstance(operand, Word):
        return operand.name
    return str(int(operand)) if isinstance(operand, int) else operand.get_reference()


def _typed(operand: Operand) -> str:
    return f"{_type(operand)} {_name(operand)}"


class Function(Builder):
    """The function being generated, with structured control flow."""

    def __init__(self, module: Module) -> None:
        super().__init__()
        self.module = module
        self._loop_exits: list[str] = []

    def compute(self, type: str, instruction: str) -> Word:
        return Word(self, type, self.instruction(instruction))

    def word(self, value: int) -> Word:
        return Word(self, "i64", _name(value))

    def variable(self, initial: Operand) -> Variable:
        variable = Variable(self, _type(initial), self.alloca(_type(initial)))
        variable.set(initial)
        return variable

    def stack(self, words: int) -> Word:
        """Return the address of uninitialised memory in this call's frame."""
        return Word(self, "ptr", self.alloca(f"[{words} x i64]")).convert("ptrtoint", I64)

    @contextlib.contextmanager
    def growing_stack(self, size: Word) -> Iterator[Word]:
        """Yield the address of so many bytes of stack, which last to the end of the block."""
        before = self.call("llvm.stacksave.p0", returns=ir.PointerType())
        yield self.compute("ptr", f"alloca i8, {_typed(size)}, align 16").convert("ptrtoint", I64)
        self.call("llvm.stackrestore.p0", before, returns=VOID)

    def address(self, name: str) -> Word:
        """Return the address of a symbol, which is external unless the module defines it."""
        return Word(self, "i64", self.module.address(name))

    def call(self, callee: str | Word, *arguments: Operand, returns: ir.Type = I64) -> Word:
        """Call a symbol or an address. The signature is that of the arguments."""
        if isinstance(callee, Word):
            function = callee.convert("inttoptr", "ptr").name
        else:
            function, types = f"@{callee}", ", ".join(map(_type, arguments))
            self.module.declarations[callee] = f"declare {returns} {function}({types})"
        call = f"call {returns} {function}({', '.join(map(_typed, arguments))})"
        if returns != VOID:
            return self.compute(str(returns), call)
        self.line(call)
        return self.word(0)

    def pause(self) -> None:
        """Tell the core that this is a spin loop."""
        if self.module.target.is_x86:
            self.call("llvm.x86.sse2.pause", returns=VOID)
        else:
            self.call("llvm.aarch64.hint", I32(1), returns=VOID)

    def ret(self, value: Operand = 0) -> None:
        self.line(f"ret {_typed(value)}")
        self.label(self.fresh("unreached"))

    @contextlib.contextmanager
    def when(self, condition: Word) -> Iterator[None]:
        after = self.fresh("end")
        self.branch(condition.name, self.fresh("then"), after)
        yield
        self.start_block(after)

    def return_if(self, condition: Word, value: Operand = 0) -> None:
        with self.when(condition):
            self.ret(value)

    @contextlib.contextmanager
    def loop(self) -> Iterator[None]:
        """Repeat until `break_if` or a return."""
        head = self.start_block()
        self._loop_exits.append(self.fresh("end"))
        yield
        self.jump(head, self._loop_exits.pop())

    def break_if(self, condition: Word) -> None:
        rest = self.fresh("b")
        self.line(f"br {_typed(condition)}, label %{self._loop_exits[-1]}, label %{rest}")
        self.label(rest)

    @contextlib.contextmanager
    def range(self, start: Operand, stop: Operand) -> Iterator[Word]:
        counter = self.variable(start)
        with self.loop():
            index = Word(self, "i64", counter.name)
            self.break_if(index >= stop)
            yield index
            counter.set(index + 1)


Body = Callable[..., Operand | None]


class Module:
    """An LLVM module under construction, and the addresses that it needs at link time."""

    def __init__(self, target: Target) -> None:
        self.target = target
        self.imports: dict[str, int] = {}
        self.declarations: dict[str, str] = {}
        self._definitions: dict[str, str] = {}

    def __str__(self) -> str:
        declared = (
            text for name, text in self.declarations.items() if name not in self._definitions
        )
        return "\n".join([*self._definitions.values(), *declared])

    def define(
        self,
        body: Body,
        name: str = "",
        returns: ir.Type = I64,
        is_kernel: bool = False,
        takes: Sequence[ir.Type] = (),
    ) -> None:
        """Generate `body(f, *words)` under its own name, exported if that starts with `anfjit_`.

        It returns a word, so callers that expect a pointer or nothing agree with it. A kernel
        is never inlined, and gets the widest vectors. `takes` types the first parameters.
        """
        name, f = name or body.__name__, Function(self)
        types = [*takes, *[I64] * (body.__code__.co_argcount - 1 - len(takes))]
        words = [Word(f, str(type), f"%p{i}") for i, type in enumerate(types)]
        result = body(f, *words)
        f.line(f"ret {_typed(0 if result is None else result)}")
        linkage = "" if name.startswith("anfjit_") else "internal"
        marks = f"noinline {self.target.function_attributes}" if is_kernel else "nounwind"
        header = f"{linkage} {returns} @{name}({', '.join(map(_typed, words))}) {marks}"
        self._definitions[name] = f.definition(header)

    def address(self, name: str) -> str:
        self.declarations.setdefault(name, f"@{name} = external global i8")
        return f"ptrtoint (ptr @{name} to i64)"

    def zeros(self, name: str, size: int) -> None:
        """Define `size` zeroed bytes, aligned to a pair of cache lines."""
        self._data(name, f"[{size} x i8] zeroinitializer, align 128")

    def words(self, name: str, contents: Sequence[int | str]) -> None:
        """Define an array of integers and of the addresses of named symbols."""
        items = (f"i64 {self.address(x) if isinstance(x, str) else x}" for x in contents)
        self._data(name, f"[{len(contents)} x i64] [{', '.join(items)}]")

    def _data(self, name: str, contents: str) -> None:
        self._definitions[name] = f"@{name} = internal global {contents}"


def as_words(data: bytes) -> list[int]:
    """Return the little-endian words that spell `data`, padded with zeros."""
    return [
        int.from_bytes(data[start : start + WORD].ljust(WORD, b"\0"), "little", signed=True)
        for start in range(0, len(data), WORD)
    ]
