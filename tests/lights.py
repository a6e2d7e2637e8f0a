"""Coloured shapes with transparent surroundings, and rows of them on paper."""

from PIL import Image, ImageDraw

RED, GREEN, GREY, ORANGE, BLUE = "#d22", "#2a2", "#999", "#f80", "#24d"
PITCH = 80


def lamp(fill):
    image = Image.new("RGBA", (160, 160))
    ImageDraw.Draw(image).regular_polygon((80, 80, 68), 6, 0, fill, "black", 4)
    return image.reduce(4)


def on(paper, *shapes, pitch=PITCH):
    """In a row; or with no pitch, as a crop."""
    page = Image.new("RGB", (pitch * len(shapes), pitch) if pitch else shapes[0].size, paper)
    for n, shape in enumerate(shapes):
        corner = (pitch * n + (pitch - shape.width) // 2, (pitch - shape.height) // 2)
        page.paste(shape, corner if pitch else (0, 0), shape)
    return page


def cropped(shape, paper="white"):
    return on(paper, shape, pitch=0)


COLORS = [RED, GREEN, GREY, ORANGE, RED, BLUE]
LAMPS = on("white", *map(lamp, COLORS))
