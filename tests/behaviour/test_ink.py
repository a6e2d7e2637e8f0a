"""Which ink counts for a match, which against it, and which not at all. One crop, no threshold."""

import numpy as np
import pytest

import partwise
from tests.behaviour.expectations import assert_finds, log_odds
from tests.figures import (
    AMPLIFIER,
    EARTH,
    HOOK,
    METER,
    TANK,
    Page,
    block,
    corners,
    disc,
    figure,
    grain,
    line,
    loop,
    photographed,
    polygon,
    ring,
)

SYMBOLS = {"amplifier": AMPLIFIER, "meter": METER, "tank": TANK, "earth": EARTH}
each_symbol = pytest.mark.parametrize("symbol", SYMBOLS.values(), ids=SYMBOLS)


def assert_counts(symbol, page, **options):
    assert_finds(partwise.find(symbol.crop(2), page.pixels, **options), page.truth, 0.7)


@each_symbol
def test_lines_that_pass_through_and_on_do_not_count_against_an_instance(symbol):
    page = Page(420, 200).row([symbol] * 4, 100)
    page.rule(165, 165 + 200j).rule(180 + 10j, 340 + 190j).rule(354, 354 + 200j)
    page.rule(315 + 105j, 420 + 105j)
    assert_counts(symbol, page)


@each_symbol
@pytest.mark.parametrize("angles", [[60], [30, -30]], ids=["hatching", "cross-hatching"])
def test_instances_are_found_in_hatching(symbol, angles):
    page = Page(420, 140).row([symbol] * 4, 70)
    for angle in angles:
        page.hatch(angle, 12 * len(angles))
    assert_counts(symbol, page)


def test_lines_that_cross_in_the_shape_of_a_symbol_are_not_one():
    window = figure(44, 44, loop(*corners(40, 40)))
    page = Page(480, 240).row([window] * 2, 120)
    for n in range(3):
        page.rule(300 + 40 * n, 300 + 40 * n + 240j).rule(240 + 40j * (n + 2), 480 + 40j * (n + 2))
    assert_counts(window, page)


@each_symbol
def test_neighbours_and_wires_do_not_count_against_an_instance(symbol):
    page = Page(480, 160).row([symbol] * 4, 80, 120)
    first, second, third, _ = (each.centre for each in page.placed)
    page.put(HOOK, first + symbol.width / 2 + 20, label=None)
    page.put(figure(40, 20, block(40, 20)), second + 1j * (symbol.height / 2 + 13), label=None)
    page.rule(third - 60, third - symbol.width / 2 + 2)
    assert_counts(symbol, page)


def test_a_label_in_an_empty_corner_of_the_box_does_not_count():
    page = Page(320, 120).row([AMPLIFIER] * 3, 60)
    for each in page.placed[1:]:
        page.put(HOOK, each.centre + 17 - 19j, scale=0.3, label=None)
    assert_counts(AMPLIFIER, page)


@pytest.mark.parametrize(
    ("symbol", "stroke"),
    [
        (TANK, line(-8 - 16j, -8 + 16j)),
        (TANK, line(-24 + 16j, 10 - 16j)),
        (TANK, disc(5)),
        (METER, line(-14 - 14j, 14 + 14j)),
        (AMPLIFIER, line(-4 - 12j, -4 + 12j)),
    ],
    ids=["a wall", "a diagonal", "a dot", "a slash", "a bar"],
)
def test_one_more_stroke_inside_makes_another_symbol(symbol, stroke):
    page = Page(320, 200).row([symbol] * 3, 50).row([symbol.plus(stroke)] * 3, 150, label=None)
    assert_counts(symbol, page)


@pytest.mark.parametrize("symbol", [AMPLIFIER, METER, EARTH], ids=["amplifier", "meter", "earth"])
def test_one_stroke_fewer_makes_another_symbol(symbol):
    less = symbol._replace(layers=symbol.layers[:-1])
    assert_counts(symbol, Page(320, 200).row([symbol] * 3, 50).row([less] * 3, 150, label=None))


@pytest.mark.parametrize("beyond", [8, 30], ids=["a little", "far"])
def test_strokes_that_run_on_past_the_end_count_against_a_match(beyond):
    def fork(prongs):
        return figure(36, 36, line(-16 - prongs, -16 + 16j, 16 + 16j, 16 - prongs), line(16j, 0))

    page = Page(320, 220).row([fork(16j)] * 3, 50)
    page.row([fork(16j + 1j * beyond)] * 3, 160, label=None)
    found = partwise.find(fork(16j).crop(8), page.pixels, threshold=0)[:6]
    odds, own = log_odds(found.confidence), found.xyxy[:, 1] < 100
    assert own.sum() == 3 and odds[own].min() > odds[~own].max() + 1


@each_symbol
def test_a_pale_line_is_not_a_black_one(symbol):
    page = Page(320, 200).row([symbol, symbol.toned(30), symbol.toned(60)], 50)
    assert_counts(symbol, page.row([symbol.toned(205)] * 3, 150, label=None))


def test_a_black_line_is_not_a_pale_one():
    pale = TANK.toned(205)
    assert_counts(pale, Page(320, 200).row([pale] * 3, 50).row([TANK] * 3, 150, label=None))


@pytest.mark.parametrize("tones", [(0, 150), (70, 140)], ids=str)
@pytest.mark.parametrize("shape", [METER, figure(40, 36, polygon(-18 + 16j, -16j, 18 + 16j))])
def test_tone_decides_between_two_classes_of_one_shape(shape, tones):
    page = Page(320, 200)
    for n, tone in enumerate(tones):
        page.row([shape.toned(tone)] * 3, 50 + 100 * n, label=str(tone))
    model = partwise.learn({str(tone): [shape.toned(tone).crop(2)] for tone in tones})
    assert_finds(model.detect(page.pixels), page.truth)


def test_the_default_threshold_suits_plain_and_intricate_classes_alike():
    rays = (line(8 * z, 26 * z) for z in np.exp(2j * np.pi * np.arange(9) / 9))
    shapes = SYMBOLS | {"hook": HOOK, "wheel": figure(56, 56, ring(26), ring(8), *rays)}
    shapes |= {"dot": figure(16, 16, disc(6)), "ring": figure(28, 28, ring(12))}
    page = Page(680, 240)
    for n, (label, shape) in enumerate(shapes.items()):
        page.put(shape, 50.4 + 82 * n + 60j, label=label).put(
            shape, 630 - 82 * n + 170.5j, label=label
        )
    model = partwise.learn({label: [shape.crop(2)] for label, shape in shapes.items()})
    found = model.detect(page.pixels)
    assert_finds(found, page.truth)
    assert found.confidence.min() > 0.9


@each_symbol
def test_a_clean_crop_finds_its_copies_in_a_poor_scan(symbol):
    page = Page(420, 120)
    for n in range(4):
        page.put(symbol, 60.3 + 100 * n + 60j, angle=0.8)
    page.levels = 25 + 0.82 * page.levels + 3 * grain(page.levels.shape, 6)
    assert_counts(symbol, photographed(page, falloff=0.1, noise=8))


@each_symbol
def test_copies_of_other_sizes_within_the_range_are_found(symbol):
    page = Page(420, 120)
    for n, scale in enumerate((0.85, 0.93, 1.1, 1.2)):
        page.put(symbol, 60 + 100 * n + 60j, scale=scale)
    assert_counts(symbol, page)


def test_nested_instances_are_all_found():
    chevron, page = (
        figure(44, 64, line(-20 - 30j, 20, -20 + 30j, width=3), disc(3, 20)),
        Page(260, 140),
    )
    assert_counts(chevron, page.row([chevron] * 6, 70, 15))


def test_an_instance_inside_one_of_another_class_is_found_with_it():
    big, page = figure(104, 84, loop(*corners(100, 80)), line(-50 - 28j, 50 - 28j)), Page(400, 140)
    page.row([big] * 2, 70, 140, 70, label="big").row([METER] * 2, 76, 140, 210, label="meter")
    model = partwise.learn({"big": [big.crop(2)], "meter": [METER.crop(2)]})
    assert_finds(model.detect(page.pixels), page.truth)


def test_an_instance_that_all_but_fills_a_frame_of_another_class_is_found():
    shapes = {"ring": figure(52, 52, ring(24)), "box": figure(60, 60, loop(*corners(56, 56)))}
    page = Page(320, 120).row([shapes["ring"]] * 2, 60, label="ring")
    page.row([shapes["box"]] * 2, 60, start=160, label="box")
    model = partwise.learn({label: [shape.crop(2)] for label, shape in shapes.items()})
    found = model.detect(page.pixels)
    assert_finds(found[np.array(found.labels) == "ring"], page.truth[:2])


@pytest.mark.parametrize("rotate", [0, 180])
def test_instances_that_touch_on_every_side_are_all_found(rotate):
    shape, pitch, page = METER, 42 + 42j, Page(300, 220)
    for x, y in np.ndindex(4, 3):
        page.put(shape, 60 + 60j + x * pitch.real + 1j * y * pitch.imag)
    assert_finds(partwise.find(shape.crop(), page.pixels, rotate=rotate), page.truth)


def test_the_gap_between_two_instances_is_not_a_third():
    """The right of one and the left of the next make a perfect copy."""
    gate = figure(34, 44, line(-15 - 20j, -15 + 20j, width=3), line(15 - 20j, 15 + 20j, width=3))
    page = Page(300, 120).put(gate, 100 + 60j).put(gate, 160 + 60j)
    found = partwise.find(gate.crop(2), page.pixels)
    bars = np.rint((found.xyxy[:, [0, 2]] + (4, -4)) / 30 - 5 / 6).ravel()
    assert len(found) and len(set(bars)) == len(bars)


def test_a_piece_of_one_class_is_not_also_counted_as_another():
    lamp = figure(44, 44, ring(20))
    mounted = figure(44, 76, ring(20, -16j), line(4j, 36j), line(-14 + 36j, 14 + 36j))
    page = Page(320, 220).row([lamp] * 3, 50, label="lamp").row([mounted] * 3, 150, label="mounted")
    model = partwise.learn({"lamp": [lamp.crop(2)], "mounted": [mounted.crop(2)]})
    assert_finds(model.detect(page.pixels), page.truth)


def test_a_symmetric_instance_is_counted_once_at_any_angle():
    star = figure(
        52, 52, *(line(-24 * z, 24 * z) for z in np.exp(1j * np.pi * np.arange(3) / 3)), ring(12)
    )
    page = Page(420, 120)
    for n, angle in enumerate((0, 17, 45, 100)):
        page.put(star, 60 + 100 * n + 60j, angle)
    found = partwise.find(star.crop(), page.pixels, rotate=180, mirror=True)
    assert_finds(found, page.truth)


def test_a_drawing_by_another_hand_is_still_found():
    def drawn(seed):
        """A loop with a tail, bent smoothly by a pixel or two."""
        turn, (a, b, c, d) = np.linspace(0.3, 7.5, 40), np.random.default_rng(seed).uniform(0, 6, 4)
        path = (6 + 2.4 * turn) * np.exp(1j * turn) + 1.5 * turn - 8
        bend = np.sin(turn + a) + 1j * np.sin(1.3 * turn + b) + np.exp(2j * turn + 1j * c) / 2
        return figure(56, 56, line(*(path + 1.3 * bend * np.exp(1j * d))))

    page = Page(520, 200).row([drawn(n) for n in range(1, 6)], 50)
    assert_counts(drawn(0), page.row([HOOK, AMPLIFIER, EARTH], 150, label=None))


def test_a_solid_shape_is_no_cover_over_all_the_loose_strokes_of_another():
    stem, bar = line(-22j, -4j, width=3), line(-18 - 4j, 18 - 4j, width=3)
    earth = figure(
        40, 48, stem, bar, line(-10 + 5j, 10 + 5j, width=3), line(-4 + 14j, 4 + 14j, width=3)
    )
    page = Page(260, 160).row([earth], 70)
    page.put(figure(40, 48, stem, bar), 170 + 70j)
    pixels, (y, x) = page.pixels.copy(), np.indices(page.pixels.shape)
    pixels[(abs(x - 169.5) < 0.7 * (y - 60)) & (y > 66) & (y < 115)] = 0
    assert_finds(partwise.find(earth.crop(2), pixels), page.truth[:1])
