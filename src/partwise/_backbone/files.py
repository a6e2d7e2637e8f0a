"""Finding and reading a backbone. Only its JSON and its safetensors are read, so no code is run."""

import hashlib
import json
import re
from pathlib import Path

import huggingface_hub
from safetensors import SafetensorError
from safetensors.torch import load_file

from partwise._backbone.dinov2 import Dinov2
from partwise._backbone.network import Network
from partwise._backbone.resnet import ARCHITECTURES, ResNet
from partwise._errors import PartwiseError

FILES = "config.json", "model.safetensors"
HUB_NAME = re.compile(r"\w[\w.-]*/\w[\w.-]*")


def read_network(name: str, digest: str | None) -> Network:
    config_file, weights_file = _located(name)
    try:
        with weights_file.open("rb") as file:
            own = hashlib.file_digest(file, "sha256").hexdigest()
        if digest not in (None, own):
            raise PartwiseError(
                f"the backbone {name} is not the one that the model was learned with, whose "
                f"{FILES[1]} has the SHA-256 {digest}; fetch that one, or learn the model again"
            )
        config, weights = json.loads(config_file.read_bytes()), load_file(weights_file)
        kind = config.get("model_type") or config.get("architecture")
        if kind != "dinov2" and not ARCHITECTURES.fullmatch(config.get("architecture", "")):
            raise PartwiseError(
                f"the backbone {name} is a {kind!r}; a backbone is a DINOv2, such as "
                "facebook/dinov2-small, or a ResNet of timm, such as timm/resnet18.a1_in1k"
            )
        weights = {key: each.float() for key, each in weights.items()}
        layers = Dinov2(config, weights) if kind == "dinov2" else ResNet(weights)
        return Network(str(Path(name).resolve()) if Path(name).is_dir() else name, own, layers)
    except (OSError, ValueError, KeyError, AttributeError, RuntimeError, SafetensorError) as error:
        raise PartwiseError(f"cannot read the backbone {name}: {error!r}") from None


def _located(name: str) -> list[Path]:
    # A model that was learned elsewhere finds a folder of the same name in the working folder.
    path = Path(name)
    moved = [Path(*path.parts[-count:]) for count in (2, 1) if path.is_absolute()]
    for folder in filter(Path.is_dir, [path, *moved]):
        if lacking := [each for each in FILES if not (folder / each).is_file()]:
            raise PartwiseError(f"the backbone's folder {folder} has no {lacking[0]}")
        return [folder / each for each in FILES]
    if path.exists() or not HUB_NAME.fullmatch(name):
        raise PartwiseError(
            f"the backbone {name} is no folder, and no name such as facebook/dinov2-small"
            + f"; put its {' and '.join(FILES)} there, or in {path.name} here" * path.is_absolute()
        )
    return [_fetched(name, each) for each in FILES]


def _fetched(name: str, file: str) -> Path:
    try:
        cached = huggingface_hub.try_to_load_from_cache(name, file)
        return Path(
            cached if isinstance(cached, str) else huggingface_hub.hf_hub_download(name, file)
        )
    except Exception as error:  # each version of the client has other errors for a failed request
        raise PartwiseError(
            f"the backbone {name} is no folder, is not in the Hugging Face cache, and cannot be "
            f"downloaded ({type(error).__name__}). "
            f"Fetch it with 'hf download {name} {' '.join(FILES)}', or "
            f"put those two files of https://huggingface.co/{name} in a folder {name}"
        ) from None
