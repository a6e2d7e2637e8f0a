"""Compiling or loading the kernels ahead of need, by doing each kind of job on a tiny drawing."""

from collections.abc import Iterator

from PIL import Image, ImageDraw

import partwise


def warm_up() -> Iterator[bool]:
    """The first step is all that a first search needs."""
    page = Image.new("L", (240, 100), "white")
    pen = ImageDraw.Draw(page)
    for x in (20, 100, 180):
        pen.line([(x, 30), (x + 40, 50), (x, 70), (x, 30), (x + 40, 30)], "black", 3)
    pen.line([(0, 50), (20, 50)], "black", 2)
    pen.line([(180, 70), (220, 70)], "black", 3)
    example = partwise.Crop(page, (16, 26, 64, 74))
    model = partwise.learn({"shape": [example]}, rotate=180, mirror=True)
    found = model.detect(page, threshold=0, region=(0, 0, 240, 100))
    yield True
    model.explain(page, found[0])
    yield True
    yield bool(found[0].parse)
    odd = max(found, key=lambda each: each.xyxy[0])
    model.correct([(page, found[0], True), (page, odd, False)])
    yield True
