"""Covered objects, with the rule for misses on and off; edge leaves; and a model's own samples.

python -m benchmarks.generative DATA
"""

import argparse
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from unittest import mock

import partwise
from benchmarks.measuring import table
from benchmarks.peers import PEERS
from benchmarks.tasks import CARS, MUSIC, Finder, Scene, covered, finder, score
from partwise._io.coco import Annotation
from partwise._io.results import xywh_of
from partwise._training.data import augmentation as views
from partwise._training.scorers import self_training as training
from partwise._training.templates import misses
from partwise.compose import learn_edges

SAMPLES = 100
NO_RULE = mock.patch.object(misses, "NEEDED", (1, 1, 1))
NO_OCCLUSION_COMPENSATION = mock.patch.object(training, "FORGIVENESS", (0, 0))
NO_COVERED_VIEWS = mock.patch.object(views, "COVERED", 0)


def on_cars(data: Path) -> Iterator[tuple[str, ...]]:
    whole = CARS.scenes(data)
    hidden = covered(whole, CARS.backgrounds(data))

    def row(name: str, find: Finder) -> tuple[str, ...]:
        return name, *(f"{100 * score(find, scenes).ap50:.1f}" for scenes in (whole, hidden))

    for name, changes in {
        "partwise": (),
        "without the passes' rule for misses": (NO_RULE,),
        "without the verifier's forgiveness": (NO_OCCLUSION_COMPENSATION,),
        "without covered views in learning": (NO_COVERED_VIEWS,),
        "without all three": (NO_RULE, NO_OCCLUSION_COMPENSATION, NO_COVERED_VIEWS),
    }.items():
        with ExitStack() as stack:
            for change in changes:
                stack.enter_context(change)
            yield row(name, finder(CARS.learn(data)))
    edges = learn_edges(data / "bsds" / "images", data / "bsds" / "boundaries")
    yield row("with edge leaves", finder(CARS.learn(data, edges=edges)))
    hog = PEERS[CARS.name][-1]
    hog.fit(CARS.training(data))
    yield row(hog.name, hog.detect)


def on_own_samples(model: partwise.Model) -> str:
    scenes = []
    for seed in range(SAMPLES):
        image, truth = model.sample(3, seed=seed)
        scenes.append(Scene(image, [Annotation(t.label, xywh_of(t.xyxy), False) for t in truth]))
    return f"{100 * score(finder(model), scenes).ap50:.1f}"


def main() -> None:
    parser = argparse.ArgumentParser(description="Measure occlusion and sampling.")
    parser.add_argument("data", type=Path, help="the folder that holds music/, cars/ and bsds/")
    data = parser.parse_args().data
    table(("Cars", "AP50", "AP50, a third covered"), on_cars(data))
    rows = ((task.name, on_own_samples(task.learn(data))) for task in (CARS, MUSIC))
    table(("Model", f"AP50 on {SAMPLES} of its own samples"), rows)


if __name__ == "__main__":
    main()
