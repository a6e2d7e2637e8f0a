"""The README's picture: a piece of a page of music with its detections, and a parse a class."""

import argparse
from pathlib import Path

import numpy as np
from PIL import Image

import partwise
from partwise._report.canvas import RULE, Canvas, colour
from partwise._report.trees import draw_parse_on_ink

WIDTH, MARGIN, TAG, PARSES = 1200, 12, 30, 6
# The piece: the first page of the split, in its pixels.
LEFT, TOP, RIGHT, BOTTOM = 170, 660, 2200, 1380


def picture(model: partwise.Model, page: Image.Image) -> Image.Image:
    """Every detection at the default threshold is drawn, right or wrong."""
    inner, corner = WIDTH - 2 * MARGIN, np.array([LEFT, TOP])
    zoom, side = inner / (RIGHT - LEFT), (inner + MARGIN) // PARSES - MARGIN
    bottom = MARGIN + round(zoom * (BOTTOM - TOP))
    canvas = Canvas(WIDTH, bottom + TAG + side + MARGIN)
    canvas.paste(page.crop((LEFT, TOP, RIGHT, BOTTOM)), (MARGIN, MARGIN, MARGIN + inner, bottom))
    canvas.frame((MARGIN, MARGIN, MARGIN + inner, bottom), RULE, 1)
    best: dict[str, partwise.Detection] = {}
    for each in model.detect(page):
        box = MARGIN + zoom * (np.reshape(each.xyxy, (2, 2)) - corner)
        if (box >= MARGIN).all() and (box <= (MARGIN + inner, bottom)).all():
            canvas.frame(tuple(box.ravel()), colour(model.labels.index(each.label)), 2)
            best.setdefault(each.label, each)
    for left, each in zip(range(MARGIN, inner, side + MARGIN), best.values(), strict=False):
        tone = colour(model.labels.index(each.label))
        canvas.tag((left, bottom + TAG), f"{each.label} {each.confidence:.2f}", 14, tone)
        draw_parse_on_ink(canvas, (left, bottom + TAG), side, page, each)
    return canvas.finished()


def main() -> None:
    from benchmarks.tasks import MUSIC

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    data = parser.parse_args().data
    page = Image.fromarray(MUSIC.scenes(data)[0].grey)
    picture(MUSIC.learn(data), page).quantize(128).save("docs/pictures/music.png", optimize=True)


if __name__ == "__main__":
    main()
