"""The sides and the angle of a rotated box, from each format that has them."""

import numpy as np
import pytest
from PIL import ExifTags, Image, ImageDraw, ImageOps

from partwise._io.datasets import labelled_pages
from partwise._io.rotated_boxes import from_corners
from tests.exports import write
from tests.io.test_shapes import (
    ANGLE,
    BY_CVAT,
    CENTRED,
    CORNERS,
    LABEL_STUDIO,
    ROTATION,
    coco,
    cvat,
    photograph,
    tasks,
)

# A box of 50 x 10 about (100, 50), turned clockwise by the angle of a 3-4-5 triangle: its top edge
# runs 40 to the right and 30 down.
POINTS = [(83, 31), (123, 61), (117, 69), (77, 39)]
TURNED = [10, 50, -ANGLE]
LEVEL_POINTS = [(75, 45), (125, 45), (125, 55), (75, 55)]
LEVEL = [10, 50, 0]
UPRIGHT = [np.nan] * 3
BOX = '<box label="valve" xtl="75" ytl="45" xbr="125" ybr="55" {}/>'


@pytest.fixture(autouse=True)
def page(tmp_path):
    Image.new("L", (200, 100)).save(tmp_path / "a.png")


def check(data, *expected):
    """That each page has those rows, or None."""
    for page, rows in zip(labelled_pages(data), expected, strict=True):
        assert (page.rotated is None) == (rows is None)
        if rows:
            assert len(page.boxes) == len(rows)
            np.testing.assert_allclose(page.rotated, rows, atol=0.01)


def flat(points):
    return np.ravel(points).tolist()


def yolo(folder, *shapes, stem="a", size=(200, 100), decimals=6):
    Image.new("1", size).save(folder / f"{stem}.png")
    rows = (" ".join(map(str, flat(np.divide(each, size).round(decimals)))) for each in shapes)
    write(folder / f"{stem}.txt", "".join(f"0 {row}\n" for row in rows))
    return write(folder / "classes.txt", "valve").parent


def voc(folder, *shapes, stem="a"):
    Image.new("L", (200, 100)).save(folder / f"{stem}.png")
    objects = "".join(f"<object><name>valve</name>{each}</object>" for each in shapes)
    return write(folder / f"{stem}.xml", f"<annotation>{BY_CVAT}{objects}</annotation>").parent


def by_cvat(rotation, bbox=(75, 45, 50, 10), **more):
    return {"bbox": bbox, "segmentation": [], "attributes": {"rotation": rotation}, **more}


def by_label_studio(folder, **value):
    return tasks(folder, value | {"labels": ["valve"]})


FORMATS = {
    "YOLO": lambda at: yolo(at, POINTS),
    "YOLO, closed": lambda at: yolo(at, POINTS + POINTS[:1]),
    "YOLO, the other way round": lambda at: yolo(at, POINTS[:1] + POINTS[:0:-1]),
    "CVAT": lambda at: cvat(at, BOX.format(f'rotation="{ANGLE}"')),
    "CVAT's ellipse": lambda at: cvat(
        at, f'<ellipse label="valve" cx="100" cy="50" rx="25" ry="5" rotation="{ANGLE}"/>'
    ),
    "CVAT's polygon": lambda at: cvat(
        at, '<polygon label="valve" points="83,31;123,61;117,69;77,39"/>'
    ),
    "CVAT's COCO": lambda at: coco(at, by_cvat(ANGLE)),
    "COCO's polygon": lambda at: coco(at, {"segmentation": [flat(POINTS)]}),
    "CVAT's VOC": lambda at: voc(at, CORNERS + ROTATION),
    "roLabelImg": lambda at: voc(at, f"<robndbox>{CENTRED}</robndbox>"),
    "Label Studio": lambda at: by_label_studio(
        at, x=41.5, y=31, width=25, height=10, rotation=ANGLE
    ),
    "Label Studio's ellipse": lambda at: by_label_studio(
        at, x=50, y=50, radiusX=12.5, radiusY=5, rotation=ANGLE
    ),
    "Label Studio's polygon": lambda at: by_label_studio(
        at, points=[(x / 2, y) for x, y in POINTS]
    ),
}


@pytest.mark.parametrize("name", FORMATS)
def test_each_format_gives_the_same_sides_angle_and_centre(tmp_path, name):
    check(data := FORMATS[name](tmp_path), [TURNED])
    np.testing.assert_allclose(labelled_pages(data)[0].boxes.reshape(2, 2).mean(0), (100, 50))


@pytest.mark.parametrize(("clockwise", "angle"), [(90, -90), (180, 180), (270, 90), (359, 1)])
def test_a_stated_angle_keeps_its_whole_circle(tmp_path, clockwise, angle):
    check(cvat(tmp_path, BOX.format(f'rotation="{clockwise}"')), [[10, 50, angle]])


def test_the_first_corner_is_the_objects_top_left(tmp_path):
    shapes = (np.roll(LEVEL_POINTS, -first, axis=0) for first in range(4))
    check(yolo(tmp_path, *shapes), [LEVEL, [50, 10, -90], [10, 50, 180], [50, 10, 90]])


@pytest.mark.parametrize("first", range(4))
def test_upright_rectangles_that_all_start_at_one_corner_are_not_turned(tmp_path, first):
    points = np.roll(LEVEL_POINTS, -first, axis=0)
    check(yolo(tmp_path, points, points + 9), None)


def test_an_angle_of_zero_counts_only_where_another_box_is_turned(tmp_path):
    check(cvat(tmp_path, BOX.format("")), None)
    check(cvat(tmp_path, BOX.format("") + BOX.format(f'rotation="{ANGLE}"')), [LEVEL, TURNED])
    check(coco(tmp_path, by_cvat(0.0)), None)
    data = coco(tmp_path, by_cvat(0.0), {"bbox": [1, 1, 9, 9]}, by_cvat(ANGLE))
    check(data, [LEVEL, UPRIGHT, TURNED])
    check(by_label_studio(tmp_path, x=5, y=5, width=9, height=9, rotation=0), None)


def test_a_polygon_gives_no_meaning_to_the_zeros_of_boxes(tmp_path):
    data = coco(tmp_path, by_cvat(0.0), {"segmentation": [flat(POINTS)]})
    check(data, [UPRIGHT, TURNED])


def test_that_box_may_be_of_another_image_but_not_of_another_export(tmp_path):
    for name in "abc":
        (tmp_path / name).mkdir()
    yolo(tmp_path / "a", LEVEL_POINTS, [(20, 20), (9, 9)])
    yolo(tmp_path / "a", POINTS, stem="b")
    level = CORNERS + ROTATION.replace(str(ANGLE), "0.0")
    voc(tmp_path / "b", level, CORNERS)
    voc(tmp_path / "b", CORNERS + ROTATION, stem="b")
    voc(tmp_path / "c", level)
    check(tmp_path, *[[LEVEL, UPRIGHT], [TURNED]] * 2, None)


@pytest.mark.parametrize(
    "points",
    [
        [(100, 10), (180, 50), (100, 90), (20, 50)],  # a square only in fractions of the image
        [(83, 31), (123, 61), (117, 69), (77, 49)],
        [(83, 31), (117, 69), (123, 61), (77, 39)],  # crossed
        [(10, 10), (14, 10), (13, 13), (11, 13)],  # a tiny trapezoid
        [(10, 10), (20, 20), (20, 20), (10, 10)],
        [(10, 10)] * 4,
        [*POINTS, (78, 33)],
        POINTS[:3],
    ],
)
def test_a_polygon_that_is_no_rectangle_has_no_angle(tmp_path, points):
    check(yolo(tmp_path, points, np.add(POINTS, 5)), [UPRIGHT, TURNED])


def corners_of(centre, height, width, angle):
    cos, sin = np.cos(np.radians(angle)), np.sin(np.radians(angle))
    own = np.array([(-1, -1), (1, -1), (1, 1), (-1, 1)]) * (width / 2, height / 2)
    return own @ [[cos, -sin], [sin, cos]] + centre


def test_corners_may_be_rounded_to_whole_pixels():
    random = np.random.default_rng(0)
    for x, y, *sides, angle in random.uniform((0, 0, 10, 10, -170), (9, 9, 90, 90, 170), (500, 5)):
        box = from_corners(flat(corners_of((x, y), *sides, angle).round()))
        assert box[:2] == pytest.approx(sides, abs=1.5)
        assert box.angle == pytest.approx(angle, abs=np.degrees(1.5 / max(sides)))


def test_fractions_of_a_large_image_may_have_few_decimals(tmp_path):
    angles = np.arange(5, 175, 10)
    shapes = (corners_of((3001, 902), 100, 300, each) for each in angles)
    [page] = labelled_pages(yolo(tmp_path, *shapes, size=(6000, 2000), decimals=3))
    np.testing.assert_allclose(page.rotated[:, 2], angles, atol=1.5)


def test_boxes_that_cross_are_two_though_one_upright_box_holds_both(tmp_path):
    crossing = [(77, 61), (117, 31), (123, 39), (83, 69)]
    check(yolo(tmp_path, POINTS, crossing, POINTS), [TURNED, [10, 50, ANGLE]])


@pytest.mark.parametrize(
    ("bbox", "polygons", "rows"),
    [
        ([77, 31, 47, 39], [flat(POINTS)], [TURNED]),
        ([77, 31, 30, 38], [flat(POINTS)], None),  # cut short, so its centre is another
        ([77, 31, 46, 38], [flat(POINTS), [90, 40, 99, 40, 99, 49]], None),
        ([77, 31, 46, 38], [["x"] * 8], None),
    ],
)
def test_a_coco_polygon_counts_if_it_is_all_that_its_bbox_holds(tmp_path, bbox, polygons, rows):
    check(coco(tmp_path, {"bbox": bbox, "segmentation": polygons}), rows)


def test_a_box_that_is_left_out_takes_its_angle_with_it(tmp_path):
    with pytest.warns(UserWarning, match="crowd"):
        check(coco(tmp_path, by_cvat(5, iscrowd=1), by_cvat(ANGLE)), [TURNED])


@pytest.mark.parametrize("orientation", [5, 6, 7, 8])
def test_a_box_on_a_photographs_stored_pixels_keeps_its_top(tmp_path, orientation):
    stored, exif = Image.new("L", (100, 200)), Image.Exif()
    top = corners_of((50, 150), 40, 60, -ANGLE)[:2].mean(axis=0)
    ImageDraw.Draw(stored).point([(50, 150), tuple(top.round())], 255)
    stored.putpixel((50, 150), 100)
    exif[ExifTags.Base.Orientation] = orientation
    stored.save(tmp_path / "a.png", exif=exif)
    with Image.open(tmp_path / "a.png") as opened:
        shown = np.asarray(ImageOps.exif_transpose(opened))
    [(down, right)] = np.argwhere(shown == 255) - np.argwhere(shown == 100)
    data = coco(tmp_path, by_cvat(ANGLE, (20, 130, 60, 40)), size=(100, 200))
    check(data, [[40, 60, np.degrees(np.arctan2(-right, -down))]])


def test_label_studios_polygon_on_a_photograph_is_a_rectangle_on_the_upright_one(tmp_path):
    photograph(tmp_path / "a.png", 6, (0, 0, 1, 1))
    outline = {"segmentation": [flat(np.multiply(POINTS, (0.5, 2)))]}
    check(coco(tmp_path, outline, size=(100, 200), info=LABEL_STUDIO), [TURNED])


def test_a_box_on_a_fax_is_stretched_with_it_and_has_no_angle_if_that_skews_it(tmp_path):
    Image.new("1", (200, 100)).save(tmp_path / "a.tif", dpi=(200, 100))
    data = coco(tmp_path, by_cvat(0), by_cvat(90), by_cvat(ANGLE), name="a.tif")
    check(data, [[20, 50, 0], [10, 100, -90], UPRIGHT])
