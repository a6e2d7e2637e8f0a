"""The model as users hold it, and the functions that make one."""

import os
from collections.abc import Sequence
from numbers import Integral
from pathlib import Path
from typing import Any, overload

import numpy as np
from numpy.typing import NDArray

from partwise._errors import PartwiseError
from partwise._gpu.devices import detect_on
from partwise._inference.found import unturned
from partwise._io.datasets import Data, Images, labelled_pages, pages_of
from partwise._io.images import ImageLike, read_image
from partwise._io.model_file import read_model, write_model
from partwise._kinds.built import Built
from partwise._kinds.learned import Learned
from partwise._kinds.protocol import Kind, Query
from partwise._model.built import HandBuilt
from partwise._model.detector import Detector
from partwise._model.edges import Edges
from partwise._model.examples import Grey
from partwise._model.hierarchy import CARRIER
from partwise._model.poses import Ranges
from partwise._options import (
    DEFAULT_SCALES,
    checked_count,
    checked_rotation,
    checked_scales,
    checked_size,
    checked_threshold,
)
from partwise._results import Classification, Detections, detections
from partwise._threads import in_parallel

# Images that go through one bottom-up pass together. More leave the cache.
CLASSIFIED_TOGETHER = 16
MAX_SAMPLED_PIXELS, MAX_SAMPLED_OBJECTS = 50_000_000, 1000


class Model:
    """Classes, ready to detect. Get one from `learn`, `load` or `partwise.compose.build`.

    Threads may share it.
    """

    def __init__(self, data: Detector | HandBuilt) -> None:
        self._data = data
        self._kind: Kind = Learned(data) if isinstance(data, Detector) else Built(data)

    def __repr__(self) -> str:
        return f"<partwise.Model of {self.labels}>"

    @property
    def labels(self) -> list[str]:
        """The names of the classes."""
        return list(self._kind.names[-1])

    @property
    def parts(self) -> list[list[str]]:
        """The names in each level's dictionary: the leaves first, and last the classes."""
        return [[name for name in level if name != CARRIER] for level in self._kind.names]

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model to one file. A failure leaves any earlier file as it was."""
        write_model(self._data, Path(path))

    def detect(
        self,
        image: ImageLike,
        threshold: float | None = None,
        scales: tuple[float, float] | None = None,
        rotate: float | None = None,
        *,
        mirror: bool = False,
        exact: bool = False,
        level: int | None = None,
        device: str = "cpu",
    ) -> Detections:
        """Find and parse every instance in an image.

        Args:
            image: A path, a Pillow image, or an array: H x W, or H x W x 3 or 4 in RGB order, of
                bool, uint8, uint16, or float from 0 to 1.
            threshold: The least confidence; 0.5 by default. 0 gives a long ranked list.
            scales: Search from the first times each class's smallest example to the second times
                its largest. The default is the model's.
            rotate: Search this many degrees each way; 180 is any angle. The default is the
                model's. The first call with ranges beyond the model's may take seconds.
            mirror: Also find mirror images. A model that was learned with `mirror` always does.
            exact: Rank turned and outlined objects by their evidence, and not by its bound.
            level: Find the parts of this level instead, by their evidence alone. 0 is the leaves.
            device: "cpu", or "cuda" for PyTorch's current GPU, which needs the `gpu` extra.

        Raises:
            PartwiseError: If the image cannot be read, an option is out of range, or the device
                is not there.
        """
        detect_on(device)
        query = Query(
            threshold=checked_threshold(threshold),
            scales=None if scales is None else checked_scales(scales),
            rotate=None if rotate is None else checked_rotation(rotate),
            mirror=bool(mirror),
            exact=bool(exact),
            level=self._level(level),
            device=device,
        )
        return self._kind.detect(read_image(image).grey, query)

    @overload
    def classify(self, image: ImageLike) -> Classification: ...

    @overload
    def classify(self, image: list[Any] | tuple[Any, ...]) -> list[Classification]: ...

    def classify(self, image: Any) -> Classification | list[Classification]:
        """Name the one object in an image, wherever it is and whatever its size.

        A list of images gives a list of results, and is faster than one call for each.
        """
        if not isinstance(image, list | tuple):
            return self._kind.classify([read_image(image).grey])[0]

        def batch(start: int) -> list[Classification]:
            some = enumerate(image[start : start + CLASSIFIED_TOGETHER], start + 1)
            return self._kind.classify([read_image(each, f"image {n}").grey for n, each in some])

        self._kind.classify([])  # what is built on first use is built once
        starts = range(0, len(image), CLASSIFIED_TOGETHER)
        return [result for results in in_parallel(batch, starts) for result in results]

    def evidence(self, image: ImageLike, part: str) -> NDArray[np.float32]:
        """The log-likelihood ratio, in nats, of a part or a class at each pixel of an image.

        A learned model gives the best over the sizes that it searches.

        Raises:
            PartwiseError: If `part` is not in `parts`.
        """
        for height, names in reversed(list(enumerate(self._kind.names))):
            if part != CARRIER and part in names:
                return self._kind.evidence(read_image(image).grey, height, names.index(part))
        raise PartwiseError(f"the model has no part or class {part!r}")

    def sample(
        self,
        objects: int | Sequence[str] = 1,
        *,
        size: tuple[int, int] | None = None,
        seed: int = 0,
    ) -> tuple[Grey, Detections]:
        """Draw an image from the model, and say what is in it.

        Args:
            objects: Their labels, or how many to choose at random. With none it is background.
            size: Its width and height. By default it is as large as the objects need.
            seed: The same seed gives the same image.

        Returns:
            The image as 8-bit grey, and each object's label, box and parse.

        Raises:
            PartwiseError: If a label is unknown, or the objects do not fit without overlapping.
        """
        rng, names = np.random.default_rng(checked_count("the seed", seed, 0)), self.labels
        shape = None if size is None else checked_size(size)
        if shape and shape[0] * shape[1] > MAX_SAMPLED_PIXELS:
            raise PartwiseError(f"a sample may have {MAX_SAMPLED_PIXELS:,} pixels, not {size}")
        labels = _sampled_labels(objects, names, rng)
        image, xyxy, trees = self._kind.sample(labels, shape, rng)
        sure, roots = np.full(len(labels), np.inf), [(tree, 0) for tree in trees]
        truth = unturned(xyxy, np.array(labels, np.int32), sure, roots)
        return image, detections(truth, names, np.ones(len(labels)), image.shape, 0)

    def _level(self, level: Any) -> int | None:
        """None for the classes."""
        top = len(self._kind.names) - 1
        if level is not None and checked_count("the level", level, 0) > top:
            raise PartwiseError(f"the model has levels 0 to {top}, and no level {level}")
        return None if level in (None, top) else int(level)


def _sampled_labels(objects: Any, names: list[str], rng: np.random.Generator) -> list[int]:
    objects = [objects] if isinstance(objects, str) else objects
    count = len(objects) if isinstance(objects, Sequence) else objects
    if checked_count("the count of objects", count, 0) > MAX_SAMPLED_OBJECTS:
        raise PartwiseError(f"a sample may have {MAX_SAMPLED_OBJECTS:,} objects, not {count:,}")
    if isinstance(objects, Integral):
        return rng.integers(len(names), size=count).tolist()
    if unknown := [each for each in objects if each not in names]:
        raise PartwiseError(f"the model has no class {unknown[0]!r}")
    return [names.index(each) for each in objects]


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
    rotate: float | None = None,
    mirror: bool = False,
    either_polarity: bool = False,
    edges: Edges | None = None,
    add_to: Model | str | os.PathLike[str] | None = None,
) -> Model:
    """Learn classes from examples. One of each is enough.

    Args:
        data: A folder of class folders of crops, a folder of IDX or CIFAR files, a COCO file, or
            `{label: [crop, ...]}`.
        background: A folder or list of images that hold none of the objects.
        complete: Every instance on the COCO pages is labelled, so the rest is background.
        shots: Use only the first so many examples of each class.
        seed: The same data, options and seed give the same model.
        scales: The default for `Model.detect`; without it, 0.8 to 1.25.
        rotate: Likewise; without it, 0.
        mirror: The objects also occur flipped left to right.
        either_polarity: The objects occur both dark on light and light on dark.
        edges: Leaves from `partwise.compose.learn_edges`, in place of learned patches.
        add_to: A learned model, or its file. The result has its classes, as they are, and then
            these. It also has its leaves, its parts, and its ranges unless others are given.

    Raises:
        PartwiseError: Naming an unreadable image, a blank example, a box outside its image, an
            empty folder, or an option that is out of range.
    """
    # Imported late, so that detection does not wait for SciPy's optimisers to load.
    from partwise._learning.learn import learn_detector
    from partwise._learning.lesson import Options

    if not isinstance(edges, Edges | None):
        raise PartwiseError(f"edges come from partwise.compose.learn_edges, and {edges!r} does not")
    base = None if add_to is None else _base(add_to, bool(either_polarity), edges)
    usual = base.ranges if base else Ranges(DEFAULT_SCALES)
    ranges = usual.changed(
        None if scales is None else checked_scales(scales),
        None if rotate is None else checked_rotation(rotate),
        bool(mirror),
    )
    options = Options(
        complete=bool(complete),
        shots=None if shots is None else checked_count("shots", shots, 1),
        seed=checked_count("the seed", seed, 0),
        ranges=ranges,
        either_polarity=bool(either_polarity),
        leaves=edges,
        base=base,
    )
    pages = labelled_pages(data)
    empty = [] if background is None else pages_of(background, "the background")
    return Model(learn_detector(pages, empty, options))


def _base(model: Any, either_polarity: bool, edges: Edges | None) -> Detector:
    if not isinstance(model, Model | str | os.PathLike):
        raise PartwiseError(f"classes are added to a model or its file, not to {model!r}")
    data = model._data if isinstance(model, Model) else read_model(Path(model))
    if not isinstance(data, Detector):
        raise PartwiseError("learned classes cannot be added to a hand-built model")
    if edges is not None or (either_polarity and data.signed):
        change = "to edges" if edges else "to either polarity"
        raise PartwiseError(f"added classes use the model's leaves, which cannot change {change}")
    return data
