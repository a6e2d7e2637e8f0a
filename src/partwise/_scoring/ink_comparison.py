"""Comparing one template with an image at many poses: register, and then account for the ink."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from partwise._features.pyramid import Pyramid
from partwise._geometry.warp import Floats, Grey, octave_for, warp_one
from partwise._model.ink import Flaw
from partwise._scoring.ink_accounts import (
    CROSSED,
    Zones,
    as_ink,
    correlation,
    count_extra,
    count_gaps,
    count_local,
    count_missing,
    take_out_cover,
    take_out_lines,
)
from partwise._scoring.ink_templates import InkTemplate
from partwise._scoring.registration import Frame, register
from partwise._scoring.scorer import groups_of
from partwise._simd import kernel, summing_kernel
from partwise._simd.arrays import empty, flat, zeros
from partwise._table import Table

Frames = NDArray[np.complex128]  # (n, 3), each a `Frame`

# The log of the contrast may go this far through fading, or through a scan that thickens strokes.
FADING = (-0.6, 0.8)
# A tint under dark ink excuses up to this factor of lost contrast.
TINT = 2.0
# A sample's ink is plainly missing if it falls short by this.
ABSENT = 0.6
# The zone of a dot outside the image: a flag that no template has.
_OUTSIDE = 128


@dataclass(frozen=True, eq=False)
class Comparisons(Table):
    frames: Frames  # once registered
    flaws: Floats  # (n, len(Flaw)), but for those of the pose
    tone: NDArray[np.float64]  # the log of the contrast, over the example's
    products: Floats  # (n, probes) of each probe with the patch's difference from the template


def compared(
    image: Pyramid,
    template: InkTemplate,
    frames: Frames,
    free: bool,
    signed: bool,
    probes: Floats,
    hopeless: float,
) -> Comparisons:
    """From `frames`, which are only shifted unless `free`. `probes` is (any, the dots).

    A patch whose samples fall short by more than `hopeless` is not looked at further,
    and has every flaw of ink in full.
    """
    frames, samples = frames.copy(), template.samples
    fitting = samples.points, samples.moving if free else samples.shifting, samples.half
    figures = np.zeros((len(frames), len(Flaw) + 2 + len(probes)), np.float32)
    for octave, rows in groups_of(_octaves(image, frames)):
        some, out = frames[rows] / 2**octave, figures[rows]
        maps = template.ink, template.zones, probes
        _compare(image.octaves[octave], fitting, hopeless, *maps, template.drawn, some, out)
        frames[rows], figures[rows] = some * 2**octave, out
    flaws, (paper, contrast), products = np.split(figures.T, [len(Flaw), len(Flaw) + 2])
    ratio = contrast / template.contrast
    ratio = np.maximum(ratio if signed else np.abs(ratio), 1e-3)
    if template.drawn and template.contrast < 0:
        tint = ((template.paper + 1) / (paper + 1)).clip(1, TINT)
        ratio = np.maximum(ratio, np.minimum(ratio * tint, 1))
    tone = np.log(ratio, dtype=float)
    # Where all of a page has faded, what is as dark as its darkest ink is faded, and not pale.
    faded = math.log(max(abs(template.contrast) / max(image.contrast, 1), 1))
    seen = np.maximum(tone, np.minimum(tone + faded, FADING[0]))
    flaws[Flaw.TONE], flaws[Flaw.PALE] = np.abs(seen), np.abs(seen - seen.clip(*FADING))
    return Comparisons(frames, flaws.T.copy(), tone, products.T.copy())


def ink_at(image: Pyramid, template: InkTemplate, frame: Frame) -> tuple[Floats, Floats, Floats]:
    """The image's ink on the template's dots; that without passing lines; and what is extra."""
    octave, flaws = _octaves(image, frame[None])[0], np.zeros(len(Flaw), np.float32)
    maps = template.ink, template.zones
    whole = _patch(image.octaves[octave], *maps, frame / 2**octave)[0]
    own = whole.copy()
    if template.drawn:
        take_out_cover(own, *maps)
        take_out_lines(own, *maps)
    return whole, own, count_extra(own, *maps, 1.0, flaws)[0]


def _octaves(image: Pyramid, frames: Frames) -> NDArray[np.intp]:
    return np.minimum(octave_for(np.abs(frames[:, 1])), len(image.octaves) - 1)


@kernel
def _compare(
    image: Grey,
    fitting: tuple[Floats, Floats, float],
    hopeless: float,
    template: Floats,
    zones: Zones,
    probes: Floats,
    drawn: bool,
    frames: Frames,
    out: Floats,
) -> None:
    """A row of `out` gets the flaws, the paper, the contrast, and the products with the probes."""
    last = out.shape[1] - len(probes)
    for n in range(len(frames)):
        flaws = out[n]
        levels = register(image, *fitting, frames[n])
        if _shortfall(levels, fitting[0][2], drawn) > hopeless and _is_inside(
            image, template, frames[n]
        ):
            for k in range(last):
                flaws[k] = 1
            continue
        patch, paper, contrast, unseen = _patch(image, template, zones, frames[n])
        unseen += take_out_cover(patch, template, zones) if drawn else 0.0
        flaws[Flaw.UNSEEN.value], flaws[last - 2], flaws[last - 1] = unseen, paper, contrast
        whole, gaps = count_missing(patch, template, zones, flaws)
        if drawn:
            on_lines = take_out_lines(patch, template, zones) / whole
            flaws[Flaw.ON_LINES.value] = max(on_lines - CROSSED, 0)
            kinds = count_extra(patch, template, zones, whole, flaws)[1]
        else:
            kinds = zeros(gaps.shape, np.float32)
        count_local(patch, template, zones, flaws)
        count_gaps(gaps, kinds, flaws)
        flaws[Flaw.UNLIKE.value] = max(1 - correlation(patch, template, zones), 0)
        for k in range(len(probes)):
            flaws[last + k] = _product(probes[k], flat(patch), flat(template))


@summing_kernel
def _product(probe: Floats, patch: Floats, template: Floats) -> np.float32:
    total = np.float32(0)
    for i in range(len(probe)):
        total += probe[i] * (patch[i] - template[i])
    return total


@summing_kernel
def _shortfall(levels: Floats, ink: Floats, drawn: bool) -> float:
    """The share of the samples' ink that the image lacks, at the best paper and contrast.

    For a photograph, one less their correlation.
    """
    usual = mean = np.float32(0)
    for i in range(len(ink)):
        usual, mean = usual + levels[i], mean + ink[i]
    usual, mean = usual / np.float32(len(ink)), mean / np.float32(len(ink))
    product = squares = spread = absent = whole = np.float32(1e-6)
    for i in range(len(ink)):
        product += (ink[i] - mean) * (levels[i] - usual)
        squares += (ink[i] - mean) ** 2
        spread += (levels[i] - usual) ** 2
    if not drawn:
        return float(1 - abs(product) / np.sqrt(squares * spread))
    # Neighbours darken the paper's mean, so it is taken again from the samples on its blank side.
    paper, contrast = usual - mean * product / squares, product / squares
    total, count = np.float32(1e-3) * paper, np.float32(1e-3)
    for i in range(len(ink)):
        blank = np.float32((ink[i] < 1 - ABSENT) & ((levels[i] - paper) * contrast <= 0))
        total, count = total + blank * levels[i], count + blank
    paper = total / count
    scale = np.float32(1) / (usual + (1 - mean) * contrast - paper)
    for i in range(len(ink)):
        absent += np.float32(ink[i] - (levels[i] - paper) * scale > ABSENT)
        whole += np.float32(ink[i] > ABSENT)
    return float(absent / whole)


@kernel
def _is_inside(image: Grey, template: Floats, frame: Frame) -> bool:
    (height, width), (rows, columns), centre, right, down = (
        template.shape,
        image.shape,
        frame[0],
        frame[1],
        frame[2],
    )
    across = (width * abs(right.real) + height * abs(down.real)) / 2
    along = (width * abs(right.imag) + height * abs(down.imag)) / 2
    return bool(across <= centre.real <= columns - across and along <= centre.imag <= rows - along)


@kernel
def _patch(
    image: Grey, template: Floats, zones: Zones, frame: Frame
) -> tuple[Floats, float, float, float]:
    """As `as_ink`; and the share of the ink that lies outside the image, and is taken to match."""
    (height, width), (rows, columns) = template.shape, image.shape
    levels, centre, right, down = (
        empty((height, width), np.float32),
        frame[0],
        frame[1],
        frame[2],
    )
    warp_one(image, centre, right, down, levels)
    inside, seen = _is_inside(image, template, frame), zones
    if not inside:
        seen = empty((height, width), np.uint8)
        for y in range(height):
            for x in range(width):
                point = centre + right * (x + 0.5 - width / 2) + down * (y + 0.5 - height / 2)
                shown = (0 <= point.real <= columns) & (0 <= point.imag <= rows)
                seen[y, x] = zones[y, x] if shown else _OUTSIDE
    (patch, paper, contrast), unseen, whole = as_ink(levels, template, seen), 0.0, 1e-3
    p, t, zone = flat(patch), flat(template), flat(seen)
    for i in range(0 if inside else len(p)):
        whole += abs(t[i])
        if zone[i] == _OUTSIDE:
            p[i], unseen = t[i], unseen + abs(t[i])
    return patch, paper, contrast, unseen / whole
