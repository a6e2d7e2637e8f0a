"""Examples as users cut them, from drawings, photographs and screens."""

import numpy as np
import pytest

import partwise
from tests.behaviour.expectations import assert_finds
from tests.drawing import Sheet
from tests.figures import (
    AMPLIFIER,
    BRACKET,
    GEAR,
    HOOK,
    METER,
    TANK,
    Page,
    block,
    compressed,
    corners,
    disc,
    figure,
    grain,
    line,
    loop,
    photographed,
    polygon,
    ring,
    without,
)
from tests.photographs import background

# The example is a file of its own, or a box on the page, around which more can be seen.
each_way = pytest.mark.parametrize("way", ["crop", "box"])


def found_from_first(page, way, margin=3, **options):
    if way == "box":
        return partwise.find(page.pixels, page.pixels, box=page.box(0, margin), **options)
    return partwise.find(page.cut(0, margin), page.pixels, **options)


@each_way
@pytest.mark.parametrize("symbol", [METER, TANK], ids=["meter", "tank"])
@pytest.mark.parametrize(
    ("ends", "width"),
    [((55j, 110 + 55j), 1), ((20, 110 + 120j), 1), ((55j, 110 + 55j), 2)],
    ids=["thin", "thin and slanting", "as heavy as the symbol"],
)
def test_a_line_through_the_crop_is_not_asked_of_other_instances(symbol, ends, width, way):
    page = Page(420, 120).row([symbol] * 4, 60).rule(*ends, width=width)
    if width == 2:
        # Its weight cannot say whose line it is, so the instances have one too.
        page.rule(55j, 420 + 55.6j)
    assert_finds(found_from_first(page, way, 5), page.truth)


@each_way
@pytest.mark.parametrize("symbol", [METER, AMPLIFIER], ids=["meter", "amplifier"])
def test_hatching_through_the_crop_is_not_asked_of_other_instances(symbol, way):
    page = Page(520, 120).hatch(-50, 7)
    page.levels[:, 210:] = 255
    assert_finds(found_from_first(page.row([symbol] * 5, 60), way), page.truth)


@each_way
def test_the_edge_of_a_neighbour_in_the_crop_is_not_asked_of_other_instances(way):
    page = Page(420, 120).row([METER] * 4, 60).put(TANK, 110 + 92j, label=None)
    assert_finds(found_from_first(page, way, 8), page.truth)


@pytest.mark.parametrize("rotate", [0, 180])
@pytest.mark.parametrize("margins", [(40, 40, 40, 40), (4, 6, 60, 35)], ids=["loose", "off centre"])
def test_margins_may_hold_other_instances_and_stay_in_the_reported_box(margins, rotate):
    left, top, right, bottom = margins
    example = np.pad(HOOK.crop(), ((top, bottom), (left, right)), constant_values=255)
    page = Page(400, 280).row([HOOK] * 4, 100, 55, 100).row([HOOK] * 4, 165, 55, 100)
    found = partwise.find(example, page.pixels, rotate=rotate)
    boxes = [tuple(np.add(box, (-left, -top, right, bottom))) for _, box in page.truth]
    assert_finds(found, [("example", box) for box in boxes], 0.95)


def test_an_off_centre_margin_turns_with_the_instance():
    example = np.pad(HOOK.crop(), ((0, 0), (0, 40)), constant_values=255)
    page = Page(300, 200).put(HOOK, 150 + 110j, 90)
    found = partwise.find(example, page.pixels, rotate=180)
    assert_finds(found, [("example", (126, 52, 174, 128))], 0.93)


@each_way
def test_wire_stubs_in_the_crop_need_not_be_as_long_or_as_straight_on_the_page(way):
    page = Page(560, 160).row([METER] * 4, 80, 130, 70)
    wires = [(20, 60), (20, 60), (20, 27, 27 + 50j), (20, 30)]
    for each, wire in zip(page.placed, wires, strict=True):
        page.rule(*(each.centre + np.array(wire))).rule(*(each.centre - np.array(wire)))
    assert_finds(found_from_first(page, way, 12), page.truth, 0.35)


def test_a_symbol_cut_with_its_wires_is_found_where_they_come_from_other_sides():
    page = Page(420, 160).row([METER] * 3, 80, 130, 70)
    for each, way in zip(page.placed, (1, 1j, 1j), strict=True):
        for side in (way, -way):
            page.rule(each.centre + 20 * side, each.centre + 60 * side)
    assert_finds(found_from_first(page, "crop", 6), page.truth)


_FRAME = loop(*corners(30, 30))
TIGHT = {
    "L": figure(30, 40, line(-13.5 - 20j, -13.5 + 18.5j, 15 + 18.5j, width=3)),
    "T": figure(36, 40, line(-18 - 18.5j, 18 - 18.5j, width=3), line(-18j, 20j, width=3)),
    "plus": figure(36, 36, line(-18, 18, width=3), line(-18j, 18j, width=3)),
    "framed icon": figure(32, 32, _FRAME, polygon(-6 - 8j, 8, -6 + 8j)),
    "framed cross": figure(32, 32, _FRAME, line(-15 - 15j, 15 + 15j), line(15 - 15j, -15 + 15j)),
}


@each_way
@pytest.mark.parametrize("name", TIGHT)
def test_strokes_along_or_across_a_tight_crop_are_the_symbol_itself(name, way):
    shape = TIGHT[name]
    others = [each for each in TIGHT.values() if each is not shape]
    bare = [figure(32, 32, _FRAME), figure(16, 16, polygon(-6 - 8j, 8, -6 + 8j))]
    page = Page(520, 180).row([shape] * 3, 50).row([*others, *bare], 130, 80, label=None)
    assert_finds(found_from_first(page, way, 0), page.truth, 0.8)


def test_a_crop_of_ten_pixels_is_told_from_others_as_small():
    shapes = [
        figure(10, 10, loop(-4 + 4j, -4j, 4 + 4j, width=1.2)),
        figure(10, 10, ring(4, width=1.2)),
        figure(10, 10, loop(*corners(8, 8), width=1.2)),
    ]
    page = Page(200, 80).row(shapes[:1] * 5, 20, 30, 20).row(shapes[1:] * 2, 55, 30, 20, label=None)
    assert_finds(partwise.find(shapes[0].crop(), page.pixels), page.truth)


def test_a_crop_of_a_thousand_pixels_is_told_from_one_that_lacks_a_detail():
    page = Page(2200, 800)
    for left, last in ((50, 7), (1150, 5)):
        page.rule(*corners(996, 596, left + 500 + 400j), left + 2 + 102j, width=3)
        for n in range(last):
            x = left + 110 + 130 * n
            page.put(METER, x + 250j + 50j * n, scale=2, label=None).rule(
                x + 102j, x + 210j + 50j * n
            )
    found = partwise.find(page.pixels[100:700, 50:1050], np.roll(page.pixels, (17, -9), (0, 1)))
    assert_finds(found, [("example", (41, 117, 1041, 717))], 0.99)


def test_a_patch_of_a_photograph_is_found_in_other_light_and_nowhere_else():
    shape = 240, 320
    scene = 128 + 30 * grain(shape, 5, 1) + 15 * grain(shape, 1.5, 2)
    first, second = Page(320, 240), Page(320, 240)
    first.levels, second.levels = scene, 20 + 0.8 * np.roll(scene, (31, -44), (0, 1))
    example = photographed(first, 3, 0).pixels[60:124, 150:230]
    found = partwise.find(example, photographed(second, 4).pixels)
    assert_finds(found, [("example", (106, 91, 186, 155))], 0.95)


def bench(part, textured, tone, other=None):
    """Five parts at any angle, the first upright, in uneven light; and a wrong one."""
    page = Page(440, 300, 190 if tone < 128 else 60)
    page.levels += textured * (9 * grain((300, 440), 1.5, 5) + 6 * grain((300, 440), 8, 6))
    machined = part.toned(lambda z: tone + 6 * np.sin(z.real / 2) + 0.2 * z.imag)
    for n, angle in enumerate((0, 33, -71, 128, -160)):
        page.put(machined, 80 + 140.3 * (n % 3) + 80j + 140.4j * (n // 3), angle)
    if other:
        page.put(other.toned(tone), 360 + 220j, 20, label=None)
    return photographed(page)


@pytest.mark.parametrize("textured", [False, True], ids=["plain", "textured"])
@pytest.mark.parametrize("tone", [60, 200], ids=["dark", "bright"])
@pytest.mark.parametrize(
    ("part", "other"),
    [(BRACKET, figure(84, 60, block(80, 56))), (GEAR, figure(92, 92, without(disc(40), disc(12))))],
    ids=["bracket", "gear"],
)
@pytest.mark.slow
def test_photographed_parts_are_counted_from_one_of_them(part, other, tone, textured):
    page = bench(part, textured, tone, other)
    assert_finds(found_from_first(page, "crop", 5, rotate=180), page.truth)


def test_a_photographed_part_is_found_on_another_ground():
    example, page = bench(BRACKET, False, 60).cut(0, 5), bench(BRACKET, True, 60)
    assert_finds(partwise.find(example, page.pixels, rotate=180), page.truth)


ICONS = [
    figure(20, 20, ring(5.5, -2 - 2j, 1.6), line(2.5 + 2.5j, 8 + 8j, width=1.8)),
    figure(
        20,
        20,
        ring(5.5, -2 - 2j, 1.6),
        line(2.5 + 2.5j, 8 + 8j, width=1.8),
        line(-4.5 - 2j, 0.5 - 2j, width=1.4),
    ),
    figure(20, 20, ring(8, width=1.6), line(-5j, 0, 4 + 2j, width=1.5)),
    figure(20, 20, *(line(-8 + y, 8 + y) for y in (-5j, 0, 5j))),
    figure(20, 20, line(-7, -2 + 5j, 8 - 6j)),
]


@pytest.mark.parametrize("quality", [100, 60])
@pytest.mark.parametrize(("paper", "ink"), [(243, 70), (36, 205)], ids=["light", "dark"])
@pytest.mark.parametrize("wanted", range(len(ICONS)))
def test_an_icon_is_told_from_the_others_on_a_screen(wanted, paper, ink, quality):
    page = Page(240, 130, paper)
    page.levels[47:83] += 14 * np.sign(ink - paper)  # the row under the pointer
    for row, column in np.ndindex(3, len(ICONS)):
        n = (row + column) % len(ICONS)
        centre = complex(40 + 35 * column, 30 + 35 * row)
        page.put(ICONS[n].toned(ink), centre, label="example" if n == wanted else None)
    assert_finds(found_from_first(compressed(page, quality), "crop", 2), page.truth)


@each_way
@pytest.mark.parametrize("margin", [0, 4])
@pytest.mark.parametrize(
    ("paper", "face", "ink"), [(250, 110, 255), (30, 62, 225)], ids=["light", "dark"]
)
def test_a_button_outscores_those_with_other_faces(paper, face, ink, margin, way):
    """A small icon is little of a large face, so the others are not far below even odds."""
    blank, page = figure(72, 30, block(72, 30), tone=face), Page(400, 150, paper)
    for n, icon in enumerate([0, 2, 3, 0, 4, 0, 2, 0]):
        centre = complex(60 + 90 * (n % 4), 45 + 60 * (n // 4))
        page.put(blank, centre, label=None if icon else "example")
        page.put(ICONS[icon].toned(ink), centre, label=None)
    assert_finds(found_from_first(compressed(page, 85), way, margin, threshold=0.98), page.truth)


def test_a_ticked_box_and_an_empty_one_are_not_taken_for_each_other():
    empty = figure(18, 18, loop(*corners(15, 15), width=1), tone=90)
    ticked = empty.plus(line(-4, -1 + 3j, 4 - 4j, width=1.6), tone=30)
    for wanted in (empty, ticked):
        page = Page(120, 200)
        for n, shape in enumerate([empty, ticked, ticked, empty, ticked, empty]):
            page.put(shape, 30 + 30j + 26j * n, label="example" if shape is wanted else None)
            page.put(HOOK, 52 + 30j + 26j * n, scale=0.3, label=None)
        assert_finds(found_from_first(page, "crop", 1), page.truth)


def test_hatching_inside_a_closed_outline_is_not_asked_of_other_instances_either():
    page = Page(420, 120).hatch(45, 6, 0.8)
    page.levels[:, 110:] = 255
    assert_finds(found_from_first(page.row([TANK] * 4, 60), "box", 6), page.truth)


def test_the_hatching_of_a_hatched_symbol_is_its_own():
    stripes = (line(x - 8 + 16j, x + 8 - 16j, width=1) for x in range(-16, 17, 8))
    plain = figure(52, 36, loop(*corners(48, 32)))
    page = Page(320, 200).row([plain.plus(*stripes)] * 3, 50).row([plain] * 3, 150, label=None)
    assert_finds(found_from_first(page, "crop", 0, threshold=0.95), page.truth)


@pytest.mark.parametrize("angle", [0, 90])
def test_an_instance_at_the_very_edge_of_the_page_is_found(angle):
    page = Page(200, 120).put(METER, 22 + 22j, angle).put(METER, 179 + 99j, angle)
    assert_finds(partwise.find(METER.crop(12), page.pixels, quarter_turns=True), page.truth)


def test_parts_that_touch_or_cast_shadows_are_counted():
    washer, page = figure(52, 52, without(disc(24), disc(10)), tone=70), Page(320, 200, 200)
    for centre in (50 + 50j, 150 + 60j, 198 + 62j, 172 + 102.5j, 260 + 140j, 70 + 140j):
        page.put(washer.toned(165), centre + 3 + 4j, label=None).put(washer, centre)
    assert_finds(found_from_first(photographed(page), "crop", 4), page.truth)


def test_a_round_hole_is_counted_whatever_its_fraction_of_a_pixel():
    hole, page = figure(14, 14, disc(5), tone=25), Page(260, 120, 150)
    page.row([hole] * 8, 40, 27, 30).row([hole] * 8, 80, 27, 30)
    assert_finds(found_from_first(photographed(page), "box", 3), page.truth, 0.4)


def test_a_light_icon_finds_the_dark_theme_s_with_either_polarity():
    page = Page(240, 90, 36).row([ICONS[2].toned(205)] * 4, 25, 50, 30)
    page.row([each.toned(205) for each in ICONS[3:]], 65, 50, 30, label=None)
    example = ICONS[2].toned(70).crop(2, 243)
    assert not partwise.find(example, page.pixels)
    assert_finds(partwise.find(example, page.pixels, either_polarity=True), page.truth)


@pytest.mark.parametrize("zoom", [1.25, 1.5, 2])
def test_an_icon_is_found_on_a_screen_of_another_density(zoom):
    page = Page(320, 130, 243).row([ICONS[2].toned(70)] * 4, 35, 70, 40, scale=zoom)
    page.row([each.toned(70) for each in ICONS[:2]], 95, 70, 40, scale=zoom, label=None)
    found = partwise.find(ICONS[2].toned(70).crop(2, 243), page.pixels, scales=(0.8, 2.2))
    assert_finds(found, page.truth)


def paragraph():
    sheet = Sheet(300, 120, seed=3)
    sheet.write((5, 5, 290, 115), 16)
    return sheet.pixels


def dialog():
    """A dark theme: a bar, a side panel, and buttons of four tones with an icon each."""
    page = Page(300, 200, 32)
    page.levels[:30], page.levels[30:, :80] = 60, 45
    for n, (face, ink) in enumerate([(90, 255), (200, 0), (120, 255), (20, 200)]):
        edged = figure(100, 28, block(100, 28), tone=140).plus(block(98, 26), tone=face)
        page.put(edged, 150 + 59j + 36j * n).put(ICONS[n + 1].toned(ink), 150 + 59j + 36j * n)
    return page.pixels


@each_way
@pytest.mark.parametrize(
    ("scene", "box"),
    [
        (paragraph, (100, 38, 170, 56)),
        (paragraph, (60, 30, 110, 62)),
        (paragraph, (150, 20, 250, 90)),
        (dialog, (97, 78, 203, 112)),
        (dialog, (97, 114, 203, 148)),
        (dialog, (97, 150, 203, 184)),
        (dialog, (60, 15, 170, 112)),
        (background, (100, 60, 160, 110)),
        (background, (40, 120, 54, 200)),
    ],
    ids=lambda each: getattr(each, "__name__", None) or "{} {}".format(*each),
)
def test_the_place_that_an_example_was_cut_from_is_its_best_match(scene, box, way):
    pixels, (left, top, right, bottom) = scene(), box
    example = {"crop": (pixels[top:bottom, left:right], None), "box": (pixels, box)}[way]
    found = partwise.find(example[0], pixels, box=example[1], max_count=1)
    assert_finds(found, [("example", box)], 0.95)


@pytest.mark.parametrize("box", [(87, 8, 167, 68), (132, 150, 190, 219)], ids=str)
def test_a_patch_of_clutter_is_not_found_elsewhere_in_the_clutter(box):
    pixels = background(4)
    assert_finds(partwise.find(pixels, pixels, box=box, rotate=180), [("example", box)])


def test_a_tight_crop_of_a_bold_frame_is_ink_on_paper():
    whole = figure(60, 60, loop(*corners(56, 56), width=4))
    broken = figure(
        60, 60, line(-12 - 28j, -28 - 28j, -28 + 28j, 28 + 28j, 28 - 28j, 12 - 28j, width=4)
    )
    page = Page(320, 200).row([whole] * 3, 50).row([broken] * 3, 150, label=None)
    assert_finds(partwise.find(whole.crop(0), page.pixels), page.truth)
