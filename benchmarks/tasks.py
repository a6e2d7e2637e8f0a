"""The detection tasks: what each learns from, and what it is scored on."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

import partwise
from benchmarks.peers import Training
from partwise._evaluation import Evaluation, Ranked, evaluate
from partwise._io.boxes import Annotation
from partwise._io.coco import read_coco
from partwise._io.datasets import labelled_pages, pages_of
from partwise._model.examples import LabelledImage
from partwise._model.poses import Ranges
from partwise._options import DEFAULT_SCALES
from partwise._training.config import TrainConfig
from partwise._training.data.training_set import Options
from partwise._training.fit import learn_detector

Finder = Callable[[np.ndarray], Ranked]


class Scene(NamedTuple):
    grey: np.ndarray
    truth: tuple[Annotation, ...]


@dataclass(frozen=True)
class Task:
    """Paths are relative to the task's folder."""

    name: str
    examples: str
    background: str | None = None
    complete: bool = False
    mirror: bool = False

    def learn(self, data: Path, **options: object) -> partwise.Model:
        return partwise.learn(
            data / self.name / self.examples,
            background=self.background and data / self.name / self.background,
            complete=self.complete,
            mirror=self.mirror,
            **options,
        )

    def learn_with(self, data: Path, config: TrainConfig, seed: int = 0) -> partwise.Model:
        """As `learn`, with other tuned values, which the public function does not take."""
        ranges = Ranges(DEFAULT_SCALES, mirror=self.mirror)
        options = Options(seed, ranges, complete=self.complete, config=config)
        pages = labelled_pages(data / self.name / self.examples)
        return partwise.Model(learn_detector(pages, self._background_pages(data), options))

    def training(self, data: Path) -> Training:
        pages = labelled_pages(data / self.name / self.examples)
        images = [page.read().grey for page in pages]
        boxes = [
            np.array([[0, 0, *image.shape[::-1]]]) if page.boxes is None else page.boxes
            for page, image in zip(pages, images, strict=True)
        ]
        labels = [list(page.labels) for page in pages]
        return Training(images, boxes, labels, self.backgrounds(data), self.mirror)

    def backgrounds(self, data: Path) -> list[np.ndarray]:
        return [page.read().grey for page in self._background_pages(data)]

    def scenes(self, data: Path, split: str = "test") -> list[Scene]:
        images = read_coco(data / self.name / f"{split}.json").images
        return [Scene(image.page().read().grey, image.annotations) for image in images]

    def _background_pages(self, data: Path) -> list[LabelledImage]:
        return pages_of(data / self.name / self.background, "it") if self.background else []


MUSIC = Task("music", "train.json")
MUSIC_FULL = Task("music", "train_full.json", complete=True)
CARS = Task("cars", "train", background="background", mirror=True)
SHAPES = Task("shapes", "train.json", complete=True, mirror=True)
PID = Task("pid", "train.json", mirror=True)
SKETCHES = Task("sketches", "train.json", mirror=True)
SCHEMATICS = Task("schematics", "train.json", mirror=True)
TURNING = PID, SKETCHES, SCHEMATICS, Task("aerial", "train.json"), Task("boards", "train.json")


def finder(model: partwise.Model) -> Finder:
    def find(grey: np.ndarray) -> Ranked:
        found = model.detect(grey, threshold=0)
        return found.xyxy, found.confidence, found.labels

    return find


def score(find: Finder, scenes: list[Scene]) -> Evaluation:
    labels = sorted({each.label for scene in scenes for each in scene.truth})
    return evaluate([each.truth for each in scenes], [find(each.grey) for each in scenes], labels)


def f1(result: Evaluation, threshold: float | None = None) -> float:
    """At a threshold, or else at the best one."""
    hits = np.concatenate([[0], np.cumsum(result.correct)])
    every = 2 * hits / (np.arange(len(hits)) + result.instances)
    return every.max() if threshold is None else every[np.sum(result.scores >= threshold)]


def covered(scenes: list[Scene], backgrounds: list[np.ndarray]) -> list[Scene]:
    """The scenes with a third of each object's width, at a random place, under some background."""
    rng, result = np.random.default_rng(0), []
    for grey, truth in scenes:
        grey = grey.copy()
        for left, top, width, height in (np.rint(each.xywh).astype(int) for each in truth):
            left += rng.integers(width - width // 3 + 1)
            strip = grey[max(0, top) : top + height, max(0, left) : max(0, left + width // 3)]
            cover = backgrounds[rng.integers(len(backgrounds))]
            y, x = rng.integers(np.subtract(cover.shape, strip.shape) + 1)
            strip[:] = cover[y : y + strip.shape[0], x : x + strip.shape[1]]
        result.append(Scene(grey, truth))
    return result
