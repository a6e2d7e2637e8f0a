"""The drawing that the studio opens when it is given none: three floors of an electrical plan."""

import cmath
import math
import random
from pathlib import Path
from typing import NamedTuple

from pypdf import PdfWriter
from pypdf.generic import ContentStream, DictionaryObject, NameObject

# The sheet, in points. Places are x + iy, from its top left.
WIDTH, HEIGHT = 864, 576
FLOORS = 3
ROOMS = ("OFFICE", "MEETING", "STORE", "LIBRARY", "LAB", "KITCHEN", "PRINT", "STUDY")
# The walls: the building's left and right; and its top, the corridor's two sides and its bottom.
LEFT, RIGHT = 50, 660
TOP, UPPER, LOWER, BOTTOM = 60, 255, 305, 500

Polyline = list[complex]


def _arc(radius: float, start: float = 0, end: float = 2 * math.pi) -> Polyline:
    return [cmath.rect(radius, start + (end - start) * n / 32) for n in range(33)]


def _rectangle(corner: complex) -> Polyline:
    return [corner, -corner.conjugate(), -corner, corner.conjugate(), corner]


# In points, about their middles.
SYMBOLS: dict[str, list[Polyline]] = {
    "Diffuser": [_rectangle(9 + 9j), _rectangle(4 + 4j), [-9 - 9j, 9 + 9j], [9 - 9j, -9 + 9j]],
    "Return grille": [_rectangle(9 + 9j), _rectangle(4 + 4j), [-9 - 9j, 9 + 9j]],
    "Downlight": [_arc(5), [-8, 8], [-8j, 8j]],
    "Outlet": [[e + 2j for e in _arc(5)], [-2 - 7j, -2 + 6.5j], [2 - 7j, 2 + 6.5j]],
    "Smoke detector": [_arc(7), [3 - 4j, -3 - 1.5j, 3 + 1.5j, -3 + 4j]],
}


class Instance(NamedTuple):
    page: int  # from 1
    label: str
    centre: complex
    tag: str
    in_legend: bool


def write_demo(path: Path) -> list[Instance]:
    """The same every time. Returns what it drew."""
    writer, instances = PdfWriter(), list[Instance]()
    font = {"/Type": "/Font", "/Subtype": "/Type1", "/BaseFont": "/Helvetica"}
    for floor in range(1, FLOORS + 1):
        sheet, page = _Sheet(floor), writer.add_blank_page(WIDTH, HEIGHT)
        fonts = _dictionary({"/F": _dictionary({k: NameObject(v) for k, v in font.items()})})
        page[NameObject("/Resources")] = _dictionary({"/Font": fonts})
        content = ContentStream(None, writer)
        content.set_data("\n".join(sheet.operations).encode())
        page.replace_contents(content.flate_encode())
        instances += sheet.instances
    writer.write(path)
    return instances


def _dictionary(entries: dict[str, object]) -> DictionaryObject:
    return DictionaryObject({NameObject(key): value for key, value in entries.items()})


class _Sheet:
    def __init__(self, floor: int) -> None:
        self.operations, self.instances = ["1 J 1 j"], list[Instance]()
        self._floor, self._random = floor, random.Random(floor)
        self._frame()
        for row, (outer, inner) in enumerate(((TOP, UPPER), (BOTTOM, LOWER))):
            walls = [LEFT + (RIGHT - LEFT) * (n + self._jitter(0.12)) / 4 for n in (1, 2, 3)]
            for n, sides in enumerate(zip([LEFT, *walls], [*walls, RIGHT], strict=True)):
                self._room(*sides, outer, inner, 100 * floor + 4 * row + n + 1)
        self._line([complex(LEFT, UPPER), complex(LEFT, LOWER)], 2.5, 0.55)
        self._line([complex(RIGHT, UPPER), complex(RIGHT, LOWER)], 2.5, 0.55)
        for n in range(7):
            centre = complex(LEFT + (RIGHT - LEFT) * (n + 0.5) / 7, (UPPER + LOWER) / 2)
            self._symbol("Smoke detector" if n % 3 == 0 else "Downlight", centre)

    def _frame(self) -> None:
        self._line([e + complex(WIDTH, HEIGHT) / 2 for e in _rectangle(414 + 270j)], 1)
        self._line([700 + 18j, 700 + 558j], 1)
        self._line([700 + 470j, 846 + 470j], 0.6)
        self._text("LEGEND", 714 + 44j, 10)
        for n, label in enumerate(SYMBOLS):
            self._symbol(label, complex(726, 76 + 34 * n), in_legend=True)
            self._text(label.upper(), complex(746, 79 + 34 * n), 8)
        self._text("DEMO BUILDING", 714 + 492j, 10)
        self._text(f"Level {self._floor}, services plan", 714 + 507j, 8)
        self._text(f"E-10{self._floor}", 714 + 543j, 22)

    def _room(self, left: float, right: float, outer: float, inner: float, number: int) -> None:
        """`outer` is the y of its outside wall, and `inner` that of the corridor's."""
        inward = 1j if inner > outer else -1j

        def at(across: float, along: float) -> complex:
            return complex(left + (right - left) * across, outer + (inner - outer) * along)

        hinge = at(0, 1) + 12
        self._line([hinge, at(0, 1), at(0, 0), at(1, 0), at(1, 1), hinge + 26], 2.5, 0.55)
        swing = [hinge + e.real - inward * e.imag for e in _arc(26, 0, math.pi / 2)]
        self._line([*swing, hinge], 0.5, 0.55)
        self._text(f"{self._random.choice(ROOMS)} {number}", at(0.42, 0.93), 7, 0.4)
        for across in (0.3, 0.72):
            label = "Return grille" if self._random.random() < 0.3 else "Diffuser"
            tag = f"CD-{self._random.randint(1, 3)}" if label == "Diffuser" else "RG-1"
            self._symbol(label, at(across, 0.41 + self._jitter(0.02)), tag=tag)
        for along in (0.2, 0.7):
            ends = at(0.3, along), at(0.72, along)
            self._line([ends[0] + 8, ends[1] - 8], 0.35)
            for end in ends:
                self._symbol("Downlight", end)
        walls = (at(0.5 + self._jitter(0.3), 0), inward), (at(0, 0.66), 1), (at(1, 0.28), -1)
        for place, away in self._random.sample(walls, 2):
            self._symbol("Outlet", place + 9 * away, away / 1j)

    def _symbol(
        self, label: str, centre: complex, turn: complex = 1, tag: str = "", in_legend: bool = False
    ) -> None:
        for path in SYMBOLS[label]:
            self._line([centre + turn * each for each in path], 0.7)
        if tag:
            self._text(tag, centre - 7 + 17j, 6)
        self.instances.append(Instance(self._floor, label, centre, tag, in_legend))

    def _line(self, points: Polyline, width: float, grey: float = 0) -> None:
        first, *others = (f"{each.real:.2f} {HEIGHT - each.imag:.2f}" for each in points)
        self.operations.append(f"{width} w {grey} G {first} m {' l '.join(others)} l S")

    def _text(self, text: str, start: complex, size: float, grey: float = 0) -> None:
        place = f"{start.real:.2f} {HEIGHT - start.imag:.2f}"
        self.operations.append(f"BT {grey} g /F {size} Tf {place} Td ({text}) Tj ET")

    def _jitter(self, most: float) -> float:
        return self._random.uniform(-most, most)
