import numpy as np
import pytest

import partwise
from partwise import PartwiseError
from partwise._model.poses import Ranges
from tests.drawing import crop, posed

ANGLES = [0, 90, 180, -90, 93, -2, 45, -130]
PAGE = np.hstack([posed(crop("F", 50), (110, 110), 55 + 55j, angle) for angle in ANGLES])


@pytest.fixture(scope="module")
def model():
    return partwise.learn({"F": [crop("F", 50)]}, quarter_turns=True)


def angles_by_place(found):
    return {int(each.xyxy[0] // 110): each.angle for each in found}


QUARTERS = {0: 0, 1: 90, 2: 180, 3: -90, 4: 90, 5: 0}


def test_quarter_turns_are_found_with_a_little_skew_and_no_other_angle(model, tmp_path):
    model.save(tmp_path / "m")
    assert angles_by_place(partwise.load(tmp_path / "m").detect(PAGE)) == QUARTERS


@pytest.mark.parametrize("shape", ["rigid", pytest.param("deformable", marks=pytest.mark.slow)])
def test_an_upright_model_can_be_searched_at_quarter_turns(shape):
    upright = partwise.learn({"F": [crop("F", 50)]}, shape=shape)
    assert angles_by_place(upright.detect(PAGE, quarter_turns=True)) == QUARTERS


def test_rotate_overrides_the_quarter_turns_of_a_model(model):
    assert angles_by_place(model.detect(PAGE, rotate=0)) == {0: 0, 5: 0}
    anyhow = angles_by_place(model.detect(PAGE, rotate=180))
    np.testing.assert_allclose([anyhow[n] for n in (4, 6, 7)], [93, 45, -130], atol=2)


def test_both_in_one_call_are_refused(model):
    with pytest.raises(PartwiseError, match="quarter turns or rotate 30, not both"):
        model.detect(PAGE, rotate=30, quarter_turns=True)
    with pytest.raises(PartwiseError, match="quarter turns or rotate 0, not both"):
        partwise.learn({"F": [crop("F")]}, rotate=0, quarter_turns=True)


def test_the_nearest_angle_that_is_searched():
    angles = [-178, -50, 20, 100]
    quarters, fan = Ranges((1, 1), quarter_turns=True), Ranges((1, 1), 30)
    assert quarters.nearest_angle(angles).tolist() == [-180, -90, 0, 90]
    assert quarters.beyond(angles).tolist() == [2, 40, 20, 10]
    assert fan.nearest_angle(angles).tolist() == [-30, -30, 20, 30]
    assert fan.beyond(angles).tolist() == [148, 20, 0, 70]
