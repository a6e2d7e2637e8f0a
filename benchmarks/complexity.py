"""Figures 12 and 13 of Yuille and Mottaghi, redrawn with the real engine beside the formulas.

python -m benchmarks.complexity [-o FOLDER] [--models FOLDER]
"""

import argparse
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
from matplotlib.figure import Figure

import partwise
from benchmarks.dictionaries import regular, unshared
from benchmarks.measuring import machine, race, table
from partwise._model.hierarchy import Hierarchy
from partwise._search.bottom_up import bottom_up
from partwise._search.cost import level_costs
from partwise._search.plan import Plan, make_plan
from partwise.compose import Part, build

# The leaves' lattice is SIDE x SIDE, and q = 1 / STRIDE^2.
SIDE, STRIDE, CHILDREN, CONFIGURATIONS, LEVELS = 768, 2, 3, 16, 4
REGIMES = {
    "Result 1: dictionaries grow as 1/q^h": [2 * STRIDE ** (2 * h) for h in range(LEVELS + 1)],
    "Result 2: they grow, and then shrink": [4, 12, 40, 30, 12],
    "Result 3: they shrink as r^(H-h)": [CHILDREN ** (LEVELS - h) for h in range(LEVELS + 1)],
}
PILES = "horses", "omniglot", "music"
# Figure 13: the shares of leaves that show, the most levels, and the trials of each.
SHARES, DEPTH, TRIALS = (0.3, 0.4, 0.5, 0.6, 0.7, 0.8), 5, 400


class Curve(NamedTuple):
    """By level."""

    operations: np.ndarray
    seconds: np.ndarray


def bottom_up_cost(plans: Sequence[Plan], leaves: np.ndarray) -> Curve:
    """Of running each plan in turn. Each level is timed alone, on the maps of the one below."""
    operations, seconds = np.zeros((2, len(plans[0].stages)))
    for plan in plans:
        operations += [each.shared for each in level_costs(plan, leaves[0].size)]
        below = leaves
        for height, stage in enumerate(plan.stages):
            call = partial(bottom_up, replace(plan, stages=(stage,)), below)
            seconds[height] += race({"": call}, 9 if len(plans) == 1 else 1)[""]
            below = call().roots.copy()
    return Curve(operations, seconds)


def with_and_without_sharing(hierarchy: Hierarchy) -> tuple[Curve, Curve]:
    leaves = np.random.default_rng(0).integers(-60, 60, (hierarchy.leaves, SIDE, SIDE), np.int16)
    templates = range(hierarchy.sizes[-1])
    alone = [make_plan(unshared(hierarchy, [each]), [0]) for each in templates]
    return bottom_up_cost([make_plan(hierarchy, templates)], leaves), bottom_up_cost(alone, leaves)


def figure_12(path: Path) -> None:
    figure = Figure((12, 6.5), layout="constrained")
    levels = np.arange(1, LEVELS + 1)
    for (name, sizes), column in zip(REGIMES.items(), figure.subplots(2, 3).T, strict=True):
        curves = with_and_without_sharing(regular(sizes, CHILDREN, CONFIGURATIONS, STRIDE))
        for curve, label, style in zip(curves, ("shared", "unshared"), ("o-", "x--"), strict=True):
            column[0].semilogy(levels, curve.operations, style, label=label)
            column[1].semilogy(levels, 1e3 * curve.seconds, style, label=label)
        column[0].set(title=f"{name}\n{sizes}", ylabel="operations, equations 15 and 16")
        column[1].set(ylabel="measured, ms", xlabel="level h")
        for axes in column:
            axes.set_xticks(levels)
            axes.legend()
    figure.savefig(path, dpi=80)


def empirical(path: Path, models: Path) -> Iterator[tuple[object, ...]]:
    """Result 2 on discovered dictionaries. The objects are the parts that no larger one has."""
    figure = Figure((12, 6.5), layout="constrained")
    for name, column in zip(PILES, figure.subplots(2, 3).T, strict=True):
        hierarchy = partwise.load(models / f"{name}.partwise")._data.discovery.hierarchy
        levels, (shared, alone) = (
            range(1, len(hierarchy.sizes)),
            discovered_costs(hierarchy, SIDE**2),
        )
        column[0].plot([0, *levels], hierarchy.sizes, "o-")
        column[0].set(title=name, ylabel="parts", ylim=0, xticks=[0, *levels])
        column[1].semilogy(levels, shared, "o-", label="shared")
        column[1].semilogy(levels, alone, "x--", label="unshared")
        column[1].set(ylabel="operations, equations 15 and 16", xlabel="level h", xticks=levels)
        column[1].legend()
        sizes = ", ".join(map(str, hierarchy.sizes))
        yield name, sizes, *(f"{each.sum() / 1e6:,.0f}" for each in (shared, alone))
    figure.savefig(path, dpi=80)


def discovered_costs(hierarchy: Hierarchy, cells: int) -> np.ndarray:
    """Operations by level: with every part computed once, and with a tree for each object."""
    costs = np.zeros((2, len(hierarchy.levels)))
    for height, size in enumerate(hierarchy.sizes[1:], 1):
        lower = hierarchy.up_to(height)
        costs[0, height - 1] = level_costs(make_plan(lower, range(size)), cells)[-1].shared
        above = [each.child for each in hierarchy.levels[height : height + 1]]
        if len(templates := np.setdiff1d(range(size), above)):
            costs[1, :height] += [
                each.unshared for each in level_costs(make_plan(lower, templates), cells)
            ]
    return costs


def result_1() -> Iterator[tuple[object, ...]]:
    sizes = next(iter(REGIMES.values()))
    for top in range(1, LEVELS + 1):
        curves = with_and_without_sharing(
            regular(sizes[: top + 1], CHILDREN, CONFIGURATIONS, STRIDE)
        )
        totals = (
            (f"{c.operations.sum() / 1e6:,.0f}", f"{1e3 * c.seconds.sum():,.1f}") for c in curves
        )
        yield top, sizes[top], *(figure for pair in totals for figure in pair)


def detection_rate(levels: int, share: float, trials: int) -> float:
    """Of an object under the 2-out-of-3 rule, when each of its leaves shows with that chance.

    Its leaves are pixels in a row. An absent one costs far more than all others can give, so the
    object is found just if the rule can hide every absent leaf.
    """
    parts = [
        Part(
            f"{h + 1}",
            [(f"{h}", (x * 3**h, 0)) for x in range(3)],
            spread=0.01,
            joint=True,
            least=2,
            miss=0,
        )
        for h in range(levels)
    ]
    model = build({"0": [[1]]}, parts, stride=1, noise=0.02, clutter=0.3, least_visible=0)
    shown = np.random.default_rng([levels, round(100 * share)]).random((trials, 3**levels)) < share
    evidence = model.evidence(np.where(shown, 40, 215).astype(np.uint8), model.labels[0])
    return float(np.mean(evidence[:, 3**levels // 2] > -500))


def equation_18(share: np.ndarray, levels: int) -> np.ndarray:
    for _ in range(levels):
        share = share**3 + 3 * share**2 * (1 - share)
    return share


def figure_13(path: Path) -> Iterator[tuple[object, ...]]:
    figure = Figure((9, 4), layout="constrained")
    left, right = figure.subplots(1, 2)
    fine, some, levels = np.linspace(0, 1, 101), np.linspace(0, 1, 11), range(1, DEPTH + 1)
    left.plot(fine, fine, ":", color="grey")
    left.plot(fine, equation_18(fine, 1), label="equation 18")
    left.plot(some, [detection_rate(1, each, TRIALS) for each in some], "o", label="simulated")
    left.set(xlabel="share of children found", ylabel="share of parts found")
    left.legend()
    for share in SHARES:
        formula = [equation_18(share, each) for each in levels]
        simulated = [detection_rate(each, share, TRIALS) for each in levels]
        (line,) = right.plot([0, *levels], [share, *formula])
        right.plot(levels, simulated, "o", color=line.get_color())
        yield share, f"{formula[-1]:.3f}", f"{simulated[-1]:.3f}"
    right.set(xlabel="levels; at 0, the share of leaves that show", ylabel="share of objects found")
    figure.savefig(path, dpi=80)


def main() -> None:
    parser = argparse.ArgumentParser(description="Redraw figures 12 and 13.")
    parser.add_argument("-o", type=Path, default=Path("docs/pictures"), help="where to draw them")
    parser.add_argument("--models", type=Path, help="the folder that benchmarks.discovery wrote")
    given = parser.parse_args()
    folder = given.o
    folder.mkdir(parents=True, exist_ok=True)
    print(f"{machine()}; one thread")
    header = "Levels", "Objects", "Shared, M operations", "ms", "Unshared, M operations", "ms"
    table(header, result_1())
    figure_12(folder / "figure-12.png")
    if given.models:
        header = "Pile", "Parts by level", "Shared, M operations", "Unshared"
        table(header, empirical(folder / "figure-12-empirical.png", given.models))
    header = "Leaves that show", f"Equation 18, {DEPTH} levels", "Simulated"
    table(header, figure_13(folder / "figure-13.png"))


if __name__ == "__main__":
    main()
