"""Reads what an object file needs from outside, so that its bytes alone are enough to load it."""

import struct
from collections.abc import Iterator

_SHT_SYMTAB, _LC_SYMTAB, _UNDEFINED_EXTERNAL = 2, 2, 1


def undefined(object_code: bytes) -> list[str]:
    """The names, as C spells them, in a 64-bit ELF or Mach-O file."""
    starts = _in_elf(object_code) if object_code.startswith(b"\x7fELF") else _in_mach_o(object_code)
    names = (object_code[start : object_code.index(0, start)].decode() for start in starts)
    return [name for name in names if name not in ("", "_GLOBAL_OFFSET_TABLE_")]


def _in_elf(code: bytes) -> Iterator[int]:
    first, count = struct.unpack_from("<40xQ12xH", code)
    sections = list(struct.iter_unpack("<4xI16xQQI20x", code[first : first + 64 * count]))
    for kind, start, size, strings in sections:
        if kind == _SHT_SYMTAB:
            for name, section in struct.iter_unpack("<I2xH16x", code[start : start + size]):
                if not section:
                    yield sections[strings][1] + name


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
