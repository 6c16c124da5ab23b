"""Follows the tables of `dispatcher.py`. It is a CPython function, so it runs under the GIL."""

from anfjit.backends.native import cprofile
from anfjit.backends.native import dispatcher as d
from anfjit.backends.native.runtime.builder import I32, Function, Module, Word, as_words
from anfjit.ir.abi.cpython import BYTES_DATA, LIST_ITEMS, OBJECT_COUNT, OBJECT_TYPE, TUPLE_ITEMS
from anfjit.ir.abi.layout import WORD

_STACK_BYTES = 8 << 10  # for the words of one table


def define(module: Module) -> None:
    module.zeros("running", WORD)
    module.words("no_stack", as_words(b"the thread's stack is nearly used up\0"))
    for body in (run_steps, redo, is_quiet, follow_tables, anfjit_dispatch):
        module.define(body)


def run_steps(f: Function, table: Word, words: Word) -> Word:
    """Return the end of the words that were computed, or null if a test failed."""
    step, place = f.variable(table + d.HEAD_BYTES), f.variable(words + d.FIRST_WORD * WORD)
    end, found = table + table[d.SIZE], f.variable(0)
    with f.loop():
        f.break_if(step == end)
        action, source, constant = step[d.ACTION], words[step[d.SOURCE]], step[d.CONSTANT]
        found.set(source + constant)
        with f.when(action == d.LOAD):
            found.set(found[0])
        with f.when(action > d.LOAD):
            found.set(f.call(action, source, constant))
        place[0] = word = found & step[d.MASK]
        is_equal = word == words[step[d.OTHER]] + step[d.EXPECTED]
        f.return_if(is_equal.choose(d.UNEQUAL, d.EQUAL) == step[d.TEST])
        step.set(step + d.STEP_BYTES)
        place.set(place + WORD)
    return place


def redo(f: Function, table: Word, arguments: Word, count: Word, names: Word) -> Word:
    error = f.stack(3)
    parts = error, error + WORD, error + 2 * WORD
    f.call("PyErr_Fetch", *parts)
    f.call("PyErr_NormalizeException", *parts)
    function = f.call("PyObject_CallOneArg", table[d.REDO], error[WORD])
    for part in parts:
        f.call("Py_DecRef", part[0])
    f.return_if(function == 0)
    result = f.call("PyObject_Vectorcall", function, arguments, count, names)
    f.call("Py_DecRef", function)
    return result


def anfjit_dispatch(f: Function, own: Word, arguments: Word, count: Word, names: Word) -> Word:
    """Only a call inside another can be part of a recursion that uses up the stack."""
    items = own + TUPLE_ITEMS
    with f.when(items[d.PROFILER] != items[d.GENERAL]):  # which there stands for none
        watch = items[d.PROFILER][LIST_ITEMS]
        with f.when(
            f.call("PyDict_Size", watch[cprofile.MODULES]) != watch[cprofile.KNOWN][BYTES_DATA][0]
        ):
            f.call("Py_IncRef", ask := watch[cprofile.ASK])
            profiler = f.call("PyObject_CallNoArgs", ask)
            f.call("Py_DecRef", ask)
            f.return_if(profiler == 0)
            kinds = profiler[OBJECT_TYPE], items[d.PROFILER][LIST_ITEMS][cprofile.ANSWER]
            is_on = f.call("PyType_IsSubtype", *kinds, returns=I32)
            f.call("Py_DecRef", profiler)
            with f.when(is_on != I32(0)):
                f.ret(f.call("PyObject_Vectorcall", items[d.SEEN], arguments, count, names))
    running = f.address("running")
    with f.when(running[0] != 0), f.when(f.call("anfjit_stack_is_spent") != 0):
        f.call("PyErr_SetString", f.address("PyExc_RecursionError")[0], f.address("no_stack"))
        f.ret(0)
    running[0] += 1
    result = f.call("follow_tables", own, arguments, count, names)
    running[0] -= 1
    return result


def is_quiet(f: Function, items: Word) -> Word:
    f.return_if(items[d.SETTINGS] == items[d.GENERAL], 1)
    present = f.stack(1)
    present[0] = 0
    f.call("PyContextVar_Get", items[d.SETTINGS], 0, present, returns=I32)
    with f.when(present[0] != 0):
        present[0][OBJECT_COUNT] -= 1  # the context still holds it
    with f.when(present[0] != items[d.QUIET][LIST_ITEMS][0]):
        f.call("Py_DecRef", f.call("PyObject_CallNoArgs", items[d.IS_QUIET]))
    return (present[0] == items[d.QUIET][LIST_ITEMS][0]).choose(1, 0)


def _enter_or_sample(f: Function, table: Word, end: Word, call: tuple[Word, ...]) -> Word:
    countdown, left, result = table[d.COUNTDOWN], f.variable(0), f.variable(0)
    with f.when(countdown != 0):
        left.set(countdown[0] - 1)
        countdown[0] = left
    with f.when(left >= 0):
        result.set(_enter(f, table, end))
    with f.when(left < 0):
        result.set(f.call("PyObject_Vectorcall", table[d.SAMPLER], *call))
    return result


def _enter(f: Function, table: Word, end: Word) -> Word:
    total = table[d.OPERANDS]
    operands = end - total * WORD
    # Another thread may rebind the globals among them while the code runs.
    with f.range(table[d.PARAMETERS], total) as index:
        f.call("Py_IncRef", operands[index * WORD])
    result = f.call(table[d.ENTRY], table[d.OBJECTS], operands, total)
    with f.range(table[d.PARAMETERS], total) as index:
        f.call("Py_DecRef", operands[index * WORD])
    return result


def follow_tables(f: Function, own: Word, arguments: Word, count: Word, names: Word) -> Word:
    items, call = own + TUPLE_ITEMS, (arguments, count, names)
    table, python = f.variable(items[d.TABLES] + BYTES_DATA), f.variable(items[d.GENERAL])

    def matches(cls: Word) -> Word:
        return f.call("PyErr_ExceptionMatches", cls, returns=I32)

    is_open = f.call("is_quiet", items)
    with f.when(is_open == 0):
        f.return_if(f.call("PyErr_Occurred") != 0)
    with f.loop():
        f.break_if((table[d.SIZE] == 0) | (is_open == 0) | (python != items[d.GENERAL]))
        size = (table[d.SIZE] // d.STEP_BYTES + d.FIRST_WORD) * WORD
        is_small, result = size <= _STACK_BYTES, f.variable(0)
        with f.growing_stack(is_small.choose(size, 0)) as local:
            words = f.variable(local)
            with f.when(~is_small):  # as a network's table is
                words.set(f.call("PyMem_Malloc", size))
                with f.when(words == 0):
                    f.ret(f.call("PyErr_NoMemory"))
            for word, value in zip((d.ZERO, d.ARGUMENTS, d.COUNT, d.NAMES), (0, *call)):
                words[word * WORD] = value
            end = f.call("run_steps", table, words)
            enters = (end != 0) & (table[d.ENTRY] != 0)
            with f.when(enters):
                result.set(_enter_or_sample(f, table, end, call))
            with f.when(~is_small):
                f.call("PyMem_Free", words)
        f.return_if(result != 0, result)
        with f.when((end != 0) & ~enters):
            python.set(table[d.OBJECTS])
        with f.when(enters):
            f.return_if(matches(items[d.ESCAPE]) == I32(0))
            with f.when(matches(items[d.MISMATCH]) == I32(0)):
                f.ret(f.call("redo", table, *call))
            f.call("PyErr_Clear")
        f.return_if(f.call("PyErr_Occurred") != 0)  # a check that runs Python can be interrupted
        table.set(table + table[d.SIZE])
    return f.call("PyObject_Vectorcall", python, *call)
