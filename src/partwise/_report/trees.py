"""A parse, twice: over the ink that it explains, and as a diagram. Each branch has one colour."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageColor

from partwise._report.canvas import FAINT_TEXT, RULE, TEXT, Box, Canvas, Point, colour
from partwise._results import Detection
from partwise._search.parses import Parse

# The close-up is this many times as wide as the detection's longer side.
CLOSE_UP = 1.25
# The share of its contrast that ink keeps under a tree.
FADED = 0.5


class Node(NamedTuple):
    parse: Parse
    parent: "Node | None"
    depth: int
    colour: str
    across: float  # its place in a diagram, from 0 to 1, in which leaves are evenly spaced


def nodes(root: Parse) -> list[Node]:
    """Every node, with parents before their children."""
    leaves = _count_leaves(root)

    def walk(parse: Parse, parent: Node | None, ink: str, first: int) -> Iterator[Node]:
        depth = 0 if parent is None else parent.depth + 1
        node = Node(parse, parent, depth, ink, (first + _count_leaves(parse) / 2) / leaves)
        yield node
        for number, child in enumerate(parse.children):
            yield from walk(child, node, colour(number) if parent is None else ink, first)
            first += _count_leaves(child)

    return list(walk(root, None, TEXT, 0))


def draw_parse_on_ink(
    canvas: Canvas, corner: Point, side: float, image: Image.Image, found: Detection
) -> None:
    """A square close-up of a detection in a grey image, with each part where it was found."""
    left, top, right, bottom = found.xyxy
    span = max(1, round(CLOSE_UP * max(right - left, bottom - top)))
    x0, y0 = round((left + right - span) / 2), round((top + bottom - span) / 2)
    close_up = Image.new("L", (span, span), 255)
    close_up.paste(image, (-x0, -y0))
    place, tree = (*corner, corner[0] + side, corner[1] + side), nodes(found.parse)
    canvas.paste(_tinted(close_up, (x0, y0), round(side), found.xyxy, tree), place)
    canvas.frame(place, RULE, 1)

    def position(node: Node) -> Point:
        x, y = node.parse.xy
        across, down = (min(max(each / span, 0), 1) for each in (x - x0, y - y0))
        return corner[0] + across * side, corner[1] + down * side

    _draw_tree(canvas, tree, position, 9)


def draw_parse_diagram(canvas: Canvas, place: Box, root: Parse) -> None:
    """The root at the top, the leaves at the bottom, and a count beside each row."""
    left, top, right, bottom = place
    tree = nodes(root)
    deepest, margin = max(1, *(node.depth for node in tree)), 22

    def position(node: Node) -> Point:
        x = left + node.across * (right - left - margin)
        return x, top + node.depth / deepest * (bottom - top)

    _draw_tree(canvas, tree, position, 7)
    for depth in range(deepest + 1):
        if row := [node for node in tree if node.depth == depth]:
            canvas.text((right, position(row[0])[1]), str(len(row)), 12, FAINT_TEXT, "rm")


def _tinted(
    close_up: Image.Image, origin: Point, side: int, box: Box, tree: list[Node]
) -> Image.Image:
    """Enlarged to `side` and faded, with the ink in `box` in the colour of the nearest leaf."""
    zoom = side / close_up.width
    leaves = [node for node in tree if not node.parse.children]
    x, y = (np.array([each.parse.xy for each in leaves]) - origin).T * zoom
    steps = np.arange(side)[:, None] + 0.5
    nearest = (((steps - y) ** 2)[:, None] + (steps - x) ** 2).argmin(axis=2)
    inks = np.array([ImageColor.getrgb(each.colour) for each in leaves])[nearest]
    left, top, right, bottom = (np.array(box) - (*origin, *origin)) * zoom
    inside = (top <= steps) & (steps <= bottom) & ((left <= steps) & (steps <= right)).T
    inks[~inside] = ImageColor.getrgb(RULE)
    darkness = 1 - np.asarray(close_up.resize((side, side), Image.Resampling.BICUBIC)) / 255
    cover = FADED * (darkness - np.median(darkness)).clip(0)[:, :, None]
    return Image.fromarray((255 - cover * (255 - inks)).round().astype(np.uint8))


def _draw_tree(
    canvas: Canvas, tree: list[Node], position: Callable[[Node], Point], root_radius: float
) -> None:
    tree = sorted(tree, key=lambda node: -node.depth)
    for node in tree:
        if node.parent is not None:
            width = root_radius / 2.2 * 0.62**node.depth
            canvas.line(position(node.parent), position(node), node.colour, width)
    for node in tree:
        radius = root_radius * 0.7**node.depth
        canvas.dot(position(node), radius, node.colour, hollow=not node.parse.visible)


def _count_leaves(parse: Parse) -> int:
    return sum(map(_count_leaves, parse.children)) or 1
