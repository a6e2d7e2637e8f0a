"""The box around each shape that the tools export: turned, outlined, painted or photographed."""

import json

import numpy as np
import pytest
from PIL import ExifTags, Image, ImageOps
from pycocotools import mask as coco_masks

from partwise import PartwiseError
from partwise._io import outlines
from partwise._io.datasets import labelled_pages
from partwise._io.layouts import labelled_boxes
from tests.exports import voc_text, write, write_yolo

# A box of 50 x 10 about (100, 50), turned by the angle of a 3-4-5 triangle, spans
# 50 * 0.8 + 10 * 0.6 = 46 by 50 * 0.6 + 10 * 0.8 = 38. Its top left corner goes to (83, 31).
ANGLE = float(np.degrees(np.arctan2(3, 4)))
TURNED = (77, 31, 46, 38)
LABEL_STUDIO = {"contributor": "Label Studio"}


@pytest.fixture(autouse=True)
def page(tmp_path):
    Image.new("L", (200, 100)).save(tmp_path / "a.png")


def boxes_in(data):
    [image] = labelled_boxes(data, "test").images
    assert image.read()
    return [tuple(np.round(each.xywh, 2)) for each in image.annotations if each.counts]


def coco(folder, *annotations, name="a.png", size=(200, 100), **more):
    data = {
        "images": [{"id": 1, "file_name": name, "width": size[0], "height": size[1]}],
        "categories": [{"id": 1, "name": "valve"}],
        "annotations": [{"image_id": 1, "category_id": 1, **each} for each in annotations],
    }
    return write(folder / "result.json", json.dumps(data | more))


def cvat(folder, shapes):
    image = f'<image id="0" name="a.png" width="200" height="100">{shapes}</image>'
    return write(folder / "annotations.xml", f"<annotations>{image}</annotations>")


def tasks(folder, *values, url="/data/upload/3/0a1b2c3d-a.png"):
    size = {"original_width": 200, "original_height": 100}
    result = [{"id": "one", "value": value, **size} for value in values]
    task = {"id": 1, "data": {"image": url}, "annotations": [{"result": result}]}
    return write(folder / "project-3.json", json.dumps([task]))


@pytest.mark.parametrize(
    ("annotation", "box"),
    [
        ({"bbox": [75, 45, 50, 10], "attributes": {"rotation": ANGLE}}, TURNED),
        ({"bbox": [75, 45, 50, 10], "attributes": {"rotation": "270"}}, (95, 25, 10, 50)),
        ({"bbox": [], "segmentation": [[5, 9, 20, 4, 7, 30], [40, 8, 9, 9, 8, 8]]}, (5, 4, 35, 26)),
        ({"segmentation": {"size": [100, 200], "counts": [305, 4, 96, 2, 19593]}}, (3, 5, 2, 4)),
    ],
)
def test_coco_shapes(tmp_path, annotation, box):
    assert boxes_in(coco(tmp_path, annotation)) == [box]


def test_a_mask_from_cvat_is_one_instance_and_a_crowd_is_told_of(tmp_path):
    mask = {"bbox": [3, 5, 2, 4], "iscrowd": 1, "segmentation": {"size": [9, 9], "counts": [81]}}
    box = {"bbox": [1, 1, 9, 9]}
    by_cvat = mask | {"attributes": {"occluded": False, "rotation": 30}}
    assert boxes_in(coco(tmp_path, box, by_cvat)) == [(1, 1, 9, 9), (3, 5, 2, 4)]
    assert boxes_in(coco(tmp_path, mask)) == [(3, 5, 2, 4)]
    with pytest.warns(UserWarning, match=r"crowd .* left out: 'valve' of .*a\.png"):
        assert len(labelled_pages(coco(tmp_path, box, mask))[0].labels) == 1


def blots(seed):
    mask = np.zeros((37, 53), np.uint8)
    for y, x, height, width in np.random.default_rng(seed).integers((0, 0, 1, 1), 37, (2, 4)):
        mask[y : y + height, x : x + width] = 1
    return mask


@pytest.mark.parametrize("seed", range(10))
def test_a_compressed_mask_has_the_box_that_pycocotools_gives(seed):
    packed = coco_masks.encode(np.asfortranarray(blots(seed)))
    assert outlines.coco_mask(packed["counts"].decode(), 37) == tuple(coco_masks.toBbox(packed))


@pytest.mark.parametrize("seed", range(4))
def test_a_brush_mask_has_the_box_of_its_painted_pixels(seed):
    bits = f"{37 * 53 * 4:032b}{7:05b}" + "0010" * 4  # lengths of three bits
    for number, painted in enumerate(blots(seed).ravel()):
        # Four samples, as one run or one by one.
        sample = f"{255 * int(painted):08b}"
        bits += "100011" + sample if number % 2 else "000011" + sample * 4
    packed = np.packbits(list(map(int, bits))).tolist()
    left, top, right, bottom = Image.fromarray(blots(seed)).getbbox()
    assert outlines.brush(packed, 53) == (left, top, right - left, bottom - top)


@pytest.mark.parametrize(
    ("shape", "box"),
    [
        (f'box xtl="75" ytl="45" xbr="125.00" ybr="55" rotation="{ANGLE}"', TURNED),
        ('ellipse cx="50" cy="40" rx="20" ry="10" rotation="90"', (40, 20, 20, 40)),
        ('ellipse cx="50" cy="40" rx="7" ry="1" rotation="45"', (45, 35, 10, 10)),
        ('polygon points="5.00,9.00;20,4;7,30"', (5, 4, 15, 26)),
        ('mask rle="0, 8" left="3" top="5" width="2" height="4"', (3, 5, 2, 4)),
    ],
)
def test_cvat_shapes(tmp_path, shape, box):
    assert boxes_in(cvat(tmp_path, f'<tag label="good"/><{shape} label="valve"/>')) == [box]


@pytest.mark.parametrize(
    ("value", "box"),
    [
        ({"x": 5, "y": 20, "width": 20, "height": 25, "rotation": 0}, (10, 20, 40, 25)),
        ({"x": 41.5, "y": 31, "width": 25, "height": 10, "rotation": ANGLE}, TURNED),
        ({"x": 25, "y": 40, "radiusX": 10, "radiusY": 10, "rotation": 90}, (40, 20, 20, 40)),
        ({"points": [[2.5, 9], [10, 4], [3.5, 30]]}, (5, 4, 15, 26)),
    ],
)
def test_label_studio_shapes(tmp_path, value, box):
    assert boxes_in(tasks(tmp_path, value | {"rectanglelabels": ["valve"]})) == [box]
    assert boxes_in(tasks(tmp_path, value, value | {"labels": ["valve"]}).parent) == [box]
    shape = value | {"labels": ["valve"], "original_width": 200, "original_height": 100}
    minimal = [{"image": "/data/local-files/?d=my%20scans/%61.png", "id": 1, "label": [shape]}]
    assert boxes_in(write(tmp_path / "min.json", json.dumps(minimal))) == [box]


def test_of_a_tasks_annotations_the_latest_that_was_not_skipped_counts(tmp_path):
    def work(x, day, **more):
        value = {"x": x, "y": 0, "width": 5, "height": 5, "rectanglelabels": ["valve"]}
        result = [{"value": value, "original_width": 200, "original_height": 100}]
        return {"result": result, "created_at": f"2025-01-0{day}T10:00:00Z", **more}

    works = [work(1, 2), work(2, 1), work(3, 3, was_cancelled=True)]
    listed = [{"data": {"image": "a.png"}, "annotations": works}, {"data": {"image": "b.png"}}]
    with pytest.warns(UserWarning, match=r"nobody has annotated are left out: b\.png"):
        assert boxes_in(write(tmp_path / "a.json", json.dumps(listed))) == [(2, 0, 10, 5)]


def test_shapes_that_have_no_box_are_named(tmp_path):
    for data, name in (
        (cvat(tmp_path, '<points label="pin" points="1,2"/>'), "<points> of a.png"),
        (tasks(tmp_path, {"x": 1, "y": 2, "width": 1, "keypointlabels": ["pin"]}), "a.png"),
        (coco(tmp_path, {"keypoints": [1, 2, 2]}), r"annotations\[0\]"),
    ):
        with pytest.warns(UserWarning, match=f"left out: .*{name}"):
            assert boxes_in(data) == []


CORNERS = "<bndbox><xmin>75</xmin><ymin>45</ymin><xmax>125</xmax><ymax>55</ymax></bndbox>"
ROTATION = (
    f"<attributes><attribute><name>rotation</name><value>{ANGLE}</value></attribute></attributes>"
)
BY_CVAT = "<source><annotation>Unknown</annotation><image>Unknown</image></source>"
CENTRED = f"<cx>100</cx><cy>50</cy><w>50</w><h>10</h><angle>{np.radians(ANGLE)}</angle>"


@pytest.mark.parametrize(
    ("signature", "shape", "box"),
    [
        ("<source><database>Unknown</database></source>", CORNERS, (74, 44, 51, 11)),
        ("<owner><name>Label Studio</name></owner>", CORNERS, (75, 45, 50, 10)),
        (BY_CVAT, CORNERS + ROTATION, TURNED),
        ("", f"<robndbox>{CENTRED}</robndbox>", TURNED),
    ],
)
def test_voc_shapes(tmp_path, signature, shape, box):
    text = f"<annotation>{signature}<object><name>valve</name>{shape}</object></annotation>"
    assert boxes_in(write(tmp_path / "a.xml", text).parent) == [box]


def test_cvats_masks_in_a_voc_folder_give_their_boxes(tmp_path):
    write(tmp_path / "a.xml", f"<annotation>{BY_CVAT}<segmented>1</segmented></annotation>")
    write(
        tmp_path / "labelmap.txt",
        "# label:color_rgb:parts:actions\nbackground:0,0,0::\nvalve:9,8,7::",
    )
    for name, colors in (("Object", [(0, 128, 0), (128, 0, 0)]), ("Class", [(9, 8, 7)] * 2)):
        picture = Image.new("RGB", (200, 100))
        picture.paste(colors[0], (10, 20, 50, 45))
        picture.paste(colors[1], (50, 20, 60, 30))
        (tmp_path / f"Segmentation{name}").mkdir()
        picture.save(tmp_path / f"Segmentation{name}/a.png")
    assert boxes_in(tmp_path) == [(10, 20, 40, 25), (50, 20, 10, 10)]


BOX, OBB = ".15 .325 .2 .25", ".05 .3 .15 .2 .25 .35 .15 .45"


@pytest.mark.parametrize("shape", [BOX, OBB, f"{OBB} .1 .4"])
@pytest.mark.parametrize(
    "end", ["", " 0.93", " 17", " 0", " 0.93 17", " 0.93 17.0", " 17 0.93", " -1"]
)
@pytest.mark.filterwarnings("ignore:the last number")
def test_a_yolo_row_may_end_in_a_confidence_and_a_track_id(tmp_path, shape, end):
    write(tmp_path / "classes.txt", "valve")
    write(tmp_path / "a.TXT", f"0 {shape}{end}")
    assert boxes_in(tmp_path) == [(10, 20, 40, 25)]


@pytest.mark.parametrize(
    ("rows", "boxes"),
    [
        (f"0 {BOX} 0.9 1", [(10, 20, 40, 25)]),
        ("0 0 0 .5 0 .5 1\n0 0 0 .1 0 .1 .5", [(0, 0, 100, 100), (0, 0, 20, 50)]),
        ("0 0 0 .5 0 .5 .5 0 1", [(0, 0, 100, 100)]),
        (f"0 {BOX} .9 .9 1 .8 .8 2", [(10, 20, 40, 25)]),
    ],
)
def test_a_last_whole_number_is_told_from_a_point_on_the_edge(tmp_path, rows, boxes):
    write(tmp_path / "classes.txt", "valve")
    write(tmp_path / "a.txt", rows)
    assert boxes_in(tmp_path) == boxes


@pytest.mark.parametrize("angle", ["0.785", "45"])
def test_a_last_number_that_may_be_an_angle_is_named(tmp_path, angle):
    write(tmp_path / "classes.txt", "valve")
    write(tmp_path / "a.txt", f"0 {BOX} 0\n0 {BOX} {angle}")
    with pytest.warns(UserWarning, match=r"line 2 of .*a\.txt .* if it is an angle"):
        boxes_in(tmp_path)


def test_label_studios_own_numbers_of_classes_count(tmp_path):
    write(tmp_path / "classes.txt", "valve\npump\n")
    categories = [{"id": 1, "name": "valve"}, {"id": 0, "name": "pump"}]
    write(tmp_path / "notes.json", json.dumps({"categories": categories}))
    write(tmp_path / "a.txt", f"0 {BOX}")
    assert labelled_pages(tmp_path)[0].labels == ("pump",)


def test_yolo_labels_whose_image_is_of_no_known_kind_are_named(tmp_path):
    data = write_yolo(tmp_path / "set")
    write(tmp_path / "set/images/train/b.xcf", "")
    write(tmp_path / "set/labels/train/b.txt", f"0 {BOX}")
    with pytest.warns(UserWarning, match=r"labels that have no image are left out: .*b\.txt"):
        labelled_pages(data)


def test_an_image_that_cannot_be_read_is_named_and_not_left_out(tmp_path):
    data = write_yolo(tmp_path / "set")
    write(tmp_path / "set/images/train/b.JXL", "pixels")
    with pytest.raises(PartwiseError, match=r"b\.JXL"):
        [page.read() for page in labelled_pages(data)]


def test_boxes_on_a_faxs_oblong_pixels_are_stretched_with_it(tmp_path):
    Image.new("1", (200, 100)).save(tmp_path / "a.tif", dpi=(200, 100))
    assert boxes_in(coco(tmp_path, {"bbox": [10, 20, 40, 25]}, name="a.tif")) == [(10, 40, 40, 50)]


def photograph(path, orientation, xywh):
    """Stored as 100 x 200, with a white box. Returns that box on the upright 200 x 100 image."""
    stored, exif, (x, y, width, height) = Image.new("L", (100, 200)), Image.Exif(), xywh
    stored.paste(255, (x, y, x + width, y + height))
    exif[ExifTags.Base.Orientation] = orientation
    stored.save(path, exif=exif)
    with Image.open(path) as opened:
        left, top, right, bottom = ImageOps.exif_transpose(opened).getbbox()
    return left, top, right - left, bottom - top


@pytest.mark.parametrize("orientation", [5, 6, 7, 8])
def test_boxes_on_a_photographs_stored_pixels_are_turned_with_it(tmp_path, orientation):
    upright = photograph(tmp_path / "a.png", orientation, (10, 120, 30, 50))
    write(tmp_path / "a.xml", voc_text("a.png", [("valve", (10, 120, 40, 170))], (100, 200)))
    assert boxes_in(tmp_path) == [upright]


def test_label_studios_boxes_are_of_the_upright_photograph_whatever_size_it_states(tmp_path):
    photograph(tmp_path / "a.png", 6, (0, 0, 1, 1))
    box = {"bbox": [10, 20, 40, 25], "segmentation": []}
    # It multiplies a polygon's fractions by the stored sides.
    outline = {"bbox": [5, 40, 20, 50], "segmentation": [[5, 40, 25, 40, 25, 90]]}
    data = coco(tmp_path, box, outline, size=(100, 200), info=LABEL_STUDIO)
    assert boxes_in(data) == [(10, 20, 40, 25)] * 2
    unsigned = coco(tmp_path, {"bbox": [150, 20, 40, 25]}, size=(100, 200))
    assert boxes_in(unsigned) == [(150, 20, 40, 25)]
    with pytest.raises(PartwiseError, match="EXIF"):
        boxes_in(coco(tmp_path, box, size=(100, 200)))


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("a.xml", '<annotations><track id="0"/></annotations>', "video; export it as"),
        ("a.xml", "<annotation/>", "give the whole Pascal VOC folder"),
        ("a.zip", "PK", "unpack it"),
        ("classes.txt", "valve", "give the folder"),
        ("obj.data", "classes = 1", "no line 'names"),
        ("obj.data", "names = a\0.names", "which is no file"),
    ],
)
def test_a_file_that_is_no_whole_data_set_gets_advice(tmp_path, name, text, cause):
    with pytest.raises(PartwiseError, match=f"{name} .*{cause}"):
        labelled_pages(write(tmp_path / name, text))


def test_an_export_without_its_images_says_so(tmp_path):
    write(tmp_path / "obj.data", "train = data/train.txt\nnames = data/obj.names")
    write(tmp_path / "obj.names", "valve")
    write(tmp_path / "train.txt", "data/obj_train_data/b.png")
    write(tmp_path / "obj_train_data/b.txt", f"0 {BOX}")
    with pytest.raises(PartwiseError, match=r"not there, such as .*b\.png; .* not exported"):
        labelled_pages(tmp_path)
