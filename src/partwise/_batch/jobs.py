"""What is done to each image of a batch. It is the same wherever it runs."""

import hashlib
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

from partwise._api import Model
from partwise._errors import PartwiseError
from partwise._io.batches import Source
from partwise._io.boxes import Id
from partwise._io.fingerprints import fingerprint
from partwise._io.model_file import digest_of_classes
from partwise._io.results import Record, classification_record, origin_of, records
from partwise._model.detector import Detector
from partwise._model.examples import Picture
from partwise._options import check_touches

# `classify` takes this many images at a time. More keep the threads busy, and take more memory.
BATCH_IMAGES = 256
# A batch ends early once it has this many pixels, which bounds the memory that large images take.
BATCH_PIXELS = 50_000_000

# A file's bytes, or why they could not be read.
Contents = bytes | str


class Task(NamedTuple):
    source: Source
    pictured: bool = False  # whether a report shows it
    explained: int = 0  # its share of the matches whose ink a report pictures
    contents: Contents | None = None  # its file's bytes, for a worker that lacks the file
    # For its records. A worker has neither the file nor the same working folder.
    folder: str = ""
    file_digest: str = ""


class Outcome(NamedTuple):
    records: list[Record]
    pictures: dict[str, Any] | None = None
    problem: str | None = None  # why the image was skipped, with its name
    warning: str | None = None  # likewise, of an image that was not skipped


# Tasks, each with its image or with the outcome of failing to read it.
_Batch = list[tuple[Task, Picture | Outcome]]


@dataclass(frozen=True, eq=False)
class Job:
    model: Model
    category_ids: Mapping[str, Id]
    dpi: float | None
    options: Mapping[str, Any] | None  # the keywords of `Model.detect`, or None to classify
    model_file: Path | None = None  # where the model is saved, if it is
    classify_device: str = "cpu"

    def model_bytes(self) -> bytes:
        if self.model_file is not None:
            return self.model_file.read_bytes()
        with tempfile.TemporaryDirectory() as folder:
            self.model.save(path := Path(folder, "model.partwise"))
            return path.read_bytes()

    def settings(self) -> dict[str, Any]:
        """All that an image's records depend on, besides its file."""
        from importlib.metadata import version

        if self.model_file is None and isinstance(data := self.model._data, Detector):
            model = digest_of_classes(data)
        else:
            model = hashlib.sha256(self.model_bytes()).hexdigest()
        command = "classify" if self.options is None else "detect"
        options = {"device": self.classify_device} if self.options is None else self.options
        given = {f"--{name.replace('_', '-')}": value for name, value in options.items()}
        program = {"version of partwise": version("partwise"), "command": command}
        return program | {"model": model, "--dpi": self.dpi} | given

    def outcomes(self, tasks: Iterable[Task]) -> Iterator[Outcome]:
        """One for each task, in order."""
        if self.options is None:
            return chain.from_iterable(map(self._classified, self._batches(tasks)))
        return map(self._detected, tasks)

    def _detected(self, task: Task) -> Outcome:
        if isinstance(picture := self._read(task, self.model._kind.sees_color), Outcome):
            return picture
        query = self.model._query(**(self.options or {}))
        try:
            if query.region:
                check_touches("the region", query.region, task.source.name, picture.grey.shape)
        except PartwiseError as error:
            return Outcome([], problem=str(error))
        try:
            found = self.model._detect(picture, query)
        except MemoryError:
            return Outcome([], problem=f"cannot search {task.source.name}: out of memory")
        rows = []
        if len(found):
            tie = fingerprint(task.file_digest, picture.grey)
            origin = origin_of(task.source, picture, task.folder, tie)
            rows = records(task.source, origin, found, self.category_ids)
        warning = self.model._lacking_color(picture, task.source.name)
        if not task.pictured:
            return Outcome(rows, warning=warning)
        from partwise._report.previews import image_pictures

        # The parts of a level have no examples.
        explainer = self.model._explainer if query.level is None else None
        pictures = image_pictures(picture.grey, found, explainer, task.explained)
        return Outcome(rows, pictures, warning=warning)

    def _batches(self, tasks: Iterable[Task]) -> Iterator[_Batch]:
        batch: _Batch = []
        pixels = 0
        for task in tasks:
            batch.append((task, picture := self._read(task)))
            pixels += 0 if isinstance(picture, Outcome) else picture.grey.size
            if len(batch) == BATCH_IMAGES or pixels > BATCH_PIXELS:
                yield batch
                batch, pixels = [], 0
        yield batch

    def _classified(self, batch: _Batch) -> Iterator[Outcome]:
        pictures = [each for _, each in batch if not isinstance(each, Outcome)]
        greys = [self.model._in_own_tones(each).grey for each in pictures]
        results = iter(self.model.classify(greys, device=self.classify_device))
        for task, each in batch:
            if isinstance(each, Outcome):
                yield each
            else:
                origin, result = origin_of(task.source, each), next(results)
                yield Outcome(
                    [classification_record(task.source, origin, result, self.category_ids)]
                )

    def _read(self, task: Task, color: bool = False) -> Picture | Outcome:
        if isinstance(task.contents, str):
            return Outcome([], problem=task.contents)
        try:
            return task.source.read(self.dpi, task.contents, color=color)
        except PartwiseError as error:
            return Outcome([], problem=str(error))
