"""Training shows the CNN drawings in strange surroundings."""

import numpy as np

from partwise._model.cnn import PIXELS
from partwise._scoring.foveated_crops import MIDDLES
from partwise._training.scorers.cnn_augmentation import in_clutter


def test_some_drawings_stand_in_clutter_and_all_keep_what_their_boxes_hold():
    crops, clutter = (
        np.zeros((500, PIXELS, PIXELS), np.uint8),
        np.ones((3, PIXELS, PIXELS), np.uint8),
    )

    moved = in_clutter(crops, clutter, np.random.default_rng(0))

    box, far = np.abs(MIDDLES) <= 1, np.abs(MIDDLES) > 1.5
    strange = moved.any(axis=(1, 2))
    assert not moved[:, box][:, :, box].any()
    assert 0.03 < strange.mean() < 0.3
    assert moved[strange][:, far].all() and moved[strange][:, :, far].all()
