"""The keys and types that a pipeline file may have."""

from typing import Any, TypeVar

from pydantic import BaseModel, ConfigDict, RootModel, ValidationError

from anfjit.pipeline.config.document import Address, Document
from anfjit.pipeline.config.steps import unknown


class Section(BaseModel):
    """A mapping with no keys but its fields. By itself: the options of an action that has none."""

    model_config = ConfigDict(extra="forbid", strict=True, defer_build=True)


class PipelineFile(Section):
    version: int = 1
    name: str | None = None
    plugins: list[str] | None = None
    actions: list[Any] | None = None
    extends: str | None = None
    insert: list[Any] | None = None
    drop: list[str] | None = None
    change: dict[str, Any] | None = None


class Insertion(Section):
    action: Any
    before: str | None = None
    after: str | None = None


class OptimizeOptions(Section):
    passes: list[str] | None = None


class EmitOptions(Section):
    backend: str = "native"
    provider: str | None = None
    device: str | int | None = None
    passes: list[str] | None = None


class UserOptions(RootModel[dict[str, Any]]):
    """Keyword arguments for a user's action."""


# By the section of a file, or by the action whose options they are.
MODELS: dict[str, type[BaseModel]] = {
    "file": PipelineFile,
    "insertion": Insertion,
    "user": UserOptions,
    "optimize": OptimizeOptions,
    "task_emit": EmitOptions,
}

_Model = TypeVar("_Model", bound=BaseModel)


def checked(model: type[_Model], value: Any, document: Document, address: Address) -> _Model:
    """`value`, found at `address`, as an instance of `model`."""
    try:
        return model.model_validate(value)
    except ValidationError as error:
        # A misspelt key also leaves the right one missing, and the misspelling says more.
        problem = min(error.errors(), key=lambda problem: problem["type"] == "missing")
    address += problem["loc"]
    key = next((part for part in reversed(address) if isinstance(part, str)), None)
    match problem["type"]:
        case "extra_forbidden" | "invalid_key":
            message = unknown("key", address[-1], model.model_fields)
        case "missing":
            message = f"the key `{key}` is missing"
        case "model_type":
            keys = ", ".join(model.model_fields) or "none"
            message = f"expected a mapping here (valid keys: {keys})"
        case _:
            found = repr(problem["input"])[:60]
            message = f"in `{key}`: {problem['msg'].lower()}, not {found}"
    raise document.error(address, message)
