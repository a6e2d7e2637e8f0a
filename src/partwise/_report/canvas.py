"""Smooth lines, text and pictures on one page, and the colours that reports use."""

from collections.abc import Sequence
from functools import cache

from PIL import Image, ImageDraw, ImageFont

from partwise._web import CLASS_COLORS

Point = tuple[float, float]
Box = tuple[float, float, float, float]  # xyxy

WHITE, TEXT, FAINT_TEXT, RULE = "#ffffff", "#1f2328", "#59636e", "#d1d9e0"

# Pillow does not anti-alias, so the page is drawn this much larger and then reduced.
_SUPERSAMPLING = 3


def colour(number: int) -> str:
    return CLASS_COLORS[number % len(CLASS_COLORS)]


class Canvas:
    """A white page. Positions and lengths are in the finished picture's pixels."""

    def __init__(self, width: int, height: int) -> None:
        self._image = Image.new("RGB", (width * _SUPERSAMPLING, height * _SUPERSAMPLING), WHITE)
        self._draw = ImageDraw.Draw(self._image)

    def line(self, start: Point, end: Point, colour: str, width: float) -> None:
        self._draw.line(_supersampled((*start, *end)), colour, round(width * _SUPERSAMPLING))

    def dot(self, centre: Point, radius: float, colour: str, hollow: bool = False) -> None:
        fill, rim = (WHITE, colour) if hollow else (colour, WHITE)
        width = round(min(1.5, radius / 4) * _SUPERSAMPLING)
        self._draw.circle(_supersampled(centre), radius * _SUPERSAMPLING, fill, rim, width)

    def frame(self, box: Box, colour: str, width: float) -> None:
        self._draw.rectangle(
            _supersampled(box), outline=colour, width=round(width * _SUPERSAMPLING)
        )

    def text(self, at: Point, text: str, size: int, colour: str = TEXT, anchor: str = "la") -> None:
        """One line. `anchor` is as in Pillow, and is by default the top left corner."""
        x, y = _supersampled(at)
        self._draw.text((x, y), " ".join(text.split()), colour, _font(size), anchor=anchor)

    def tag(self, corner: Point, text: str, size: int, colour: str) -> None:
        """White text on a coloured box with this bottom left corner, moved if need be to fit."""
        width, height = _font(size).getlength(text) / _SUPERSAMPLING + 8, size + 4
        left = max(0, min(corner[0], self._image.width / _SUPERSAMPLING - width))
        top = max(0, corner[1] - height)
        self._draw.rectangle(_supersampled((left, top, left + width, top + height)), colour)
        self.text((left + 4, top + height / 2), text, size, WHITE, "lm")

    def paste(self, image: Image.Image, box: Box) -> None:
        """Stretch `image` over `box`."""
        left, top, right, bottom = _supersampled(box)
        size = max(1, right - left), max(1, bottom - top)
        self._image.paste(image.resize(size, Image.Resampling.BICUBIC), (left, top))

    def finished(self) -> Image.Image:
        return self._image.reduce(_SUPERSAMPLING)


def _supersampled(values: Sequence[float]) -> list[int]:
    return [round(value * _SUPERSAMPLING) for value in values]


@cache
def _font(size: int) -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    return ImageFont.load_default(size * _SUPERSAMPLING)
