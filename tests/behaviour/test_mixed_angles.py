"""A deformable class whose examples stand at mixed angles, in upright boxes."""

import numpy as np
import pytest

import partwise
from partwise._model.poses import Ranges
from partwise._options import DEFAULT_SCALES
from partwise._training.data.training_set import Options
from partwise._training.fit import learn_detector
from tests.behaviour.expectations import assert_finds
from tests.training.specimens import BRIEF
from tests.training.turned_pages import SIDE, turned_page


@pytest.mark.slow
def test_instances_at_other_angles_are_found_with_those_angles_and_boxes_around_their_ink():
    pages = [turned_page("E", a, seed=n) for n, a in enumerate((0, 35, 110, -160, -70))]
    options = Options(0, Ranges(DEFAULT_SCALES, 180), rigid=False, config=BRIEF)
    angles = 12, 60, 143, -100, -45
    unseen = [turned_page("E", angle, seed=10 + n) for n, angle in enumerate(angles)]
    image = np.hstack([each.read().grey for each in (*unseen, turned_page("triangle", 20))])
    truth = [("E", tuple(each.boxes[0] + (n * SIDE, 0) * 2)) for n, each in enumerate(unseen)]

    found = partwise.Model(learn_detector(pages, [], options)).detect(image)

    assert_finds(found, truth, least_iou=0.75)
    assert found.angle[found.xyxy[:, 0].argsort()] == pytest.approx(angles, abs=10)
