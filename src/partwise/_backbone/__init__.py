"""Pretrained networks, which turn a picture into a grid of features. Only this needs PyTorch."""

from functools import lru_cache
from typing import TYPE_CHECKING

from partwise._optional import imported

if TYPE_CHECKING:
    from partwise._backbone.network import Network


@lru_cache(maxsize=2)
def network(name: str, digest: str | None = None) -> "Network":
    """From a folder or the Hugging Face hub. Its weights must have that `digest`, if one is given.

    Raises:
        PartwiseError: If it cannot be had, or is of a kind that is not known.
    """
    for package in ("torch", "huggingface_hub"):
        imported(package, "a backbone", "backbone")
    from partwise._backbone.files import read_network

    return read_network(name, digest)
