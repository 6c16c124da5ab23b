"""Classes by which the lower layers recognise objects of the front end."""

from __future__ import annotations

from typing import Any


class Wrapper:
    """A callable that means the same as its `__wrapped__`, so compiled code calls that instead."""

    __wrapped__: Any
