"""Between a model, and the JSON and the tensors of its file. msgspec checks the JSON.

A model has a few arrays for each class, and a file can list only so many tensors. So all arrays
with one *place*, which is their path of keys without the numbers in lists, lie end to end in one
flat tensor of that name. The JSON has the shape of each.
"""

import math
from collections.abc import Callable, Mapping
from dataclasses import is_dataclass
from typing import Annotated, Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from partwise._errors import PartwiseError

Tensors = dict[str, NDArray[Any]]

# The structs that `record` made, by the class of the model that each stores; and the reverse.
STRUCTS: dict[type, Any] = {}
_KINDS: dict[type, Callable[..., Any]] = {}


class Array(msgspec.Struct, forbid_unknown_fields=True):
    """The model's own checks see to its type and its shape."""

    shape: tuple[Annotated[int, msgspec.Meta(ge=0)], ...]


def record(
    kind: type,
    fields: Mapping[str, Any],
    tag: str | None = None,
    make: Callable[..., Any] | None = None,
    **keys: str,
) -> Any:
    """An object with exactly these fields, which are attributes of `kind`.

    They are the arguments of `make`, which is `kind` itself by default.
    `tag` is its "type", if it is one of several alternatives. `keys` renames fields in the file.
    """
    struct = msgspec.defstruct(
        kind.__name__, list(fields.items()), tag=tag, rename=keys, forbid_unknown_fields=True
    )
    STRUCTS[kind], _KINDS[struct] = struct, make or kind
    return struct


def list_of(item: Any) -> Any:
    """A tuple in the model."""
    return tuple[item, ...]


def all_of(kind: Any, *names: str) -> dict[str, Any]:
    return dict.fromkeys(names, kind)


def expect(condition: bool, path: str, what: str) -> None:
    if not condition:
        raise PartwiseError(f"it is damaged: {path} is not {what}")


def checked(stored: Any, schema: Any, custom: Callable[[type, Any], Any] | None = None) -> Any:
    """JSON as the schema's structs. `custom` makes the values of types that msgspec lacks."""
    try:
        return msgspec.convert(stored, schema, dec_hook=custom)
    except msgspec.ValidationError as error:
        raise PartwiseError(f"it is damaged: {error}") from None


def packed(model: Any) -> tuple[Any, Tensors]:
    """The JSON and the tensors of a model, or of dictionaries that have its file's keys."""
    arrays: dict[str, list[NDArray[Any]]] = {}

    def stored(value: Any, place: str) -> Any:
        if isinstance(value, np.ndarray):
            arrays.setdefault(place, []).append(value.ravel())
            return {"shape": value.shape}
        if isinstance(value, tuple | list):
            return [stored(each, place) for each in value]
        if is_dataclass(value):
            struct = STRUCTS[type(value)]
            names = zip(struct.__struct_encode_fields__, struct.__struct_fields__, strict=True)
            tag = struct.__struct_config__.tag
            value = ({"type": tag} if tag else {}) | {k: getattr(value, n) for k, n in names}
        if isinstance(value, dict):
            return {key: stored(each, f"{place}.{key}") for key, each in value.items()}
        return value.item() if isinstance(value, np.generic) else value

    return stored(model, "model"), {place: np.concatenate(e) for place, e in arrays.items()}


def unpacked(model: msgspec.Struct, tensors: Tensors) -> Any:
    """The model of some `checked` JSON, which must use up the tensors."""
    used = dict.fromkeys(tensors, 0)

    def made(value: Any, place: str) -> Any:
        if isinstance(value, Array):
            expect(place in tensors and tensors[place].ndim == 1, place, "a flat tensor")
            start, used[place] = used[place], used[place] + math.prod(value.shape)
            expect(used[place] <= len(tensors[place]), place, "as long as its arrays")
            return tensors[place][start : used[place]].reshape(value.shape).copy()
        if isinstance(value, tuple):
            return tuple(made(each, place) for each in value)
        if not isinstance(value, msgspec.Struct):
            return value
        names = zip(value.__struct_encode_fields__, value.__struct_fields__, strict=True)
        return _KINDS[type(value)](**{n: made(getattr(value, n), f"{place}.{k}") for k, n in names})

    whole = made(model, "model")
    if unused := [name for name, count in used.items() if count < tensors[name].size]:
        raise PartwiseError(f"it is damaged: nothing refers to some of its tensor {min(unused)!r}")
    return whole
