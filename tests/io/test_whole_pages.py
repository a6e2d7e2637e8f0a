import numpy as np
import pytest
from PIL import Image, ImageDraw
from scipy import ndimage

from partwise._io.whole_pages import is_whole_page
from tests.drawing import grid

SHEET = np.tile(grid(["valve", "E", "circle", "flag"]).pixels, (10, 4))


def noise(seed, shape, grain=0):
    levels = ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=shape), grain)
    return levels / levels.std()


def panel(width, height):
    image = Image.new("L", (width, height), 255)
    pen = ImageDraw.Draw(image)
    pen.rectangle([2, 2, width - 2, height - 2], outline=0, width=2)
    for y in range(20, height - 30, 40):
        pen.text((20, y), "12345 " * (width // 80), 0, font_size=22)
    return np.array(image)


def screen():
    """A dark bar beside a light window."""
    return np.hstack([60 + (255 - panel(600, 900)) // 2, panel(900, 900)])


def large_symbol():
    """With specks of dirt around it."""
    image = Image.new("L", (1500, 1300), 255)
    pen = ImageDraw.Draw(image)
    pen.regular_polygon((750, 650, 600), 6, outline=0, width=30)
    for x, y in np.random.default_rng(0).integers(0, 1300, (40, 2)).tolist():
        pen.circle((x, y), 3, 0)
    return np.array(image)


PAGES = {
    "sheet": lambda: SHEET,
    "blueprint": lambda: 255 - SHEET,
    "poor scan": lambda: 60 + 0.6 * SHEET + 6 * noise(0, SHEET.shape) + np.linspace(0, 20, 1472),
    "screen": screen,
}
CROPS = {
    "panel": lambda: panel(700, 420),
    "wide panel": lambda: panel(1000, 600),
    "symbol": large_symbol,
    "photograph": lambda: 128 + 45 * noise(1, (900, 1200), 3),
    "dull photograph": lambda: 128 + 12 * noise(1, (900, 1200), 3),
    "blank": lambda: np.full((1200, 1200), 200),
}


@pytest.mark.parametrize("name", PAGES | CROPS)
def test_pages_are_told_from_large_crops(name):
    assert is_whole_page(np.uint8((PAGES | CROPS)[name]().clip(0, 255))) == (name in PAGES)
