"""Growable vectors whose items may hold refs."""

from llvmlite import ir

from anfjit.backends.native.runtime import proxies, registry
from anfjit.backends.native.runtime.builder import Function, Module, Word
from anfjit.backends.native.runtime.refs import begin_life, drop_object, end_life
from anfjit.ir.abi.layout import (
    LIST_CAPACITY,
    LIST_EXTRA,
    LIST_ITEMS,
    LIST_LENGTH,
    LIST_SPARE,
    MASK_BITS,
    MAX_BYTES,
    OK,
    OUT_OF_MEMORY,
    PROXY_CHANGES,
    PROXY_HIGH,
    PROXY_KEPT,
    PROXY_LOW,
    PROXY_REMOVED,
    PROXY_STATES,
    PROXY_TAKEN,
    PROXY_UNSEEN,
    WORD,
)

_ITEM_WORDS, _REF_MASK, _COUNTED, _SIZE = 136, 144, 152, 160
_MIN_CAPACITY = 4
_BYTE = ir.IntType(8)
_ZEROED = (
    *(LIST_LENGTH, LIST_CAPACITY, LIST_ITEMS, LIST_EXTRA, LIST_SPARE),
    *(PROXY_KEPT, PROXY_TAKEN, PROXY_STATES, PROXY_UNSEEN, PROXY_REMOVED, PROXY_CHANGES),
    *(PROXY_LOW, PROXY_HIGH),
)


def define(module: Module) -> None:
    own = release_words, empty_item, empty_list, destroy_list, anfjit_list_reserve, anfjit_list
    for body in (*own, *registry.FUNCTIONS, *proxies.FUNCTIONS):
        module.define(body)


def empty_item(f: Function, ref: Word, index: Word) -> None:
    words = ref[_ITEM_WORDS]
    first = ref[LIST_ITEMS] + index * words * WORD
    with f.when(words <= MASK_BITS):
        f.call("release_words", first, ref[_REF_MASK])
    with f.when(words > MASK_BITS), f.range(0, (words + (MASK_BITS - 1)) // MASK_BITS) as run:
        f.call("release_words", first + run * MASK_BITS * WORD, (ref[_REF_MASK] + run * WORD)[0])


def release_words(f: Function, first: Word, references: Word) -> None:
    word, mask = f.variable(first), f.variable(references)
    with f.loop():
        with f.when(mask & 1 != 0):
            f.call("anfjit_release", word[0])
        word.set(word + WORD)
        mask.set(mask >> 1)
        f.break_if(mask == 0)


def empty_list(f: Function, ref: Word) -> None:
    """The items of a proxy that were never fetched hold nothing, not even zeros."""
    kept = ref[PROXY_KEPT]
    with f.when(ref[_REF_MASK] != 0):
        with (
            f.when(kept != 0),
            f.range(ref[PROXY_LOW], ref[PROXY_HIGH].min(kept)) as index,
            f.when(ref[PROXY_STATES].load(index, _BYTE) != _BYTE(0)),
        ):
            f.call("empty_item", ref, index)
        with f.range(kept, ref[LIST_LENGTH]) as index:
            f.call("empty_item", ref, index)
    ref[LIST_LENGTH] = ref[PROXY_KEPT] = 0


def destroy_list(f: Function, ref: Word) -> None:
    f.call("empty_list", ref)
    f.call("anfjit_release", ref[LIST_EXTRA])
    with f.when(ref[PROXY_STATES] | ref[PROXY_REMOVED] != 0):
        f.call("free", ref[PROXY_STATES])
        f.call("anfjit_release", ref[PROXY_REMOVED])
    drop_object(f, ref)
    end_life(f, ref, _COUNTED)
    f.call("free", ref[LIST_ITEMS])
    f.call("free", ref)


def anfjit_list_reserve(f: Function, ref: Word, needed: Word) -> int:
    f.return_if(needed <= ref[LIST_CAPACITY], OK)
    item_bytes = ref[_ITEM_WORDS] * WORD
    f.return_if(needed > f.word(MAX_BYTES) // item_bytes.max(1), OUT_OF_MEMORY)
    capacity = needed.max(ref[LIST_CAPACITY] * 2).max(_MIN_CAPACITY)
    # Asked for no bytes, `realloc` may free the block and return null.
    items = f.call("realloc", ref[LIST_ITEMS], (capacity * item_bytes).max(1))
    f.return_if(items == 0, OUT_OF_MEMORY)
    ref[LIST_ITEMS] = items
    ref[LIST_CAPACITY] = capacity
    return OK


def anfjit_list(f: Function, item_words: Word, ref_mask: Word, capacity: Word) -> Word:
    ref = f.call("malloc", _SIZE)
    f.return_if(ref == 0)
    for field in _ZEROED:
        ref[field] = 0
    ref[_ITEM_WORDS] = item_words
    ref[_REF_MASK] = ref_mask
    with f.when(f.call("anfjit_list_reserve", ref, capacity) != OK):
        f.call("free", ref)
        f.ret(0)
    begin_life(f, ref, "destroy_list", _COUNTED)
    return ref
