"""The functions that make a model from images, and `find`, which also uses it."""

import os
from collections.abc import Iterable, Mapping, Sequence
from numbers import Real
from typing import TYPE_CHECKING, Any

from partwise import _limits
from partwise._api import Model, model_data
from partwise._backbone import network
from partwise._errors import PartwiseError
from partwise._interrupts import interruptible
from partwise._io.datasets import Data, Images, labelled_pages, pages_of
from partwise._io.examples import Crop, check_not_pdf, label_of
from partwise._io.images import ImageLike
from partwise._io.model_file import Saved
from partwise._io.whole_pages import refusing_whole_page
from partwise._model.built import HandBuilt
from partwise._model.detector import Detector
from partwise._model.discovery import BLOCK_LEVELS
from partwise._model.edges import Edges
from partwise._model.editing import with_ranges
from partwise._model.examples import LabelledImage
from partwise._model.hierarchy import Level
from partwise._model.leaves import Leaves
from partwise._model.poses import Ranges
from partwise._optional import imported
from partwise._options import (
    DEFAULT_SCALES,
    checked_count,
    checked_rotation,
    checked_scales,
    checked_shape,
)
from partwise._results import Detections

if TYPE_CHECKING:
    from torch.nn import Module

    from partwise._discovery.config import DiscoveryConfig

# Each class that discovery keeps is trained, and sought on every page.
DEFAULT_CLASSES, MOST_CLASSES = 32, 100
# Of the shapes that it is told to expect, in pixels.
SMALLEST, LARGEST = 8, 10_000
# The options of `find` that `learn` does not take.
OF_DETECT = "threshold", "region", "max_count", "exact", "level", "device"


@interruptible
def learn(
    data: Data,
    *,
    background: Images | None = None,
    complete: bool = False,
    shots: int | None = None,
    seed: int = 0,
    shape: str | None = None,
    scales: tuple[float, float] | None = None,
    rotate: float | None = None,
    quarter_turns: bool = False,
    mirror: bool = False,
    either_polarity: bool = False,
    color: bool = False,
    edges: Edges | None = None,
    leaves: "Module | str | os.PathLike[str] | None" = None,
    parts: Model | str | os.PathLike[str] | None = None,
    add_to: Model | str | os.PathLike[str] | None = None,
    backbone: str | os.PathLike[str] | None = None,
) -> Model:
    """Learn classes from examples. One of each is enough.

    Args:
        data: A folder of class folders of crops, a folder of IDX or CIFAR files, COCO, YOLO or
            Pascal VOC data, or `{label: [crop, ...]}`.
        background: A folder or list of images that hold none of the objects.
        complete: Every instance on the COCO pages is labelled, so the rest is background.
        shots: Use only the first so many examples of each class.
        seed: The same data, options and seed give the same model.
        shape: "rigid" or "deformable", for all these classes. By default each is rigid if it is a
            drawing whose examples fit each other closely, as a single example does.
        scales: The default for `Model.detect`; without it, 0.8 to 1.25.
        rotate: Likewise; without it, 0.
        quarter_turns: The objects occur at 0, 90, 180 and 270 degrees; in place of `rotate`.
        mirror: The objects also occur flipped left to right.
        either_polarity: The objects occur both dark on light and light on dark.
        color: Colour is part of these classes' identity. Without it, it counts only for classes
            that have one shape and differ in colour.
        edges: Leaves from `partwise.compose.learn_edges`, in place of learned patches.
        leaves: A trained network, or its file, whose first features take the place of gradients
            under the leaves. Reading it needs PyTorch; the model does not.
        parts: A discovered or learned model, or its file. The dictionaries start with its leaves
            and parts, and grow where those fit the examples badly. Its classes are not kept.
        add_to: A learned model, or its file. The result has its classes, and then these. A class
            that it already has learns the further examples. It also has its leaves, its parts, and
            its ranges unless others are given.
        backbone: A pretrained network that also proposes and scores these classes, which are then
            deformable: "facebook/dinov2-small" or "timm/resnet18.a1_in1k" from the Hugging Face
            hub, or a folder with one. Searching needs it too.

    Raises:
        PartwiseError: Naming an unreadable image, a blank example, a whole page given as a crop,
            a box outside its image, an empty folder, or an option that is out of range.
    """
    # Imported late, so that detection does not wait for SciPy's optimisers to load.
    from partwise._training.data.training_set import Options
    from partwise._training.fit import learn_detector

    if parts is not None and add_to is not None:
        raise PartwiseError("added classes use the parts of the model that they are added to")
    if leaves is not None and not (edges is None and parts is None and add_to is None):
        raise PartwiseError("leaves come from one source: a network, edges, or another model")
    rigid = checked_shape(shape)
    if backbone is not None:
        if rigid or not isinstance(backbone, str | os.PathLike):
            what = (
                "is for deformable classes" if rigid else f"is a name or a folder, not {backbone!r}"
            )
            raise PartwiseError(f"a backbone {what}")
        rigid, backbone = False, network(os.fspath(backbone)).name
    given: Leaves | Edges | None = _checked_edges(edges)
    levels: tuple[Level, ...] = ()
    base = None if add_to is None else _base(add_to)
    if source := base if parts is None else model_data(parts, "parts come from"):
        given, levels = _dictionaries(source, bool(either_polarity), edges)
    change = (
        None if scales is None else checked_scales(scales),
        checked_rotation(rotate, quarter_turns),
        bool(mirror),
        bool(quarter_turns),
    )
    base = base and with_ranges(base, lambda own: own.changed(*change))
    ranges = base.ranges if base else Ranges(DEFAULT_SCALES).changed(*change)
    options = Options(
        complete=bool(complete),
        shots=None if shots is None else checked_count("shots", shots, 1),
        seed=checked_count("the seed", seed, 0),
        ranges=ranges,
        rigid=rigid,
        backbone=backbone,
        either_polarity=bool(either_polarity),
        color=bool(color),
        leaves=given,
        parts=levels,
        base=base,
        features=None if leaves is None else _first_features(leaves),
    )
    pages = [refusing_whole_page(e) if e.boxes is None else e for e in labelled_pages(data)]
    empty = [] if background is None else pages_of(background, "the background")
    return Model(learn_detector(pages, empty, options))


@interruptible
def join(models: Iterable[Model | str | os.PathLike[str]]) -> Model:
    """One model with the classes of several, in order. It needs no examples, and trains nothing.

    Each class keeps its ranges, its resolution, its marks and its threshold. Those with one label
    are merged. As in any model, classes yield to each other where they explain the same ink.

    Raises:
        PartwiseError: If there is no model, one has no learned classes, several have deformable
            ones, or only some are of either polarity.
    """
    from partwise._training.joining import joined

    if isinstance(models, str) or not isinstance(models, Iterable):
        raise PartwiseError(f"join takes a list of models or of their files, not {models!r}")
    detectors = []
    for number, model in enumerate(models, start=1):
        if not isinstance(data := model_data(model, "each that is joined must be"), Detector):
            raise PartwiseError(f"model {number} has no learned or discovered classes to join")
        detectors.append(data)
    if not detectors:
        raise PartwiseError("there are no models to join")
    _limits.CLASSES.check(sum(len(each.classes) for each in detectors), "the joined model")
    return Model(joined(detectors))


@interruptible
def find(
    example: Images | Mapping[str, Images],
    image: ImageLike,
    *,
    box: tuple[float, float, float, float] | None = None,
    **options: Any,
) -> Detections:
    """Learn a shape and find it in an image. For more images, call `learn` once instead.

    Args:
        example: A crop, a list or a folder of crops of one shape, or `{label: [crop, ...]}`. The
            label is otherwise the name of the file or folder, or "example".
        image: As for `Model.detect`.
        box: Left, top, right, bottom. The example is that box of `example`, which is one image.
        **options: Any keywords of `learn` and of `Model.detect`.

    Raises:
        PartwiseError: As those do.
    """
    searching = {name: options.pop(name) for name in OF_DETECT if name in options}
    return learn(_example_data(example, box), **options).detect(image, **searching)


def _example_data(example: Any, box: Any) -> Data:
    label = label_of(example)
    if box is None:
        check_not_pdf(example)
        return example if isinstance(example, Mapping) else {label: example}
    return {label: Crop(example, box)}


@interruptible
def discover(
    images: Images,
    *,
    classes: int = DEFAULT_CLASSES,
    size: float | None = None,
    seed: int = 0,
    either_polarity: bool = False,
    edges: Edges | None = None,
) -> Model:
    """Find the shapes that repeat in unlabelled images, and the parts that they are made of.

    Args:
        images: A folder, or a list of images, files and folders. Files are read one at a time.
        classes: The most classes that are kept.
        size: About how many pixels across the shapes are. By default the images suggest it.
        seed: The same images, options and seed give the same model.
        either_polarity: The shapes occur both dark on light and light on dark.
        edges: Leaves from `partwise.compose.learn_edges`, in place of learned patches.

    Returns:
        A model whose classes are "shape 1", "shape 2" and so on, the most frequent first. If no
        shape repeats, it has no labels.

    Raises:
        PartwiseError: Naming an unreadable image, or an option that is out of range.
    """
    config = checked_config(classes, size, seed, either_polarity, edges)
    return discovered(pages_of(images, "the pile"), config)


def checked_config(
    classes: int, size: float | None, seed: int, either_polarity: bool, edges: Edges | None
) -> "DiscoveryConfig":
    from partwise._discovery.config import DiscoveryConfig

    if checked_count("classes", classes, 1) > MOST_CLASSES:
        raise PartwiseError(f"discovery keeps up to {MOST_CLASSES} classes, not {classes}")
    if size is not None and not (isinstance(size, Real) and SMALLEST <= size <= LARGEST):
        raise PartwiseError(f"the size must be from {SMALLEST} to {LARGEST:,} px, not {size!r}")
    seed, edges = checked_count("the seed", seed, 0), _checked_edges(edges)
    return DiscoveryConfig(int(classes), size, seed, bool(either_polarity), edges)


def discovered(pile: Sequence[LabelledImage], config: "DiscoveryConfig") -> Model:
    from partwise._discovery import discover as discovery

    return Model(discovery.discover(pile, config))


def _checked_edges(edges: Any) -> Edges | None:
    if not isinstance(edges, Edges | None):
        raise PartwiseError(f"edges come from partwise.compose.learn_edges, and {edges!r} does not")
    return edges


def _first_features(network: Any) -> Any:
    imported("torch", "taking leaves from a network", "nn")
    from partwise.nn._to_leaves import first_features

    return first_features(network)


def _base(model: Any) -> Detector:
    data = model_data(model, "classes are added to")
    if isinstance(data, HandBuilt):
        raise PartwiseError("learned classes cannot be added to a hand-built model")
    if not isinstance(data, Detector):
        advice = "; give it as the parts instead" if data.discovery else ""
        raise PartwiseError(f"the model has no classes to add to{advice}")
    return data


def _dictionaries(
    data: Saved, either_polarity: bool, edges: Edges | None
) -> tuple[Leaves | Edges, tuple[Level, ...]]:
    """The leaves and the levels that new classes are made of."""
    if isinstance(data, HandBuilt):
        raise PartwiseError("learned classes cannot be made of a hand-built model's parts")
    if not (source := data if isinstance(data, Detector) else data.discovery):
        raise PartwiseError("the model has no parts: discovery found nothing that repeats")
    signed = isinstance(source.leaves, Leaves) and source.leaves.signed
    if edges is not None or (either_polarity and signed):
        change = "to edges" if edges else "to either polarity"
        raise PartwiseError(f"new classes use the model's leaves, which cannot change {change}")
    return source.leaves, source.hierarchy.levels[:BLOCK_LEVELS]
