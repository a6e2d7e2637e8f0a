"""One small set of boxes, written as annotation tools export it."""

import json

from PIL import Image

WIDTH, HEIGHT = 200, 100
# By image, each label and its xyxy.
BOXES = {
    "Plan ä": [("Rückschlag", [10, 20, 50, 45]), ("no", [100, 50, 200, 100])],
    "empty": [],
}
YOLO_ROWS = "0 0.15 0.325 0.2 0.25\n1 0.75 0.75 0.5 0.5\n"
YOLO_NAMES = "names:\n  0: Rückschlag\n  1: no\n"


def write(path, text, encoding="utf-8", newline="\n"):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, encoding, newline=newline)
    return path


def write_images(folder):
    folder.mkdir(parents=True, exist_ok=True)
    for stem in BOXES:
        Image.new("L", (WIDTH, HEIGHT), 255).save(folder / f"{stem}.png")


def coco_text(prefix=""):
    images = [
        {"id": number, "file_name": f"{prefix}{stem}.png", "width": WIDTH, "height": HEIGHT}
        for number, stem in zip((17, 4), BOXES, strict=True)
    ]
    annotations = [
        {"image_id": 17, "category_id": 9, "bbox": [10, 20, 40, 25.0], "iscrowd": 0},
        {"image_id": 17, "category_id": 0, "bbox": [100, 50, 100, 50], "iscrowd": 0},
    ]
    categories = [{"id": 9, "name": "Rückschlag"}, {"id": 0, "name": "no"}]
    data = {"images": images, "annotations": annotations, "categories": categories}
    return json.dumps(data, ensure_ascii=False, indent=1)


def voc_text(file_name, boxes, size=(WIDTH, HEIGHT), more=""):
    """The first pixel is (1, 1), and a box holds both of its corners."""
    objects = "".join(
        f"<object><name>{label}</name>{more}<bndbox><xmin>{left + 1}</xmin><ymin>{top + 1}</ymin>"
        f"<xmax>{right}</xmax><ymax>{bottom}</ymax></bndbox></object>\n"
        for label, (left, top, right, bottom) in boxes
    )
    sides = "<size><width>{}</width><height>{}</height></size>".format(*size)
    return f"<annotation>\n<filename>{file_name}</filename>\n{sides}\n{objects}</annotation>\n"


def write_coco(root, **how):
    write_images(root)
    return write(root / "boxes.json", coco_text(), **how)


def write_yolo(root, places="train: images/train\n", images="images/train", **how):
    write_images(root / images)
    write(root / images.replace("images", "labels") / "Plan ä.txt", YOLO_ROWS, **how)
    return write(root / "data.yaml", places + YOLO_NAMES, **how)


def write_voc(root, images="JPEGImages", annotations="Annotations", **how):
    write_images(root / images)
    for stem, boxes in BOXES.items():
        write(root / annotations / f"{stem}.xml", voc_text(f"{stem}.png", boxes), **how)
    return root


def write_darknet(root):
    write_yolo(root, images="obj_train_data").unlink()
    write(root / "obj.names", "Rückschlag\nno\n")
    write(root / "train.txt", "".join(f"data/obj_train_data/{stem}.png\n" for stem in BOXES))
    return write(root / "obj.data", "classes = 2\ntrain = data/train.txt\nnames = data/obj.names\n")


def write_cvat(root):
    write_images(root / "images")
    text = """<?xml version="1.0" encoding="utf-8"?>
<annotations>
  <image id="0" name="Plan ä.png" width="200" height="100">
    <box label="Rückschlag" xtl="17.50" ytl="12.50" xbr="42.50" ybr="52.50" rotation="90.00"/>
    <polygon label="no" points="100.00,50.00;200.00,60.00;150.00,100.00"/>
  </image>
  <image id="1" name="empty.png" width="200" height="100"/>
</annotations>
"""
    return write(root / "annotations.xml", text)


def write_label_studio(root):
    write_images(root)
    values = (
        {"x": 25, "y": 20, "width": 12.5, "height": 40, "rotation": 90, "labels": ["Rückschlag"]},
        {"points": [[50, 50], [100, 60], [75, 100]], "polygonlabels": ["no"]},
    )
    drawn = [{"value": each, "original_width": WIDTH, "original_height": HEIGHT} for each in values]
    tasks = [
        {"data": {"image": f"/data/upload/1/{stem}.png"}, "annotations": [{"result": result}]}
        for stem, result in zip(BOXES, (drawn, []), strict=True)
    ]
    return write(root / "tasks.json", json.dumps(tasks, ensure_ascii=False, indent=1))
