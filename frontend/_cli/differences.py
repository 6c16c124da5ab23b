"""Finds the stages of a dump by name, and compares two texts."""

from __future__ import annotations

import difflib
import re
from pathlib import Path

from rich.text import Text

from anfjit._cli.inputs import UsageError, read_text
from anfjit.pipeline.config.steps import unknown
from anfjit.pipeline.inspect.dump import PASSES

_REMARK = re.compile(r"""('(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*")|\s+# .*""")
_NUMBER = re.compile(r"(%|\b(?:x|v|end|b))\d+\b")


def stage_files(folder: Path, first: str, second: str | None) -> tuple[Path, Path]:
    """With one name: what that action or pass was given, and what it made."""
    actions = sorted(folder.glob("*.ir")) or sorted(folder.glob("*/*.ir"))
    if len({file.parent for file in actions}) != 1:
        raise UsageError(f"{folder} must be the folder of one dump")
    stages: list[Path] = []  # in the order in which they ended
    for action in actions:
        stages += [*sorted((action.parent / PASSES).glob(f"{action.stem}.*")), action]
    by_name = {name: file for file in stages for name in _names(file)}
    by_name |= {name: file for file in actions for name in _names(file)}
    for name in filter(None, (first, second)):
        if name not in by_name:
            raise UsageError(
                unknown(
                    "stage",
                    name,
                    (_names(file)[0] for file in stages),
                    {name: f"`{name}`" for name in by_name},
                )
            )
    if second is not None:
        return by_name[first], by_name[second]
    last = by_name[first]
    earlier = [x for x in stages[: stages.index(last)] if x.suffix == last.suffix]
    if not (earlier := [x for x in earlier if last not in actions or x in actions]):
        raise UsageError(f"`{first}` is the first stage of its kind")
    return earlier[-1], last


def _names(file: Path) -> list[str]:
    """Such as `optimize.cse`, `cse` and `05_optimize.03_cse`."""
    parts = [part.partition("_") for part in file.stem.split(".")]
    names = [name for _, _, name in parts]
    return [".".join(names), names[-1], file.stem, *[parts[0][0]] * (len(parts) == 1)]


def difference(before: str, after: str, keeps_numbers: bool) -> list[Text]:
    """Only within one dump does a node keep its number. Gives no lines if nothing differs."""
    texts = [read_text(name).splitlines() for name in (before, after)]
    old, new = ([_REMARK.sub(r"\1", line) for line in lines] for lines in texts)
    if not keeps_numbers:
        old, new = ([_NUMBER.sub(r"\1", line) for line in lines] for lines in (old, new))
    lines = []
    for group in difflib.SequenceMatcher(None, old, new, autojunk=False).get_grouped_opcodes():
        lines.append(Text(f"@@ -{group[0][1] + 1} +{group[0][3] + 1} @@", "cyan"))
        for change, i, i_end, j, j_end in group:
            if change != "equal":
                lines += [Text(f"-{line}", "red") for line in texts[0][i:i_end]]
            mark, style = (" ", "") if change == "equal" else ("+", "green")
            lines += [Text(mark + line, style) for line in texts[1][j:j_end]]
    return lines and [Text(f"--- {before}", "bold"), Text(f"+++ {after}", "bold"), *lines]
