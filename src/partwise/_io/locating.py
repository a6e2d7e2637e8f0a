"""Finding the very image that a record is of, among files of the same name."""

import os
import re
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

from partwise._errors import PartwiseError
from partwise._io import idx
from partwise._io.batches import Source, sources_in
from partwise._io.fingerprints import PATTERN, file_digest, pixel_digest
from partwise._io.folders import entries, locate_files, normalised_name
from partwise._io.images import image_errors, is_pdf, pdf_page
from partwise._io.matches import Match
from partwise._io.respelling import forms, traces
from partwise._io.results import Origin, expanded
from partwise._io.unsized import matching_dpi
from partwise._model.examples import Picture


@dataclass(frozen=True, eq=False)
class Located:
    """The page that an `Origin` describes."""

    source: Source
    origin: Origin
    dpi: float | None  # at which a PDF was drawn, or None for its own resolution

    @property
    def path(self) -> Path:
        return self.source.path

    @property
    def name(self) -> str:
        return self.source.name

    def read(self, *, color: bool = False) -> Picture:
        """Its pixels as they were searched. Raises `PartwiseError` if they have another size."""
        wanted = self.origin.image_width, self.origin.image_height
        digests = PATTERN.fullmatch(self.origin.fingerprint)
        digest, fitting = digests and digests["pixels"], None
        # A scan's own resolution may not be a number that `dpi` can give. Pixels of the right size
        # and another digest are from the same file, drawn by another version of a decoder.
        for dpi in dict.fromkeys([self.dpi, None]):
            picture = self.source.read(dpi, color=color)
            height, width = picture.grey.shape
            if None in wanted or wanted == (width, height):
                if not digest or digest == pixel_digest(picture.grey):
                    return picture
                fitting = fitting or picture
        if fitting is not None:
            return fitting
        raise PartwiseError(
            f"{self.name} has {width} x {height} px, and the image that was searched had "
            f"{wanted[0]} x {wanted[1]}; give the folder of that one as --images"
        )


def located_pages(
    matches: Sequence[Match], results: Path, folder: Path | None = None, dpi: float | None = None
) -> dict[Origin, Located]:
    """The page of each match's origin. A page is decoded only if its file has changed.

    Args:
        results: The file that the matches are from.
        folder: The only place to look, if given.
        dpi: For a PDF whose records give no resolution.

    Raises:
        PartwiseError: If an image is missing, or is not the one that was searched.
    """
    places = {each.origin: each.place for each in reversed(matches)}
    locator = _Locator(results, folder, dpi)
    unproven = [origin for origin in places if not origin.fingerprint]
    by_name = dict(zip(unproven, locator.by_name_alone(unproven), strict=True))
    pages = {
        origin: locator.page(origin, place, by_name.get(origin))
        for origin, place in reversed(places.items())
    }
    # Unlike one that was typed in, a record of an earlier release has an id.
    unsized = {each.origin for each in matches if each.image_id is not None}
    for origin, page in pages.items():
        if origin in unsized and not (origin.dpi or origin.image_width or origin.fingerprint):
            pages[origin] = replace(page, dpi=matching_dpi(page.source, dpi))
    return pages


def start_of(origin: Origin, results: Path) -> Path | None:
    """From where a record's relative `folder` and `file_name` lead to its file, if any."""
    path = Path(expanded(origin.folder), _file_and_number(origin)[0])
    starts = [] if path.is_absolute() else _starts(results)
    there = [each for each in starts if os.path.isfile(each / path)]
    if len(there) > 1 and (digests := PATTERN.fullmatch(origin.fingerprint)):
        there.sort(key=lambda each: file_digest(each / path) != digests["file"])
    return next(iter(there), None)


def _starts(results: Path) -> list[Path]:
    return [Path(), *(results.absolute().parent.resolve() / results.name).parents]


class _Locator:
    def __init__(self, results: Path, folder: Path | None, dpi: float | None) -> None:
        self._results, self._folder, self._dpi = results, folder, dpi
        self._sources = cache(lambda file: list(sources_in(file)))
        self._by_name, self._by_trace = cache(_by_name), cache(_by_trace)
        self._starts = _starts(results)

    def by_name_alone(self, origins: Sequence[Origin]) -> list[Path]:
        """The files of records without a fingerprint, for which a namesake must not stand in."""
        names = [_file_and_number(each)[0] for each in origins]
        if self._folder is not None:
            names = [name.lstrip("/") for name in names]  # it overrides absolute paths
            return locate_files(names, [self._folder, self._folder / "images"])
        here, beside = (
            locate_files(names, [each, each / "images"]) for each in (Path(), self._results.parent)
        )
        return [
            _the_one(origin, name, first, second, self._results)
            for origin, name, first, second in zip(origins, names, here, beside, strict=True)
        ]

    def page(self, origin: Origin, place: str, file: Path | None) -> Located:
        digests = PATTERN.fullmatch(origin.fingerprint)
        if digests is None:
            if file is None or not os.path.isfile(file):
                raise self._missing(origin, place)
            return self._in(file, origin)
        namesakes = []
        for each in self._namesakes(origin):
            if file_digest(each) == digests["file"]:
                return self._in(each, origin)
            namesakes.append(each)
        for each in dict.fromkeys(namesakes) if digests["pixels"] else ():
            if page := self._with_pixels(each, origin, digests["pixels"]):
                return page
        if namesakes:
            raise PartwiseError(
                f"{namesakes[0]} differs from the image that was searched for {place}; give the "
                "folder of that image as --images, or, if the record is a copy that you gave "
                "another name, empty its 'fingerprint'"
            )
        for path in self._paths(origin):
            for trace in traces(path.name):
                if respelled := self._by_trace(path.parent).get((trace, digests["file"])):
                    return self._in(respelled, origin)
        raise self._missing(origin, place)

    def _paths(self, origin: Origin) -> Iterator[Path]:
        """Where the file may be, the likeliest first."""
        name = _file_and_number(origin)[0]
        parts = Path(name.replace("\\", "/")).parts
        tails = [Path(*parts[start:]) for start in range(len(parts))]
        if self._folder is not None:
            roots = [self._folder]
            tails = [each for each in tails if not each.is_absolute()]
        else:
            folder = expanded(origin.folder)
            roots = [*dict.fromkeys([*(each / folder for each in self._starts), *self._starts])]
        for tail in [Path(name.lstrip("/") if self._folder else name), *tails]:
            for root in roots:
                yield from (root / tail, root / "images" / tail)

    def _namesakes(self, origin: Origin) -> Iterator[Path]:
        for path in self._paths(origin):
            if os.path.isfile(path):
                yield path
            yield from self._by_name(path.parent).get(_loose(path.name), ())

    def _with_pixels(self, file: Path, origin: Origin, digest: str) -> Located | None:
        try:
            page = self._in(file, origin)
            return page if pixel_digest(page.read().grey) == digest else None
        except PartwiseError:
            return None

    def _in(self, file: Path, origin: Origin) -> Located:
        number, pages = _file_and_number(origin)[1], self._sources(file)
        if number > len(pages):
            raise PartwiseError(f"a record is on page {number} of {file}, which has {len(pages)}")
        dpi = origin.dpi or self._dpi if is_pdf(file) else None
        if dpi and origin.fingerprint and not origin.image_width:
            dpi = self._dpi or _borrowed_dpi(pages, number, dpi)
        return Located(pages[number - 1], origin, dpi)

    def _missing(self, origin: Origin, place: str) -> PartwiseError:
        folder = self._folder
        cause = f"is not in {folder}" if folder else "is not there; give its folder as --images"
        return PartwiseError(f"{place} names the image {origin.file_name}, which {cause}")


def _borrowed_dpi(pages: Sequence[Source], number: int, dpi: float) -> float:
    """Another page's resolution holds for this one, unless that page may have it by itself."""

    def has_it(source: Source) -> bool:
        with image_errors(source.name):
            own = pdf_page(source.path, source.page, None, source.path).layout().dpi
        return own is not None and abs(own - dpi) < 0.01

    if not has_it(page := pages[number - 1]) and any(map(has_it, pages)):
        raise PartwiseError(
            f"no record says at what resolution {page.name} was searched; fill in 'dpi'"
        )
    return dpi


def _the_one(origin: Origin, name: str, here: Path, beside: Path, results: Path) -> Path:
    for start in _starts(results) if origin.folder else ():
        if os.path.isfile(recorded := start / expanded(origin.folder) / name):
            return recorded
    if not os.path.isfile(here):
        return beside
    if os.path.isfile(beside) and file_digest(here) != file_digest(beside):
        raise PartwiseError(
            f"{results} names the image {name}, which may be {here} or {beside}; "
            "give the folder of the one that was searched as --images"
        )
    return here


def _file_and_number(origin: Origin) -> tuple[str, int]:
    """An image of an IDX file is named FILE#NUMBER."""
    numbered = re.fullmatch(r"(.*)#([1-9]\d{0,9})", origin.file_name, re.DOTALL)
    if numbered and idx.has_idx_name(Path(numbered[1])):
        return numbered[1], int(numbered[2])
    return origin.file_name, origin.page


def _loose(name: str) -> str:
    return normalised_name(name).strip()


def _files_in(folder: Path) -> list[Path]:
    try:
        return [each for each in entries(folder) if os.path.isfile(each)]
    except OSError:
        return []


def _by_name(folder: Path) -> dict[str, list[Path]]:
    files: dict[str, list[Path]] = {}
    for each in _files_in(folder):
        files.setdefault(_loose(each.name), []).append(each)
    return files


def _by_trace(folder: Path) -> dict[tuple[Hashable, str], Path]:
    files = _files_in(folder)
    return {(trace, file_digest(each)): each for each in files for trace in forms(each.name)}
