"""Examples, cut from their pages with what is known of their surroundings."""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from scipy import ndimage

from partwise._errors import PartwiseError
from partwise._features.cells import GRAIN
from partwise._features.pyramid import Pyramid
from partwise._geometry.boxes import boxes_about
from partwise._geometry.pose import Pose
from partwise._geometry.warp import as_grey, warp
from partwise._geometry.zoom import zoomed_planes
from partwise._model.examples import WHITE, Chroma, Grey, Picture, unless_colorless
from partwise._model.exemplars import Exemplar
from partwise._model.resolution import Resolution, nearest_pyramid_level

MAX_ASPECT = 64  # a longer example would need more leaves than a template may have
MIN_SIDE = 2  # pixels; a thinner example has no gradient across it
SURROUNDINGS = 1.0  # of the page kept around a box, in its sides; no sample shows more
# The most that a drawing's paper varies, as a share of its contrast. More takes in photographs.
PAPER_VARIATION = 0.065
# The share of a class's examples on plain paper that makes it drawings. Photographs reach a half.
DRAWING_SHARE = 0.8
DARKEST_PAPER = 215  # the grey level below which the inside of a dark rim is a part, and no paper
FEATHER = 0.1  # the share of its size over which a cropped photograph fades, to hide the seam
EXEMPLAR_SIZE = 56  # pixels that halving must leave an exemplar; more is sharper, in a larger file
DETAILED_SIZE = 320  # likewise for a rigid class, whose fine strokes are compared
EXEMPLAR_MARGIN = 0.3  # kept around an exemplar, as a share of its size; more makes a larger file


class Tones(NamedTuple):
    paper: float  # the background's grey level
    ink: float  # the grey level furthest from it
    plain: bool  # whether the paper is of one grey, as in a drawing


class Stance(NamedTuple):
    """How an example's shape stands in its box on its page."""

    turn: complex
    mirrored: bool
    sides: NDArray[np.float64]  # its own


@dataclass(frozen=True, eq=False)
class Example:
    label: int
    grey: Pyramid  # laid on white
    opacity: Pyramid | None  # None if the surroundings are its own page's
    centre: NDArray[np.float64]  # (y, x) in pixels
    sides: NDArray[np.float64]  # (height, width)
    tones: Tones
    cut_out: bool = False  # whether it came with transparent pixels
    mirrored: bool = False
    number: int = 0  # within its class; its mirror image has the same
    source: tuple[int, int] | None = None  # the indices of its page and box, if it was given
    chroma: Chroma | None = None  # of the same pixels as `grey`, if they have colour
    whole: "Example | None" = None  # on its page, before any of it was erased
    dpi: float | None = None  # if its file states one
    name: str = ""  # for messages, if it was given
    turn: complex = 1  # as `Pose.turn`: how it stood on its page,
    flipped: bool = False  # and whether it was mirrored there
    is_tight: bool = False  # whether its box is known to lie along its shape's own axes

    @property
    def size(self) -> float:
        return math.sqrt(self.sides.prod())

    @property
    def is_cropped_photograph(self) -> bool:
        return self.opacity is not None and not self.tones.plain

    @property
    def stance(self) -> Stance:
        return Stance(self.turn, self.flipped, self.sides)

    @property
    def fold(self) -> int:
        """For cross-validation."""
        return self.number % 2


def resolution_of(examples: list[Example]) -> Resolution:
    plain = np.mean([each.tones.plain for each in examples])
    return Resolution(
        float(np.median([each.size for each in examples])), bool(plain < DRAWING_SHARE)
    )


def from_page(
    label: int, grey: Grey, xyxy: NDArray[np.float64], chroma: Chroma | None = None
) -> Example:
    low, high = xyxy[1::-1], xyxy[:1:-1]
    sides = high - low
    size = math.sqrt(sides.prod())

    def around(reach: NDArray[np.float64]) -> tuple[NDArray[np.intp], Grey]:
        corner, end = np.floor(low - reach).clip(0).astype(int), np.ceil(high + reach).astype(int)
        return corner, grey[corner[0] : end[0], corner[1] : end[1]].copy()

    corner, patch = around(SURROUNDINGS * np.maximum(sides, size))
    tones = _tones(around(np.full(2, 1 + size / 20))[1])
    if chroma is not None:
        chroma = chroma[:, corner[0] :, corner[1] :][:, : len(patch), : patch.shape[1]].copy()
    centre = (low + high) / 2 - corner
    return Example(label, _pyramid(patch, size), None, centre, sides, tones, chroma=chroma)


def from_crop(label: int, picture: Picture) -> Example:
    # A crop keeps its light lines, since it may be meant for a dark page.
    grey = picture.grey if picture.as_painted is None else picture.as_painted
    opacity, chroma = picture.opacity, picture.chroma
    sides = np.array(grey.shape, float)
    size = math.sqrt(sides.prod())
    tones = _tones(grey) if opacity is None else _tones_of_cut_out(grey, opacity)
    if opacity is None:
        rim = 0 if tones.plain else math.ceil(FEATHER * size)
        opacity = np.pad(np.full_like(grey, WHITE), rim, "linear_ramp")
        darkness = (WHITE - np.pad(grey, rim, "edge")) * (opacity / WHITE)
        grey = (WHITE - darkness).round().astype(np.uint8)
        if chroma is not None:
            chroma = np.pad(chroma, ((0, 0), (rim, rim), (rim, rim)), "edge")
    return Example(
        label,
        _pyramid(grey, size),
        _pyramid(opacity, size),
        np.array(grey.shape) / 2,
        sides,
        tones,
        cut_out=picture.opacity is not None,
        chroma=chroma,
    )


def with_erased(example: Example, erased: NDArray[np.bool_]) -> Example:
    """An example on its page, made transparent where `erased`, which is stretched over its box."""
    grey = example.grey.octaves[0]
    # The mask's row and column under each pixel. Its border goes on outside the box.
    rows, columns = (
        (((np.arange(length) + 0.5 - centre) / side + 0.5) * count).clip(0, count - 1).astype(int)
        for length, centre, side, count in zip(
            grey.shape, example.centre, example.sides, erased.shape, strict=True
        )
    )
    hidden = erased[rows[:, None], columns]
    opacity = np.where(hidden, 0, WHITE).astype(np.uint8)
    low = np.rint(example.centre - example.sides / 2).clip(0).astype(int)
    box = tuple(map(slice, low, low + np.ceil(example.sides).astype(int)))
    blank = not np.ptp(np.append(grey[box][~hidden[box]], example.tones.paper)) > 2 * GRAIN
    return replace(
        example,
        grey=_pyramid(np.maximum(grey, WHITE - opacity), example.size),
        opacity=_pyramid(opacity, example.size),
        tones=example.tones._replace(ink=example.tones.paper) if blank else example.tones,
        cut_out=True,
        whole=example,
    )


def from_pose(
    label: int, image: Grey, pose: Pose, sides: NDArray[np.float64], chroma: Chroma | None = None
) -> Example:
    """A box of a page at one pose, stood upright."""
    if pose.turn[0] != 1 or pose.mirrored[0]:
        reach = SURROUNDINGS * np.maximum(sides, math.sqrt(sides.prod()))
        height, width = np.ceil(sides + 2 * reach).astype(int).tolist()

        def upright(plane: Grey) -> Grey:
            return as_grey(warp(Pyramid(plane, 0).octaves, pose, (height, width))[0])

        image = upright(image)
        chroma = None if chroma is None else np.array([upright(each) for each in chroma])
        pose = Pose.of(complex(width, height) / 2)
    return from_page(label, image, boxes_about(pose.centre, sides[None])[0], chroma)


def stood_upright(
    example: Example, turn: complex, mirrored: bool, sides: NDArray[np.float64]
) -> Example:
    """An example whose shape has that pose about its box's centre, and these sides of its own."""
    if turn == 1 and not mirrored:
        return example
    size, cropped = math.sqrt(sides.prod()), example.opacity is not None
    reach = sides / 2 + SURROUNDINGS * np.maximum(sides, size) * (0.5 if cropped else 1)
    # Whole pixels from the box's centre, so that a quarter turn blurs nothing.
    middle = np.rint(example.centre)
    shape = tuple(2 * np.ceil(reach).astype(int))
    pose = Pose.of(complex(*middle[::-1]) + (1 + 1j), turn, mirrored)
    centre = pose.to_own(complex(*example.centre[::-1]) + (1 + 1j))[0]

    def stood(plane: Grey, outside: int | None = None) -> Grey:
        rim = (
            np.pad(plane, 1, "edge")
            if outside is None
            else np.pad(plane, 1, constant_values=outside)
        )
        return as_grey(warp([rim], pose, shape)[0])

    return replace(
        example,
        grey=_pyramid(stood(example.grey.octaves[0], WHITE if cropped else None), size),
        opacity=example.opacity and _pyramid(stood(example.opacity.octaves[0], 0), size),
        centre=np.divide(shape, 2) + np.array([centre.imag, centre.real]),
        sides=sides,
        chroma=None if example.chroma is None else np.array(list(map(stood, example.chroma))),
        whole=example.whole and stood_upright(example.whole, turn, mirrored, sides),
        turn=example.turn * (turn.conjugate() if example.flipped else turn),
        flipped=example.flipped != mirrored,
    )


def from_exemplar(label: int, number: int, exemplar: Exemplar) -> Example:
    """At its first size again, though without the detail that halving lost."""
    grey, opacity = (
        None if each is None else _pyramid(enlarged(each, exemplar.octave), exemplar.size)
        for each in (exemplar.grey, exemplar.opacity)
    )
    assert grey is not None
    centre, sides = 2.0**exemplar.octave * np.array([exemplar.centre, exemplar.sides], float)
    tones = Tones(exemplar.paper, exemplar.ink, exemplar.plain)
    example = Example(label, grey, opacity, centre, sides, tones, exemplar.cut_out, number=number)
    if exemplar.chroma is None:
        return example
    return replace(
        example, chroma=np.array([enlarged(e, exemplar.octave) for e in exemplar.chroma])
    )


def zoomed_example(example: Example, zoom: float) -> Example:
    if zoom == 1:
        return example
    size, opacity = example.size * zoom, example.opacity
    return replace(
        example,
        grey=_pyramid(zoomed_planes(example.grey.octaves[0], zoom), size),
        opacity=opacity and _pyramid(zoomed_planes(opacity.octaves[0], zoom), size),
        centre=example.centre * zoom,
        sides=example.sides * zoom,
        chroma=None if example.chroma is None else zoomed_planes(example.chroma, zoom),
        whole=example.whole and zoomed_example(example.whole, zoom),
    )


def enlarged(grey: Grey, octaves: int) -> Grey:
    return np.array(Image.fromarray(grey).resize([side << octaves for side in grey.shape[::-1]]))


def with_mirror_images(examples: list[Example]) -> list[Example]:
    return [*examples, *(replace(each, mirrored=True) for each in examples)]


def halvings(example: Example, size: float) -> int:
    """How often it may be halved, and keep `size` pixels."""
    most = math.floor(math.log2(min(example.size / size, example.sides.min() / 8)))
    return min(max(0, most), len(example.grey.octaves) - 1)


def exemplar_of(
    example: Example, size: float = EXEMPLAR_SIZE, margin: float = EXEMPLAR_MARGIN
) -> Exemplar:
    """Halved while that leaves it `size` pixels."""
    octave = halvings(example, size)
    centre, sides = example.centre / 2**octave, example.sides / 2**octave
    reach = sides / 2 + margin * example.size / 2**octave
    corner, end = np.floor(centre - reach).clip(0).astype(int), np.ceil(centre + reach).astype(int)
    kept = slice(corner[0], end[0]), slice(corner[1], end[1])
    chroma = example.chroma
    if chroma is not None:
        chroma = np.array([_pyramid(each, example.size).octaves[octave][kept] for each in chroma])
    return Exemplar(
        example.grey.octaves[octave][kept].copy(),
        None if example.opacity is None else example.opacity.octaves[octave][kept].copy(),
        octave,
        (centre - corner).astype(np.float32),
        sides.astype(np.float32),
        *example.tones,
        example.cut_out,
        unless_colorless(chroma),
    )


def check_sides(name: str, height: float, width: float) -> None:
    size = f"{width:g} x {height:g} px"
    if min(height, width) < MIN_SIDE:
        raise PartwiseError(f"{name} is {size}; an example needs {MIN_SIDE} px on each side")
    if max(height, width) > MAX_ASPECT * min(height, width):
        raise PartwiseError(f"{name} is {size}; an example may be up to {MAX_ASPECT} times as long")


def check_not_blank(name: str, example: Example) -> None:
    if abs(example.tones.paper - example.tones.ink) <= 2 * GRAIN:
        raise PartwiseError(f"{name} is blank or of one colour, so there is no shape to learn")


def _pyramid(grey: Grey, size: float) -> Pyramid:
    return Pyramid(grey, int(nearest_pyramid_level(size / 4)))


def _tones(grey: Grey) -> Tones:
    # Smoothed first, so that noise does not make plain paper look textured.
    smooth = ndimage.uniform_filter(grey.astype(np.float32), min(max(1, min(grey.shape) // 24), 4))
    darkest, lightest = float(smooth.min()), float(smooth.max())
    light = smooth >= (darkest + lightest) / 2
    rim = np.concatenate([light[0], light[-1], light[:, 0], light[:, -1]])
    # Tight crops of bold shapes are mostly ink, so assume dark paper only on strong evidence.
    on_dark = (rim.mean() < 0.5 and light.mean() < 0.35) or _is_surrounded(smooth, light)
    ink = smooth[light == on_dark]

    def of_paper(paper: NDArray[np.float32]) -> Tones:
        level = float(np.median(paper))
        contrast = abs(level - float(ink.mean())) if len(ink) else 0
        plain = np.quantile(np.abs(paper - level), 0.4) <= PAPER_VARIATION * contrast
        return Tones(level, lightest if on_dark else darkest, bool(plain))

    # But smoothing spreads fine hatching over clean paper, so the pixels themselves may show it.
    smoothed, sharp = (
        of_paper(each[light != on_dark].astype(np.float32)) for each in (smooth, grey)
    )
    return sharp if sharp.plain and not smoothed.plain else smoothed


def _is_surrounded(levels: NDArray[np.float32], light: NDArray[np.bool_]) -> bool:
    """Whether a light shape lies on a dark ground, and is not paper inside a dark frame."""

    def lit(depth: int) -> float:
        """The share of light within that depth of the border."""
        inner = light[depth:-depth, depth:-depth]
        return float((light.sum() - inner.sum()) / (light.size - inner.size))

    thin = max(3, min(light.shape) // 25)
    if min(light.shape) <= 2 * thin or lit(thin) >= 0.1:
        return False
    # A frame is thin all round, and what it encloses is as light as paper.
    thick = ndimage.binary_erosion(~light, np.ones((3, 3)), max(thin, min(light.shape) // 12))
    return bool(thick.any() or np.median(levels[light]) < DARKEST_PAPER)


def _tones_of_cut_out(grey: Grey, opacity: Grey) -> Tones:
    cover = opacity / WHITE
    if not cover.any():
        return Tones(WHITE, WHITE, True)
    level = WHITE - float((WHITE - grey).sum() / cover.sum())
    darkest = float(grey.min())
    # A light shape with no dark line in it is meant for a dark ground.
    if darkest > WHITE * 2 / 3:
        return Tones(0.0, level, True)
    return Tones(WHITE, darkest, True)
