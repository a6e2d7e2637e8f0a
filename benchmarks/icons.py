"""One icon in a frame that is full of text, beside one call of `matchTemplate`.

python -m benchmarks.icons [--picture FILE]
"""

import argparse
import statistics
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import cv2
import numpy as np
from matplotlib import font_manager
from PIL import Image, ImageDraw, ImageFont

import partwise
from benchmarks.measuring import machine, race, table, use_threads

WIDTH, HEIGHT = 1920, 1080
SIZES = 16, 32, 64
COPIES = 8
PAPER, INK = 245, 30
# Signs of DejaVu Sans: a gear, an envelope, a warning and a star. One more icon is a shaded tile.
SIGNS = "⚙", "✉", "⚠", "★"
LETTERS = "eeeeetttaaaooiinnsshhrrdlcumwfgypbvkEATS0123"
HEADER = "Icon, px", "partwise, ms", "`matchTemplate`, ms", "Times as fast", "Least", "Errors"


def font(size: int) -> ImageFont.FreeTypeFont:
    return ImageFont.truetype(font_manager.findfont("DejaVu Sans"), size)


def icons(size: int) -> list[np.ndarray]:
    def drawn(sign: str, ground: Image.Image, ink: int, share: float) -> np.ndarray:
        mask = Image.new("L", (600, 600))
        ImageDraw.Draw(mask).text((100, 100), sign, 255, font(300))
        mask = mask.crop(mask.getbbox())
        mask.thumbnail((round(share * size),) * 2, Image.Resampling.LANCZOS)
        ground.paste(ink, ((size - mask.width) // 2, (size - mask.height) // 2), mask)
        return np.array(ground)

    tile = Image.linear_gradient("L").resize((size, size)).point(lambda level: 60 + level // 3)
    plain = [drawn(each, Image.new("L", (size, size), PAPER), INK, 0.9) for each in SIGNS]
    return [*plain, drawn("♫", tile, 255, 0.6)]


def frame(every: list[np.ndarray], seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Lines of 14 px from edge to edge, with copies of each icon; and their corners, as x + iy."""
    rng, image = np.random.default_rng(seed), Image.new("L", (WIDTH, HEIGHT), PAPER)
    for top in range(2, HEIGHT, 19):
        words = ("".join(rng.choice(list(LETTERS), rng.integers(2, 10))) for _ in range(70))
        ImageDraw.Draw(image).text((4, top), " ".join(words), INK, font(14))
    grey, size = np.array(image), len(every[0])
    slots = rng.permutation(np.mgrid[8:1000:100, 8:1800:100].reshape(2, -1).T)
    places = slots[: len(every) * COPIES].reshape(-1, COPIES, 2)
    places = places + rng.integers(16, size=places.shape)
    for icon, own in zip(every, places, strict=True):
        for y, x in own:
            grey[y - 2 : y + size + 2, x - 2 : x + size + 2] = np.pad(
                icon, 2, constant_values=PAPER
            )
    return grey, places @ (1j, 1)


def rows() -> Iterator[tuple[object, ...]]:
    for size in SIZES:
        (grey, places), times, errors = frame(every := icons(size), size), [], 0
        for icon, own in zip(every, places, strict=True):
            model = partwise.learn({"icon": [icon]})
            near = abs((model.detect(grey).xyxy[:, :2] @ (1, 1j))[:, None] - own) < 2
            errors += sum(near.shape) - 2 * near.any(axis=0).sum()
            peer = partial(cv2.matchTemplate, grey, icon, cv2.TM_CCOEFF_NORMED)
            times.append(race({"": partial(model.detect, grey), "peer": peer}, 15).values())
        ours, theirs = (1e3 * statistics.mean(each) for each in zip(*times, strict=True))
        least = min(peer / own for own, peer in times)
        yield size, f"{ours:.0f}", f"{theirs:.0f}", f"{theirs / ours:.1f}", f"{least:.1f}", errors


def main() -> None:
    parser = argparse.ArgumentParser(description="Measure one icon in one frame.")
    parser.add_argument("--picture", type=Path, help="save the frame with the icons of 32 px")
    if picture := parser.parse_args().picture:
        Image.fromarray(frame(icons(32), 32)[0]).save(picture)
    print(f"{machine()}; one thread")
    use_threads(1)
    table(HEADER, rows())


if __name__ == "__main__":
    main()
