"""The measurements of a run, their JSON form, and the ratios between them."""

import dataclasses
import json
from pathlib import Path
from typing import Any

from processes import Measurement

VARIANTS = ("usual", "general", "large", "memory")
Found = dict[str, Measurement]  # by contender
Row = dict[str, Found]  # by variant
Results = dict[str, dict[str, Row]]  # by set, then by workload


def save(path: Path, environment: dict[str, Any], results: Results) -> None:
    content = {"environment": environment, "results": results}
    draft = path.with_name(f"{path.name}.part")  # an interruption must not cost the earlier rows
    draft.write_text(json.dumps(content, indent=1, default=dataclasses.asdict) + "\n", "utf-8")
    draft.replace(path)


def load(path: Path) -> tuple[dict[str, Any], Results]:
    def revive(fields: dict[str, Any]) -> Any:
        return Measurement(**fields) if "status" in fields else fields

    try:
        content = json.loads(path.read_text("utf-8"), object_hook=revive)
        return content["environment"], content["results"]
    except (OSError, ValueError, TypeError, KeyError) as error:
        raise SystemExit(f"{path} does not hold the results of run.py: {error}") from None


def figure(found: Found, name: str | None, field: str = "warm") -> float | None:
    measurement = found.get(name or "")
    return getattr(measurement, field) if measurement and measurement.status == "ok" else None


def ratio(above: float | None, below: float | None) -> float | None:
    return above / below if above and below else None


def fastest_peer(found: Found) -> str | None:
    peers = [name for name in found if name != "anfjit" and figure(found, name)]
    return min(peers, key=lambda name: found[name].warm, default=None)


def lead(found: Found, against: str | None = None, field: str = "warm") -> float | None:
    """How many times faster anfjit is than a peer: the fastest, unless one is named."""
    peer = against or fastest_peer(found)
    return ratio(figure(found, peer, field), figure(found, "anfjit", field))


def generalised_cost(row: Row) -> float | None:
    return ratio(figure(row["general"], "anfjit"), figure(row["usual"], "anfjit"))
