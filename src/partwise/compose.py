"""Models built by hand, from leaves and parts (Yuille and Mottaghi, sections 2 and 3)."""

import os
from collections.abc import Mapping, Sequence
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from partwise._api import Model
from partwise._errors import PartwiseError
from partwise._io.datasets import Images, pages_of
from partwise._io.images import ImageLike, read_image
from partwise._kinds.built import Built
from partwise._model.built import HandBuilt
from partwise._model.checks import require
from partwise._model.edges import EDGE_NAMES, Edges
from partwise._model.hierarchy import MAX_STRIDE
from partwise._model.parts import Part, assemble
from partwise._model.pixel_templates import PixelTemplates
from partwise._options import checked_count
from partwise._search.parses import Parse

__all__ = ["Edges", "Part", "build", "learn_edges", "log_likelihood_ratio"]

Stride = int | tuple[int, int]


def build(
    leaves: Mapping[str, ArrayLike] | Edges,
    parts: Sequence[Part],
    *,
    stride: Stride | list[Stride] = 2,
    noise: float = 0.2,
    clutter: float = 0.01,
    least_visible: float = 0.5,
) -> Model:
    """A model whose classes are the parts of its top level.

    Args:
        leaves: A small picture for each name, all of one shape, from 0 for paper to 1 for ink. An
            image is then a lattice of cells of that shape. Or `Edges`, whose cells are pixels and
            whose names are "edge 0", "edge 22.5" and so on, in degrees from the horizontal.
        parts: In any order. A part's level is one above its children's.
        stride: Each lattice's spacing in steps of the one below, so that 3 makes q = 1/9. It may
            be (x, y), or a list with one for each level above the leaves.
        noise: For pictures: the deviation of each pixel's noise, in the same units.
        clutter: For pictures: the share of background cells that hold a stray leaf.
        least_visible: The share of its leaves that a detection must show.

    Raises:
        PartwiseError: Naming a part with an unknown child, children of different levels, a spread
            of zero, or any other value that is out of range.
    """
    for name, value in (("noise", noise), ("clutter", clutter), ("least_visible", least_visible)):
        require(isinstance(value, Real), f"{name} must be a number, not {value!r}")
    require(isinstance(parts, Sequence), f"parts must be a list of Part, not {parts!r}")
    strides = [_stride(each) for each in (stride if isinstance(stride, list) else [stride])]
    require(len(strides) > 0, "the list of strides is empty")
    if isinstance(leaves, Edges):
        return Model(HandBuilt(leaves, *assemble(EDGE_NAMES, parts, strides), float(least_visible)))
    pixel_templates = PixelTemplates(_ink(leaves), float(noise), float(clutter))
    return Model(
        HandBuilt(pixel_templates, *assemble(list(leaves), parts, strides), float(least_visible))
    )


def learn_edges(images: Images, boundaries: Images) -> Edges:
    """Learn what the gradient is like on a boundary, and off one.

    Args:
        images: A folder or a list.
        boundaries: An image of marks for each: 0 where there is no boundary, and more for a surer
            one. Two folders are matched by file name without the suffix, and lists by order.

    Raises:
        PartwiseError: If an image has no marks, or marks of another size.
    """
    from partwise._training.edges import edge_statistics

    pages, marks = pages_of(images, "the images"), pages_of(boundaries, "the boundaries")
    if isinstance(boundaries, str | os.PathLike) and Path(boundaries).is_dir():
        by_stem = {Path(each.name).stem: each for each in marks}
        for page in pages:
            require(Path(page.name).stem in by_stem, f"{boundaries} has no marks for {page.name}")
        marks = [by_stem[Path(page.name).stem] for page in pages]
    require(len(pages) == len(marks), f"{len(pages)} images have {len(marks)} images of marks")
    return edge_statistics(list(zip(pages, marks, strict=True)))


def log_likelihood_ratio(model: Model, image: ImageLike, parse: Parse) -> float:
    """Equation 6, in nats: how much likelier an image is with a configuration than with none.

    Args:
        model: A hand-built one.
        image: As for `Model.detect`.
        parse: Of an object or of any part: from a detection or a sample, or made by hand. Children
            come in their part's order. The nodes' evidence is not read.

    Returns:
        Minus infinity if the model cannot make that configuration, as when two leaves are in
        one cell.
    """
    if not isinstance(model._kind, Built):
        raise PartwiseError("only a hand-built model scores a given parse; see Parse.evidence")
    require(isinstance(parse, Parse), f"{parse!r} is not a Parse")
    return model._kind.ratio(read_image(image).grey, parse)


def _stride(stride: Any) -> tuple[int, int]:
    """As (y, x)."""
    x, y = stride if isinstance(stride, tuple) and len(stride) == 2 else (stride, stride)
    down, across = (checked_count("a stride", each, 1) for each in (y, x))
    require(max(down, across) <= MAX_STRIDE, f"the stride {stride} is over {MAX_STRIDE}")
    return down, across


def _ink(leaves: Any) -> np.ndarray:
    require(isinstance(leaves, Mapping) and len(leaves) > 0, "leaves are {name: picture}, or Edges")
    pictures: list[np.ndarray] = []
    for name, picture in leaves.items():
        require(isinstance(name, str) and name, f"the name of leaf {name!r} is empty, or not text")
        try:
            pictures.append(np.array(picture, np.float32))
        except (TypeError, ValueError):
            raise PartwiseError(f"leaf {name!r} is not an array of numbers") from None
        first, shape = pictures[0].shape, pictures[-1].shape
        require(len(shape) == 2, f"leaf {name!r} has shape {shape}, not H x W")
        require(shape == first, f"leaf {name!r} has shape {shape}, and the first leaf {first}")
        require((pictures[-1] >= 0) & (pictures[-1] <= 1), f"leaf {name!r} is not from 0 to 1")
    return np.array(pictures)
