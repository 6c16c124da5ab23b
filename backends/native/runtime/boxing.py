"""Makes NumPy arrays and scalars from native values. Everything here runs under the GIL."""

from anfjit.backends.native.runtime.builder import I32, Function, Module, Operand, Word, as_words
from anfjit.ir.abi import cpython
from anfjit.ir.abi.layout import (
    BOX_WHOLE,
    BOX_WRITEABLE,
    BUFFER_BYTES,
    BUFFER_DATA,
    REF_DESTROY,
    REF_OBJECT,
    WORD,
)

_KEEP_ORDER = 2

# An array owns a buffer through a `PyDataMem_Handler`, which is followed here by its capsule.
# The context says whether the array is the one that the buffer's `object` field remembers.
_HANDLERS = {"flat_handler": 0, "whole_handler": 1}
_HANDLER_NAME_AND_VERSION = b"anfjit".ljust(127, b"\0") + b"\1"
_HANDLER_CAPSULE = len(_HANDLER_NAME_AND_VERSION) + 5 * WORD


def define(module: Module) -> None:
    allocator = (data_malloc, data_calloc, data_realloc, data_free)
    for body in (data_malloc, data_calloc, data_free, data_realloc):
        module.define(body)
    for name, context in _HANDLERS.items():
        functions = [body.__name__ for body in allocator]
        module.words(name, [*as_words(_HANDLER_NAME_AND_VERSION), context, *functions, 0])
    module.words("capsule_name", as_words(b"mem_handler\0"))
    for function in (new_array, adopt, base_for_view, anfjit_box_array, anfjit_box_scalar):
        module.define(function)


def _new_data(f: Function, size: Word, zeroed: int) -> Word:
    ref = f.call("anfjit_buffer", size, zeroed)
    return (ref == 0).choose(0, ref + BUFFER_DATA)


def data_malloc(f: Function, is_whole: Word, size: Word) -> Word:
    return _new_data(f, size, 0)


def data_calloc(f: Function, is_whole: Word, count: Word, itemsize: Word) -> Word:
    return _new_data(f, count * itemsize, 1)


def data_free(f: Function, is_whole: Word, data: Word, size: Word) -> None:
    f.return_if(data == 0)
    ref = data - BUFFER_DATA
    with f.when(is_whole != 0):
        ref[REF_OBJECT] = 0
    f.call("anfjit_release", ref)


def data_realloc(f: Function, is_whole: Word, old: Word, size: Word) -> Word:
    """Always move, since native code may still be using the old buffer."""
    new = _new_data(f, size, 0)
    with f.when((new != 0) & (old != 0)):
        f.call("memcpy", new, old, size.min(old[BUFFER_BYTES - BUFFER_DATA]))
        f.call("data_free", is_whole, old, 0)
    return new


def new_array(
    f: Function, data: Word, dtype: Word, ndim: Word, shape: Word, strides: Word, flags: Word
) -> Word:
    f.call("Py_IncRef", dtype)
    numpy_flags = (flags & BOX_WRITEABLE != 0).choose(cpython.WRITEABLE, 0).narrow()
    layout = (ndim.narrow(), shape, strides, data, numpy_flags)
    return f.call("PyArray_NewFromDescr", f.address("PyArray_Type"), dtype, *layout, 0)


def adopt(f: Function, array: Word, buffer: Word, handler: Word) -> Word:
    """Make `array`, which may be null after a failure, an owner of `buffer`."""
    f.return_if(array == 0)
    with f.when(handler[_HANDLER_CAPSULE] == 0):
        handler[_HANDLER_CAPSULE] = f.call("PyCapsule_New", handler, f.address("capsule_name"), 0)
    capsule = handler[_HANDLER_CAPSULE]
    with f.when(capsule == 0):
        f.call("Py_DecRef", array)
        f.ret(0)
    f.call("Py_IncRef", capsule)
    f.call("anfjit_retain", buffer)
    array[cpython.ARRAY_HANDLER] = capsule
    flags = array.load(cpython.ARRAY_FLAGS, I32)
    array.store(cpython.ARRAY_FLAGS, flags | I32(cpython.OWNS_DATA))
    return array


def _return_known_object(f: Function, owner: Word) -> None:
    known = owner[REF_OBJECT]
    # A dying array runs its weak references' callbacks before it lets go of its buffer.
    with f.when(known != 0), f.when(known[cpython.OBJECT_COUNT] != 0):
        f.call("Py_IncRef", known)
        f.ret(known)


def base_for_view(f: Function, owner: Word, dtype: Word) -> Word:
    """Return the owner's own array if it has one, and otherwise a flat array of its buffer."""
    _return_known_object(f, owner)
    shape = f.stack(1)
    shape[0] = owner[BUFFER_BYTES] // dtype[cpython.DTYPE_ITEMSIZE].max(1)
    flat = f.call("new_array", owner + BUFFER_DATA, dtype, 1, shape, 0, BOX_WRITEABLE)
    return f.call("adopt", flat, owner, f.address("flat_handler"))


def anfjit_box_array(
    f: Function,
    owner: Word,
    data: Word,
    dtype: Word,
    ndim: Word,
    shape: Word,
    strides: Word,
    flags: Word,
) -> Operand:
    is_whole = flags & BOX_WHOLE != 0
    with f.when(is_whole & (owner != 0)):
        _return_known_object(f, owner)
    array = f.call("new_array", data, dtype, ndim, shape, strides, flags)
    f.return_if(array == 0)
    with f.when(owner == 0):
        # Nothing would keep this memory alive.
        copy = f.call("PyArray_NewCopy", array, I32(_KEEP_ORDER))
        f.call("Py_DecRef", array)
        f.ret(copy)
    is_buffer = owner[REF_DESTROY] == f.address("anfjit_destroy_buffer")
    with f.when(is_whole & is_buffer & (data == owner + BUFFER_DATA)):
        owner[REF_OBJECT] = whole = f.call("adopt", array, owner, f.address("whole_handler"))
        f.ret(whole)
    base = f.call("base_for_view", owner, dtype)
    with f.when(base != 0):
        f.return_if(f.call("PyArray_SetBaseObject", array, base, returns=I32) == I32(0), array)
    f.call("Py_DecRef", array)
    return 0


def anfjit_box_scalar(f: Function, value: Word, dtype: Word) -> Word:
    return f.call("PyArray_Scalar", value, dtype, 0)
