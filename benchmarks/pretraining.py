"""A network that starts from discovered parts, against the same one from a random start.

python -m benchmarks.pretraining DATA WORK [mnist] [eth80] [--tune]
python -m benchmarks.pretraining DATA WORK [cars] [music] --leaves NET

DATA holds the sets, by those names. Discovery sees training images alone, and no labels; its models
are kept in WORK. Each seed draws 10 labelled images a class, which every start then trains on.
`--tune` scores each start's candidate settings on held-out training images instead.
`--leaves` measures the other direction: detectors on the features of NET, and on gradients.
"""

import argparse
import copy
import itertools
import statistics
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from torch import nn

import partwise
from benchmarks import tasks
from benchmarks.measuring import table
from partwise.nn import GaussianConv2d, from_parts
from partwise.nn._classifier import score
from partwise.nn._data import Examples, read_examples, read_training_examples
from partwise.nn._few_labels import SETTINGS, with_head
from partwise.nn._from_parts import THRESHOLDS, standardise
from partwise.nn._training import train

SHOTS, SEEDS, TUNING_SEEDS = 10, range(5), (100, 101)
# How many unlabelled images discovery gets, and the share of each class that tuning holds out.
SETS = {"mnist": (1000, 0.1), "eth80": (400, 0.4)}
DETECTION = {task.name: task for task in (tasks.CARS, tasks.MUSIC)}
# How many of the three layers keep the weights that `from_parts` gives them.
STARTS = {"parts": 3, "edges": 1, "random": 0}
# A rate, the iterations, and whether the linear layer starts from its regression or from zero.
CANDIDATES = [(0.1, 60, True), (1, 60, True), (1, 200, False), (1, 500, False)]
# The command's own for the parts, and for the others the best of a random start.
USUAL = SETTINGS.rate, SETTINGS.iterations, True
FOR_RANDOM = {"mnist": (1, 500, False), "eth80": (1, 60, True)}


def drawn(examples: Examples, seed: int) -> Examples:
    rng, targets = np.random.default_rng(seed), examples.targets.numpy()
    rows = [
        rng.choice(np.flatnonzero(targets == each), SHOTS, False) for each in np.unique(targets)
    ]
    return examples.part(torch.from_numpy(np.concatenate(rows)))


@torch.no_grad()
def randomise(network: nn.Sequential, kept: int, images: torch.Tensor, seed: int) -> None:
    """Draw the later layers' weights afresh, with gains and biases set as for the parts."""
    torch.manual_seed(seed)
    places = [n for n, layer in enumerate(network) if isinstance(layer, GaussianConv2d)]
    for place, threshold in list(zip(places, (None, *THRESHOLDS), strict=True))[kept:]:
        layer, maps = network[place], network[:place](images)
        layer.weight.normal_()
        if threshold is None:
            # As in the recipes, first filters have a zero sum and one length.
            layer.weight -= layer.weight.mean(dim=2, keepdim=True)
            layer.weight /= layer.kernel().flatten(1).norm(dim=1)[:, None, None]
            layer.weight /= layer(maps).std()
        else:
            standardise(layer, maps, threshold)


def accuracy(
    layers: nn.Sequential, labelled: Examples, scored: Examples, choice: tuple, seed: int
) -> float:
    network, (rate, iterations, fitted) = with_head(copy.deepcopy(layers), labelled), choice
    if not fitted:
        nn.init.zeros_(network[-1].weight), nn.init.zeros_(network[-1].bias)
    train(network, labelled, replace(SETTINGS, rate=rate, iterations=iterations), seed)
    return 100 * float(score(network, scored)[1].float().mean())


def starts(model: partwise.Model, labelled: Examples, seed: int) -> dict[str, nn.Sequential]:
    images = labelled.images / 255
    first = from_parts(model, images)
    made = {start: copy.deepcopy(first) for start in STARTS}
    for start, kept in STARTS.items():
        randomise(made[start], kept, images, seed)
    return made


def discovered(examples: Examples, count: int, file: Path) -> partwise.Model:
    if not file.exists():
        rows = np.random.default_rng(0).permutation(len(examples))[:count]
        partwise.discover(list(examples.images.numpy()[rows, 0]), classes=1).save(file)
    return partwise.load(file)


def tuning(data: Path, work: Path) -> Iterator[list[object]]:
    count, share = SETS[data.name]
    pool, held = read_training_examples(data, 128, False).split(share)
    model = discovered(pool, count, work / f"{data.name}-tuning.partwise")
    draws = [(drawn(pool, seed), seed) for seed in TUNING_SEEDS]
    made = [starts(model, *each) for each in draws]
    for start, choice in itertools.product(STARTS, CANDIDATES):
        runs = [
            accuracy(each[start], labelled, held, choice, seed)
            for each, (labelled, seed) in zip(made, draws, strict=True)
        ]
        yield [data.name, start, *choice, f"{statistics.mean(runs):.1f}"]


def testing(data: Path, work: Path) -> Iterator[list[object]]:
    pool = read_training_examples(data, 128, False)
    test = read_examples(data, "test", pool.images.shape[1:]).among(pool.labels)
    model = discovered(pool, SETS[data.name][0], work / f"{data.name}.partwise")
    runs = {start: [] for start in STARTS}
    for seed in SEEDS:
        labelled = drawn(pool, seed)
        for start, layers in starts(model, labelled, seed).items():
            choice = USUAL if start == "parts" else FOR_RANDOM[data.name]
            runs[start].append(accuracy(layers, labelled, test, choice, seed))
    for start, each in runs.items():
        lead = np.subtract(runs["parts"], each).tolist()
        by_seed = ", ".join(f"{one:.1f}" for one in each)
        yield [data.name, start, spread(each), by_seed, spread(lead) if start != "parts" else ""]


def detecting(task: tasks.Task, data: Path, network: Path | None) -> list[object]:
    result = tasks.score(tasks.finder(task.learn(data, leaves=network)), task.scenes(data))
    cells = network.name if network else "gradients"
    return [task.name, cells, f"{100 * result.ap50:.1f}", f"{tasks.f1(result):.2f}"]


def spread(values: list[float]) -> str:
    return f"{statistics.mean(values):.1f} ± {statistics.stdev(values):.1f}"


def main() -> None:
    parser = argparse.ArgumentParser(description="Pre-training against a random start.")
    parser.add_argument("data", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("sets", nargs="*", help=" or ".join([*SETS, *DETECTION]))
    parser.add_argument("--tune", action="store_true", help="score the candidate settings")
    parser.add_argument("--leaves", type=Path, metavar="NET", help="detect on its features")
    arguments = parser.parse_args()
    known = DETECTION if arguments.leaves else SETS
    names = arguments.sets or list(known)
    if unknown := set(names) - set(known):
        parser.error(f"the sets are {' and '.join(known)}, not {unknown.pop()!r}")
    if arguments.leaves:
        runs = itertools.product(names, (arguments.leaves, None))
        every = (detecting(DETECTION[name], arguments.data, network) for name, network in runs)
        table(["Data", "Cells", "AP50", "Best F1"], every)
        return
    arguments.work.mkdir(parents=True, exist_ok=True)
    rows, columns = testing, ["Accuracy, %", "By seed", "Lead of parts"]
    if arguments.tune:
        rows, columns = tuning, ["Rate", "Iterations", "Fitted linear layer", "Held out, %"]
    every = (row for name in names for row in rows(arguments.data / name, arguments.work))
    table(["Data", "Start", *columns], every)


if __name__ == "__main__":
    main()
