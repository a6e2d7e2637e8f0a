"""Discovery: what it recovers from known models, sheets, scores and photographs, unlabelled.

python -m benchmarks.discovery DATA -o FOLDER [CHECK ...]

FOLDER keeps the models of `music`, `horses` and `omniglot`, which `benchmarks.complexity` reads,
and a picture of the horses' class.
"""

import argparse
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageOps

import partwise
from benchmarks import known_models, sheets
from benchmarks.measuring import command, machine, table
from benchmarks.recognition import flat, split
from partwise._geometry.boxes import ious
from partwise._io.coco import read_coco

Rows = Iterator[tuple[object, ...]]
Truth = tuple[Sequence[object], np.ndarray]  # labels and xyxy
Hits = Callable[[np.ndarray, np.ndarray], np.ndarray]


def centred_in(found: np.ndarray, true: np.ndarray) -> np.ndarray:
    centres = (found[:, None, :2] + found[:, None, 2:]) / 2
    return ((centres >= true[:, :2]) & (centres <= true[:, 2:])).all(axis=2)


def overlapping(found: np.ndarray, true: np.ndarray) -> np.ndarray:
    return ious(found, true) >= 0.5


def best_f1(
    model: partwise.Model, scenes: Iterable[tuple[np.ndarray, Truth]], hits: Hits
) -> dict[object, float]:
    """For each true label, that of the class which finds it best. An instance is hit once."""
    results = [(model.detect(image), truth) for image, truth in scenes]

    def f1(name: str, label: object) -> float:
        right = count = 0
        for found, (labels, xyxy) in results:
            mine = found.xyxy[np.array(found.labels, str) == name]
            true = xyxy[np.array(labels) == label]
            free, count = np.ones(len(true), bool), count + len(mine) + len(true)
            for row in hits(mine, true):
                free[np.flatnonzero(row & free)[:1]] = False
            right += np.count_nonzero(~free)
        return 2 * right / count

    labels = sorted({each for _, truth in results for each in truth[0]})
    return {label: max((f1(name, label) for name in model.labels), default=0) for label in labels}


def known(data: Path, folder: Path) -> Rows:
    scores = []
    for seed in range(10):
        source = known_models.known_model(seed)
        model = partwise.discover([image for image, _ in known_models.drawn(source, range(12))])
        new = known_models.drawn(source, range(100, 112))
        scores += best_f1(model, ((i, (t.labels, t.xyxy)) for i, t in new), overlapping).values()
    found = np.count_nonzero(np.array(scores) >= 0.9)
    yield "10 known models: objects with F1 0.9", f"{found} of {len(scores)}"


def nothing(data: Path, folder: Path) -> Rows:
    rng, shape = np.random.default_rng(0), (8, 512, 512)
    piles = {
        "Uniform noise": rng.integers(256, size=shape),
        "Gaussian noise": rng.normal(128, 20, shape).clip(0, 255),
        "Blank pages": np.full(shape, 255),
    }
    for name, pile in piles.items():
        yield f"{name}: classes", len(partwise.discover(list(pile.astype(np.uint8))).labels)


def characters(data: Path, folder: Path) -> Rows:
    every, counts, classes = sheets.drawings(data, 30), [], []
    for start in range(0, len(every), 6):
        crops = every[start : start + 6]
        *pile, new = (sheets.sheet(crops, start + seed, bend=1) for seed in range(5))
        model = partwise.discover([each.grey for each in pile])
        half = np.array([crops[n].shape[::-1] for n in new.truth.label]) / 2
        centres = np.column_stack([new.truth.centre.real, new.truth.centre.imag])
        truth = new.truth.label.tolist(), np.hstack([centres - half, centres + half])
        scores = best_f1(model, [(new.grey, truth)], overlapping)
        counts.append(sum(each >= 0.9 for each in scores.values()))
        classes.append(len(model.labels))
    yield "5 sets of 6 characters: those with F1 0.9", ", ".join(map(str, counts))
    yield "Their classes", ", ".join(map(str, classes))


def music(data: Path, folder: Path) -> Rows:
    pile = [each.path for each in read_coco(data / "music" / "train_full.json").images]
    seconds, peak = command("discover", *pile, "-o", folder / "music.partwise")
    yield f"Music, {len(pile)} pages", f"{seconds:.0f} s, {peak:,.0f} MB"
    pages = (each.page() for each in read_coco(data / "music" / "dev.json").images)
    scenes = ((page.read().grey, (page.labels, page.boxes)) for page in pages)
    scores = best_f1(partwise.load(folder / "music.partwise"), scenes, centred_in)
    for label, score in sorted(scores.items(), key=lambda each: -each[1]):
        yield f"Its F1 on `{label}`", f"{score:.2f}"


def horses(data: Path, folder: Path) -> Rows:
    images, masks = (sorted((data / "horses" / each).iterdir()) for each in ("images", "masks"))
    model = partwise.discover(images[::2])
    model.save(folder / "horses.partwise")
    on_horse = dict.fromkeys(model.labels, 0)
    for image, mask in zip(images[1::2], masks[1::2], strict=True):
        found, figure = model.detect(image), np.asarray(Image.open(mask).convert("L")) > 0
        for label in set(found.labels):
            x, y = found.xyxy[found.labels.index(label)].reshape(2, 2).mean(axis=0).astype(int)
            on_horse[label] += figure[y, x]
    label = max(on_horse, key=on_horse.get)
    class_picture(model, label, images[1::2]).save(folder / "horses.jpg", quality=85)
    share = on_horse[label] / len(images[1::2])
    yield f"Horses: held-out images with `{label}` on the horse", f"{share:.0%}"


def class_picture(model: partwise.Model, label: str, images: Sequence[Path]) -> Image.Image:
    """The mean of a class's examples, and then its best detection in the first few images."""
    (width, height), picture = (200, 150), Image.new("RGB", (5 * 204, 2 * 154), "white")
    exemplars = model._data.classes[model.labels.index(label)].exemplars
    crops = [Image.fromarray(each.crop()) for each in exemplars]
    mean = np.mean([each.resize(crops[0].size) for each in crops], axis=0).astype(np.uint8)
    tiles = [ImageOps.autocontrast(Image.fromarray(mean)).convert("RGB")]
    for path in images[:9]:
        tiles.append(Image.open(path).convert("L").convert("RGB"))
        for each in [each for each in model.detect(path) if each.label == label][:1]:
            ImageDraw.Draw(tiles[-1]).rectangle(each.xyxy, outline="#ffb000", width=3)
    for n, tile in enumerate(tiles):
        picture.paste(
            ImageOps.pad(tile, (width, height), color="white"), (n % 5 * 204, n // 5 * 154)
        )
    return picture


def omniglot(data: Path, folder: Path) -> Rows:
    background = partwise.discover(data / "omniglot" / "background")
    background.save(folder / "omniglot.partwise")
    for name, parts in (("without", None), ("with", background)):
        errors = []
        for run in sorted((data / "omniglot" / "runs").iterdir()):
            images, truth = flat(split(run / "test", "test"))
            results = partwise.learn(split(run / "train", "train"), parts=parts).classify(images)
            errors.append(np.mean(truth != [each.label for each in results]))
        yield f"Omniglot one-shot error {name} `--parts`", f"{np.mean(errors):.1%}"


CHECKS = {each.__name__: each for each in (known, nothing, characters, music, horses, omniglot)}


def main() -> None:
    parser = argparse.ArgumentParser(description="Measure discovery.")
    parser.add_argument("data", type=Path, help="the folder that holds the data sets")
    parser.add_argument("checks", nargs="*", default=CHECKS, help=f"of {', '.join(CHECKS)}")
    parser.add_argument("-o", type=Path, required=True, help="where to keep the models")
    given = parser.parse_intermixed_args()
    given.o.mkdir(parents=True, exist_ok=True)
    print(machine())
    rows = (row for name in given.checks for row in CHECKS[name](given.data, given.o))
    table(("Check", "Result"), rows)


if __name__ == "__main__":
    main()
