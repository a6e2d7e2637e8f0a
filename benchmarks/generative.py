"""Covered objects, with the rule for misses on and off; edge leaves; and a model's own samples.

python -m benchmarks.generative DATA
"""

import argparse
from collections.abc import Iterator
from pathlib import Path

import partwise
from benchmarks.measuring import table
from benchmarks.peers import PEERS
from benchmarks.tasks import CARS, MUSIC, Finder, Scene, covered, finder, score
from partwise._io.boxes import Annotation
from partwise._io.results import xywh_of
from partwise._training.config import TrainConfig
from partwise._training.data.config import AugmentConfig
from partwise._training.scorers.config import HeadConfig, ScorerConfig
from partwise._training.templates.config import TemplateConfig
from partwise.compose import learn_edges

SAMPLES = 100
NO_RULE = TemplateConfig(min_visible=(1, 1, 1))
NO_COMPENSATION = ScorerConfig(head=HeadConfig(occlusion_compensation=0))
NO_COVERED_SAMPLES = AugmentConfig(covered_share=0)
CONFIGS = {
    "partwise": TrainConfig(),
    "without the passes' rule for misses": TrainConfig(templates=NO_RULE),
    "without occlusion compensation": TrainConfig(scorers=NO_COMPENSATION),
    "without covered samples in training": TrainConfig(augment=NO_COVERED_SAMPLES),
    "without all three": TrainConfig(
        templates=NO_RULE, scorers=NO_COMPENSATION, augment=NO_COVERED_SAMPLES
    ),
}


def on_cars(data: Path) -> Iterator[tuple[str, ...]]:
    whole = CARS.scenes(data)
    hidden = covered(whole, CARS.backgrounds(data))

    def row(name: str, find: Finder) -> tuple[str, ...]:
        return name, *(f"{100 * score(find, scenes).ap50:.1f}" for scenes in (whole, hidden))

    for name, config in CONFIGS.items():
        yield row(name, finder(CARS.learn_with(data, config)))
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
