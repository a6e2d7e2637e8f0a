"""What `detect`, `find` and `classify` share: a batch of images in, a stream of records out."""

import io
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from functools import cache, partial
from pathlib import Path
from typing import Any

import typer

from partwise import _limits
from partwise._api import Model
from partwise._batch.jobs import Job, Outcome, Task
from partwise._batch.journal import Journal, journal_of, key_of
from partwise._cli import options, terminal
from partwise._cli.near_misses import near_misses
from partwise._cli.status import Status
from partwise._errors import PartwiseError
from partwise._export import check_target, export
from partwise._interrupts import check
from partwise._io.batches import Source, read_batch
from partwise._io.documents import Page
from partwise._io.files import check_writable
from partwise._io.fingerprints import file_digest
from partwise._io.matches import SUFFIXES
from partwise._io.results import (
    CLASSIFICATION_FIELDS,
    FIELDS,
    Record,
    folder_from,
    write_lines,
    write_results,
    xyxy_of,
)
from partwise._options import checked_dpi
from partwise._progress import tracked


class Search:
    """One run over a batch. The constructor checks inputs, outputs and cluster, to fail early.

    Each image's outcome goes into a journal as soon as it is done, and the output and the report
    are written from that at the end. An unreadable image is named and skipped.
    """

    def __init__(
        self,
        inputs: Sequence[Path],
        output: Path | None,
        read: Iterable[Path],
        *,
        pages: Sequence[range] | None = None,
        dpi: float | None = None,
        resume: bool = False,
        overwrite: bool = False,
        report: Path | None = None,
        cluster: str | None = None,
        threads: int | None = None,
    ) -> None:
        """`read` is the other files that the command reads, which no output may replace."""
        if resume and output is None:
            raise PartwiseError("--resume needs the -o FILE of the run that it finishes")
        _limits.current()  # a mistyped limit must fail the run now, not skip every image
        self._dpi, self._resume, self._threads = checked_dpi(dpi), resume, threads or 1
        self._batch, self._output, self._report = read_batch(inputs, output), output, report
        self._overwrite = overwrite
        read = [*read, *self._batch.files()]
        if output is not None:
            check_target(output, read, overwrite)
            check_writable(journal_of(output), read)
        options.check_report(report, read, overwrite)
        images = self._batch.images
        if not any(os.path.exists(image.path) for image in images):
            others = ", nor any other of the images" if len(images) > 1 else ""
            raise PartwiseError(f"cannot read {images[0].path}: there is no such file{others}")
        if pages is not None:
            self._batch = self._batch.only(pages)

        self._problems: list[str] = []
        self._searched: list[Source] = []
        self._found = self._warnings = 0
        self._cluster, self._begun = None, False
        with ExitStack() as stack:
            if cluster is not None:
                from partwise._batch.cluster import Cluster

                self._cluster = stack.enter_context(Cluster(cluster, terminal.note))
            self._journal = stack.enter_context(Journal(output and journal_of(output), overwrite))
            self._stack = stack.pop_all()

    def __enter__(self) -> "Search":
        return self

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        self._stack.close()
        if error and self._begun and self._journal.resumable and not isinstance(error, typer.Exit):
            terminal.note(f"what is done is kept in {self._journal.name}; --resume does the rest")

    def detect(
        self, model: Model, file: Path | None, labels: Sequence[str], **keywords: Any
    ) -> None:
        """Run `model.detect(image, **keywords)` on the batch.

        `file` is where the model is saved, if it is, and `labels` are those that it can return.
        """
        job = Job(model, self._batch.category_ids(labels), self._dpi, keywords, file)
        done = self._run(job, FIELDS, labels)
        if self._report is not None:
            from partwise._report.matches import write_report

            results = partial(self._results, done, job)
            least = model._query(**{**keywords, "device": "cpu"}).threshold
            write_report(self._report, results, model, labels, least, self._problems)
        self._journal.finish()
        if not self._found:
            for line in near_misses(job, self._searched):
                terminal.note(line)
        self._sum_up(f"{terminal.counted(self._found, 'detection')} in {{}}")

    def classify(self, model: Model, file: Path, device: str) -> None:
        ids = self._batch.category_ids(model.labels)
        job = Job(model, ids, self._dpi, None, file, device)
        self._run(job, CLASSIFICATION_FIELDS, model.labels)
        self._journal.finish()
        self._sum_up("{} classified")

    def _run(self, job: Job, fields: Sequence[str], labels: Sequence[str]) -> Mapping[int, int]:
        """Do and write the batch. Returns each outcome's row in the journal, by image index."""
        tasks = self._tasks()
        done = self._done_earlier(job, tasks) if self._output else {}
        left = [number for number in range(len(tasks)) if number not in done]
        skipped = set()
        pending = (_tied(tasks[number]) for number in left)
        if self._cluster is None:
            outcomes = job.outcomes(pending)
        else:
            outcomes = self._cluster.outcomes(job, pending, self._threads)
        for number in left if len(tasks) == 1 else tracked(left, len(left), "Images"):
            key, outcome = key_of(tasks[number]), next(outcomes)
            if "tag" in fields:
                outcome = self._tagged(tasks[number].source, outcome)
            check()  # what a signal has cut short is neither a result nor a fault of the image
            if outcome.problem and len(tasks) == 1:
                raise PartwiseError(outcome.problem)
            if outcome.problem:
                terminal.note(f"skipped: {outcome.problem}")
                self._problems.append(outcome.problem)
                skipped.add(number)
                continue
            if outcome.warning and not self._warnings:
                terminal.note(f"warning: {outcome.warning}")
            self._warnings += bool(outcome.warning)
            if self._output or self._report:
                done[number] = self._journal.add(key, outcome)
            if self._output is None:
                self._found += len(outcome.records)
                write_lines(outcome.records, lines := io.StringIO(), fields)
                terminal.emit(lines.getvalue())
        if len(self._problems) == len(tasks):
            raise PartwiseError(f"none of the {len(tasks):,} images could be used")
        self._searched = [task.source for n, task in enumerate(tasks) if n not in skipped]
        if self._warnings > 1:
            terminal.note(f"warning: likewise {terminal.counted(self._warnings - 1, 'more image')}")
        if self._output is not None:
            rows = (row for _, records, _ in self._results(done, job) for row in records)
            # It may have been marked while the search ran.
            check_target(self._output, (), self._overwrite)
            if self._output.suffix.lower() in SUFFIXES:
                self._found = write_results(_led_to(rows, self._output), self._output, fields)
            else:
                self._found = self._export(rows, self._output, labels, skipped)
        return done

    def _export(
        self, rows: Iterable[Record], path: Path, labels: Sequence[str], skipped: Iterable[int]
    ) -> int:
        pages = [
            {"file_name": each.file_name, "page": each.page_number, "path": each.path}
            for each in self._batch.images
        ]
        unfinished = [pages[number] for number in sorted(skipped)]
        totals = export(
            rows,
            path,
            pages=pages,
            labels=labels,
            unfinished=unfinished,
            dpi=self._dpi,
            overwrite=True,
        )
        return sum(totals.values())

    def _tagged(self, source: Source, outcome: Outcome) -> Outcome:
        """Text is read here, and not by a cluster's workers, which lack the file."""
        if not outcome.records or source.pixels is not None:
            return outcome
        boxes = [xyxy_of(row["bbox"]) for row in outcome.records]
        try:
            tags = Page(source.path, source.page, self._dpi).tags(boxes)
        except PartwiseError as error:
            return Outcome([], problem=str(error))
        rows = [row | {"tag": tag} for row, tag in zip(outcome.records, tags, strict=True)]
        return outcome._replace(records=rows)

    def _tasks(self) -> list[Task]:
        images = self._batch.images
        if self._report is None:
            return list(map(Task, images))
        from partwise._report.matches import choose_pictured

        shares = zip(images, choose_pictured(images), strict=True)
        return [Task(image, *share) for image, share in shares]

    def _done_earlier(self, job: Job, tasks: Sequence[Task]) -> dict[int, int]:
        journal, settings = self._journal, job.settings()
        if self._resume and (changed := journal.differences(settings)):
            raise PartwiseError(
                f"cannot resume: the run in {journal.name} had another {' and '.join(changed)}; "
                "give the same, or --overwrite in place of --resume to start again"
            )
        if journal.earlier and not self._resume:
            self._start_again(tasks, settings)
        journal.begin(settings)
        self._begun = True
        if not self._resume:
            return {}
        rows = enumerate(map(journal.earlier_row, tasks))
        done = {number: row for number, row in rows if row is not None}
        rest = (task.source.name for number, task in enumerate(tasks) if number not in done)
        terminal.note(
            f"{len(done):,} of {terminal.counted(len(tasks), 'image')} done earlier"
            + (f"; going on with {first}" if (first := next(rest, None)) else "")
        )
        return done

    def _start_again(self, tasks: Sequence[Task], settings: Mapping[str, Any]) -> None:
        """An unfinished run is given up only for one that does all that it did, or if asked."""
        journal = self._journal
        changed = [f"another {name}" for name in journal.differences(settings)]
        if not changed and not journal.has_others_than(tasks):
            terminal.note(f"starting again; --resume would go on from {journal.name}")
        elif journal.finished or self._overwrite:
            terminal.note(f"starting again; the earlier run in {journal.name} is discarded")
        else:
            raise PartwiseError(
                f"{journal.name} holds an unfinished run, which had "
                f"{' and '.join(changed) or 'other images'}; finish that with --resume, give "
                "another -o, or give --overwrite to discard it"
            )

    def _results(
        self, done: Mapping[int, int], job: Job
    ) -> Iterator[tuple[Source, list[Record], Any]]:
        """Each image with its records and pictures, read back from the journal.

        The records get this run's ids, which change when files have been added or removed.
        """
        for number in sorted(done):
            source, outcome = self._batch.images[number], self._journal.outcome_at(done[number])
            for row in outcome.records:
                row.update(image_id=source.id, category_id=job.category_ids[row["label"]])
            yield source, outcome.records, outcome.pictures

    def _sum_up(self, done: str) -> None:
        skipped = len(self._problems)
        summary = done.format(terminal.counted(len(self._batch.images) - skipped, "image"))
        if written := [str(path) for path in (self._output, self._report) if path]:
            summary += f", written to {' and '.join(written)}"
        if not skipped:
            self._journal.discard()
            terminal.note(summary)
            return
        again = ", which --resume tries again" if self._journal.resumable else ""
        terminal.note(f"{summary}; {terminal.counted(skipped, 'image')} skipped{again}")
        raise typer.Exit(Status.SOME_SKIPPED)


def _led_to(rows: Iterable[Record], output: Path) -> Iterator[Record]:
    """With folders that lead to the images from the output, and not from the working folder."""
    rebased = cache(lambda folder: folder_from(output, folder, Path()))
    for row in rows:
        is_relative = "folder" in row and not Path(row["file_name"]).is_absolute()
        yield row | {"folder": rebased(row["folder"])} if is_relative else row


def _tied(task: Task) -> Task:
    return task._replace(folder=task.source.folder, file_digest=file_digest(task.source.path))
