"""The keys and types that a pipeline file may have."""

from typing import Any, TypeVar

from pydantic import BaseModel, ConfigDict, Field, RootModel, ValidationError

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
    action: Any = None
    pass_: Any = Field(None, alias="pass")
    before: str | None = None
    after: str | None = None


class DataParallelOptions(Section):
    bucket_bytes: int | None = Field(None, ge=0)


class OptimizeOptions(Section):
    passes: list[Any] | None = None


class EmitOptions(Section):
    backend: str = "native"
    provider: str | None = None
    device: str | int | None = None
    passes: list[Any] | None = None


class UserOptions(RootModel[dict[str, Any]]):
    """Keyword arguments for a user's action."""


# By the section of a file, or by the action whose options they are.
MODELS: dict[str, type[BaseModel]] = {
    "file": PipelineFile,
    "insertion": Insertion,
    "user": UserOptions,
    "data_parallel": DataParallelOptions,
    "optimize": OptimizeOptions,
    "task_emit": EmitOptions,
}

_ELSEWHERE = {
    **{
        key: f"the argument `{key}=` of `jit`, which is no part of a pipeline"
        for key in ("strict", "static", "dump", "fastmath", "cache", "dynamic")
    },
    **{key: f"the option `{key}` of `task_emit`" for key in ("backend", "provider", "device")},
    "passes": "the option `passes` of `optimize` or `task_emit`",
}

_Model = TypeVar("_Model", bound=BaseModel)


def checked(model: type[_Model], value: Any, document: Document, address: Address) -> _Model:
    """`value`, found at `address`, as an instance of `model`."""
    try:
        return model.model_validate(value)
    except ValidationError as error:
        problem = error.errors()[0]
    address += problem["loc"]
    key = next((part for part in reversed(address) if isinstance(part, str)), None)
    keys = [field.alias or name for name, field in model.model_fields.items()]
    match problem["type"]:
        case "extra_forbidden" | "invalid_key":
            message = unknown("key", address[-1], keys, _ELSEWHERE)
        case "model_type":
            message = f"expected a mapping here (valid keys: {', '.join(keys) or 'none'})"
        case _:
            found = repr(problem["input"])[:60]
            message = f"in `{key}`: {problem['msg'].lower()}, not {found}"
    raise document.error(address, message)
