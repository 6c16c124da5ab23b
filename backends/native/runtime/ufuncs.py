"""Calls the inner loop of a ufunc, which it finds in the ufunc's object."""

from anfjit.backends.native.runtime.builder import I32, Function, Module, Word
from anfjit.ir.abi.layout import WORD
from anfjit.ir.abi.ufuncs import Fields


def define(module: Module) -> None:
    module.zeros("error_offset", WORD)
    for body in (anfjit_ufunc_loop, find_error_offset, anfjit_ufunc_loop_fails):
        module.define(body)


def anfjit_ufunc_loop(
    f: Function, ufunc: Word, position: Word, pointers: Word, count: Word, strides: Word
) -> None:
    counts, data = f.stack(1), f.variable(0)
    counts[0] = count
    with f.when(ufunc[Fields.data.offset] != 0):
        data.set(ufunc[Fields.data.offset][position * WORD])
    f.call(ufunc[Fields.functions.offset][position * WORD], pointers, counts, strides, data)


def find_error_offset(f: Function, thread: Word) -> None:
    """CPython tells of a thread's error only under the GIL. So set one, and see where it goes."""
    state = f.call("PyGILState_Ensure", returns=I32)
    cls, offset = f.address("PyExc_MemoryError")[0], f.variable(0)
    error = f.call("PyObject_CallNoArgs", cls)  # CPython keeps some of these at hand
    f.call("PyErr_SetObject", cls, error)
    with f.loop():
        f.break_if((thread[offset] == cls) | (thread[offset] == error))
        offset.set(offset + WORD)
    f.address("error_offset").publish(0, offset)
    f.call("PyErr_Clear")
    f.call("Py_DecRef", error)
    f.call("PyGILState_Release", state)


def anfjit_ufunc_loop_fails(
    f: Function, ufunc: Word, position: Word, pointers: Word, count: Word, strides: Word
) -> int:
    """Return whether the loop has raised an exception, which is dropped."""
    thread = f.variable(f.call("PyGILState_GetThisThreadState"))
    with f.when(thread == 0):  # a worker's error would vanish with the state that the loop made
        thread.set(f.call("PyThreadState_New", f.call("PyInterpreterState_Main")))
        f.return_if(thread == 0, 1)
    with f.when(f.address("error_offset").atomic_load(0) == 0):
        f.call("find_error_offset", thread)
    f.call("anfjit_ufunc_loop", ufunc, position, pointers, count, strides)
    f.return_if(thread[f.address("error_offset")[0]] == 0, 0)
    state = f.call("PyGILState_Ensure", returns=I32)
    f.call("PyErr_Clear")
    f.call("PyGILState_Release", state)
    return 1
