"""The page of `partwise show`: each level's parts, what they are made of, and who shares them."""

from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps

from partwise._api import Model
from partwise._model.built import HandBuilt
from partwise._model.classes import ClassModel
from partwise._model.detector import Detector
from partwise._model.discovery import BLOCK_LEVELS
from partwise._model.examples import Grey
from partwise._model.exemplars import Exemplar
from partwise._model.hierarchy import CARRIER, Hierarchy
from partwise._report.html import write_page
from partwise._report.mean_shapes import (
    LeafImages,
    built_leaf_images,
    leaf_positions,
    learned_leaf_images,
    mean_shape,
)
from partwise._report.previews import data_url

# The parts that are pictured at each level, besides those that pictured parts are made of. More
# make the page larger and slower to write.
MAX_PARTS = 600
# The children, and the parents, that each part lists before the rest are folded away.
FIRST_LINKS = 24
# The examples that are shown for each class.
MAX_EXAMPLES = 8
SIDE = 80  # of a part's picture, in pixels
BORDER = 200  # the grey level between the pictures of a strip

Key = tuple[int, int]  # level, and number in it


class _Entry(NamedTuple):
    """A part, and where it is in a hierarchy that has it."""

    hierarchy: Hierarchy
    height: int
    numbers: NDArray[np.intp]  # one part, or all of a class's templates


def write_dictionaries(path: Path, model: Model, title: str, facts: dict[str, Any]) -> None:
    """`facts` are those of `summary`."""
    entries, names = dict(_entries(model)), model._kind.names
    children = {key: _children(each) for key, each in entries.items()}
    parents: dict[Key, list[Key]] = {key: [] for key in entries}
    for key in sorted(entries, reverse=True):
        children[key] = [_named(each, children, names) for each in children[key]]
        for child in dict.fromkeys(children[key]) if names[key[0]][key[1]] != CARRIER else ():
            parents[child].append(key)
    examples = _examples(model)
    counts, matches = _counts_and_matches(model, examples)
    origins = _origins(model)
    levels: list[list[Key]] = []
    linked: set[Key] = set()
    for height, level in reversed(list(enumerate(names))):
        keys = [(height, n) for n, name in enumerate(level) if name != CARRIER]
        keys.sort(key=lambda key: (-counts.get(key, 0), -len(parents[key])))
        levels.insert(0, [key for n, key in enumerate(keys) if n < MAX_PARTS or key in linked])
        for key in levels[0]:
            linked.update([*children[key], origins.get(key, key)])
    leaf_images = _leaf_images(model) if entries else None
    pictures = {
        key: _picture(leaf_images, entries[key], examples.get(key))
        for keys in levels
        for key in keys
        if leaf_images
    }
    write_page(
        path,
        "dictionaries.html",
        title=title,
        facts=facts,
        names=names,
        levels=levels,
        pictures=pictures,
        children=children,
        parents=parents,
        counts=counts,
        matches={key: _strip(matches[key]) for key in pictures if matches.get(key)},
        origins=origins,
        first_links=FIRST_LINKS,
    )


def _entries(model: Model) -> Iterator[tuple[Key, _Entry]]:
    data, names = model._data, model._kind.names
    templates = _templates_by_label(data) if isinstance(data, Detector) else {}
    for height, level in enumerate(names):
        for number in range(len(level)):
            own = np.array([number])
            if isinstance(data, Detector) and height == len(names) - 1:
                entry = _Entry(data.hierarchy, BLOCK_LEVELS + 1, np.array(templates[level[number]]))
            elif isinstance(data, HandBuilt) or (
                isinstance(data, Detector) and height <= BLOCK_LEVELS
            ):
                entry = _Entry(data.hierarchy, height, own)
            else:
                assert data.discovery
                entry = _Entry(data.discovery.hierarchy, height, own)
            yield (height, number), entry


def _templates_by_label(detector: Detector) -> dict[str, list[int]]:
    templates, by_name = detector.templates, dict[str, list[int]]()
    for row in range(len(templates)):
        by_name.setdefault(detector.classes[templates.label[row]].label, []).append(row)
    return by_name


def _children(entry: _Entry) -> list[Key]:
    if not entry.height:
        return []
    child = entry.hierarchy.levels[entry.height - 1].only(entry.numbers).child
    return [(entry.height - 1, each) for each in dict.fromkeys(child.tolist())]


def _named(key: Key, children: dict[Key, list[Key]], names: Sequence[Sequence[str]]) -> Key:
    """`key`, or if that is an unnamed carrier of one child, the first named part below it."""
    while names[key[0]][key[1]] == CARRIER:
        key = children[key][0]
    return key


def _leaf_images(model: Model) -> LeafImages:
    data = model._data
    if isinstance(data, HandBuilt):
        return built_leaf_images(data.leaves)
    if isinstance(data, Detector):
        lighter = [each.exemplars[0].paper < each.exemplars[0].ink for each in data.classes]
        return learned_leaf_images(data.leaves, bool(np.mean(lighter) > 0.5))
    assert data.discovery
    greys = data.discovery.tallies[BLOCK_LEVELS].best[:, 0]
    return learned_leaf_images(data.discovery.leaves, bool(greys.mean() > np.median(greys)))


def _picture(leaf_images: LeafImages, entry: _Entry, examples: list[Exemplar] | None) -> str:
    if examples:
        mean = np.mean(list(map(_squared, examples)), axis=0).astype(np.uint8)
        return data_url(ImageOps.autocontrast(Image.fromarray(mean)), SIDE)
    leaves = leaf_positions(entry.hierarchy, entry.height, int(entry.numbers[0]))
    return data_url(Image.fromarray(mean_shape(leaf_images, leaves, SIDE)), SIDE)


def _classes(model: Model) -> Iterator[tuple[Key, ClassModel]]:
    top, numbers = len(model._kind.names) - 1, {name: n for n, name in enumerate(model.labels)}
    for each in model._data.classes if isinstance(model._data, Detector) else ():
        yield (top, numbers[each.label]), each


def _examples(model: Model) -> dict[Key, list[Exemplar]]:
    examples: dict[Key, list[Exemplar]] = {}
    for key, each in _classes(model):
        examples.setdefault(key, []).extend(each.exemplars)
    return examples


def _counts_and_matches(
    model: Model, examples: dict[Key, list[Exemplar]]
) -> tuple[dict[Key, int], dict[Key, list[Grey]]]:
    """How often discovery found each part, and crops of its best matches or of its exemplars."""
    counts: dict[Key, int] = {}
    matches: dict[Key, list[Grey]] = {}
    discovery = None if isinstance(model._data, HandBuilt) else model._data.discovery
    for height, tally in enumerate(discovery.tallies if discovery else ()):
        for number, count in enumerate(tally.count.tolist()):
            counts[height, number] = count
            matches[height, number] = list(tally.best[number, :count])
    for key, each in _classes(model):
        if each.census:
            counts[key] = counts.get(key, 0) + each.census.count
    for key, some in islice(examples.items(), MAX_PARTS):
        matches[key] = list(map(_squared, some[:: -(-len(some) // MAX_EXAMPLES)]))
    return counts, matches


def _origins(model: Model) -> dict[Key, Key]:
    return {key: (c.census.level, c.census.part) for key, c in _classes(model) if c.census}


def _squared(exemplar: Exemplar) -> Grey:
    crop = Image.fromarray(exemplar.crop())
    square = Image.new("L", (max(crop.size),) * 2, round(exemplar.paper) if exemplar.plain else 255)
    square.paste(crop, ((square.width - crop.width) // 2, (square.height - crop.height) // 2))
    return np.asarray(square.resize((SIDE, SIDE)))


def _strip(greys: list[Grey]) -> tuple[str, int]:
    """A data URL of the images side by side, and their count."""
    row = np.hstack([np.pad(each, 1, constant_values=BORDER) for each in greys])
    return data_url(Image.fromarray(row), row.shape[1]), len(greys)
