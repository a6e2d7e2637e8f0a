"""The images that one run works through, and the ids that its results give them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from partwise._errors import PartwiseError
from partwise._io import idx
from partwise._io.coco import CocoImage, Id, read_coco
from partwise._io.datasets import files_at
from partwise._model.examples import Picture


@dataclass(frozen=True)
class Batch:
    images: list[CocoImage]
    coco_file: Path | None = None
    listed_categories: dict[str, Id] = field(default_factory=dict)

    def files(self) -> Iterator[Path]:
        """Every file that the run reads."""
        if self.coco_file is not None:
            yield self.coco_file
        yield from dict.fromkeys(image.path for image in self.images)

    def category_ids(self, labels: Sequence[str]) -> dict[str, Id]:
        """The COCO file's ids, by name. Other labels are numbered on from its largest, or 0."""
        ids = dict(self.listed_categories)
        # Some tools write their numbers as text.
        taken = [int(each) for each in ids.values() if str(each).isdecimal()]
        missing = [label for label in labels if label not in ids]
        ids.update((label, i) for i, label in enumerate(missing, max(taken, default=0) + 1))
        return ids


def read_batch(inputs: Sequence[Path]) -> Batch:
    """Images, folders and IDX files, numbered from 1 in order; or one COCO file, with its own ids.

    No image file is opened yet. One that is named twice is taken once.
    """
    listings = [path for path in inputs if path.suffix.lower() == ".json" and not path.is_dir()]
    if not listings:
        named = dict(each for path in inputs for each in _images_at(path))
        numbered = enumerate(named.items(), start=1)
        return Batch([CocoImage(i, name, file, held=held) for i, (name, (file, held)) in numbered])
    listing = listings[0]
    if other := next((path for path in inputs if path != listing), None):
        raise PartwiseError(
            f"the COCO file {listing} must be the only input, or image ids would be ambiguous; "
            f"give {other} in a run of its own"
        )
    coco = read_coco(listing)
    return Batch(coco.images, listing, coco.category_ids)


def _images_at(path: Path) -> Iterator[tuple[str, tuple[Path, Picture | None]]]:
    if (file := idx.image_file(path)) is None:
        return ((str(each), (each, None)) for each in files_at(path))
    images = enumerate(idx.read_images(file), start=1)
    return ((f"{file}#{number}", (file, Picture(image))) for number, image in images)
