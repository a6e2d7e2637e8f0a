"""The images that one run works through, and the ids that its results give them."""

import os
import warnings
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path
from typing import NamedTuple

from partwise._errors import PartwiseError
from partwise._io import idx
from partwise._io.boxes import Id
from partwise._io.coco import read_coco
from partwise._io.datasets import files_at
from partwise._io.images import FilePage, page_name, pages_in, read_page
from partwise._io.seals import FOLDER_SEAL, is_sealed
from partwise._model.examples import Grey, Picture
from partwise._progress import tracked


class Source(NamedTuple):
    """An image of a batch, and where to get it."""

    id: Id
    file_name: str
    path: Path
    page: FilePage | None = None
    pixels: Grey | None = None  # already decoded, for an image of an IDX file

    @property
    def name(self) -> str:
        """For messages."""
        return page_name(self.path, self.page) if self.pixels is None else self.file_name

    @property
    def page_number(self) -> int:
        return self.page.number if self.page else 1

    @property
    def folder(self) -> str:
        """From where `file_name`, or its end, leads to the file, if not the working folder."""
        named = Path(self.file_name.replace("\\", "/"))
        if self.path.parent in (named.parent, Path(self.file_name).parent):
            return ""
        folder = self.path.parent
        for part in reversed(named.parent.parts):
            if part != folder.name:
                break
            folder = folder.parent
        return folder.as_posix() if folder.parts else ""

    def read(
        self, dpi: float | None = None, contents: bytes | None = None, *, color: bool = False
    ) -> Picture:
        """Decode it. `contents`, if given, are the bytes of its file."""
        if self.pixels is not None:
            return Picture(self.pixels)
        return read_page(self.path, self.page, dpi, contents, color=color)


@dataclass(frozen=True)
class Batch:
    images: list[Source]
    coco_file: Path | None = None
    listed_categories: dict[str, Id] = field(default_factory=dict)

    def files(self) -> Iterator[Path]:
        """Every file that the run reads."""
        if self.coco_file is not None:
            yield self.coco_file
        yield from dict.fromkeys(image.path for image in self.images)

    def only(self, pages: Sequence[range]) -> "Batch":
        """Those pages of each file, with the ids that they have in the whole batch."""
        # A file whose pages cannot be listed stays, so that it is reported in its turn.
        broken = {each.path for each in self.images if not (each.page or _has_one_page(each))}
        if listed := [each for each in self.images if each.path not in broken]:
            last = max(listed, key=lambda each: each.page_number)
            if (first := max(each.start for each in pages)) > last.page_number and not broken:
                several = listed[0].path != listed[-1].path
                raise PartwiseError(
                    f"there is no page {first}: {last.path}{', the longest input,' * several} "
                    f"ends at page {last.page_number}"
                )
        images = [
            each
            for each in self.images
            if each.path in broken or any(each.page_number in some for some in pages)
        ]
        return replace(self, images=images)

    def category_ids(self, labels: Sequence[str]) -> dict[str, Id]:
        """The COCO file's ids, by label. Other labels count up from its largest id, or from 1."""
        ids = dict(self.listed_categories)
        # Some tools write their numbers as text.
        taken = [int(each) for each in ids.values() if str(each).isdecimal()]
        missing = [label for label in labels if label not in ids]
        ids.update((label, i) for i, label in enumerate(missing, max(taken, default=0) + 1))
        return ids


def read_batch(inputs: Sequence[Path], output: Path | None = None) -> Batch:
    """Images, pages and IDX images, numbered from 1 in order; or one COCO file, with its own ids.

    No image file is decoded yet. One that is named twice is taken once. `output` is what the run
    writes.
    """
    listings = [
        each for each in inputs if each.suffix.lower() == ".json" and not os.path.isdir(each)
    ]
    if not listings:
        names: dict[Path, Path] = {}
        real = cache(lambda folder: Path(os.path.realpath(folder)))
        for file in (file for path in inputs for file in _originals_at(path, output)):
            names.setdefault(real(file.parent) / file.name, file)
        if not (files := names.values()):
            raise PartwiseError(f"there is no image to search, besides the output {output}")
        images = (
            each for file in tracked(files, len(files), "Listing") for each in sources_in(file)
        )
        return Batch([each._replace(id=number) for number, each in enumerate(images, start=1)])
    listing = listings[0]
    if other := next((path for path in inputs if path != listing), None):
        raise PartwiseError(
            f"the COCO file {listing} must be the only input, or image ids would be ambiguous; "
            f"give {other} in a run of its own"
        )
    coco = read_coco(listing)
    listed = [Source(each.id, each.file_name, each.path) for each in coco.images]
    return Batch(listed, listing, coco.category_ids)


def _files_at(path: Path) -> list[Path]:
    if path.suffix.lower() in (".yaml", ".yml") and not os.path.isdir(path):
        raise PartwiseError(f"{path} is not an image; of YOLO data, give the folder of images")
    return [file] if (file := idx.image_file(path)) else files_at(path)


def _originals_at(path: Path, output: Path | None) -> list[Path]:
    """Without the exports that lie among a folder's drawings, which would count those twice."""
    files = _files_at(path)
    if not os.path.isdir(path):
        return files
    exports = {file: export for file in files if (export := _export_with(file))}
    own = output and os.path.realpath(output)
    others = {file: each for file, each in exports.items() if os.path.realpath(each) != own}
    if not (originals := [file for file in files if file not in exports]):
        return list(others)
    for each in dict.fromkeys(others.values()):
        warnings.warn(
            f"{each} is left out, since partwise exported it; name it to search it", stacklevel=2
        )
    return originals


def _export_with(file: Path) -> Path | None:
    """The marked-up PDF that it is, or the data set that it is an image of."""
    if file.parent.name == "images" and os.path.isfile(file.parent.parent / FOLDER_SEAL):
        return file.parent.parent
    with suppress(OSError):  # it fails again in its turn
        if file.suffix.lower() == ".pdf" and os.path.isfile(file) and is_sealed(file):
            return file
    return None


def _has_one_page(source: Source) -> bool:
    try:
        return os.path.exists(source.path) and pages_in(source.path) == [None]
    except PartwiseError:
        return False


def sources_in(file: Path) -> Iterator[Source]:
    if idx.has_idx_name(file):
        images = enumerate(idx.read_images(file), start=1)
        return (Source(0, f"{file}#{number}", file, pixels=image) for number, image in images)
    try:
        pages = pages_in(file)
    except PartwiseError:
        pages = [None]  # it fails again in its turn, and is reported then
    return (Source(0, str(file), file, page) for page in pages)
