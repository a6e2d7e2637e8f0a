"""Convolutions whose filters are a few weighted Gaussians (Tabernik et al., 2016), for PyTorch."""

try:
    import torch  # noqa: F401
except ModuleNotFoundError as error:
    if error.name != "torch":
        raise
    raise ModuleNotFoundError(
        "partwise.nn needs PyTorch, which the `nn` extra installs: pip install 'partwise[nn]'",
        name="torch",
    ) from None

from partwise.nn._convert import convert
from partwise.nn._freeze import freeze
from partwise.nn._from_parts import from_parts
from partwise.nn._layer import GaussianConv2d
from partwise.nn._network_file import load
from partwise.nn._parameter_groups import parameter_groups
from partwise.nn._prune import prune
from partwise.nn._reconstruct import reconstruct

__all__ = [
    "GaussianConv2d",
    "convert",
    "freeze",
    "from_parts",
    "load",
    "parameter_groups",
    "prune",
    "reconstruct",
]
