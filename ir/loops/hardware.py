"""What the scheduler knows of the hardware."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Hardware:
    """The caches have typical sizes, so that the code does not depend on the machine's."""

    vector_bytes: int = 32
    core_cache: int = 512 << 10  # bytes in the largest that a core has to itself
    shared_cache: int = 4 << 20  # one core's share of the last level
