from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

from partwise._features.pyramid import Pyramid
from partwise._geometry.boxes import centres_of, ious, sides_of
from partwise._geometry.pose import Pose, turn_of
from partwise._model.cnn import OUTPUTS, PIXELS, SIDE, Cnn
from partwise._scoring.cnn_layers import forward
from partwise._scoring.foveated_crops import (
    SAMPLES,
    STRAIGHT,
    USUAL,
    cells_of,
    foveated_crops,
    inputs_at,
    straight_inputs,
)
from partwise._training.scorers import cnn_augmentation
from partwise._training.scorers.backpropagation import MEMORY, MOMENTUM, Adam
from partwise._training.scorers.network import Network
from tests.drawing import posed
from tests.naive import cnn as naive
from tests.naive.models import generators


def upright_crops(image, xyxy, mirrored=False):
    return foveated_crops(Pyramid(image, 0), Pose.of(centres_of(xyxy), 1, mirrored), sides_of(xyxy))


@given(generators, st.integers(0, 9), st.integers(1, 40), st.integers(1, 3), st.integers(1, 2))
def test_a_layer_equals_its_definition(rng, count, outputs, side, pool):
    layer = naive.random_layer(rng, outputs, side, rng.integers(1, 14), pool)
    wide = pool * rng.integers(1, 7) + side - 1
    below = rng.standard_normal((count, wide, wide, layer.weights.shape[3]), np.float32)

    above = forward(layer, below)

    assert above == pytest.approx(naive.activity(layer, below), abs=1e-5)
    assert np.array_equal(forward(layer, below[1:]), above[1:])


@given(generators, st.integers(1, 300), st.integers(1, 300))
def test_a_foveated_crop_equals_its_definition_wherever_its_box_lies(rng, height, width):
    image = rng.integers(256, size=(height, width), dtype=np.uint8)
    corner = rng.uniform(-80, 330, 2)
    box = np.array([[*corner, *corner + np.exp(rng.uniform(0, 6, 2))]])

    straight, flipped = upright_crops(image, box.repeat(2, axis=0), np.array([False, True]))

    assert straight == pytest.approx(naive.foveated_crop(image, box[0]), abs=0.51)
    assert np.array_equal(flipped, straight[:, ::-1])


@given(generators, st.floats(-180, 180), st.booleans(), st.sampled_from([24, 40, 100]))
def test_the_crop_of_a_turned_box_is_that_of_the_upright_image(rng, angle, mirrored, size):
    sides, side = size * np.array([[1.0, 1.4]]), 5 * size
    blotches = ndimage.gaussian_filter(rng.normal(size=(side, side)), size / 6)
    upright = np.uint8(128 + 100 * blotches / np.abs(blotches).max())
    upright = np.pad(upright, size, "edge")
    centre = 4 * size * (1 + 1j) + rng.uniform(-1, 1, 2) @ (1, 1j)
    image = Pyramid(posed(upright, (8 * size, 8 * size), centre, angle, 1, mirrored), 8)
    box = len(upright) / 2 + np.array([-0.7, -0.5, 0.7, 0.5]) * size

    [crop] = foveated_crops(image, Pose.of(centre, turn_of(angle), mirrored), sides)

    # Each bilinear pass blurs a little. A crop that is one of its pixels out errs by 15 or more.
    assert np.abs(crop - naive.foveated_crop(upright, box)).max() < 6


@pytest.mark.parametrize("mirrored", [False, True])
def test_reading_an_upright_box_in_place_equals_rectifying_it(mirrored):
    noise = ndimage.gaussian_filter(np.random.default_rng(0).normal(size=(300, 300)), 5)
    image = Pyramid(np.uint8(128 + 100 * noise / np.abs(noise).max()), 8)
    centres, sides = np.array([150 + 140j, 20.3 + 280.6j]), np.array([(30.0, 44), (70, 50)])

    in_place, rectified = (
        foveated_crops(image, Pose.of(centres, turn_of(angle), mirrored), sides)
        for angle in (0, 1e-6)
    )

    assert np.abs(in_place.astype(int) - rectified).max() < 6


@given(generators)
def test_an_input_equals_its_definition_even_beyond_its_foveated_crop(rng):
    pixels = rng.integers(256, size=(1, PIXELS, PIXELS), dtype=np.uint8)
    ys, xs = 3 * rng.standard_normal((2, 1, SAMPLES, SAMPLES), np.float32)
    assert inputs_at(pixels, ys, xs)[0] == pytest.approx(
        naive.resampled(pixels[0], ys[0], xs[0]), abs=0.6
    )


def test_the_cells_of_an_input_lie_about_its_middle_and_ignore_polarity_unless_signed():
    image = np.full((300, 300), 255, np.uint8)
    image[130:170, 120:180] = 0
    box = np.array([[120.0, 130, 180, 170]])
    both = straight_inputs(np.concatenate([upright_crops(each, box) for each in (image, ~image)]))

    (dark, light), signed = cells_of(both, signed=False), cells_of(both, signed=True)

    edges = (dark + USUAL).max(axis=2)
    assert edges == pytest.approx(edges[::-1, ::-1], abs=0.02)
    assert edges[SIDE // 2, SIDE // 2] == edges[0, 0] == 0 and edges.max() > 1
    assert dark == pytest.approx(light, abs=0.05) and np.abs(signed[0] - signed[1]).max() > 1


def test_the_moves_of_a_random_input_take_its_box_to_the_true_one(monkeypatch):
    for name in ("TURN", "SHEAR", "BEND", "PEN", "CUT", "BARE"):
        monkeypatch.setattr(cnn_augmentation, name, 0)
    image, box = np.full((400, 400), 255, np.uint8), np.array([[170.0, 150, 230, 250]])
    image[150:250, 170:230] = 0
    count, boxes, style = 20, box.repeat(20, axis=0), cnn_augmentation.Style(*[False] * 4)

    practice = cnn_augmentation.random_inputs(
        upright_crops(image, boxes),
        sides_of(boxes),
        np.ones(count, bool),
        style,
        np.random.default_rng(0),
    )

    own = np.tile([-1.0, -1, 1, 1], (count, 1))
    sides = 2 * np.exp(practice.moves[:, :1:-1])
    centres = 2 * practice.moves[:, 1::-1]
    moved = np.hstack([centres - sides / 2, centres + sides / 2])
    mild = np.abs(practice.moves).max(axis=1) < 0.4
    for pixels_seen, true, overlap in zip(
        practice.inputs[mild], moved[mild], practice.overlap[mild], strict=True
    ):
        ys, xs = STRAIGHT[:, pixels_seen < 128]
        assert [xs.min(), ys.min(), xs.max(), ys.max()] == pytest.approx(true, abs=0.25)
        assert ious(own[:1], true[None])[0, 0] == pytest.approx(overlap)
    assert mild.sum() > count / 2


def test_gradients_equal_finite_differences():
    rng = np.random.default_rng(0)
    shapes = (5, 3, 12, 2), (6, 3, 5, 2), (7, 3, 6, 1)
    cnn = Cnn(tuple(naive.random_layer(rng, *each) for each in shapes), signed=True)
    weights, bias = rng.standard_normal((2 * OUTPUTS, 7), np.float32), np.zeros(10, np.float32)
    seen = 255 * rng.random((3, SAMPLES, SAMPLES), np.float32)
    kept, pull = rng.random((3, 7), np.float32), rng.standard_normal((3, 2, OUTPUTS), np.float32)
    values = [
        *(each for one in cnn.layers for each in (one.weights, one.bias)),
        weights,
        bias,
    ]

    def loss(values):
        activity = cells_of(seen, signed=True)
        for n, layer in enumerate(cnn.layers):
            own = (each.astype(np.float32) for each in values[2 * n : 2 * n + 2])
            activity = naive.activity(replace(layer, weights=next(own), bias=next(own)), activity)
        return (
            ((activity[:, 0, 0] * kept) @ values[-2].T + values[-1]) * pull.reshape(3, -1)
        ).sum()

    gradients = Network(cnn, weights, bias).gradients(seen, kept, lambda _: pull)

    for n, (value, gradient) in enumerate(zip(values, gradients, strict=True)):
        step = 1e-5 * rng.standard_normal(value.shape)
        usual = 1e-5 * float(np.linalg.norm(gradient))
        ahead, behind = (loss([*values[:n], value + s, *values[n + 1 :]]) for s in (step, -step))
        assert (ahead - behind) / 2 == pytest.approx((gradient * step).sum(), abs=usual / 50)


def test_adam_equals_its_definition():
    rng = np.random.default_rng(0)
    value = rng.standard_normal((3, 4), np.float32)
    expected, mean, square, adam = value.astype(float), 0, 0, Adam([value], decay=0.5)
    for count, gradient in enumerate(rng.standard_normal((5, 3, 4), np.float32), 1):
        adam.step([gradient], 0.1)
        mean = MOMENTUM * mean + (1 - MOMENTUM) * gradient
        square = MEMORY * square + (1 - MEMORY) * gradient**2
        change = mean / (1 - MOMENTUM**count) / np.sqrt(square / (1 - MEMORY**count))
        expected = 0.95 * expected - 0.1 * change
    assert value == pytest.approx(expected, abs=1e-4)
