"""Recognising a label or a file's name in what a spreadsheet has made of it."""

import re
import unicodedata
from collections.abc import Callable, Hashable, Sequence
from contextlib import suppress
from functools import cache

from partwise._io.tables import readings, unescaped

# A word or two is too little to tell these apart by, so a label may have been read in another one.
CODE_PAGES = (
    *(f"cp{number}" for number in (*range(1250, 1259), 874, 932, 949, 950)),
    *(f"cp{number}" for number in (437, 850, 852, 866)),  # Excel's "CSV (MS-DOS)"
    *("gb18030", "mac_roman", "mac_cyrillic", "koi8_r", "iso8859_2", "iso8859_5", "utf_8"),
)

# Of a number or a date: digits and signs, and at most an exponent or a month's short name.
_NUMERIC = re.compile(r"(?=.*\d)[\d\W]*([^\W\d]{1,4}[\d\W]+)?|[\d\W]+[- ][^\W\d]{3,4}")

_Keys = Callable[[str], set[Hashable]]


def respeller(labels: Sequence[str]) -> Callable[[str], str]:
    """A function that gives the one label that a text can stand for, or else that text."""
    known = set(labels)

    @cache
    def index(keys_of: _Keys) -> dict[Hashable, set[str]]:
        found: dict[Hashable, set[str]] = {}
        for label in labels:
            for key in keys_of(label):
                found.setdefault(key, set()).add(label)
        return found

    @cache
    def respelled(text: str) -> str:
        for keys_of in () if text in known else (_as_typed, _as_number, _as_bytes):
            if meant := {each for key in keys_of(text) for each in index(keys_of).get(key, ())}:
                return meant.pop() if len(meant) == 1 else text
        return text

    return respelled


def traces(text: str) -> set[Hashable]:
    """Keys of a cell, one of which is among the `forms` of the name that it was made from.

    They are far from unique, so only a file's digest can confirm a match.
    """
    return {float} if _NUMERIC.fullmatch(text) else {text, *_as_bytes(text)}


def forms(name: str) -> set[Hashable]:
    """Keys for what may become of a file's name in a CSV file; none if it is safe there."""
    if _NUMERIC.fullmatch(name):
        return {float}
    if name.isascii():
        return set() if unescaped(name) == name else {unescaped(name)}
    # A code page saves each letter that it lacks as a question mark.
    lossy = (name.encode(each, "replace").decode(each, "replace") for each in CODE_PAGES)
    return {*_as_bytes(name), *lossy}


def _as_typed(text: str) -> set[Hashable]:
    return {unicodedata.normalize("NFC", text).strip().casefold()}


def _as_number(text: str) -> set[Hashable]:
    """A spreadsheet saves 007 as 7, and 1.50 as 1.5 or 1,5."""
    return set(readings(text))


def _as_bytes(text: str) -> set[Hashable]:
    spellings: set[Hashable] = set()
    for name in CODE_PAGES:
        with suppress(UnicodeEncodeError):
            spellings.add(text.encode(name))
    return spellings
