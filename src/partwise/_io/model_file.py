"""The model file: safetensors, with everything that is not an array in one JSON metadata entry.

The JSON mirrors the model's dataclasses, by their names and field by field, with each array
replaced by its tensor's name. So a change to those names is a new format version, and needs a step
in `_MIGRATIONS`.
"""

import dataclasses
import hashlib
import json
import types
import typing
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy
from numpy.typing import NDArray

from partwise import _limits
from partwise._errors import PartwiseError
from partwise._io.files import replacing
from partwise._model.built import HandBuilt
from partwise._model.detector import Detector
from partwise._model.discovery import Classless

FORMAT_VERSION = 1
_KEY = "partwise"

_SIGNS_OF_DAMAGE = (
    safetensors.SafetensorError,
    ValueError,
    LookupError,
    TypeError,
    OverflowError,
    RecursionError,
)

Saved = Detector | HandBuilt | Classless
Tensors = dict[str, NDArray[Any]]

# Step v turns the description and tensors of version v into those of version v + 1, in place.
_MIGRATIONS: dict[int, Callable[[dict[str, Any], Tensors], None]] = {}


def write_model(data: Saved, path: Path) -> None:
    tensors: Tensors = {}
    model = _described(data, "model", tensors)
    header = {"format_version": FORMAT_VERSION, "sha256": _digest(model, tensors), "model": model}
    with replacing(path) as file:
        file.write(safetensors.numpy.save(tensors, {_KEY: json.dumps(header)}))


def read_model(path: Path) -> Saved:
    if not path.is_file():
        cause = "it is a folder" if path.is_dir() else "there is no such file"
        raise PartwiseError(f"cannot read the model {path}: {cause}")
    _limits.MODEL_BYTES.check(path.stat().st_size, f"the model {path}")
    try:
        with safetensors.safe_open(path, "numpy") as file:
            if _KEY not in (file.metadata() or {}):
                raise PartwiseError("it is a safetensors file, but not a partwise model")
            header = json.loads(file.metadata()[_KEY])
            version = header["format_version"]
            if version > FORMAT_VERSION:
                raise PartwiseError(
                    f"it has format version {version}, which is newer than this partwise reads "
                    f"({FORMAT_VERSION}); upgrade partwise"
                )
            _limits.CLASSES.check(_count_classes(header["model"]), "it")
            tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
        if header["sha256"] != _digest(header["model"], tensors):
            raise PartwiseError("it is damaged: its checksum does not match")
        for step in range(version, FORMAT_VERSION):
            _MIGRATIONS[step](header["model"], tensors)
        return _built(Saved, header["model"], tensors)
    except (PartwiseError, OSError) as error:
        raise PartwiseError(f"cannot read the model {path}: {error}") from error
    except _SIGNS_OF_DAMAGE as error:
        cause = f"it is damaged, or not a partwise model ({error})"
        raise PartwiseError(f"cannot read the model {path}: {cause}") from error


def _count_classes(model: dict[str, Any]) -> int:
    return len(model["names"][-1] if "names" in model else model.get("classes", ()))


def _digest(model: Any, tensors: Tensors) -> str:
    digest = hashlib.sha256(json.dumps(model, sort_keys=True).encode())
    for name, tensor in sorted(tensors.items()):
        digest.update(f"{name} {tensor.dtype.str} {tensor.shape}".encode())
        digest.update(tensor.tobytes())
    return digest.hexdigest()


def _described(value: Any, name: str, tensors: Tensors) -> Any:
    if dataclasses.is_dataclass(value):
        fields = (field.name for field in dataclasses.fields(value))
        described = {f: _described(getattr(value, f), f"{name}.{f}", tensors) for f in fields}
        return {"kind": type(value).__name__, **described}
    if isinstance(value, tuple):
        return [_described(item, f"{name}.{i}", tensors) for i, item in enumerate(value)]
    if isinstance(value, np.ndarray):
        tensors[name] = np.ascontiguousarray(value)
        return name
    return value.item() if isinstance(value, np.generic) else value


def _built(kind: Any, description: Any, tensors: Tensors) -> Any:
    if typing.get_origin(kind) in (types.UnionType, typing.Union):
        options = typing.get_args(kind)
        if types.NoneType in options:
            return None if description is None else _built(options[0], description, tensors)
        kind = {each.__name__: each for each in options}[description["kind"]]
    if dataclasses.is_dataclass(kind):
        # A field that a file lacks takes its default, if it has one.
        fields = typing.get_type_hints(kind).items()
        values = {
            name: _built(hint, description[name], tensors)
            for name, hint in fields
            if name in description
        }
        return kind(**values)  # type: ignore[operator]
    if typing.get_origin(kind) is tuple:
        return tuple(_built(typing.get_args(kind)[0], item, tensors) for item in description)
    return kind(description) if kind in (bool, int, float, str) else tensors[description]
