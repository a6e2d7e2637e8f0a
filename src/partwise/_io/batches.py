"""The images that one run works through, and the ids that its results give them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from partwise._errors import PartwiseError
from partwise._io.coco import CocoImage, Id, read_coco
from partwise._io.datasets import files_at


@dataclass(frozen=True)
class Batch:
    images: list[CocoImage]
    coco_file: Path | None = None
    listed_categories: dict[str, Id] = field(default_factory=dict)

    def files(self) -> Iterator[Path]:
        """Every file that the run reads."""
        if self.coco_file is not None:
            yield self.coco_file
        yield from (image.path for image in self.images)

    def category_ids(self, labels: Sequence[str]) -> dict[str, Id]:
        """The COCO file's ids, by name. Other labels are numbered on from its largest, or 0."""
        ids = dict(self.listed_categories)
        # Some tools write their numbers as text.
        taken = [int(each) for each in ids.values() if str(each).isdecimal()]
        missing = [label for label in labels if label not in ids]
        ids.update((label, i) for i, label in enumerate(missing, max(taken, default=0) + 1))
        return ids


def read_batch(inputs: Sequence[Path]) -> Batch:
    """Images and folders, numbered from 1 in order; or one COCO file, with its own ids.

    No image is opened yet. One that is named twice is taken once.
    """
    listings = [path for path in inputs if path.suffix.lower() == ".json" and not path.is_dir()]
    if not listings:
        files = dict.fromkeys(file for path in inputs for file in files_at(path))
        return Batch([CocoImage(i, str(file), file) for i, file in enumerate(files, start=1)])
    listing = listings[0]
    if other := next((path for path in inputs if path != listing), None):
        raise PartwiseError(
            f"the COCO file {listing} must be the only input, or image ids would be ambiguous; "
            f"give {other} in a run of its own"
        )
    coco = read_coco(listing)
    return Batch(coco.images, listing, coco.category_ids)
