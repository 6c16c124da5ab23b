"""Reads and writes protocol buffers by a table of field numbers, so that no framework is needed."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from anfjit.ir.errors import FormatError

_SCALARS = {
    *("double", "float", "int64", "uint64", "int32", "uint32", "sint32", "sint64"),
    *("bool", "bytes", "string"),
}


class Schema:
    """`messages` maps a name to its fields, as `{"Node": {"inputs": (1, "string*")}}`.

    A type is a scalar's or a message's name, and `*` makes it repeated. An enum is an `int32`.
    Fields that are left out are skipped. `extra` names the extra that installs `protobuf`.
    """

    def __init__(self, extra: str, messages: Mapping[str, Mapping[str, tuple[int, str]]]) -> None:
        self._extra, self._messages = extra, messages
        self._pool: Any = None

    def _class(self, message: str) -> Any:
        try:
            from google.protobuf import message_factory
        except ImportError:
            command = f'pip install ".[{self._extra}]"'
            raise ImportError(f"this format needs protobuf: {command}") from None
        self._pool = self._pool or self._describe()
        return message_factory.GetMessageClass(self._pool.FindMessageTypeByName(message))

    def decode(self, message: str, data: bytes) -> Any:
        found = self._class(message)()
        from google.protobuf.message import DecodeError

        try:
            found.ParseFromString(data)
        except (DecodeError, UnicodeDecodeError):
            raise FormatError(_diagnosis(data)) from None
        return found

    def encode(self, message: str, fields: Mapping[str, Any]) -> bytes:
        """A message within it is a dict too."""
        whole = self._class(message)(**fields)
        from google.protobuf.message import EncodeError

        try:
            return whole.SerializeToString()  # type: ignore[no-any-return]
        except EncodeError:
            raise FormatError("the model is over 2 GB, which one such file cannot hold") from None

    def _describe(self) -> Any:
        from google.protobuf import descriptor_pb2, descriptor_pool

        file = descriptor_pb2.FileDescriptorProto(name="schema.proto", syntax="proto2")
        for name, fields in self._messages.items():
            message = file.message_type.add(name=name)
            for own, (number, declared) in fields.items():
                field, kind = message.field.add(name=own, number=number), declared.rstrip("*")
                field.label = field.LABEL_OPTIONAL if kind == declared else field.LABEL_REPEATED
                if kind in _SCALARS:
                    field.type = getattr(field, f"TYPE_{kind.upper()}")
                else:
                    field.type, field.type_name = field.TYPE_MESSAGE, f".{kind}"
        pool = descriptor_pool.DescriptorPool()
        pool.Add(file)
        return pool


def _diagnosis(data: bytes) -> str:
    if data.startswith(b"version https://git-lfs"):
        return "the file is a Git LFS pointer; fetch the model with `git lfs pull`"
    if data.lstrip()[:1] == b"<":
        return "the file is a web page, not a model; download it again"
    return "the file is damaged, cut short, or of another format"
