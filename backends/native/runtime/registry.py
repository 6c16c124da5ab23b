"""A list of all the containers of one call that may hold their own kind.

Each is freed from here, so a long chain needs no deep recursion. A cycle ends with the call.
"""

from anfjit.backends.native.runtime.builder import Function, Word
from anfjit.ir.abi.layout import (
    LIST_CAPACITY,
    LIST_ITEMS,
    LIST_LENGTH,
    OK,
    OUT_OF_MEMORY,
    REF_COUNT,
    REF_DESTROY,
    WORD,
)


def destroy_registry(f: Function, registry: Word) -> None:
    with f.range(0, registry[LIST_LENGTH]) as index:
        f.call("empty_list", registry[LIST_ITEMS][index * WORD])
    f.call("destroy_list", registry)


def anfjit_registry(f: Function) -> Word:
    registry = f.call("anfjit_list", 1, 1, 64)
    f.return_if(registry == 0)
    registry[REF_DESTROY] = f.address("destroy_registry")
    return registry


def sweep_registry(f: Function, registry: Word) -> None:
    """Holders are mostly made before all that they hold, or after it: so go both ways."""
    members, length, kept = registry[LIST_ITEMS], registry[LIST_LENGTH], f.variable(0)
    with f.range(0, length * 2) as step:
        place = (step < length).choose(step, length * 2 - 1 - step) * WORD
        member = members[place]
        with f.when(member != 0), f.when(member[REF_COUNT] == 1):
            members[place] = 0
            f.call("anfjit_release", member)
    with f.range(0, length) as index, f.when(members[index * WORD] != 0):
        members[kept * WORD] = members[index * WORD]
        kept.set(kept + 1)
    registry[LIST_LENGTH] = kept


def anfjit_enrol(f: Function, registry: Word, member: Word) -> int:
    with f.when(registry[LIST_LENGTH] == registry[LIST_CAPACITY]):
        f.call("sweep_registry", registry)
        status = f.call("anfjit_list_reserve", registry, registry[LIST_LENGTH] * 2)
        f.return_if(status != OK, OUT_OF_MEMORY)
    f.call("anfjit_retain", member)
    registry[LIST_ITEMS][registry[LIST_LENGTH] * WORD] = member
    registry[LIST_LENGTH] += 1
    return OK


FUNCTIONS = (destroy_registry, anfjit_registry, sweep_registry, anfjit_enrol)
