"""A small drawn PDF of two pages, whose every symbol is known. Places are x + iy, in its pixels."""

from pypdf import PdfWriter
from pypdf.generic import ContentStream, DictionaryObject, NameObject

WIDTH, HEIGHT = 1500, 1000
HALF = 34 + 34j  # of a box that holds any symbol

_BOW = [-28 - 18j, 28 + 18j, 28 - 18j, -28 + 18j, -28 - 18j]
_FRAME = [-28 - 28j, 28 - 28j, 28 + 28j, -28 + 28j, -28 - 28j]
SHAPES = {
    "valve": [_BOW, [0, -28j], [-12 - 28j, 12 - 28j]],
    # Another draughtsman's valve.
    "old valve": [_BOW, [0, -14 - 28j, 14 - 28j, 0], [-18 - 11j, -18 + 11j], [18 - 11j, 18 + 11j]],
    "flag": [[-20 + 28j, -20 - 28j, 26 - 12j, -20 + 4j]],
    "meter A": [_FRAME, [-16 + 16j, -16j, 16 + 16j], [-9 + 4j, 9 + 4j]],
    "meter Z": [_FRAME, [-15 - 15j, 15 - 15j, -15 + 15j, 15 + 15j]],
}
# Page, shape, centre, turn and tag. The last valve of each page is in its legend.
SYMBOLS = [
    (1, "valve", 200 + 200j, 1, "V-1"),
    (1, "valve", 450 + 200j, 1, "V-1"),
    (1, "valve", 700 + 200j, 1j, "V-2"),
    (1, "old valve", 200 + 450j, 1, "V-3"),
    (1, "flag", 450 + 450j, 1, ""),
    (1, "flag", 700 + 450j, -1j, ""),
    (1, "meter A", 950 + 200j, 1, ""),
    (1, "meter Z", 950 + 450j, 1, ""),
    (1, "valve", 1350 + 200j, 1, ""),
    (2, "valve", 300 + 250j, -1, "=V-2"),
    (2, "old valve", 600 + 250j, 1, "V-3"),
    (2, "flag", 900 + 250j, 1, ""),
    (2, "valve", 1350 + 200j, 1, ""),
]
LEGEND = 1250 + 100j, 1450 + 300j


def centres(shape, page=1):
    return [centre for on, name, centre, *_ in SYMBOLS if (on, name) == (page, shape)]


def write_plan(path, pages=(1, 2), password=None):
    writer = PdfWriter()
    font = {"/Type": "/Font", "/Subtype": "/Type1", "/BaseFont": "/Helvetica"}
    font = DictionaryObject({NameObject(key): NameObject(value) for key, value in font.items()})
    for number in pages:
        lines = ["0.24 0 0 0.24 0 0 cm 3 w 1 J 1 j"]
        for _, shape, centre, turn, tag in (each for each in SYMBOLS if each[0] == number):
            for stroke in SHAPES[shape]:
                first, *others = (_spelled(centre + turn * each) for each in stroke)
                lines.append(f"{first} m {' l '.join(others)} l S")
            lines.append(f"BT /F 22 Tf {_spelled(centre - 20 + 62j)} Td ({tag}) Tj ET")
        page = writer.add_blank_page(0.24 * WIDTH, 0.24 * HEIGHT)
        fonts = DictionaryObject({NameObject("/F"): font})
        page[NameObject("/Resources")] = DictionaryObject({NameObject("/Font"): fonts})
        (content := ContentStream(None, writer)).set_data("\n".join(lines).encode())
        page.replace_contents(content)
    if password:
        writer.encrypt(password)
    writer.write(path)
    return path


def _spelled(point):
    return f"{point.real:g} {HEIGHT - point.imag:g}"
