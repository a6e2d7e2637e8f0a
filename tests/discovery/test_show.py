"""The page of `partwise show`."""

import json
import re
from pathlib import Path

import numpy as np
import pytest

import partwise
from partwise._report.mean_shapes import (
    built_leaf_images,
    leaf_positions,
    learned_leaf_images,
    mean_shape,
)
from partwise.compose import Part, build

SAVED = Path(__file__).parents[1] / "io" / "saved"


def page_of(run, model, folder):
    model.save(folder / "m.partwise")
    ran = run("show", folder / "m.partwise", "-o", folder / "m.html", "--json")
    assert ran.status == 0, ran.err
    return (folder / "m.html").read_text(encoding="utf-8"), json.loads(ran.out)


@pytest.mark.parametrize("path", sorted(SAVED.glob("*.partwise")), ids=lambda path: path.stem)
@pytest.mark.slow
def test_every_part_of_any_model_has_a_card_and_every_link_leads_to_one(run, path, tmp_path):
    model = partwise.load(path)
    page, facts = page_of(run, model, tmp_path)

    cards = re.findall(r'<figure class="card" id="([^"]+)"', page)

    assert len(cards) == sum(map(len, model.parts))
    assert set(re.findall(r'href="#(p[^"]+)"', page)) <= set(cards)
    assert len(facts["levels"]) == len(facts["cost"]["by_level"]) == len(model.parts)
    assert not re.search(r'(src="|url\()(?!data:)', page)


def test_a_discovered_class_has_its_count_and_its_name_stays_text(run, model, tmp_path):
    page, facts = page_of(run, model.rename({"shape 1": "<script>x</script>"}), tmp_path)
    assert "<script>" not in page
    assert re.search(r"&lt;script&gt;x&lt;/script&gt;</bdi></b>\s*Count: 30", page)
    assert facts["counts"]["shape 2"] == 20


def test_a_hand_built_part_is_drawn_as_its_leaves_lie():
    leaves = {"full": np.ones((2, 2)), "top": [[1, 1], [0, 0]]}
    pair = Part("pair", [("full", (0, 0)), ("top", (1, 1))], spread=0.1)
    data = build(leaves, [pair], stride=1)._data

    picture = mean_shape(built_leaf_images(data.leaves), leaf_positions(data.hierarchy, 1, 0), 4)

    assert (picture == 0).tolist() == [[1, 1, 0, 0], [1, 1, 0, 0], [0, 0, 1, 1], [0, 0, 0, 0]]


def test_a_learned_object_is_drawn_like_its_shape(named):
    data = named._data
    number = int(np.argmax(data.templates.label == named.labels.index("E")))

    picture = mean_shape(
        learned_leaf_images(data.leaves, False), leaf_positions(data.hierarchy, 3, number), 60
    )

    ink = 255.0 - picture
    assert ink.sum(axis=0).argmax() < 24  # the upright is on the left
    assert ink[26:34, 26:36].mean() > 2 * ink[17:22, 26:36].mean()  # the middle bar, and a gap


def test_every_part_of_a_class_can_be_reached_from_it(run, tmp_path, monkeypatch):
    monkeypatch.setattr("partwise._report.dictionaries.MAX_PARTS", 5)
    leaves = {f"leaf {n}": np.full((2, 2), n / 30) for n in range(31)}
    row = Part("row", [(f"leaf {n}", (2 * n, 0)) for n in range(30)], spread=0.1)
    page, _ = page_of(run, build(leaves, [row], stride=1), tmp_path)

    card = re.search(r'id="p1-0".*?</figure>', page, re.DOTALL)[0]
    links = dict(re.findall(r'href="#(p[^"]+)" title="([^"]+)"', card))

    assert sorted(links.values()) == sorted(list(leaves)[:30]) and "<summary>6 more" in card
    assert all(f'id="{each}"' in page for each in links)
