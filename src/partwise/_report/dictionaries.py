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
from partwise._model.detector import ClassModel, Detector
from partwise._model.discovery import BLOCK_LEVELS
from partwise._model.examples import Grey
from partwise._model.exemplars import Exemplar
from partwise._model.hierarchy import CARRIER, Hierarchy
from partwise._report.exhibits import data_url
from partwise._report.html import write_page
from partwise._report.likenesses import Palette, at_rest, built_palette, learned_palette, mean_shape

# The parts of a level that are pictured; and of each, its children, parents and examples.
MOST_PARTS, MOST_LINKS, MOST_EXAMPLES = 600, 24, 8
SIDE, BORDER = 80, 200

Key = tuple[int, int]  # level, and number in it


class _Entry(NamedTuple):
    """A part, and where it is in a hierarchy that has it."""

    hierarchy: Hierarchy
    height: int
    numbers: NDArray[np.intp]  # a class has many objects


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
    counts, matches = _seen(model, examples)
    levels = []
    for height, level in enumerate(names):
        keys = [(height, n) for n, name in enumerate(level) if name != CARRIER]
        keys.sort(key=lambda key: (-counts.get(key, 0), -len(parents[key])))
        levels.append(keys[:MOST_PARTS])
    palette = _palette(model) if entries else None
    pictures = {
        key: _picture(palette, entries[key], examples.get(key))
        for keys in levels
        for key in keys
        if palette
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
        origins=_origins(model),
        most_links=MOST_LINKS,
    )


def _entries(model: Model) -> Iterator[tuple[Key, _Entry]]:
    data, names = model._data, model._kind.names
    templates = _objects(data) if isinstance(data, Detector) else {}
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


def _objects(detector: Detector) -> dict[str, list[int]]:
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
    """The part itself, or the one that it carries."""
    while names[key[0]][key[1]] == CARRIER:
        key = children[key][0]
    return key


def _palette(model: Model) -> Palette:
    data = model._data
    if isinstance(data, HandBuilt):
        return built_palette(data.leaves)
    if isinstance(data, Detector):
        lighter = [each.exemplars[0].paper < each.exemplars[0].ink for each in data.classes]
        return learned_palette(data.leaves, bool(np.mean(lighter) > 0.5))
    assert data.discovery
    greys = data.discovery.tallies[BLOCK_LEVELS].best[:, 0]
    return learned_palette(data.discovery.leaves, bool(greys.mean() > np.median(greys)))


def _picture(palette: Palette, entry: _Entry, examples: list[Exemplar] | None) -> str:
    if examples:
        mean = np.mean(list(map(_squared, examples)), axis=0).astype(np.uint8)
        return data_url(ImageOps.autocontrast(Image.fromarray(mean)), SIDE)
    leaves = at_rest(entry.hierarchy, entry.height, int(entry.numbers[0]))
    return data_url(Image.fromarray(mean_shape(palette, leaves, SIDE)), SIDE)


def _classes(model: Model) -> Iterator[tuple[Key, ClassModel]]:
    top, numbers = len(model._kind.names) - 1, {name: n for n, name in enumerate(model.labels)}
    for each in model._data.classes if isinstance(model._data, Detector) else ():
        yield (top, numbers[each.label]), each


def _examples(model: Model) -> dict[Key, list[Exemplar]]:
    examples: dict[Key, list[Exemplar]] = {}
    for key, each in _classes(model):
        examples.setdefault(key, []).extend(each.exemplars)
    return examples


def _seen(
    model: Model, examples: dict[Key, list[Exemplar]]
) -> tuple[dict[Key, int], dict[Key, list[Grey]]]:
    """The counts of what was discovered; and its best matches, or a learned class's examples."""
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
    for key, some in islice(examples.items(), MOST_PARTS):
        matches[key] = list(map(_squared, some[:: -(-len(some) // MOST_EXAMPLES)]))
    return counts, matches


def _origins(model: Model) -> dict[Key, Key]:
    return {key: (c.census.level, c.census.part) for key, c in _classes(model) if c.census}


def _squared(exemplar: Exemplar) -> Grey:
    crop = Image.fromarray(exemplar.crop())
    square = Image.new("L", (max(crop.size),) * 2, round(exemplar.paper) if exemplar.plain else 255)
    square.paste(crop, ((square.width - crop.width) // 2, (square.height - crop.height) // 2))
    return np.asarray(square.resize((SIDE, SIDE)))


def _strip(greys: list[Grey]) -> tuple[str, int]:
    """Side by side, and how many there are."""
    row = np.hstack([np.pad(each, 1, constant_values=BORDER) for each in greys])
    return data_url(Image.fromarray(row), row.shape[1]), len(greys)
