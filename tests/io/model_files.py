"""Model files as raw JSON and tensors, for tests that change them behind the reader's back."""

import json
from pathlib import Path

import safetensors.numpy

from partwise._io.model_file import _digest

SAVED = Path(__file__).parent / "saved"


def saved_copy(kind, version, file):
    file.write_bytes((SAVED / f"{kind}-{version}.partwise").read_bytes())
    return file


def contents(file):
    """The header, and the tensors."""
    with safetensors.safe_open(file, "numpy") as opened:
        header = json.loads(opened.metadata()["partwise"])
    return header, safetensors.numpy.load_file(file)


def rewrite(file, header, tensors):
    safetensors.numpy.save_file(tensors, file, {"partwise": json.dumps(header)})
    return file


def mended(file, header, tensors):
    """Rewrite it with a checksum that matches."""
    return rewrite(file, header | {"sha256": _digest(header["model"], tensors)}, tensors)
