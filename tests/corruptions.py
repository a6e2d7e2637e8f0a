"""Seeded corruptions of each format that partwise parses, and what a user would do with each."""

import gzip
import re
import struct
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np

import partwise
from partwise._batch.jobs import Outcome
from partwise._batch.journal import Journal
from partwise._io.batches import read_batch
from partwise._io.datasets import labelled_pages
from tests import exports, letters
from tests.drawing import grid
from tests.io.model_files import contents, mended, mended_raw, raw, saved_copy

WORDS = (
    *(b"", b"-1", b"0", b"1e308", b"1e999", b"nan", b"null", b"true", b"9" * 5000, b"[]", b"{}"),
    *(b'""', b"\\u0000", b"\\ud800", b"\0", b"..", b"/", b"&a", b"*a", b"&#0;", b"[" * 2000),
)
NUMBERS = (-1, 0, 1, 2, 3, 64, 127, 511, 2**15, 2**31 - 1, -(2**31), 1e-30, 0.01, 1e5, 1e38)
VALUES = (*NUMBERS, 2**70, 10**400, float("inf"), float("nan"), None, True, "", "x", [], {})


class Subject(NamedTuple):
    file: Path
    use: Callable[[], object]
    corrupt: Callable[[Path, np.random.Generator], None]


def tally(subject, count):
    """How many corruptions were used, and how many refused. Any other end is raised."""
    sound, ends = subject.file.read_bytes(), Counter()
    subject.use()
    for seed in range(count):
        subject.file.write_bytes(sound)
        subject.corrupt(subject.file, np.random.default_rng(seed))
        try:
            subject.use()
            ends["used"] += 1
        except partwise.PartwiseError:
            ends["refused"] += 1
        except Exception as error:
            error.add_note(f"with seed {seed}, in {subject.file}")
            raise
    return ends


def pick(choices, rng):
    return choices[rng.integers(len(choices))]


def corrupt_bytes(file, rng):
    """Flips a bit, cuts the end, drops or repeats a run, or replaces a word."""
    data = bytearray(file.read_bytes())
    # Headers are short, and hold most of what can go wrong.
    at = int(len(data) * rng.random() ** pick((1, 4), rng))
    run = slice(at, at + int(rng.integers(1, 20)))
    match rng.integers(6):
        case 0:
            data[at] ^= 1 << rng.integers(8)
        case 1:
            del data[at:]
        case 2:
            data[run] = data[run] * pick((0, 2), rng)
        case 3:
            data[run] = rng.bytes(len(data[run]))
        case _:
            word = pick(list(re.finditer(rb'[\w.]+|"[^"]*"|\0+', data[:20_000])), rng).span()
            data[slice(*word)] = pick(WORDS, rng)
    file.write_bytes(data)


def corrupt_model(file, rng):
    """Changes a value or a shape and mends the checksum, so that the model's own checks decide."""
    header, tensors = contents(file)
    name = pick(sorted(tensors), rng)
    tensor, way = tensors[name], rng.random()
    if way < 0.35 or not tensor.size:
        parent, key = pick(list(_places(header, "model")), rng)
        parent[key] = pick(VALUES, rng)
    elif way < 0.45:
        shorter, other = tensor[..., :-1], pick((np.int64, np.float32, np.uint8), rng)
        reshaped = tensor[:-1], tensor[:0], shorter, tensor.T, tensor[None], tensor.astype(other)
        tensors[name] = pick(reshaped, rng).copy()
    else:
        at = pick((rng.integers(tensor.size), -1, slice(None)), rng) if way > 0.8 else None
        at = rng.integers(tensor.size) if at is None else at
        value = pick(NUMBERS, rng) if rng.random() < 0.7 else tensor.max().item() + 1
        with np.errstate(all="ignore"):
            tensor.reshape(-1)[at] = np.array(value).astype(tensor.dtype)
    mended(file, header, tensors)


def corrupt_model_json(file, rng):
    """Changes the text of its JSON, which holds the arrays' shapes too, and mends the checksum."""
    header, tensors = raw(file)
    file.write_bytes(tensors["model"].tobytes())
    corrupt_bytes(file, rng)
    mended_raw(file, header, tensors | {"model": np.frombuffer(file.read_bytes(), np.uint8)})


def _places(parent, key):
    """Of every value in nested JSON, but the names of tensors and kinds."""
    value = parent[key]
    if not (key in ("kind", "type") or str(value).startswith("model.")):
        yield parent, key
    if isinstance(value, dict | list):
        for inner in value if isinstance(value, dict) else range(len(value)):
            yield from _places(value, inner)


def _model(kind, version, corrupt, searched=True):
    def subject(folder):
        file = saved_copy(kind, version, folder / "model.partwise")
        image = grid(["valve", "flag"]).pixels
        if kind == "built":
            image = letters.page(9, 9, *letters.written(letters.TEE, 2, 1))

        def use():
            model = partwise.load(file)
            for each in list(model.detect(image, threshold=0))[:2] if searched else ():
                assert each.parse.part == each.label

        return Subject(file, use, corrupt)

    return subject


def _labels(write, name):
    def subject(folder):
        # Nested, so that a stray `..` leads to no other files.
        (folder := folder / "data" / "set").mkdir(parents=True)
        data = write(folder)
        return Subject(
            folder / name, lambda: [page.read() for page in labelled_pages(data)], corrupt_bytes
        )

    return subject


def _yolo_with_a_list(folder):
    exports.write(folder / "train.txt", "./images/train/Plan ä.png\nimages/train/empty.png\n")
    return exports.write_yolo(folder, "path: .\nnc: 2\ntrain: [train.txt]\n")


def _yolo_without_yaml(folder):
    exports.write_yolo(folder).unlink()
    exports.write(folder / "classes.txt", "Rückschlag\nno\n")
    return folder


def _voc_with_a_list(folder):
    exports.write(folder / "ImageSets/Main/train.txt", "Plan ä\nempty\n")
    return exports.write_voc(folder)


def _idx(pack):
    def write(folder):
        images = b"\0\0\x08\x03" + struct.pack(">3I", 2, 3, 4) + bytes(range(24))
        (folder / "train-images-idx3-ubyte").write_bytes(pack(images))
        (folder / "train-labels-idx1-ubyte").write_bytes(b"\0\0\x08\x01\0\0\0\x02\x07\x03")
        return folder

    return _labels(write, "train-images-idx3-ubyte")


def _cifar(folder):
    (folder / "data_batch_1.bin").write_bytes(2 * (b"\x01" + bytes(range(256)) * 12))
    exports.write(folder / "batches.meta.txt", "valve\npump\n")
    return folder


def _network(folder):
    from partwise.nn import load

    file = folder / "network.net"
    file.write_bytes((Path(__file__).parent / "nn" / "saved" / "network-1.net").read_bytes())
    return Subject(file, lambda: load(file), corrupt_bytes)


def _coco_as_input(folder):
    file = exports.write_coco(folder)

    def use():
        [page.read() for page in labelled_pages(file)]
        batch = read_batch([file])
        return batch.category_ids(["valve"]), [image.read() for image in batch.images]

    return Subject(file, use, corrupt_bytes)


def _journal(folder):
    file, outcomes = folder / "journal", {b"%d" % n: Outcome([{"score": n}]) for n in range(4)}
    with Journal(file) as journal:
        journal.begin({"model": "a"})
        for key, outcome in outcomes.items():
            journal.add(key, outcome)

    def use():
        with Journal(file) as journal:
            assert journal.differences({"model": "a"}) == []
            for key, place in journal.earlier.items():
                assert journal.outcome_at(place) == outcomes[key]

    return Subject(file, use, corrupt_bytes)


# Each makes its subject in an empty folder.
FORMATS = {
    "COCO": _coco_as_input,
    "YOLO data.yaml": _labels(_yolo_with_a_list, "data.yaml"),
    "YOLO image list": _labels(_yolo_with_a_list, "train.txt"),
    "YOLO labels": _labels(_yolo_with_a_list, "labels/train/Plan ä.txt"),
    "YOLO classes.txt": _labels(_yolo_without_yaml, "classes.txt"),
    "Darknet obj.data": _labels(exports.write_darknet, "obj.data"),
    "CVAT XML": _labels(exports.write_cvat, "annotations.xml"),
    "Label Studio JSON": _labels(exports.write_label_studio, "tasks.json"),
    "VOC XML": _labels(_voc_with_a_list, "Annotations/Plan ä.xml"),
    "VOC list": _labels(_voc_with_a_list, "ImageSets/Main/train.txt"),
    "IDX": _idx(bytes),
    "IDX, gzipped": _idx(lambda data: gzip.compress(data, mtime=0)),
    "CIFAR": _labels(_cifar, "data_batch_1.bin"),
    "journal": _journal,
    "model, as bytes": _model("posed", 2, corrupt_bytes, searched=False),
    "model, as JSON": _model("mixed", 2, corrupt_model_json, searched=False),
    "network, as bytes": _network,
}
MODELS = {
    f"{kind} model, format {version}": _model(kind, version, corrupt_model)
    for kind in ("learned", "network-leaves", "cnn", "posed", "discovered", "built")
    for version in (1, 2)
} | {
    f"{kind} model, format 2": _model(kind, 2, corrupt_model)
    for kind in ("mixed", "photographs", "turned")
}
