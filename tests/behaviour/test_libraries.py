import numpy as np
import pytest

import partwise
from partwise import PartwiseError
from partwise.compose import build
from tests.behaviour.expectations import assert_finds, assert_same
from tests.drawing import scribble
from tests.letters import LEAVES, TEE
from tests.scribbles import Instance, assert_posed, sheet

pytestmark = pytest.mark.slow

SOME = [Instance(n, 0, 0.85 + n / 400) for n in range(0, 120, 4)]
IMAGE, CENTRES = sheet(SOME)


def crops(numbers):
    return {str(n): [scribble(n)] for n in numbers}


def parts_below_the_classes(model):
    return np.array([len(level) for level in model.parts[1:-1]])


def test_a_library_tells_its_classes_apart(library):
    assert_posed(library.detect(IMAGE), SOME, CENTRES)


def test_shapes_that_it_lacks_are_not_found(library):
    assert len(library.detect(sheet([Instance(n) for n in range(200, 230)])[0])) <= 2


def test_a_library_classifies_every_shape_by_another_hand(library):
    labels = [library.classify(scribble(n, shake=1)).label for n in range(120)]
    assert labels == [str(n) for n in range(120)]


def test_a_library_classifies_samples_and_shows_its_parts(library):
    assert library.classify(scribble(77, shake=1)).label == "77"
    image, truth = library.sample(["3", "99"])
    assert_finds(library.detect(image), [(each.label, each.xyxy) for each in truth])
    nats, (y, x) = (
        library.evidence(IMAGE, "4"),
        np.rint([CENTRES[1].imag, CENTRES[1].real]).astype(int),
    )
    assert nats[y - 12 : y + 12, x - 12 : x + 12].max() > np.quantile(nats, 0.98)
    assert set(library.detect(IMAGE[:110], level=2).labels) <= set(library.parts[2])


def test_added_classes_reuse_the_parts_and_cost_the_old_ones_nothing(library, tmp_path):
    library.save(tmp_path / "old")

    grown = partwise.learn(crops(range(120, 240)), add_to=tmp_path / "old")

    assert grown.labels[:120] == library.labels and len(grown.labels) == 240
    # Learned by themselves, 120 more classes would need as many parts again.
    assert (parts_below_the_classes(grown) < (1.4, 1.9) * parts_below_the_classes(library)).all()
    mixed = [*SOME, *(Instance(n) for n in range(120, 240, 10))]
    image, centres = sheet(mixed)
    assert_posed(grown.detect(image), mixed, centres)


def test_a_class_is_unchanged_by_additions_of_either_kind(two_hands):
    image, _ = sheet([Instance(0), Instance(0, 4, 1.1)])
    pair = {"1": [scribble(1, shake=n) for n in (1, 2)]}

    grown = partwise.learn(pair, add_to=two_hands, shape="deformable")
    grown = partwise.learn(crops(range(2, 22)), add_to=grown)

    assert_same(grown.detect(image), two_hands.detect(image))
    mixed = [Instance(n) for n in range(6)]
    image, centres = sheet(mixed)
    assert_posed(grown.detect(image), mixed, centres, 0, 0.1, 4)


def test_additions_take_the_models_ranges(turning):
    instances = [Instance(9, 120, 1.3, True), Instance(0, -60, 0.8)]
    image, centres = sheet(instances)
    assert_posed(partwise.learn(crops([9]), add_to=turning).detect(image), instances, centres)


def test_additions_that_cannot_be_made_are_refused(turning, tmp_path):
    for numbers, options, cause in [
        ([9], {"add_to": turning, "either_polarity": True}, "either polarity"),
        ([9], {"add_to": build(LEAVES, [TEE], stride=3)}, "hand-built"),
        ([9], {"add_to": tmp_path / "absent"}, "absent.*no such file"),
        ([9], {"add_to": 5}, "its file, not 5"),
    ]:
        with pytest.raises(PartwiseError, match=cause):
            partwise.learn(crops(numbers), **options)
