"""Tells Linux's `perf` the names of compiled functions, in the file where it looks for them."""

import contextlib
import os
import re
import sys
from collections.abc import Mapping

from anfjit.backends.native import symbols


def is_wanted() -> bool:
    """Under `perf record`, which sets the first variable, or if Python is told to help `perf`."""
    is_asked = os.environ.get("PYTHONPERFSUPPORT", "0") not in ("", "0") or "perf" in sys._xoptions
    return sys.platform == "linux" and ("PERF_BUILDID_DIR" in os.environ or is_asked)


def announce(object_code: bytes, addresses: Mapping[str, int], owner: str) -> None:
    """`addresses` are those of the exports. The others lie at known distances from them."""
    defined = symbols.functions(object_code)
    starts = {defined[x][0]: addresses[x] - defined[x][1] for x in addresses if x in defined}
    lines = []
    for name, (section, offset, size) in defined.items():
        own = "" if name == "entry" else re.sub(r"^f\d+\.", "", name)
        label = ":".join(filter(None, ["anfjit", " ".join(owner.split()), own]))
        if section in starts:
            lines.append(f"{starts[section] + offset:x} {size:x} {label}\n")
    flags = os.O_WRONLY | os.O_CREAT | os.O_APPEND | os.O_NOFOLLOW
    path = f"/tmp/perf-{os.getpid()}.map"
    # The program matters more than its profile.
    with contextlib.suppress(OSError), open(os.open(path, flags, 0o600), "wb") as file:
        file.write("".join(lines).encode(errors="backslashreplace"))
