"""Counting symbols on six real sheets, from one crop a class. An error is a false or a missed one.

python -m benchmarks.counting DATA [--sheets NAME...] [--rows NAME...] [--threads N] [--rounds N]
"""

import argparse
import statistics
import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

import partwise
from benchmarks.measuring import machine, race, table, use_threads
from benchmarks.peers import SheetTemplates
from benchmarks.real_sheets import NAMES, Errors, RealSheet, matches_of, read_sheet
from partwise._options import DEFAULT_THRESHOLD

# A simulated user marks this many matches of each class, of those listed from this confidence.
MARKS = 5
SHOWN = 0.01

Mark = tuple[np.ndarray, partwise.Detection, bool]


class Trial:
    """One sheet's measurements. `rounds` are those of each timing."""

    def __init__(self, folder: Path, rounds: int) -> None:
        self._folder, self._rounds = folder, rounds

    def one_crop(self) -> Errors:
        return _errors(self._model, self._sheet)

    def peer(self) -> Errors:
        return self._sheet.fewest_errors(SheetTemplates(self._sheet).matches())

    def scan(self) -> Errors:
        return _errors(_learned(self._scan), self._scan)

    def peer_scan(self) -> Errors:
        return self._scan.fewest_errors(SheetTemplates(self._scan).matches())

    def three_crops(self) -> Errors:
        return _errors(_learned(self._sheet, crops=3), self._sheet)

    def marked(self) -> Errors:
        marks = [mark for own in self._doubtful for mark in own[:MARKS]]
        return _errors(self._model.correct(marks), self._sheet)

    def search_seconds(self) -> tuple[float, float]:
        """Ours at any angle, and the peer's at the quarter turns, even on an upright sheet."""
        sheet = replace(self._sheet, upright=False)
        ours, peer = partial(_learned(sheet).detect, sheet.grey), SheetTemplates(sheet).bare_calls
        seconds = race({"ours": ours, "peer": peer}, self._rounds)
        return seconds["ours"], seconds["peer"]

    def crop_seconds(self) -> float:
        """The median over the classes."""
        sheet = self._sheet
        learn = partial(partwise.learn, rotate=180, mirror=sheet.mirror)
        calls = {label: partial(learn, {label: [sheet.crop(label)]}) for label in sheet.boxes}
        return statistics.median(race(calls, self._rounds).values())

    def mark_seconds(self) -> float:
        """Likewise, for each one's most doubtful match."""
        calls = {own[0][1].label: partial(self._model.correct, own[:1]) for own in self._doubtful}
        return statistics.median(race(calls, self._rounds).values())

    @cached_property
    def _sheet(self) -> RealSheet:
        return read_sheet(self._folder)

    @cached_property
    def _scan(self) -> RealSheet:
        return read_sheet(self._folder, scanned=True)

    @cached_property
    def _model(self) -> partwise.Model:
        return _learned(self._sheet)

    @cached_property
    def _doubtful(self) -> list[list[Mark]]:
        """Each class's matches, the nearest to even odds first. The truth gives only verdicts."""
        sheet, found = self._sheet, self._model.detect(self._sheet.grey, SHOWN)
        right = sheet.verdicts(matches_of(found)).tolist()
        order = np.argsort(np.abs(found.confidence - DEFAULT_THRESHOLD), kind="stable")
        return [
            [(sheet.grey, found[n], right[n]) for n in order if found.labels[n] == label]
            for label in dict.fromkeys(found.labels)
        ]


def _learned(sheet: RealSheet, crops: int = 1) -> partwise.Model:
    examples = {label: sheet.crops(label, crops) for label in sheet.boxes}
    return partwise.learn(examples, rotate=0 if sheet.upright else 180, mirror=sheet.mirror)


def _errors(model: partwise.Model, sheet: RealSheet) -> Errors:
    return sheet.errors(matches_of(model.detect(sheet.grey)))


def _error_cells(errors: Sequence[Errors]) -> list[str]:
    return [*(f"{false} + {missed}" for false, missed in errors), str(np.sum(errors))]


def _race_cells(seconds: Sequence[tuple[float, float]]) -> list[str]:
    *each, (ours, peer) = *seconds, np.sum(seconds, axis=0)
    return [
        *(f"{a:.2f}; {b:.2f}" for a, b in each),
        f"{ours:.2f}; {peer:.2f}, {peer / ours:.1f} times as fast",
    ]


def _time_cells(seconds: Sequence[float]) -> list[str]:
    return [f"{each:.2f}" for each in (*seconds, statistics.median(seconds))]


class Row(NamedTuple):
    title: str
    measure: Callable[[Trial], object]
    cells: Callable[..., list[str]] = _error_cells  # for each sheet, and then for all


ROWS = {
    "one": Row("One crop a class", Trial.one_crop),
    "peer": Row("`matchTemplate`, at each sheet's best threshold", Trial.peer),
    "scan": Row("Poor scans", Trial.scan),
    "peer-scan": Row("`matchTemplate` on those, likewise", Trial.peer_scan),
    "three": Row("Three crops a class", Trial.three_crops),
    "marks": Row(f"One crop and {MARKS} marks a class", Trial.marked),
    "search": Row("A sheet, s: partwise; bare `matchTemplate`", Trial.search_seconds, _race_cells),
    "learn": Row("Learning one crop, s", Trial.crop_seconds, _time_cells),
    "correct": Row("Learning one mark, s", Trial.mark_seconds, _time_cells),
}


def measured(folders: Sequence[Path], rows: Sequence[Row], rounds: int) -> Iterator[list[str]]:
    """One sheet is held at a time, so each figure also goes to standard error as it comes."""
    figures: list[list[object]] = [[] for _ in rows]
    for folder in folders:
        trial = Trial(folder, rounds)
        for row, own in zip(rows, figures, strict=True):
            own.append(row.measure(trial))
            print(f"{folder.name}: {row.title}: {row.cells(own[-1:])[0]}", file=sys.stderr)
    return ([row.title, *row.cells(own)] for row, own in zip(rows, figures, strict=True))


def main() -> None:
    parser = argparse.ArgumentParser(description="Count symbols on real sheets, beside a peer.")
    parser.add_argument("data", type=Path, help="the folder that holds sheets/")
    parser.add_argument("--sheets", nargs="+", default=NAMES, metavar="NAME")
    parser.add_argument("--rows", nargs="+", default=list(ROWS), choices=ROWS)
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--rounds", type=int, default=3, help="of each timing, after a warm-up")
    arguments = parser.parse_args()
    print(f"{machine()}; threads: {arguments.threads}. Errors are false + missed.")
    use_threads(arguments.threads)
    folders = [arguments.data / "sheets" / name for name in arguments.sheets]
    rows = measured(folders, [ROWS[name] for name in arguments.rows], arguments.rounds)
    table(("", *arguments.sheets, "All"), rows)


if __name__ == "__main__":
    main()
