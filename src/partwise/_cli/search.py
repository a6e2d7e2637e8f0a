"""What `detect`, `find` and `classify` share: a batch of images in, a stream of records out."""

import io
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path

import typer

from partwise._api import Model
from partwise._cli import terminal
from partwise._cli.status import Status
from partwise._errors import PartwiseError
from partwise._io.batches import read_batch
from partwise._io.coco import CocoImage
from partwise._io.files import check_writable
from partwise._io.results import (
    FIELDS,
    NAMING_FIELDS,
    Record,
    naming,
    records,
    write_lines,
    write_results,
    writer_for,
)
from partwise._model.examples import Grey
from partwise._progress import tracked
from partwise._results import Detections

# `classify` holds up to this many images at once, and no more once they have this many pixels.
HELD_IMAGES, HELD_PIXELS = 256, 50_000_000


class Search:
    """Making one checks the inputs and the output, so that a slip costs no long wait.

    Records are written as each image is done. An unreadable image is named and skipped.
    """

    def __init__(self, inputs: Sequence[Path], output: Path | None, read: Iterable[Path]) -> None:
        """`read` is the other files that the command reads, which the output must not replace."""
        self._batch, self._output = read_batch(inputs), output
        self._skipped = self._found = 0
        if output is not None:
            check_writable(output, [*read, *self._batch.files()])
            writer_for(output)
        images = self._batch.images
        if not any(image.path.exists() for image in images):
            others = ", nor any other of the images" if len(images) > 1 else ""
            raise PartwiseError(f"cannot read {images[0].path}: there is no such file{others}")

    def detect(self, labels: Sequence[str], detect: Callable[[Grey], Detections]) -> None:
        ids = self._batch.category_ids(labels)
        self._write((records(image, detect(grey), ids) for image, grey in self._read()), FIELDS)
        self._sum_up(f"{terminal.counted(self._found, 'detection')} in {{}}")

    def classify(self, model: Model) -> None:
        ids = self._batch.category_ids(model.labels)

        def named(held: list[tuple[CocoImage, Grey]]) -> list[Record]:
            results = zip(held, model.classify([grey for _, grey in held]), strict=True)
            return [naming(image, result, ids) for (image, _), result in results]

        self._write(map(named, _in_handfuls(self._read())), NAMING_FIELDS)
        self._sum_up("{} classified")

    def _read(self) -> Iterator[tuple[CocoImage, Grey]]:
        images = self._batch.images
        alone = len(images) == 1
        for image in images if alone else tracked(images, len(images), "Images"):
            try:
                grey = image.read().grey
            except PartwiseError as error:
                if alone:
                    raise
                terminal.note(f"skipped: {error}")
                self._skipped += 1
                continue
            yield image, grey
        # Raised while the output is still a draft, which keeps an earlier one in its place.
        if self._skipped == len(images):
            raise PartwiseError(f"none of the {len(images):,} images could be read")

    def _write(self, groups: Iterable[list[Record]], fields: Sequence[str]) -> None:
        def counted() -> Iterator[list[Record]]:
            for rows in groups:
                self._found += len(rows)
                yield rows

        if self._output is not None:
            write_results((row for rows in counted() for row in rows), self._output, fields)
            return
        for rows in counted():
            lines = io.StringIO()
            write_lines(rows, lines, fields)
            terminal.emit(lines.getvalue())

    def _sum_up(self, done: str) -> None:
        summary = done.format(terminal.counted(len(self._batch.images) - self._skipped, "image"))
        if self._output is not None:
            summary += f", written to {self._output}"
        if self._skipped:
            summary += f"; {terminal.counted(self._skipped, 'image')} skipped"
        terminal.note(summary)
        if self._skipped:
            raise typer.Exit(Status.SOME_SKIPPED)


def _in_handfuls(
    images: Iterator[tuple[CocoImage, Grey]],
) -> Iterator[list[tuple[CocoImage, Grey]]]:
    for first in images:
        held, pixels = [first], first[1].size
        for each in islice(images, HELD_IMAGES - 1):
            held.append(each)
            if (pixels := pixels + each[1].size) > HELD_PIXELS:
                break
        yield held
