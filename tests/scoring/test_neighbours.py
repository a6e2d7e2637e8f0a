import numpy as np

import partwise
from partwise._pipeline.detect import Pipeline, pyramid_for, tiles_of
from partwise._search.candidates import Candidates
from partwise._search.config import UNSCREENED
from tests.figures import Page, corners, figure, loop


def parses_from_centres(found):
    trees = (forest.tree(root, "") for forest, root in zip(found.forest, found.root, strict=True))
    return np.array([complex(*each.xy) for each in trees]) - found.pose.centre


def test_a_neighbours_parse_follows_it_to_its_exact_place():
    resistor, page = figure(50, 20, loop(*corners(46, 16))), Page(160, 160)
    for y in (50, 80.6):
        page.put(resistor, 80 + 1j * y)
    pipeline = Pipeline(partwise.learn({"resistor": [resistor.crop(2)]})._data, UNSCREENED)
    image = pyramid_for(page.pixels, pipeline.searches)
    tiles = tiles_of(image, pipeline.searches)
    found = Candidates.concatenate([pipeline.scored(image, tile) for tile in tiles])
    found = found[abs(found.pose.centre - (80 + 50j)) < 1]
    seed = found[[found.odds.argmax()]]

    neighbours = pipeline.ink.neighbours(image, seed, seed)

    assert abs(neighbours.pose.centre - (80 + 80.6j)).min() < 0.3
    assert abs(parses_from_centres(neighbours) - parses_from_centres(seed)).max() < 1e-6
