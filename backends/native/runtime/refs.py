"""Reference counting, and refs that hold a Python object."""

from anfjit.backends.native.runtime import settings
from anfjit.backends.native.runtime.builder import I32, Function, Module, Word
from anfjit.ir.abi.layout import REF_COUNT, REF_DESTROY, REF_OBJECT

_HOLD_COUNTED = 24
_HOLD_SIZE = 32


def define(module: Module) -> None:
    for body in (anfjit_retain, anfjit_release, destroy_hold, anfjit_hold):
        module.define(body)


def begin_life(f: Function, ref: Word, destroy: str, counted_at: int) -> None:
    """Fill in a new ref's header, noting at `counted_at` whether the leak counter saw it."""
    ref[REF_COUNT] = 1
    ref[REF_DESTROY] = f.address(destroy)
    ref[REF_OBJECT] = 0
    shared = f.address(settings.SYMBOL)
    ref[counted_at] = counting = shared[settings.COUNTING]
    with f.when(counting != 0):
        shared.atomic("add", settings.LIVE, 1)


def end_life(f: Function, ref: Word, counted_at: int) -> None:
    with f.when(ref[counted_at] != 0):
        f.address(settings.SYMBOL).atomic("sub", settings.LIVE, 1)


def drop_object(f: Function, ref: Word) -> None:
    """Give up a ref's strong Python reference, on a thread that may not hold the GIL."""
    held = ref[REF_OBJECT]
    with f.when(held != 0):
        state = f.call("PyGILState_Ensure", returns=I32)
        f.call("Py_DecRef", held)
        f.call("PyGILState_Release", state)


def anfjit_retain(f: Function, ref: Word) -> None:
    with f.when(ref != 0):
        ref.atomic("add", REF_COUNT, 1)


def anfjit_release(f: Function, ref: Word) -> None:
    f.return_if(ref == 0)
    # A sole owner races with nobody, so it can skip the locked instruction.
    with f.when(ref.atomic_load(REF_COUNT) != 1):
        f.return_if(ref.atomic("sub", REF_COUNT, 1) != 1)
    f.call(ref[REF_DESTROY], ref)


def destroy_hold(f: Function, ref: Word) -> None:
    drop_object(f, ref)
    end_life(f, ref, _HOLD_COUNTED)
    f.call("free", ref)


def anfjit_hold(f: Function, held: Word) -> Word:
    ref = f.call("malloc", _HOLD_SIZE)
    with f.when(ref == 0):
        f.call("Py_DecRef", held)
        f.ret(0)
    begin_life(f, ref, "destroy_hold", _HOLD_COUNTED)
    ref[REF_OBJECT] = held
    return ref
