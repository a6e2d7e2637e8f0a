"""Model files as raw JSON and tensors, for tests that change them behind the reader's back."""

import json
from pathlib import Path

import safetensors.numpy

from partwise._io.model_file import _digest, read_model, write_model

SAVED = Path(__file__).parent / "saved"


def saved_copy(kind, version, file):
    """Copy a saved model to `file`. In format 2, it is the one of format 1, opened and saved."""
    source = SAVED / f"{kind}-1.partwise"
    if version == 1:
        file.write_bytes(source.read_bytes())
    else:
        write_model(read_model(source), file)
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
