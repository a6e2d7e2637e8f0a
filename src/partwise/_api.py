"""The model as users hold it, and the functions that make one."""

import math
import os
from dataclasses import replace
from pathlib import Path

import numpy as np

from partwise._boxes import areas
from partwise._evidence.patches import prepare
from partwise._gpu.devices import detect_on
from partwise._inference.detect import clipped
from partwise._inference.tiles import searches_for
from partwise._io.datasets import Data, Images, labelled_pages, pages_of
from partwise._io.images import ImageLike, read_image
from partwise._io.model_file import read_model, write_model
from partwise._model.detector import Detector
from partwise._options import DEFAULT_SCALES, checked_count, checked_scales, checked_threshold
from partwise._results import Detections


class Model:
    """Learned classes, ready to detect. Get one from `learn` or `load`. Threads may share it."""

    def __init__(self, detector: Detector) -> None:
        self._detector = detector
        self._filters = prepare(detector.leaves)
        self._searches = searches_for(detector)

    def __repr__(self) -> str:
        return f"<partwise.Model of {self.labels}>"

    @property
    def labels(self) -> list[str]:
        """The names of the classes."""
        return [each.label for each in self._detector.classes]

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model to one file. A failure leaves any earlier file as it was."""
        write_model(self._detector, Path(path))

    def detect(
        self,
        image: ImageLike,
        threshold: float | None = None,
        scales: tuple[float, float] | None = None,
        *,
        mirror: bool = False,
        device: str = "cpu",
    ) -> Detections:
        """Find and parse every instance in an image.

        Args:
            image: A path, a Pillow image, or an array: H x W, or H x W x 3 or 4 in RGB order, of
                bool, uint8, uint16, or float from 0 to 1.
            threshold: The least confidence; 0.5 by default. 0 gives a long ranked list.
            scales: Search from the first times each class's smallest example to the second times
                its largest. The default is the model's.
            mirror: Also find mirror images, in a second pass. A model that was learned with
                `mirror` always does, in one.
            device: "cpu", or "cuda" for PyTorch's current GPU, which needs the `gpu` extra.

        Raises:
            PartwiseError: If the image cannot be read, an option is out of range, or the device
                is not there.
        """
        threshold, detector = checked_threshold(threshold), self._detector
        detect, searches = detect_on(device), self._searches
        if scales is not None:
            detector = replace(detector, scales=checked_scales(scales))
            searches = searches_for(detector)
        grey = read_image(image).grey
        flip = mirror and not detector.objects.mirrored.any()
        # A little lower, so that rounding cannot lose a confidence that equals the threshold.
        least = math.log(min(threshold / (1 - threshold + 1e-15), 1e12)) if threshold else -math.inf
        found = detect(detector, self._filters, searches, grey, least - 0.01, flip)

        confidence = np.exp(-np.logaddexp(0, -found.odds))
        count = np.count_nonzero(confidence >= threshold)
        xyxy, classes = found.xyxy[:count], [detector.classes[i] for i in found.label[:count]]
        return Detections(
            labels=[each.label for each in classes],
            xyxy=clipped(xyxy, grey.shape),
            confidence=confidence[:count],
            angle=np.zeros(count),
            scale=np.sqrt(areas(xyxy)) / [each.median for each in classes],
            _roots=found.roots[:count],
        )


def load(path: str | os.PathLike[str]) -> Model:
    """Read a model that `Model.save` wrote.

    Raises:
        PartwiseError: If the file is missing, damaged, or from a newer partwise.
    """
    return Model(read_model(Path(path)))


def learn(
    data: Data,
    *,
    background: Images | None = None,
    complete: bool = False,
    shots: int | None = None,
    seed: int = 0,
    scales: tuple[float, float] | None = None,
    mirror: bool = False,
    either_polarity: bool = False,
) -> Model:
    """Learn classes from examples. One of each is enough.

    Args:
        data: A folder of class folders of crops, a COCO file, or `{label: [crop, ...]}`.
        background: A folder or list of images that hold none of the objects.
        complete: Every instance on the COCO pages is labelled, so the rest is background.
        shots: Use only the first so many examples of each class.
        seed: The same data, options and seed give the same model.
        scales: The default for `Model.detect`; without it, 0.8 to 1.25.
        mirror: The objects also occur flipped left to right.
        either_polarity: The objects occur both dark on light and light on dark.

    Raises:
        PartwiseError: Naming an unreadable image, a blank example, a box outside its image, an
            empty folder, or an option that is out of range.
    """
    # Imported late, so that detection does not wait for SciPy's optimisers to load.
    from partwise._learning.learn import learn_detector
    from partwise._learning.lesson import Options

    options = Options(
        complete=bool(complete),
        shots=None if shots is None else checked_count("shots", shots, 1),
        seed=checked_count("the seed", seed, 0),
        scales=DEFAULT_SCALES if scales is None else checked_scales(scales),
        mirror=bool(mirror),
        either_polarity=bool(either_polarity),
    )
    pages = labelled_pages(data)
    empty = [] if background is None else pages_of(background, "the background")
    return Model(learn_detector(pages, empty, options))
