"""The pieces of a schema. Each turns one kind of value into JSON and tensors, and back."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from partwise._errors import PartwiseError

Tensors = dict[str, NDArray[Any]]


class Codec(Protocol):
    """`path` says where in the file the value is, for messages and for a tensor's name."""

    def encode(self, value: Any, path: str, tensors: Tensors) -> Any: ...

    def decode(self, stored: Any, path: str, tensors: Tensors) -> Any:
        """It takes the tensors that it reads out of `tensors`."""


def decoded(codec: Codec, stored: Any, tensors: Tensors) -> Any:
    """A whole model, which must use up `tensors`."""
    model = codec.decode(stored, "model", tensors)
    if tensors:
        raise PartwiseError(f"it is damaged: nothing refers to its tensor {min(tensors)!r}")
    return model


def all_of(codec: Codec, *keys: str) -> dict[str, Codec]:
    return dict.fromkeys(keys, codec)


def expect(condition: bool, path: str, what: str) -> None:
    if not condition:
        raise PartwiseError(f"it is damaged: {path} is not {what}")


@dataclass(frozen=True)
class Scalar:
    kind: type
    what: str

    def encode(self, value: Any, path: str, tensors: Tensors) -> Any:
        return self.kind(value)

    def decode(self, stored: Any, path: str, tensors: Tensors) -> Any:
        expect(
            type(stored) is self.kind or (type(stored), self.kind) == (int, float), path, self.what
        )
        return self.kind(stored)


class Tensor:
    """Stored as its name. The model's own checks see to its type and shape."""

    def encode(self, value: Any, path: str, tensors: Tensors) -> Any:
        tensors[path] = np.ascontiguousarray(value)
        return path

    def decode(self, stored: Any, path: str, tensors: Tensors) -> Any:
        expect(isinstance(stored, str) and stored in tensors, path, "the name of a tensor")
        return tensors.pop(stored)


@dataclass(frozen=True)
class Nullable:
    item: Codec

    def encode(self, value: Any, path: str, tensors: Tensors) -> Any:
        return None if value is None else self.item.encode(value, path, tensors)

    def decode(self, stored: Any, path: str, tensors: Tensors) -> Any:
        return None if stored is None else self.item.decode(stored, path, tensors)


@dataclass(frozen=True)
class ListOf:
    """A tuple in the model."""

    item: Codec

    def encode(self, value: Any, path: str, tensors: Tensors) -> Any:
        return [self.item.encode(each, f"{path}.{n}", tensors) for n, each in enumerate(value)]

    def decode(self, stored: Any, path: str, tensors: Tensors) -> Any:
        expect(isinstance(stored, list), path, "a list")
        return tuple(self.item.decode(e, f"{path}.{n}", tensors) for n, e in enumerate(stored))


@dataclass(frozen=True)
class Record:
    """An object with exactly the keys of `fields`.

    Each key fills the argument of that name in `kind`, or the one that `attributes` gives for it.
    """

    kind: type
    fields: Mapping[str, Codec]
    attributes: Mapping[str, str] = field(default_factory=dict)

    def encode(self, value: Any, path: str, tensors: Tensors) -> Any:
        return {
            key: codec.encode(getattr(value, self._attribute(key)), f"{path}.{key}", tensors)
            for key, codec in self.fields.items()
        }

    def decode(self, stored: Any, path: str, tensors: Tensors) -> Any:
        expect(isinstance(stored, dict), path, "an object")
        if odd := sorted(stored.keys() ^ self.fields.keys()):
            fault = "has the unknown" if odd[0] in stored else "lacks the"
            raise PartwiseError(f"it is damaged: {path} {fault} field {odd[0]!r}")
        values = {
            self._attribute(key): codec.decode(stored[key], f"{path}.{key}", tensors)
            for key, codec in self.fields.items()
        }
        return self.kind(**values)

    def _attribute(self, key: str) -> str:
        return self.attributes.get(key, key)


@dataclass(frozen=True)
class OneOf:
    """One of several records, told apart by a further key, "type"."""

    records: Mapping[str, Record]

    def encode(self, value: Any, path: str, tensors: Tensors) -> Any:
        name = next(name for name, each in self.records.items() if isinstance(value, each.kind))
        return {"type": name, **self.records[name].encode(value, path, tensors)}

    def decode(self, stored: Any, path: str, tensors: Tensors) -> Any:
        rest = dict(stored) if isinstance(stored, dict) else {}
        name = rest.pop("type", None)
        expect(name in list(self.records), path, f"of type {' or '.join(self.records)}")
        return self.records[name].decode(rest, path, tensors)


BOOL: Codec = Scalar(bool, "true or false")
INT: Codec = Scalar(int, "a whole number")
FLOAT: Codec = Scalar(float, "a number")
TEXT: Codec = Scalar(str, "text")
TENSOR: Codec = Tensor()
