"""Images from a learned model.

Its leaves model gradients, from which grey levels cannot be drawn. So a configuration is sampled,
and the example that the template was learned from is warped to follow its leaves.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from partwise._generation.placing import Scene, default_shape, place
from partwise._generation.trees import TreeSampler
from partwise._geometry.warp import remap
from partwise._model.detector import Detector
from partwise._model.examples import WHITE
from partwise._model.exemplars import Exemplar
from partwise._model.templates import Templates
from partwise._search.parses import Forest
from partwise._search.top_down import Nodes

# Leaves' displacements are averaged over this share of an example's size. Less tears the picture.
SMOOTHING = 0.25
# The share of those displacements that is applied. More varies the samples, and distorts them.
DAMPING = 0.4
# A photograph fades out over this share of its size. More hides the seam, and takes more room.
FADE_MARGIN = 0.12
# The deviation of the smooth noise behind photographs, in grey levels. More is more cluttered.
NOISE_DEVIATION = 12.0
# Its blur, in pixels. Less gives it more false edges.
NOISE_BLUR = 6.0


class _Sprite(NamedTuple):
    """A warped exemplar, ready to paste. Lengths are in pixels from its corner, as (y, x)."""

    levels: NDArray[np.float32]  # for a drawing, less its paper
    alpha: NDArray[np.float64]
    is_drawing: bool
    box: NDArray[np.float64]  # top, left, bottom, right
    tree: list[Nodes]  # whose leaves are in pixels, less a half


def sample_learned(
    detector: Detector,
    sampler: TreeSampler,
    labels: Sequence[int],
    shape: tuple[int, int] | None,
    rng: np.random.Generator,
) -> Scene:
    templates = [rng.choice(_upright_templates(detector.templates, each)) for each in labels]
    sprites = [_sprite(detector, each, sampler.tree(each, rng)) for each in templates]
    extents = [np.array(sprite.alpha.shape, float) for sprite in sprites]
    shape = shape or default_shape(extents, min(each.median for each in detector.classes))
    corners = place([np.append([0, 0], each) for each in extents], shape, np.ones(2, int), rng)

    image, boxes, trees = _background(detector, shape, rng), [], []
    parts = tuple(np.arange(size) for size in detector.hierarchy.sizes)
    for (levels, alpha, is_drawing, box, tree), (top, left) in zip(sprites, corners, strict=True):
        under = image[top : top + len(alpha), left : left + alpha.shape[1]]
        under += alpha * (levels if is_drawing else levels - under)
        boxes.append(box[[1, 0, 3, 2]] + (left, top) * 2)
        trees.append(Forest(parts, np.array([[0.0, 1, left], [1, 0, top]]), shape, tree))
    return Scene(np.rint(image).clip(0, WHITE).astype(np.uint8), np.reshape(boxes, (-1, 4)), trees)


def _upright_templates(templates: Templates, label: int) -> NDArray[np.intp]:
    """A class's trained templates, or else its upright posed templates."""
    own = (templates.label == label) & (templates.turn == 0)
    return np.flatnonzero(own & (templates.posed == templates.posed[own].all()))


def _background(
    detector: Detector, shape: tuple[int, int], rng: np.random.Generator
) -> NDArray[np.float64]:
    exemplars = [each.exemplars[0] for each in detector.classes]
    if papers := [each.paper for each in exemplars if each.plain]:
        return np.full(shape, np.quantile(papers, 0.5, method="higher"))
    noise = ndimage.gaussian_filter(rng.normal(size=shape), NOISE_BLUR, mode="wrap")
    # Smoothing leaves white noise this share of its deviation.
    left = 1 / (2 * math.sqrt(math.pi) * NOISE_BLUR)
    return np.mean([each.crop().mean() for each in exemplars]) + NOISE_DEVIATION / left * noise


def _sprite(detector: Detector, number: int, tree: list[Nodes]) -> _Sprite:
    templates = detector.templates
    exemplar = detector.classes[templates.label[number]].sought[templates.exemplar[number]]
    sides = exemplar.sides.astype(float) * 2**exemplar.octave
    cell = sides / templates.sides[number]
    rest = np.zeros((1, 2))
    levels = zip(detector.hierarchy.levels, detector.hierarchy.steps, tree, strict=False)
    for level, step, nodes in reversed(list(levels)):
        rest = rest[nodes.parent] + level.offset[nodes.link] * step
    moves = DAMPING * cell * (tree[0].place - rest - np.mean(tree[0].place - rest, axis=0))
    rest = cell * (rest - templates.centre[number])

    def displacement(points: NDArray[np.float64]) -> NDArray[np.float64]:
        """A Gaussian-weighted mean of the leaves' moves, at (..., 2) points from the centre."""
        width = SMOOTHING * exemplar.size
        squares = ((points[..., None, :] - rest) ** 2).sum(axis=-1) / width**2
        weights = np.exp((squares.min(axis=-1, keepdims=True) - squares) / 2)
        return weights @ moves / weights.sum(axis=-1, keepdims=True)

    margin = FADE_MARGIN * exemplar.size
    shape = np.ceil(sides + 2 * margin + 2 * np.abs(displacement(rest)).max(axis=0)).astype(int)
    # The warp is smooth, so a coarse grid of it will do.
    coarse = np.stack(np.meshgrid(*(np.linspace(-n, n, 24) / 2 for n in shape), indexing="ij"), 2)
    source = ndimage.zoom(coarse - displacement(coarse), (*shape / 24, 1), order=1)
    outside = (np.abs(source) - sides / 2).max(axis=2)
    alpha = (1.5 - outside if exemplar.plain else 1 - outside / margin).clip(0, 1)
    picture = _resampled(exemplar, source * (1, -1 if templates.mirrored[number] else 1))

    along = np.linspace(-0.5, 0.5, 9)[:, None] * np.eye(2)[::-1, None] * sides
    edges = [(along[i] + end * sides / 2 * np.eye(2)[i], i) for end in (-1, 1) for i in (0, 1)]
    box = np.array([(points + displacement(points))[:, i].mean() for points, i in edges])
    leaves = tree[0]._replace(place=rest + displacement(rest) + shape / 2 - 0.5)
    return _Sprite(picture, alpha, exemplar.plain, box + np.tile(shape / 2, 2), [leaves, *tree[1:]])


def _resampled(exemplar: Exemplar, points: NDArray[np.float64]) -> NDArray[np.float32]:
    grey, centre = exemplar.framed()
    ys, xs = points.transpose(2, 0, 1) / 2**exemplar.octave
    return remap(grey, ys + centre.imag, xs + centre.real) - np.float32(
        exemplar.paper * exemplar.plain
    )
