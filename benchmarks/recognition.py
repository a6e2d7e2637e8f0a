"""One-shot and few-shot recognition, beside HOG with a linear SVM.

python -m benchmarks.recognition DATA
"""

import argparse
from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np
from sklearn.svm import LinearSVC

import partwise
from benchmarks.measuring import machine, table, timed, use_threads
from partwise._io.datasets import labelled_crops

SHOTS = (1, 10, 100)
HOG = cv2.HOGDescriptor((32, 32), (16, 16), (4, 4), (8, 8), 12, 1, -1, 0, 0.2, False, 64, True)


def split(folder: Path, name: str, shots: int | None = None) -> dict[str, list[np.ndarray]]:
    classes = {}
    for page in labelled_crops(folder, name):
        classes.setdefault(page.labels[0], []).append(page.read().grey)
    return {label: images[:shots] for label, images in classes.items()}


def flat(classes: dict[str, list[np.ndarray]]) -> tuple[list[np.ndarray], np.ndarray]:
    images = [image for each in classes.values() for image in each]
    return images, np.repeat(list(classes), list(map(len, classes.values())))


def hog(image: np.ndarray) -> np.ndarray:
    """Of the square around the ink, which does much better than the whole image."""
    ink = cv2.absdiff(image, np.full_like(image, np.median(image)))
    left, top, width, height = cv2.boundingRect(np.uint8(ink > 64))
    side = round(1.2 * max(width, height))
    centre = side + left + (width - 1) / 2, side + top + (height - 1) / 2
    square = cv2.getRectSubPix(np.pad(ink, side), (side, side), centre)
    return HOG.compute(cv2.resize(square, HOG.winSize, interpolation=cv2.INTER_AREA))


def trial(train: dict, test: dict) -> np.ndarray:
    """Our accuracy and HOG's; and each one's seconds an image."""
    (examples, labels), (images, truth) = flat(train), flat(test)
    model = partwise.learn(train)
    model.classify(images[0])
    results, ours = timed(lambda: model.classify(images))
    svm = LinearSVC(C=0.1).fit(list(map(hog, examples)), labels)
    guesses, theirs = timed(lambda: svm.predict(list(map(hog, images))))
    right = [np.mean(each == truth) for each in (np.array([r.label for r in results]), guesses)]
    return np.array([*right, ours / len(images), theirs / len(images)])


def rows(data: Path) -> Iterator[tuple[str, ...]]:
    def row(name: str, figures: np.ndarray) -> tuple[str, ...]:
        ours, theirs, *seconds = figures
        times = (f"{1e3 * each:.1f}" for each in seconds)
        return name, f"{100 * ours:.1f}", f"{100 * theirs:.1f}", *times

    test = split(data / "mnist", "test")
    for shots in SHOTS:
        yield row(f"MNIST, {shots} a class", trial(split(data / "mnist", "train", shots), test))
    runs = sorted((data / "omniglot" / "runs").iterdir())
    trials = [trial(split(run / "train", "train"), split(run / "test", "test")) for run in runs]
    yield row(f"Omniglot, {len(runs)} one-shot runs", np.mean(trials, axis=0))


def main() -> None:
    parser = argparse.ArgumentParser(description="Measure recognition.")
    parser.add_argument("data", type=Path, help="the folder that holds mnist/ and omniglot/")
    data = parser.parse_args().data
    print(f"{machine()}; one thread")
    use_threads(1)
    header = "Task", "partwise, %", "HOG + SVM, %", "An image, ms", "HOG's, ms"
    table(header, rows(data))


if __name__ == "__main__":
    main()
