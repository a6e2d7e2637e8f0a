"""The model file: safetensors, with its version and its checksum in one JSON metadata entry.

All that is not an array is JSON too. It is the bytes of a tensor, since safetensors takes only
100 MB of metadata, which a large library exceeds.
"""

import hashlib
import json
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import safetensors.numpy

from partwise import _limits
from partwise._errors import PartwiseError
from partwise._io.codecs import Tensors, checked, expect, packed, unpacked
from partwise._io.files import replacing
from partwise._io.model_migrations import MIGRATIONS
from partwise._io.model_schema import MODEL
from partwise._model.built import HandBuilt
from partwise._model.detector import Detector
from partwise._model.discovery import Classless

FORMAT_VERSION = 2
_KEY = "partwise"
_JSON = "model"

_SIGNS_OF_DAMAGE = (
    safetensors.SafetensorError,
    ValueError,
    LookupError,
    TypeError,
    AttributeError,
    OverflowError,
    RecursionError,
)

Saved = Detector | HandBuilt | Classless


def write_model(data: Saved, path: Path) -> None:
    model, tensors = packed(data)
    # Through the schema, so that a whole number is written as it will be read. The standard encoder
    # takes any label, even one from a file name that is not Unicode.
    text = json.dumps(msgspec.to_builtins(checked(model, MODEL)), separators=(",", ":"))
    tensors[_JSON] = np.frombuffer(text.encode(), np.uint8)
    header = {"format_version": FORMAT_VERSION, "sha256": _digest(None, tensors)}
    with replacing(path) as file:
        file.write(safetensors.numpy.save(tensors, {_KEY: json.dumps(header)}))


def digest_of_classes(data: Detector) -> str:
    """It tells apart models that were learned differently, and needs no posed templates."""
    return _digest(
        *packed({name: getattr(data, name) for name in ("leaves", "classes", "ranges", "cnns")})
    )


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
            expect(type(version) is int and version >= 1, "format_version", "a version")
            if version > FORMAT_VERSION:
                raise PartwiseError(
                    f"it has format version {version}, which is newer than this partwise reads "
                    f"({FORMAT_VERSION}); upgrade partwise"
                )
            tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
        if header["sha256"] != _digest(header.get("model"), tensors):
            raise PartwiseError("it is damaged: its checksum does not match")
        # Version 1 had it among the metadata.
        model = header["model"] if version == 1 else json.loads(tensors.pop(_JSON).tobytes())
        _limits.CLASSES.check(_count_classes(model), "it")
        for step in range(version, FORMAT_VERSION):
            model, tensors = MIGRATIONS[step](model, tensors)
        return unpacked(checked(model, MODEL), tensors)
    except (PartwiseError, OSError) as error:
        raise PartwiseError(f"cannot read the model {path}: {error}") from error
    except _SIGNS_OF_DAMAGE as error:
        cause = f"it is damaged, or not a partwise model ({error})"
        raise PartwiseError(f"cannot read the model {path}: {cause}") from error


def _count_classes(model: Any) -> int:
    """0 if the model is malformed, which the schema then says by name."""
    match model:
        case {"names": [*_, list(classes)]} | {"classes": list(classes)}:
            return len(classes)
    return 0


def _digest(model: Any, tensors: Tensors) -> str:
    digest = hashlib.sha256(json.dumps(model, sort_keys=True).encode())
    for name, tensor in sorted(tensors.items()):
        digest.update(f"{name} {tensor.dtype.str} {tensor.shape}".encode())
        digest.update(tensor.ravel().data)
    return digest.hexdigest()
