"""Says which line of the user's source each line of LLVM text or assembly comes from.

The text has a comment wherever the place changes, and around each nested piece of code, after
which the place is what it was before it. For a dump, the comments become debug locations, which
LLVM carries through to the assembly. Code that runs is compiled without them.
"""

from __future__ import annotations

import re

MARK = "; place "
LOOP, BLOCK, RARE, END = "; loop {", "; {", "; rarely {", "; }"
Located = list[tuple[str, int | None]]  # each line, and the number of its place

_FIRST_ID = 10_000_000
_LOCATION = re.compile(r"\s*\.loc\s+\d+\s+(\d+)")
_ONLY_FOR_DEBUGGERS = re.compile(r"\s*(\.file|\.cfi_|\.L(tmp|func_begin)\d+:)")


def in_llvm(text: str) -> Located:
    found: Located = []
    place, around = None, []
    for line in text.splitlines():
        if (code := line.lstrip()).startswith(MARK):
            place = int(line.rpartition(" ")[2])
        elif code in (LOOP, BLOCK, RARE):
            around.append(place)
        elif code == END:
            place = around.pop()
        elif line.startswith("}"):
            place = None
        found.append((line, place))
    return found


def with_locations(text: str) -> str:
    """A place's number is its line, less one: line 0 stands for no place."""
    unit, file, kind = (f"!{_FIRST_ID + i}" for i in range(3))
    lines, scope = [], None
    metadata = [
        f"{unit} = distinct !DICompileUnit(language: DW_LANG_C, file: {file}, "
        "emissionKind: DebugDirectivesOnly)",
        f'{file} = !DIFile(filename: "places", directory: "")',
        f"{kind} = !DISubroutineType(types: !{{}})",
        f'!{_FIRST_ID + 3} = !{{i32 2, !"Debug Info Version", i32 3}}',
    ]
    for line, place in in_llvm(text):
        if re.match(r"define .*@(entry|f\d+\.\w*)\(.*\{$", line):
            scope = f"!{_FIRST_ID + len(metadata)}"
            metadata.append(
                f'{scope} = distinct !DISubprogram(name: "f", file: {file}, type: {kind}, '
                f"spFlags: DISPFlagDefinition, unit: {unit})"
            )
            line = f"{line[:-1]}!dbg {scope} {{"
        elif line.startswith("}"):
            scope = None
        elif scope and line.startswith("  ") and not line.lstrip().startswith(";"):
            line += f", !dbg !DILocation(line: {0 if place is None else place + 1}, scope: {scope})"
        lines.append(line)
    named = [f"!llvm.dbg.cu = !{{{unit}}}", f"!llvm.module.flags = !{{!{_FIRST_ID + 3}}}"]
    return "\n".join([*lines, *metadata, *named, ""])


def in_assembly(text: str) -> Located:
    found: Located = []
    place, is_wanted = None, True
    for line in text.splitlines():
        if location := _LOCATION.match(line):
            place = int(location[1]) - 1 if int(location[1]) else None
            continue
        if line.lstrip().startswith((".section", ".text", ".size")):
            place, is_wanted = None, "debug_" not in line
        if is_wanted and not _ONLY_FOR_DEBUGGERS.match(line):
            found.append((line, place))
    return found
