"""A small C-like layer over `llvmlite.ir`, in which addresses are plain 64-bit integers."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeAlias

from llvmlite import ir

from anfjit.backends.native.target import Target
from anfjit.ir.loops.layout import WORD

I8, I32, I64 = ir.IntType(8), ir.IntType(32), ir.IntType(64)
VOID = ir.VoidType()


def _arithmetic(name: str) -> Callable[[Word, Operand], Word]:
    def apply(self: Word, other: Operand) -> Word:
        return Word(self.f, getattr(self.f.builder, name)(self.value, _lower(other)))

    return apply


def _comparison(operator: str) -> Callable[[Word, Any], Any]:
    def apply(self: Word, other: Operand) -> Word:
        return Word(self.f, self.f.builder.icmp_signed(operator, self.value, _lower(other)))

    return apply


class Word:
    """A signed integer, an address or a condition. `word[offset]` is the word at a byte offset."""

    def __init__(self, f: Function, value: ir.Value) -> None:
        self.f = f
        self._value = value

    @property
    def value(self) -> ir.Value:
        return self._value

    __add__, __sub__, __mul__ = _arithmetic("add"), _arithmetic("sub"), _arithmetic("mul")
    __floordiv__, __mod__ = _arithmetic("sdiv"), _arithmetic("srem")
    __and__, __or__ = _arithmetic("and_"), _arithmetic("or_")
    __lshift__, __rshift__ = _arithmetic("shl"), _arithmetic("lshr")
    __eq__, __ne__ = _comparison("=="), _comparison("!=")
    __lt__, __le__ = _comparison("<"), _comparison("<=")
    __gt__, __ge__ = _comparison(">"), _comparison(">=")

    def __invert__(self) -> Word:
        return Word(self.f, self.f.builder.not_(self.value))

    def __bool__(self) -> bool:
        raise TypeError("a generated value is unknown while generating: use `with f.when(...)`")

    def __getitem__(self, offset: Operand) -> Word:
        return self.load(offset, I64)

    def __setitem__(self, offset: Operand, value: Operand) -> None:
        self.store(offset, value)

    def _pointer(self, offset: Operand, type: ir.Type = I64) -> ir.Value:
        address = self if isinstance(offset, int) and offset == 0 else self + offset
        return self.f.builder.inttoptr(address.value, type.as_pointer())

    def load(self, offset: Operand, type: ir.Type) -> Word:
        """Load from memory of any alignment."""
        return Word(self.f, self.f.builder.load(self._pointer(offset, type), align=1))

    def store(self, offset: Operand, value: Operand) -> None:
        lowered = _lower(value)
        self.f.builder.store(lowered, self._pointer(offset, lowered.type), align=1)

    def atomic_load(self, offset: Operand) -> Word:
        return Word(self.f, self.f.builder.load_atomic(self._pointer(offset), "seq_cst", WORD))

    def publish(self, offset: Operand, value: Operand) -> None:
        """Store so that whoever loads this value also sees the stores before it."""
        self.f.builder.store_atomic(_lower(value), self._pointer(offset), "release", WORD)

    def atomic(self, operation: str, offset: Operand, value: Operand) -> Word:
        """Update a word in one step, and return what it held."""
        pointer = self._pointer(offset)
        return Word(self.f, self.f.builder.atomic_rmw(operation, pointer, _lower(value), "seq_cst"))

    def try_swap(self, offset: Operand, old: Operand, new: Operand) -> Word:
        """Replace `old` by `new` in one step, and return whether the word held `old`."""
        pair = self.f.builder.cmpxchg(self._pointer(offset), _lower(old), _lower(new), "seq_cst")
        return Word(self.f, self.f.builder.extract_value(pair, 1))

    def choose(self, yes: Operand, no: Operand) -> Word:
        return Word(self.f, self.f.builder.select(self.value, _lower(yes), _lower(no)))

    def min(self, other: Operand) -> Word:
        return (self < other).choose(self, other)

    def max(self, other: Operand) -> Word:
        return (self > other).choose(self, other)

    def round_up(self, power_of_two: int) -> Word:
        return (self + (power_of_two - 1)) & -power_of_two

    def divide_up(self, divisor: Operand) -> Word:
        """Divide a positive number, rounding up, without overflow."""
        return (self - 1) // divisor + 1

    def narrow(self) -> Word:
        """Convert to a C `int`."""
        return Word(self.f, self.f.builder.trunc(self.value, I32))

    def widen(self) -> Word:
        return Word(self.f, self.f.builder.sext(self.value, I64))


class Variable(Word):
    """A word that can be set. Each use reads its latest value."""

    @property
    def value(self) -> ir.Value:
        return self.f.builder.load(self._value)

    def set(self, value: Operand) -> None:
        self.f.builder.store(_lower(value), self._value)


Operand: TypeAlias = Word | int | ir.Value


def _lower(operand: Operand) -> ir.Value:
    if isinstance(operand, Word):
        return operand.value
    return I64(operand) if isinstance(operand, int) else operand


class Function:
    """The function being generated, with structured control flow."""

    def __init__(self, module: Module, function: ir.Function) -> None:
        self.module = module
        entry, body = function.append_basic_block(), function.append_basic_block()
        self._entry = ir.IRBuilder(entry)
        self._entry.position_before(self._entry.branch(body))
        self.builder = ir.IRBuilder(body)
        self._loop_exits: list[ir.Block] = []

    def word(self, value: int) -> Word:
        return Word(self, I64(value))

    def variable(self, initial: Operand) -> Variable:
        variable = Variable(self, self._entry.alloca(I64))
        variable.set(initial)
        return variable

    def stack(self, words: int) -> Word:
        """Return the address of uninitialised memory in this call's frame."""
        return Word(self, self.builder.ptrtoint(self._entry.alloca(ir.ArrayType(I64, words)), I64))

    def address(self, name: str) -> Word:
        """Return the address of a symbol, which is external unless it is already defined."""
        module = self.module.ir
        symbol = module.globals.get(name) or ir.GlobalVariable(module, I8, name)
        return Word(self, symbol.ptrtoint(I64))

    def call(self, callee: str | Word, *arguments: Operand, returns: ir.Type = I64) -> Word:
        """Call a symbol or an address. The signature is that of the arguments."""
        values = [_lower(argument) for argument in arguments]
        signature = ir.FunctionType(returns, [value.type for value in values])
        if isinstance(callee, Word):
            function = self.builder.inttoptr(callee.value, signature.as_pointer())
        else:
            module = self.module.ir
            function = module.globals.get(callee) or ir.Function(module, signature, callee)
        return Word(self, self.builder.call(function, values))

    def pause(self) -> None:
        """Tell the core that this is a spin loop."""
        if self.module.target.is_x86:
            self.call("llvm.x86.sse2.pause", returns=VOID)
        elif self.module.target.triple.startswith(("aarch64", "arm64")):
            self.call("llvm.aarch64.hint", I32(1), returns=VOID)

    def ret(self, value: Operand = 0) -> None:
        self.builder.ret(_lower(value))

    def when(self, condition: Word) -> contextlib.AbstractContextManager[None]:
        then, after = self.builder.append_basic_block(), self.builder.append_basic_block()
        self.builder.cbranch(condition.value, then, after)
        return self._block(then, falls_to=after, resume=after)

    def return_if(self, condition: Word, value: Operand = 0) -> None:
        with self.when(condition):
            self.ret(value)

    @contextlib.contextmanager
    def loop(self) -> Iterator[None]:
        """Repeat until `break_if` or a return."""
        head, after = self.builder.append_basic_block(), self.builder.append_basic_block()
        self.builder.branch(head)
        self._loop_exits.append(after)
        with self._block(head, falls_to=head, resume=after):
            yield
        self._loop_exits.pop()

    def break_if(self, condition: Word) -> None:
        rest = self.builder.append_basic_block()
        self.builder.cbranch(condition.value, self._loop_exits[-1], rest)
        self.builder.position_at_end(rest)

    @contextlib.contextmanager
    def range(self, start: Operand, stop: Operand) -> Iterator[Word]:
        counter = self.variable(start)
        with self.loop():
            index = Word(self, counter.value)
            self.break_if(index >= stop)
            yield index
            counter.set(index + 1)

    @contextlib.contextmanager
    def _block(self, block: ir.Block, falls_to: ir.Block, resume: ir.Block) -> Iterator[None]:
        self.builder.position_at_end(block)
        yield
        if not self.builder.block.is_terminated:
            self.builder.branch(falls_to)
        self.builder.position_at_end(resume)


Body = Callable[..., Operand | None]


class Module:
    """An LLVM module under construction, and the addresses that it needs at link time."""

    def __init__(self, target: Target) -> None:
        self.target = target
        self.ir = ir.Module()
        self.ir.triple, self.ir.data_layout = target.triple, target.data_layout
        self.imports: dict[str, int] = {}

    def define(self, body: Body, name: str = "") -> None:
        """Generate `body(f, *words)` under its own name, exported if that starts with `anfjit_`.

        Every function returns a word, so callers that expect a pointer or nothing agree with it.
        """
        name = name or body.__name__
        signature = ir.FunctionType(I64, [I64] * (body.__code__.co_argcount - 1))
        function = self.ir.globals.get(name) or ir.Function(self.ir, signature, name)
        function.attributes.add("nounwind")
        if not name.startswith("anfjit_"):
            function.linkage = "internal"
        f = Function(self, function)
        result = body(f, *(Word(f, argument) for argument in function.args))
        f.ret(0 if result is None else result)

    def zeros(self, name: str, size: int) -> None:
        """Define `size` zeroed bytes, aligned to a pair of cache lines."""
        self._data(name, ir.ArrayType(I8, size)(None)).align = 128

    def words(self, name: str, contents: Sequence[int | str]) -> None:
        """Define an array of integers and of the addresses of named symbols."""
        values = [
            self.ir.globals[item].ptrtoint(I64) if isinstance(item, str) else I64(item)
            for item in contents
        ]
        self._data(name, ir.Constant.literal_array(values))

    def _data(self, name: str, initializer: ir.Constant) -> ir.GlobalVariable:
        variable = ir.GlobalVariable(self.ir, initializer.type, name)
        variable.linkage, variable.initializer = "internal", initializer
        return variable


def as_words(data: bytes) -> list[int]:
    """Return the little-endian words that spell `data`, padded with zeros."""
    return [
        int.from_bytes(data[start : start + WORD].ljust(WORD, b"\0"), "little", signed=True)
        for start in range(0, len(data), WORD)
    ]
