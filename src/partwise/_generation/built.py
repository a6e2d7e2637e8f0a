"""Images from a hand-built model: equations 3 to 5."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from partwise._errors import PartwiseError
from partwise._features.pyramid import Window
from partwise._generation.placing import MAX_TRIES, Scene, default_shape, place
from partwise._generation.trees import TreeSampler, moved
from partwise._model.built import HandBuilt
from partwise._model.edges import DIRECTIONS
from partwise._model.examples import WHITE
from partwise._model.pixel_templates import PixelTemplates
from partwise._search.fields import EDGE_RADIUS
from partwise._search.parses import Forest, frame_of
from partwise._search.top_down import Nodes

# The grey levels to each side of a drawn edge. More stand out better, and clip where edges meet.
EDGE_CONTRAST = 110.0
# The deviation of the noise behind them, in grey levels. More gives false edges.
EDGE_NOISE = 2.0


def sample_built(
    model: HandBuilt,
    sampler: TreeSampler,
    templates: Sequence[int],
    shape: tuple[int, int] | None,
    rng: np.random.Generator,
) -> Scene:
    leaves, steps = model.leaves, model.hierarchy.steps
    cell, radius = (leaves.cell, 0) if isinstance(leaves, PixelTemplates) else ((1, 1), EDGE_RADIUS)
    trees = [_without_clashes(model, sampler, each, rng) for each in templates]
    bounds = [
        np.concatenate([each[0].place.min(axis=0) - radius, each[0].place.max(axis=0) + radius + 1])
        for each in trees
    ]
    if shape is None:
        extents = [each[2:] - each[:2] + steps[-1] for each in bounds]
        height, width = np.multiply(default_shape(extents, 2 * steps[-1].max()), cell).tolist()
        shape = height, width
    lattice = shape[0] // cell[0], shape[1] // cell[1]
    roots = place(bounds, lattice, steps[-1], rng)
    trees = [moved(tree, steps, root) for tree, root in zip(trees, roots, strict=True)]

    shown = [tree[0] for tree in trees]
    if isinstance(leaves, PixelTemplates):
        levels = _with_pixel_templates(leaves, shown, shape, rng)
    else:
        levels = _with_edges(shown, shape, rng)
    boxes = (np.reshape(bounds, (-1, 4)) + np.tile(roots * steps[-1], 2)) * (cell * 2)
    parts = tuple(np.arange(size) for size in model.hierarchy.sizes)
    frame = frame_of(Window(0, 0, 0, *lattice), cell)
    return Scene(
        np.rint(levels).clip(0, WHITE).astype(np.uint8),
        boxes[:, [1, 0, 3, 2]].astype(float),
        [Forest(parts, frame, shape, tree, model.names, steps) for tree in trees],
    )


def _without_clashes(
    model: HandBuilt, sampler: TreeSampler, part: int, rng: np.random.Generator
) -> list[Nodes]:
    """Equation 4 gives no image if two leaves are in one cell, so such a tree is drawn again."""
    for _ in range(10 * MAX_TRIES):
        tree = sampler.tree(part, rng)
        cells = tree[0].place[tree[0].visible]
        if len(np.unique(cells, axis=0)) == len(cells):
            return tree
    raise PartwiseError(
        f"the leaves of {model.names[-1][part]!r} keep falling on each other; move its parts apart"
    )


def _with_pixel_templates(
    templates: PixelTemplates, leaves: list[Nodes], shape: tuple[int, int], rng: np.random.Generator
) -> NDArray[np.float64]:
    rows, columns = -(-np.array(shape) // templates.cell)
    which = rng.choice(len(templates) + 1, (rows, columns), p=templates.background)
    for nodes in leaves:
        which[tuple(nodes.place[nodes.visible].T)] = nodes.plane[nodes.visible]
    clean = templates.greys[which].transpose(0, 2, 1, 3).reshape(rows * templates.cell[0], -1)
    return rng.normal(clean[: shape[0], : shape[1]], templates.deviation)


def _with_edges(
    leaves: list[Nodes], shape: tuple[int, int], rng: np.random.Generator
) -> NDArray[np.float64]:
    """Edge leaves model gradients and not grey levels, so this only illustrates them."""
    reach = 2 * EDGE_RADIUS
    y, x = np.mgrid[-reach : reach + 1, -reach : reach + 1]
    fade = np.exp(-(y**2 + x**2) / (2 * EDGE_RADIUS**2))
    levels = rng.normal(WHITE / 2, EDGE_NOISE, np.add(shape, 2 * reach))
    for nodes in leaves:
        for leaf, (top, left) in zip(
            nodes.plane[nodes.visible], nodes.place[nodes.visible], strict=True
        ):
            angle = np.pi * leaf / DIRECTIONS
            step = np.tanh(y * np.cos(angle) + x * np.sin(angle))
            levels[top : top + len(y), left : left + len(y)] += EDGE_CONTRAST * step * fade
    return levels[reach:-reach, reach:-reach]
