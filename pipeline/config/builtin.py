"""Finds the pipelines that ship in `anfjit.configs`."""

import functools
from pathlib import Path

import anfjit.configs


@functools.cache
def builtin_paths() -> dict[str, Path]:
    folder = Path(anfjit.configs.__file__).parent
    return {path.stem: path for path in sorted(folder.glob("*.yaml"))}


def looks_like_path(name: str) -> bool:
    """Tells a file that is missing from a built-in name that is misspelt."""
    return any(character in name for character in "./\\")
