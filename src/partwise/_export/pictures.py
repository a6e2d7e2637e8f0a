"""A page's pixels, for the formats that carry them."""

from PIL import Image, ImageChops

from partwise._io.documents import Page


def picture_of(page: Page) -> Image.Image:
    """The whole page as a viewer shows it, in the least of RGB, grey and one bit that holds it."""
    picture = page.draw((0, 0, *page.size), page.size)
    red, *others = picture.split()
    if any(ImageChops.difference(red, each).getbbox() for each in others):
        return picture
    return red if any(red.histogram()[1:-1]) else red.convert("1", dither=Image.Dither.NONE)
