"""The model as users hold it."""

import os
import warnings
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, replace
from functools import cached_property
from numbers import Integral
from pathlib import Path
from typing import TYPE_CHECKING, Any, overload

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from partwise._cuda.devices import backend_for
from partwise._errors import PartwiseError
from partwise._geometry.zoom import unzoomed
from partwise._interrupts import interruptible
from partwise._io.examples import name_of
from partwise._io.images import ImageLike, read_image
from partwise._io.light_lines import PALE
from partwise._io.model_file import Saved, read_model, write_model
from partwise._kinds.built import Built
from partwise._kinds.cuts import cut
from partwise._kinds.discovered import Discovered
from partwise._kinds.learned import Learned
from partwise._kinds.protocol import Kind, Query
from partwise._model.built import HandBuilt
from partwise._model.classes import ClassModel
from partwise._model.detector import Detector
from partwise._model.discovery import Classless
from partwise._model.dpi import zoom_between
from partwise._model.editing import renamed, with_classes, with_ranges, with_thresholds
from partwise._model.examples import WHITE, Grey, Picture, Reader
from partwise._model.hierarchy import CARRIER
from partwise._model.poses import Ranges
from partwise._options import (
    DEFAULT_THRESHOLD,
    check_touches,
    checked_box,
    checked_count,
    checked_rotation,
    checked_scales,
    checked_size,
    checked_threshold,
    checked_thresholds,
    thresholds_of,
)
from partwise._pipeline.pictures import zoomed
from partwise._results import Classification, Detection, Detections, Explanation, detections
from partwise._search.candidates import Candidates
from partwise._search.config import DetectConfig
from partwise._threads import in_parallel

if TYPE_CHECKING:
    from partwise._explanation.explainer import Explainer

# Images that go through one bottom-up pass together. More leave the cache.
CLASSIFIED_TOGETHER = 16
MAX_SAMPLED_PIXELS = 50_000_000
MAX_SAMPLED_OBJECTS = 1000
# The width of an explanation's picture, in pixels.
EXPLANATION_WIDTH = 384


class Model:
    """Classes, ready to detect. Get one from `learn`, `discover`, `load` or
    `partwise.compose.build`.

    Threads may share it.
    """

    def __init__(self, data: Saved) -> None:
        self._data = data
        self._kind: Kind = _kind_of(data)

    def __reduce__(self) -> tuple[Any, ...]:
        """What a model has prepared for its searches is not copied, and is made again."""
        return Model, (self._data,)

    def __repr__(self) -> str:
        return f"<partwise.Model of {self.labels}>"

    @property
    def labels(self) -> list[str]:
        """The names of the classes."""
        return list(self._kind.labels)

    @property
    def parts(self) -> list[list[str]]:
        """The names in each level's dictionary: the leaves first, and last the classes."""
        return [[name for name in level if name != CARRIER] for level in self._kind.names]

    @property
    def counts(self) -> dict[str, int]:
        """How often each discovered class was found in its pile. Other classes are left out."""
        counts: dict[str, int] = {}
        for each in self._data.classes if isinstance(self._data, Detector) else ():
            if each.census:
                counts[each.label] = counts.get(each.label, 0) + each.census.count
        return counts

    def examples(self, label: str) -> list[Image.Image]:
        """A class's examples as the model keeps them, in RGBA. What is transparent does not count.

        Raises:
            PartwiseError: If the class is unknown, or the model is hand-built.
        """
        from partwise._explanation.examples import picture_of

        return [picture_of(each) for shape in self._classes(label) for each in shape.exemplars]

    def settings(self, label: str) -> dict[str, Any]:
        """How a class is searched by default.

        The keys are `scales`, `rotate`, `quarter_turns`, `mirror`, `color` and `backbone`, as
        `learn` takes them; `threshold`; and `dpi`, the resolution of its examples, or None.

        Raises:
            PartwiseError: If the class is unknown, or the model is hand-built.
        """
        shape, detector = self._classes(label)[0], self._editable([], "have settings")
        threshold = self._thresholds[label]
        own: dict[str, Any] = {"color": shape.color, "threshold": threshold, "dpi": shape.dpi}
        own["backbone"] = shape.backbone_head.name if shape.backbone_head else None
        return asdict(shape.ranges or detector.ranges) | own

    def with_thresholds(self, thresholds: Mapping[str, float]) -> "Model":
        """A copy in which these are the classes' default thresholds. It saves them too.

        Raises:
            PartwiseError: If a class is unknown, a threshold is not from 0 to 1, or the model is
                hand-built.
        """
        if not isinstance(thresholds, Mapping):
            raise PartwiseError(f"thresholds are a dictionary by label, not {thresholds!r}")
        detector = self._editable([], "keep thresholds")
        checked = checked_thresholds(thresholds, self.labels)
        return Model(with_thresholds(detector, {label: checked[label] for label in thresholds}))

    @interruptible
    def with_ranges(
        self,
        scales: tuple[float, float] | None = None,
        rotate: float | None = None,
        *,
        quarter_turns: bool = False,
        mirror: bool | None = None,
    ) -> "Model":
        """A copy whose classes are searched at these ranges by default. Nothing is trained again.

        The options are as for `learn`, and those that are not given stay. `mirror=False` ends the
        search for mirror images, except in a deformable class that was trained on them.

        Raises:
            PartwiseError: If an option is out of range, or the model is hand-built.
        """
        from partwise._training.templates.posed import with_posed_templates

        sizes = None if scales is None else checked_scales(scales)
        angles = checked_rotation(rotate, quarter_turns)

        def changed(own: Ranges) -> Ranges:
            own = own if mirror is None else replace(own, mirror=bool(mirror))
            return own.changed(sizes, angles, False, bool(quarter_turns))

        return Model(with_posed_templates(with_ranges(self._editable([], "have ranges"), changed)))

    def rename(self, names: Mapping[str, str]) -> "Model":
        """A copy with classes renamed, from old to new. Those that end with one name are merged.

        Raises:
            PartwiseError: If a class is unknown, a name is empty, or the model is hand-built.
        """
        if not isinstance(names, Mapping):
            raise PartwiseError(f"names are a dictionary from old to new, not {names!r}")
        detector = self._editable(names)
        if bad := [each for each in names.values() if not (isinstance(each, str) and each)]:
            raise PartwiseError(f"a class cannot be called {bad[0]!r}")
        return Model(renamed(detector, names))

    def drop(self, labels: str | Iterable[str]) -> "Model":
        """A copy without one or more classes. It keeps all the parts.

        Raises:
            PartwiseError: If a class is unknown, none would be left, or the model is hand-built.
        """
        many = isinstance(labels, Iterable) and not isinstance(labels, str)
        labels = list(labels) if many else [labels]  # type: ignore[list-item]
        detector = self._editable(labels)
        if not (kept := [n for n, each in enumerate(detector.classes) if each.label not in labels]):
            raise PartwiseError("that would drop every class")
        return Model(with_classes(detector, kept))

    @interruptible
    def correct(
        self,
        marks: str | os.PathLike[str] | Iterable[tuple[ImageLike, Detection, bool]],
        *,
        images: str | os.PathLike[str] | None = None,
        dpi: float | None = None,
    ) -> "Model":
        """A copy that has learned from detections marked right or wrong, and remembers them.

        It warns of each mark that it does not then obey at the default threshold, and says why.

        Args:
            marks: `(image, detection, whether it is right)` for each; or a results file, in which
                some records have a field "correct".
            images: The folder of that file's images, if they are not where it says.
            dpi: The resolution at which its PDFs were searched, if its records give none.

        Raises:
            PartwiseError: If there is no mark, a mark or its image cannot be read, its class is
                unknown, or the model is hand-built.
        """
        from partwise._io.marks import marked_images
        from partwise._training.corrections import corrected

        if not isinstance(self._data, Detector):
            raise PartwiseError("only learned and discovered classes can be corrected")

        def toned(read: Reader) -> Reader:
            return lambda *, color=False: self._in_own_tones(read(color=color))

        marked = marked_images(marks, images, dpi, self.labels)
        marked = [each._replace(read=toned(each.read)) for each in marked]
        detector, broken = corrected(self._data, marked)
        for message in broken:
            warnings.warn(message, stacklevel=3)
        return Model(detector)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model to one file. A failure leaves any earlier file as it was."""
        write_model(self._data, Path(path))

    @interruptible
    def detect(
        self,
        image: ImageLike,
        threshold: float | Mapping[str, float] | None = None,
        scales: tuple[float, float] | None = None,
        rotate: float | None = None,
        *,
        quarter_turns: bool = False,
        mirror: bool = False,
        region: tuple[float, float, float, float] | None = None,
        max_count: int | None = None,
        exact: bool = False,
        level: int | None = None,
        device: str = "cpu",
    ) -> Detections:
        """Find and parse every instance in an image.

        If its file and the examples' state different resolutions, it is searched at theirs. Results
        are in its own pixels, and sizes are compared on the paper.

        Args:
            image: A path, a `Page`, a Pillow image, or an array: H x W, or H x W x 3 or 4 in RGB
                order, of bool, uint8, uint16, or float from 0 to 1.
            threshold: The least confidence; by default 0.5, or the model's own. 0 gives a long
                ranked list. A dictionary gives it by label, and other labels keep the default.
            scales: Search from the first times each class's smallest example to the second times
                its largest. The default is the model's.
            rotate: Search this many degrees each way; 180 is any angle. The default is the
                model's. The first call with ranges beyond the model's may take seconds.
            quarter_turns: Search at 0, 90, 180 and 270 degrees only, in place of `rotate`.
            mirror: Also find mirror images. A model that was learned with `mirror` always does.
            region: Left, top, right, bottom. Keep only the detections whose centre is in it, and
                search no more than that needs.
            max_count: Keep only the best so many, of all classes together.
            exact: Screen nothing, and rank posed templates by their evidence and not by its bound.
            level: Find the parts of this level instead, by their evidence alone. 0 is the leaves.
            device: "cpu", or "cuda" for PyTorch's current GPU, which needs the `gpu` extra.

        Raises:
            PartwiseError: If the image cannot be read, an option is out of range, or the device
                is not there.

        Warns:
            UserWarning: If the image has no colour, and colour counts for a class.
        """
        query = self._query(
            threshold=threshold,
            scales=scales,
            rotate=rotate,
            quarter_turns=quarter_turns,
            mirror=mirror,
            region=region,
            max_count=max_count,
            exact=exact,
            level=level,
            device=device,
        )
        picture = read_image(image, color=self._kind.sees_color)
        name = name_of(image)
        if query.region:
            check_touches("the region", query.region, name, picture.grey.shape)
        if warning := self._lacking_color(picture, name):
            warnings.warn(warning, stacklevel=3)
        return self._detect(picture, query)

    @interruptible
    def explain(self, image: ImageLike, detection: Detection) -> Explanation:
        """Picture a match's ink as matched, missing and extra, against its nearest example.

        Args:
            image: The one that was searched, as for `detect`.
            detection: One of those that were found in it.

        Raises:
            PartwiseError: If the image cannot be read, the detection is outside it or not of one
                of the model's classes, or the model is hand-built.
        """
        from partwise._explanation.painting import painted, square_around, with_legend

        if not isinstance(detection, Detection):
            kind = type(detection).__name__
            raise PartwiseError(f"explain takes one Detection, such as found[0], not a {kind}")
        if self._explainer is None:
            raise PartwiseError("only learned and discovered classes have examples to explain by")
        if detection.label not in self._kind.labels:
            raise PartwiseError(f"the model has no class {detection.label!r}")
        grey = self._in_own_tones(read_image(image)).grey
        check_touches("the detection", detection.xyxy, name_of(image), grey.shape)
        account = self._explainer.account(grey, detection)
        picture = painted(grey, account, square_around(detection.xyxy), EXPLANATION_WIDTH)
        return Explanation(with_legend(picture, account.shares), *account.shares)

    @overload
    def classify(self, image: ImageLike, *, device: str = ...) -> Classification: ...

    @overload
    def classify(
        self, image: list[Any] | tuple[Any, ...], *, device: str = ...
    ) -> list[Classification]: ...

    @interruptible
    def classify(self, image: Any, *, device: str = "cpu") -> Classification | list[Classification]:
        """Name the one object in an image, wherever it is and whatever its size.

        It may be at any angle that the model was learned for. A list of images gives a list of
        results, and is faster than one call for each. `device` is as for `detect`.
        """
        backend = backend_for(device)
        if not isinstance(image, list | tuple):
            return self._kind.classify([self._in_own_tones(read_image(image)).grey], backend)[0]

        def batch(start: int) -> list[Classification]:
            some = enumerate(image[start : start + CLASSIFIED_TOGETHER], start + 1)
            greys = [self._in_own_tones(read_image(each, f"image {n}")).grey for n, each in some]
            return self._kind.classify(greys, backend)

        self._kind.classify([], backend)  # what is built on first use is built once
        batches = in_parallel(batch, range(0, len(image), CLASSIFIED_TOGETHER))
        return [result for results in batches for result in results]

    @interruptible
    def evidence(self, image: ImageLike, part: str) -> NDArray[np.float32]:
        """The log-likelihood ratio, in nats, of a part or a class at each pixel of an image.

        A learned model gives the best over the sizes that it searches.

        Raises:
            PartwiseError: If `part` is not in `parts`.
        """
        for height, names in reversed(list(enumerate(self._kind.names))):
            if part != CARRIER and part in names:
                picture = self._in_own_tones(read_image(image))
                zoom = zoom_between(picture.dpi, self._dpi_of(part))
                nats = self._kind.evidence(zoomed(picture, zoom).grey, height, names.index(part))
                return unzoomed(nats, zoom, picture.grey.shape)
        raise PartwiseError(f"the model has no part or class {part!r}")

    @interruptible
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
        rows = (Candidates.upright(xyxy[[n]], labels[n], np.inf, t) for n, t in enumerate(trees))
        truth = Candidates.concatenate([Candidates.empty(), *rows])
        return image, detections(truth, names, np.ones(len(labels)), image.shape, 0)

    def _query(
        self,
        *,
        threshold: Any = None,
        scales: Any = None,
        rotate: Any = None,
        quarter_turns: bool = False,
        mirror: bool = False,
        region: Any = None,
        max_count: Any = None,
        exact: bool = False,
        level: Any = None,
        device: str = "cpu",
    ) -> Query:
        """The options of `detect`, checked."""
        by_label = None
        own = {} if self._level(level) is not None else self._own_thresholds
        if isinstance(threshold, Mapping) or (threshold is None and own):
            by_label = checked_thresholds(own | dict(threshold or {}), self._labels_at(level))
            threshold = min(by_label.values(), default=None)
        return Query(
            threshold=checked_threshold(threshold),
            scales=None if scales is None else checked_scales(scales),
            rotate=checked_rotation(rotate, quarter_turns),
            quarter_turns=bool(quarter_turns),
            mirror=bool(mirror),
            config=DetectConfig(exact=bool(exact)),
            level=self._level(level),
            backend=backend_for(device),
            region=None if region is None else checked_box("the region", region),
            by_label=by_label,
            max_count=None if max_count is None else checked_count("max_count", max_count, 1),
        )

    def _detect(self, picture: Picture, query: Query) -> Detections:
        return cut(self._kind.detect(self._in_own_tones(picture), query), query)

    def _in_own_tones(self, picture: Picture) -> Picture:
        """Light lines on a transparent page, which were read as dark, as the examples have them."""
        painted, opacity = picture.as_painted, picture.opacity
        if painted is None or opacity is None or not isinstance(self._data, Detector):
            return picture
        tones = {(e.ink, e.paper) for each in self._data.classes for e in each.exemplars}
        if tones and all(PALE <= ink < paper for ink, paper in tones):
            return replace(picture, grey=painted, as_painted=None)
        if tones and all(paper < ink for ink, paper in tones):
            on_black = painted - np.minimum(WHITE - opacity, painted)
            return replace(picture, grey=on_black, as_painted=None)
        return picture

    @cached_property
    def _explainer(self) -> "Explainer | None":
        """None if the model has no examples."""
        from partwise._explanation.explainer import Explainer

        return Explainer(self._data) if isinstance(self._data, Detector) else None

    def _lacking_color(self, picture: Picture, name: str) -> str | None:
        """A warning, if the picture is grey and a class needs its colour."""
        if picture.chroma is not None or not (each := self._first_in_color):
            return None
        effect = "cannot be found" if each.color else "is not told from its look-alikes"
        return f"{name} has no colour, so the coloured class {each.label!r} {effect} in it"

    @cached_property
    def _first_in_color(self) -> ClassModel | None:
        classes = self._data.classes if isinstance(self._data, Detector) else ()
        colored = (c for c in classes if c.calibration.color)
        return next((c for c in colored if any(e.chroma is not None for e in c.exemplars)), None)

    @cached_property
    def _own_thresholds(self) -> dict[str, float]:
        """Those that are not the default."""
        return {label: t for label, t in self._thresholds.items() if t != DEFAULT_THRESHOLD}

    @cached_property
    def _thresholds(self) -> dict[str, float]:
        return thresholds_of(self._data) if isinstance(self._data, Detector) else {}

    def _classes(self, label: str) -> list[ClassModel]:
        """There are several if they were merged."""
        detector = self._editable([label], "have examples and settings")
        return [each for each in detector.classes if each.label == label]

    def _dpi_of(self, part: str) -> float | None:
        if not isinstance(self._data, Detector):
            return None
        return self._classes(part)[0].dpi if part in self._kind.labels else self._data.dpi

    def _editable(self, labels: Iterable[str], use: str = "can be renamed or dropped") -> Detector:
        if unknown := [each for each in labels if each not in self._kind.labels]:
            raise PartwiseError(f"the model has no class {unknown[0]!r}")
        if not isinstance(self._data, Detector):
            raise PartwiseError(f"only learned and discovered classes {use}")
        return self._data

    def _labels_at(self, level: Any) -> list[str]:
        """Those that `detect` can give."""
        return self.labels if self._level(level) is None else self.parts[level]

    def _level(self, level: Any) -> int | None:
        """None for the classes."""
        if level is None:
            return None
        top = len(self._kind.names) - 1
        if checked_count("the level", level, 0) > top:
            raise PartwiseError(f"the model has levels 0 to {top}, and no level {level}")
        return None if level == top else int(level)


def model_data(model: Any, use: str) -> Saved:
    """The data of a `Model` or of its file. `use` begins the message that refuses anything else."""
    if not isinstance(model, Model | str | os.PathLike):
        raise PartwiseError(f"{use} a model or its file, not {model!r}")
    return model._data if isinstance(model, Model) else read_model(Path(model))


def _kind_of(data: Saved) -> Kind:
    if isinstance(data, HandBuilt):
        return Built(data)
    if isinstance(data, Classless):
        return Discovered(data.discovery, None)
    return Discovered(data.discovery, Learned(data)) if data.discovery else Learned(data)


def _sampled_labels(objects: Any, names: list[str], rng: np.random.Generator) -> list[int]:
    objects = [objects] if isinstance(objects, str) else objects
    count = len(objects) if isinstance(objects, Sequence) else objects
    if checked_count("the count of objects", count, 0) > MAX_SAMPLED_OBJECTS:
        raise PartwiseError(f"a sample may have {MAX_SAMPLED_OBJECTS:,} objects, not {count:,}")
    if isinstance(objects, Integral):
        return rng.integers(max(1, len(names)), size=count).tolist()
    if unknown := [each for each in objects if each not in names]:
        raise PartwiseError(f"the model has no class {unknown[0]!r}")
    return [names.index(each) for each in objects]


@interruptible
def load(path: str | os.PathLike[str]) -> Model:
    """Read a model that `Model.save` wrote.

    Raises:
        PartwiseError: If the file is missing, damaged, or from a newer partwise.
    """
    return Model(read_model(Path(path)))
