"""The ledger, which finds the proxy of a Python object, and the states of a list's items."""

from anfjit.backends.native.runtime import settings
from anfjit.backends.native.runtime.builder import Function, Word
from anfjit.ir.abi.layout import (
    LIST_ITEMS,
    LIST_LENGTH,
    OK,
    OUT_OF_MEMORY,
    PROXY_KEPT,
    PROXY_LOW,
    PROXY_STATES,
    PROXY_TAKEN,
    REF_OBJECT,
    STORED,
    WORD,
)

# A ledger is a list of refs, with an open-addressed table of them in place of states.
_TABLE, _TABLE_SIZE = PROXY_STATES, PROXY_TAKEN
_FEW = 8  # so many are searched one by one
_SPREAD = 0x1E3779B97F4A7C15


def ledger_slot(f: Function, ledger: Word, origin: Word) -> Word:
    """The cell that holds the object's proxy, or the empty one where that belongs."""
    slot = f.variable((origin * _SPREAD) >> 24)
    with f.loop():
        cell = ledger[_TABLE] + (slot & (ledger[_TABLE_SIZE] - 1)) * WORD
        f.return_if(cell[0] == 0, cell)
        f.return_if(cell[0][REF_OBJECT] == origin, cell)
        slot.set(slot + 1)
    return f.word(0)


def anfjit_find_proxy(f: Function, ledger: Word, origin: Word) -> Word:
    """A new reference, or null."""
    found = f.variable(0)
    with f.when(ledger[_TABLE] != 0):
        found.set(f.call("ledger_slot", ledger, origin)[0])
    with f.when(ledger[_TABLE] == 0), f.range(0, ledger[LIST_LENGTH]) as index:
        proxy = ledger[LIST_ITEMS][index * WORD]
        found.set((proxy[REF_OBJECT] == origin).choose(proxy, found))
    f.call("anfjit_retain", found)
    return found


def anfjit_add_proxy(f: Function, ledger: Word, proxy: Word) -> int:
    count = ledger[LIST_LENGTH]
    f.return_if(f.call("anfjit_list_reserve", ledger, count + 1) != OK, OUT_OF_MEMORY)
    f.call("anfjit_retain", proxy)
    ledger[LIST_ITEMS][count * WORD], ledger[LIST_LENGTH] = proxy, count + 1
    f.return_if(count < _FEW, OK)
    first = f.variable(count)
    with f.when(count * 2 >= ledger[_TABLE_SIZE]):
        size = (ledger[_TABLE_SIZE] * 4).max(8 * _FEW)
        table = f.call("calloc", size, WORD)
        f.return_if(table == 0, OUT_OF_MEMORY)
        f.call("free", ledger[_TABLE])
        ledger[_TABLE], ledger[_TABLE_SIZE] = table, size
        first.set(0)
    with f.range(first, count + 1) as index:
        member = ledger[LIST_ITEMS][index * WORD]
        f.call("ledger_slot", ledger, member[REF_OBJECT])[0] = member
    return OK


def anfjit_next_stored(f: Function, proxy: Word, start: Word, stop: Word) -> Word:
    """The position of a list's next item that was stored, or `stop`."""
    found = f.call("memchr", proxy[PROXY_STATES] + start, STORED, stop - start)
    return (found == 0).choose(stop, found - proxy[PROXY_STATES])


def anfjit_proxy_list(f: Function, proxy: Word, length: Word) -> int:
    """Give an empty list a place for each item of its object, all still to be fetched."""
    f.return_if(length == 0, OK)
    f.return_if(f.call("anfjit_list_reserve", proxy, length + (length >> 3)) != OK, OUT_OF_MEMORY)
    proxy[PROXY_STATES] = states = f.call("calloc", length, 1)
    f.return_if(states == 0, OUT_OF_MEMORY)
    for field in (LIST_LENGTH, PROXY_KEPT, PROXY_TAKEN, PROXY_LOW):
        proxy[field] = length
    return OK


def anfjit_add_crossing(f: Function, nanoseconds: Word) -> None:
    f.address(settings.SYMBOL)[settings.CROSSING] += nanoseconds


FUNCTIONS = (
    ledger_slot,
    anfjit_find_proxy,
    anfjit_add_proxy,
    anfjit_next_stored,
    anfjit_proxy_list,
    anfjit_add_crossing,
)
