"""Reads the symbols of an object file, so that its bytes alone are enough to load it."""

import struct
from collections.abc import Iterator

_SHT_SYMTAB, _STT_FUNC, _LC_SYMTAB, _UNDEFINED_EXTERNAL = 2, 2, 2, 1


def undefined(object_code: bytes) -> list[str]:
    """The names, as C spells them, in a 64-bit ELF or Mach-O file."""
    in_elf = (start for start, _, section, *_ in _in_elf(object_code) if not section)
    starts = in_elf if object_code.startswith(b"\x7fELF") else _in_mach_o(object_code)
    names = (_name(object_code, start) for start in starts)
    return [name for name in names if name not in ("", "_GLOBAL_OFFSET_TABLE_")]


def functions(object_code: bytes) -> dict[str, tuple[int, int, int]]:
    """The section, offset and size of each that an ELF file defines."""
    return {
        _name(object_code, start): (section, offset, size)
        for start, traits, section, offset, size in _in_elf(object_code)
        if section and traits & 15 == _STT_FUNC
    }


def _name(code: bytes, start: int) -> str:
    return code[start : code.index(0, start)].decode()


def _in_elf(code: bytes) -> Iterator[tuple[int, ...]]:
    """Where each symbol's name starts, its traits, its section, its offset and its size."""
    first, count = struct.unpack_from("<40xQ12xH", code)
    sections = list(struct.iter_unpack("<4xI16xQQI20x", code[first : first + 64 * count]))
    for kind, start, size, strings in sections:
        if kind == _SHT_SYMTAB:
            for name, *rest in struct.iter_unpack("<IBxHQQ", code[start : start + size]):
                yield sections[strings][1] + name, *rest


def _in_mach_o(code: bytes) -> Iterator[int]:
    (commands,), place = struct.unpack_from("<16xI", code), 32
    for _ in range(commands):
        kind, size = struct.unpack_from("<II", code, place)
        if kind == _LC_SYMTAB:
            start, count, strings = struct.unpack_from("<8xIII", code, place)
            for name, traits in struct.iter_unpack("<IB11x", code[start : start + 16 * count]):
                if traits == _UNDEFINED_EXTERNAL:
                    yield strings + name + 1  # past an underscore
        place += size
