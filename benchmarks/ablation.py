"""What joint training and the CNN each add, and what the proposals find on their own.

python -m benchmarks.ablation DATA [--tasks NAME ...] [--seed N]
"""

import argparse
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import partwise
from benchmarks.measuring import machine, table, use_threads
from benchmarks.proposals import recall
from benchmarks.tasks import CARS, MUSIC, MUSIC_FULL, SHAPES, finder, score
from partwise._training.config import TrainConfig
from partwise._training.templates.config import JointConfig, TemplateConfig

TASKS = {"music": MUSIC, "music-full": MUSIC_FULL, "shapes": SHAPES, "cars": CARS}
HEADER = (
    *("Task", "Joint training", "Proposals an image", "Their recall", "Their AP50"),
    *("Linear head", "CNN"),
)
JOINT_TRAINING = {
    "no": TrainConfig(templates=TemplateConfig(joint=JointConfig(steps_per_example=0))),
    "yes": TrainConfig(),
}


def without_cnn(model: partwise.Model) -> partwise.Model:
    """The model that learning had before its last stage."""
    classes = tuple(
        replace(each, cnn_head=None, calibration=replace(each.calibration, cnn=0, before_cnn=1))
        for each in model._data.classes
    )
    return partwise.Model(replace(model._data, classes=classes, cnns=()))


def rows(data: Path, name: str, seed: int) -> Iterator[tuple[str, ...]]:
    task = TASKS[name]
    scenes = task.scenes(data)
    for jointly, config in JOINT_TRAINING.items():
        model = task.learn_with(data, config, seed)
        proposed = recall(model, scenes)
        later = (score(finder(each), scenes).ap50 for each in (without_cnn(model), model))
        shares = (f"{100 * each:.1f}" for each in (proposed.recall, proposed.ap50, *later))
        yield name, jointly, f"{proposed.proposals:,.0f}", *shares


def main() -> None:
    parser = argparse.ArgumentParser(description="Leave out stages of learning and detection.")
    parser.add_argument("data", type=Path, help="the folder that holds music/, shapes/ and cars/")
    parser.add_argument("--tasks", nargs="+", choices=TASKS, default=list(TASKS))
    parser.add_argument("--seed", type=int, default=0, help="of learning")
    arguments = parser.parse_args()
    print(f"{machine()}; one thread")
    use_threads(1)
    data, seed = arguments.data, arguments.seed
    table(HEADER, (row for name in arguments.tasks for row in rows(data, name, seed)))


if __name__ == "__main__":
    main()
