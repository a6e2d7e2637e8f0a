"""The words of a PDF's page, and where they are in its pixels.

PDFium gives the characters. Its own spaces and line ends go by a guess at the reading order, which
joins labels that are far apart on a drawing, and splits turned ones. So words are cut by geometry.
"""

import ctypes
import itertools
from collections.abc import Container, Iterator
from contextlib import closing
from typing import Any
from unicodedata import bidirectional

import numpy as np
import pypdfium2 as pdfium
from numpy.typing import NDArray
from pypdfium2 import raw

from partwise._geometry.boxes import Boxes, centres_of, enclosing
from partwise._io.pdf import Layout, PdfPage
from partwise._io.pdf_files import open_file
from partwise._io.pdf_layers import names_off
from partwise._io.tags import Words, extents

# Between two characters, in heights of their line: a wider gap than this ends a word,
WORD_GAP = 0.17
# a wider one than this ends a phrase,
PHRASE_GAP = 0.6
# and so does a step up or down of more than this. Less would cut off subscripts.
LINE_STEP = 0.45
# Characters whose directions differ by more than this, in radians, are on different lines.
BEND = 0.2
# AutoCAD draws its SHX fonts as strokes, and repeats each text in a comment by this author.
SHX_AUTHOR = "AutoCAD SHX Text"
# What PDFium gives for a hyphen that ends a line.
_LAST_HYPHEN = (0x2, 0xFFFE)


def shown_words(source: PdfPage) -> Words:
    """Without those on layers that are switched off."""

    def read(page: pdfium.PdfPage, layout: Layout) -> Words:
        with open_file(source.origin, source.name) as file:
            return words_of(page, layout.size, names_off(file._reader))

    return source.using(read)


def words_of(page: pdfium.PdfPage, size: tuple[int, int], hidden: Container[bytes] = ()) -> Words:
    """Those on the page as it is shown at that width and height. The caller holds PDFium's lock.

    `hidden` are the names of layers to leave out. Text in invisible ink counts: OCR and some CAD
    programs lay it over the ink that it spells.
    """
    characters, boxes, directions = _characters(page, hidden)
    order = _mended_order(characters, boxes, directions)
    characters, boxes, directions = [characters[n] for n in order], boxes[order], directions[order]
    starts, follows = _cuts(characters, boxes, directions)
    spans = itertools.pairwise([*starts.tolist(), len(characters)])
    texts = [_readable("".join(characters[start:end])) for start, end in spans]
    low, high = np.minimum.reduceat(boxes[:, :2], starts), np.maximum.reduceat(boxes[:, 2:], starts)

    comments = list(_shx_comments(page))
    texts += [text for text, _ in comments]
    boxes = np.vstack([np.hstack([low, high]), *(box for _, box in comments)])
    origin, axes = _to_pixels(page, size)
    boxes = enclosing((boxes.reshape(-1, 2, 2) - origin) @ axes)
    turned = directions[starts].view(float).reshape(-1, 2) @ axes @ [1, 1j]
    directions = np.append(turned / np.abs(turned), np.ones(len(comments)))
    follows = np.append(follows, np.zeros(len(comments), bool))

    shown = (boxes[:, 2:] > 0).all(axis=1) & (boxes[:, :2] < size).all(axis=1)
    shown &= np.array(list(map(bool, texts)), bool)
    phrases = np.cumsum(~follows)
    return Words(
        list(itertools.compress(texts, shown)), boxes[shown], directions[shown], phrases[shown]
    )


def _characters(
    page: pdfium.PdfPage, hidden: Container[bytes]
) -> tuple[list[str], Boxes, NDArray[np.complex128]]:
    """Each that the file has, with its cell and its direction of writing, in user space.

    A space is given in front of the character that follows it.
    """
    characters, boxes, directions = [], [], []
    cell, matrix, space = raw.FS_RECTF(), raw.FS_MATRIX(), ""
    with closing(page.get_textpage()) as text_page:
        text = text_page.raw
        for index in range(text_page.count_chars()):
            code = raw.FPDFText_GetUnicode(text, index)
            character = "-" if code in _LAST_HYPHEN else chr(min(code, 0x10FFFF))
            if character.isspace():
                space = space if raw.FPDFText_IsGenerated(text, index) else " "
                continue
            if hidden and any(each in hidden for each in _layers(text, index)):
                continue
            raw.FPDFText_GetLooseCharBox(text, index, cell)
            raw.FPDFText_GetMatrix(text, index, matrix)
            characters.append(space + character)
            boxes.append((cell.left, cell.bottom, cell.right, cell.top))
            directions.append(complex(matrix.a, matrix.b) or 1)
            space = ""
    cells = enclosing(np.nan_to_num(np.reshape(boxes, (-1, 2, 2)), posinf=0, neginf=0))
    return characters, cells, np.exp(1j * np.nan_to_num(np.angle(np.array(directions, complex))))


def _layers(text: Any, index: int) -> Iterator[bytes]:
    """The names of those that a character is on, as the file spells them."""
    owner = raw.FPDFText_GetTextObject(text, index)
    name, size = (ctypes.c_ubyte * 1024)(), ctypes.c_ulong()
    for number in range(raw.FPDFPageObj_CountMarks(owner)):
        mark, room = raw.FPDFPageObj_GetMark(owner, number), ctypes.sizeof(name)
        if raw.FPDFPageObjMark_GetParamBlobValue(mark, b"Name", name, room, size):
            yield bytes(name)[: size.value]


def _cuts(
    characters: list[str], boxes: Boxes, directions: NDArray[np.complex128]
) -> tuple[NDArray[np.intp], NDArray[np.bool_]]:
    """The character that starts each word, and whether the word goes on with the phrase before."""
    length, height = extents(boxes, directions)
    step = np.diff(centres_of(boxes)) / directions[1:]
    line = np.maximum(height[1:], height[:-1])
    gap = np.abs(step.real) - (length[1:] + length[:-1]) / 2
    same_phrase, same_word = np.zeros((2, len(characters)), bool)
    same_phrase[1:] = np.abs(np.diff(directions)) <= BEND
    same_phrase[1:] &= (np.abs(step.imag) <= LINE_STEP * line) & (gap <= PHRASE_GAP * line)
    # PDFium puts Hebrew and Arabic in the order of reading. Any other step back is a new start.
    leftward = np.array([bidirectional(each[-1]) in ("R", "AL") for each in characters], bool)
    same_phrase[1:] &= (step.real >= -length[1:] / 2) | leftward[1:] | leftward[:-1]
    same_word[1:] = same_phrase[1:] & (gap <= WORD_GAP * line)
    starts = np.flatnonzero(~same_word | np.array([each[0] == " " for each in characters], bool))
    return starts, same_phrase[starts]


def _mended_order(
    characters: list[str], boxes: Boxes, directions: NDArray[np.complex128]
) -> list[int]:
    """The characters, with each phrase followed by the one that starts where it ends.

    A kerned word may be written in pieces, which PDFium sorts in among other text of their line.
    """
    from scipy.spatial import KDTree

    starts, follows = _cuts(characters, boxes, directions)
    if not len(first := starts[~follows]):
        return []
    last = np.append(first[1:], len(characters)) - 1
    length, height = extents(boxes, directions)
    centres, halves = centres_of(boxes), directions * length / 2
    heads, tails = (centres - halves)[first], (centres + halves)[last]
    gaps, nearest = KDTree(heads.view(float).reshape(-1, 2)).query(tails.view(float).reshape(-1, 2))
    joined = gaps <= WORD_GAP * height[last]
    joined &= np.abs(directions[last] - directions[first[nearest]]) <= BEND
    following = dict(zip(np.flatnonzero(joined).tolist(), nearest[joined].tolist(), strict=True))
    later, phrases = set(following.values()), {}
    for phrase in sorted(range(len(first)), key=later.__contains__):
        while phrase not in phrases:
            phrases[phrase] = range(first[phrase], last[phrase] + 1)
            phrase = following.get(phrase, phrase)
    return list(itertools.chain.from_iterable(phrases.values()))


def _readable(text: str) -> str:
    """With UTF-16's pairs joined, and without what a font that has no table of meanings gives."""
    joined = text.encode("utf-16-le", "surrogatepass").decode("utf-16-le", "ignore")
    return "".join(filter(str.isprintable, " ".join(joined.split())))


def _shx_comments(page: pdfium.PdfPage) -> Iterator[tuple[str, tuple[float, ...]]]:
    for index in range(raw.FPDFPage_GetAnnotCount(page)):
        annotation, rect = raw.FPDFPage_GetAnnot(page, index), raw.FS_RECTF()
        try:
            if _string(annotation, b"T") == SHX_AUTHOR and raw.FPDFAnnot_GetRect(annotation, rect):
                text = _readable(_string(annotation, b"Contents"))
                yield text, (rect.left, rect.bottom, rect.right, rect.top)
        finally:
            raw.FPDFPage_CloseAnnot(annotation)


def _string(annotation: Any, key: bytes) -> str:
    size = raw.FPDFAnnot_GetStringValue(annotation, key, None, 0)
    units = (ctypes.c_ushort * (size // 2))()
    raw.FPDFAnnot_GetStringValue(annotation, key, units, size)
    return bytes(units)[:-2].decode("utf-16-le", "ignore")


def _to_pixels(
    page: pdfium.PdfPage, size: tuple[int, int]
) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """The origin and axes for which (point - origin) @ axes is in pixels."""
    corners, x, y = [], ctypes.c_double(), ctypes.c_double()
    for corner in ((0, 0), (size[0], 0), (0, size[1])):
        raw.FPDF_DeviceToPage(page, 0, 0, *size, 0, *corner, x, y)
        corners.append((x.value, y.value))
    origin = np.array(corners[0])
    return origin, np.linalg.inv(corners[1:] - origin) * size
