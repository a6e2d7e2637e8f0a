"""What `detect` and `find` share: a batch of images in, a stream of records out."""

import io
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path

import typer

from partwise._cli import terminal
from partwise._cli.status import Status
from partwise._errors import PartwiseError
from partwise._io.batches import read_batch
from partwise._io.files import check_writable
from partwise._io.images import read_image
from partwise._io.results import Record, records, write_lines, write_results, writer_for
from partwise._model.examples import Grey
from partwise._progress import tracked
from partwise._results import Detections


class Search:
    """Making one checks the inputs and the output, so that a slip costs no long wait."""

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

    def run(self, labels: Sequence[str], detect: Callable[[Grey], Detections]) -> None:
        """Write the records as each image is done. An unreadable image is named and skipped."""
        found = self._records_by_image(labels, detect)
        if self._output is None:
            for rows in found:
                lines = io.StringIO()
                write_lines(rows, lines)
                terminal.emit(lines.getvalue())
        else:
            write_results((row for rows in found for row in rows), self._output)
        self._sum_up()
        if self._skipped:
            raise typer.Exit(Status.SOME_SKIPPED)

    def _records_by_image(
        self, labels: Sequence[str], detect: Callable[[Grey], Detections]
    ) -> Iterator[list[Record]]:
        images, category_ids = self._batch.images, self._batch.category_ids(labels)
        alone = len(images) == 1
        for image in images if alone else tracked(images, len(images), "Images"):
            try:
                grey = read_image(image.path).grey
            except PartwiseError as error:
                if alone:
                    raise
                terminal.note(f"skipped: {error}")
                self._skipped += 1
                continue
            rows = records(image, detect(grey), category_ids)
            self._found += len(rows)
            yield rows
        # Raised while the output is still a draft, which keeps an earlier one in its place.
        if self._skipped == len(images):
            raise PartwiseError(f"none of the {len(images):,} images could be read")

    def _sum_up(self) -> None:
        images = terminal.counted(len(self._batch.images) - self._skipped, "image")
        summary = f"{terminal.counted(self._found, 'detection')} in {images}"
        if self._output is not None:
            summary += f", written to {self._output}"
        if self._skipped:
            summary += f"; {terminal.counted(self._skipped, 'image')} skipped"
        terminal.note(summary)
