"""Telling a whole page from a crop. Learning one would take long, and find nothing of use."""

import math
from dataclasses import replace

import numpy as np
from PIL import Image

from partwise._errors import PartwiseError
from partwise._model.examples import WHITE, Grey, LabelledImage, Picture

ADVICE = (
    "crop one instance, or point at one with 'partwise find PAGE --box LEFT,TOP,RIGHT,BOTTOM' "
    "(in Python, the box of partwise.find)"
)
# An image up to this long, in pixels, is a crop whatever it holds: a panel may be full of text.
LONGEST_CROP = 1100
# A longer one is a page if it has this many separate things on plain paper,
THINGS = 20
# none of which has this share of the ink, as one part among specks of dirt has.
MAIN_THING = 0.9
# A thing is at least this share of the image's length across. Less counts the dust on a scan.
LEAST_THING = 1 / 300
# A grey is paper if, with those within GRAIN levels of it, it covers this share of the image.
PAPER_SHARE = 0.1
GRAIN = 8
# Paper is plain if it covers this share, with up to this many greys. More takes in photographs.
PLAIN_SHARE = 0.7
PLAIN_GREYS = 64
# Ink is more than this many levels from any paper.
CONTRAST = 24
# Images are reduced to at most this length first. Longer keeps thinner lines, and takes longer.
LENGTH = 2500


def refusing_whole_page(crop: LabelledImage) -> LabelledImage:
    """The crop, which raises `PartwiseError` as it is read if it is a whole page."""

    def read(*, color: bool = False) -> Picture:
        picture = crop.read(color=color)
        if is_whole_page(picture.grey):
            height, width = picture.grey.shape
            raise PartwiseError(
                f"{crop.name} is a whole page of {width} x {height} px with many things on it, and "
                f"not a crop of one shape; {ADVICE}"
            )
        return picture

    return replace(crop, read=read)


def is_whole_page(grey: Grey) -> bool:
    if max(grey.shape) <= LONGEST_CROP:
        return False
    from scipy import ndimage

    small = Image.fromarray(grey).reduce(math.ceil(max(grey.shape) / LENGTH))
    shares = np.divide(small.histogram(), small.width * small.height)
    paper = np.convolve(shares, np.ones(2 * GRAIN + 1), "same") >= PAPER_SHARE
    if shares[paper].sum() < PLAIN_SHARE or paper.sum() > PLAIN_GREYS:
        return False
    inks = np.abs(np.arange(WHITE + 1)[:, None] - np.flatnonzero(paper)).min(axis=1) > CONTRAST
    things = ndimage.label(inks[np.asarray(small)], np.ones((3, 3)))[0]
    lengths = [max(s.stop - s.start for s in box) for box in ndimage.find_objects(things)]
    areas = np.bincount(things.ravel())[1:]
    count = np.count_nonzero(np.greater_equal(lengths, LEAST_THING * max(small.size)))
    return bool(count >= THINGS and areas.max() < MAIN_THING * areas.sum())
