"""Model files as raw JSON and tensors, for tests that change them behind the reader's back.

Both formats are given as format 1 has them: the JSON is the header's "model", and each array in it
is the name of a tensor of its own.
"""

import json
import math
import re
from pathlib import Path

import numpy as np
import safetensors.numpy

from partwise._io.model_file import _digest

SAVED = Path(__file__).parent / "saved"


def saved_copy(kind, version, file):
    file.write_bytes((SAVED / f"{kind}-{version}.partwise").read_bytes())
    return file


def raw(file):
    """The header and the tensors, as they are stored."""
    with safetensors.safe_open(file, "numpy") as opened:
        header = json.loads(opened.metadata()["partwise"])
    return header, safetensors.numpy.load_file(file)


def contents(file):
    """The header, and the tensors."""
    (header, flat), tensors = raw(file), {}
    if "model" in header:
        return header, flat

    def named(value, path):
        if isinstance(value, dict) and "shape" in value:
            place = _place(path)
            own, flat[place] = np.split(flat[place], [math.prod(value["shape"])])
            tensors[path] = own.reshape(value["shape"]).copy()
            return path
        return _each(named, value, path)

    return header | {"model": named(json.loads(flat["model"].tobytes()), "model")}, tensors


def rewrite(file, header, tensors):
    return _write(file, *_stored(header, tensors))


def mended(file, header, tensors):
    """Rewrite it with a checksum that matches."""
    return mended_raw(file, *_stored(header, tensors))


def mended_raw(file, header, tensors):
    return _write(file, header | {"sha256": _digest(header.get("model"), tensors)}, tensors)


def _write(file, header, tensors):
    safetensors.numpy.save_file(tensors, file, {"partwise": json.dumps(header)})
    return file


def _stored(header, tensors):
    if header["format_version"] != 2:
        return header, tensors
    left, arrays = dict(tensors), {}

    def shaped(value, path):
        if isinstance(value, str) and value in left:
            arrays.setdefault(_place(path), []).append(left[value].ravel())
            return {"shape": left.pop(value).shape}
        return _each(shaped, value, path)

    text = json.dumps(shaped(header["model"], "model"), separators=(",", ":")).encode()
    flat = {place: np.concatenate(each) for place, each in arrays.items()}
    header = {key: value for key, value in header.items() if key != "model"}
    return header, flat | left | {"model": np.frombuffer(text, np.uint8)}


def _each(change, value, path):
    if isinstance(value, list):
        return [change(each, f"{path}.{n}") for n, each in enumerate(value)]
    if isinstance(value, dict):
        return {key: change(each, f"{path}.{key}") for key, each in value.items()}
    return value


def _place(path):
    return re.sub(r"\.\d+", "", path)
