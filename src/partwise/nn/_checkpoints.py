"""Checkpoints of training. A resumed run gives the same result as an uninterrupted one."""

import time
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import nn

from partwise._errors import PartwiseError
from partwise.nn._network_file import Tensors, reading, write


class Point(NamedTuple):
    iteration: int  # counted from 1
    loss: float
    accuracy: float


@dataclass
class Curves:
    """A point for each iteration's batch, and now and then one for the held-out examples."""

    training: list[Point] = field(default_factory=list)
    validation: list[Point] = field(default_factory=list)


class Run(NamedTuple):
    """The state of training. The next batch and its rate follow from the length of `curves`."""

    network: nn.Module
    optimiser: torch.optim.Optimizer
    curves: Curves

    def state(self) -> Tensors:
        state = {f"network.{name}": value for name, value in self.network.state_dict().items()}
        for number, values in self.optimiser.state_dict()["state"].items():
            state |= {f"optimiser.{number}.{name}": value for name, value in values.items()}
        for name, points in vars(self.curves).items():
            state[f"curves.{name}"] = torch.tensor(points, dtype=torch.float64)
        return state

    def restore(self, state: Tensors) -> None:
        weights, moments = {}, dict[int, Tensors]()
        for key, value in state.items():
            owner, name = key.split(".", 1)
            if owner == "network":
                weights[name] = value
            elif owner == "optimiser":
                number, name = name.split(".", 1)
                moments.setdefault(int(number), {})[name] = value
            else:
                points = [Point(int(iteration), *rest) for iteration, *rest in value.tolist()]
                setattr(self.curves, name, points)
        self.network.load_state_dict(weights)
        self.optimiser.load_state_dict({**self.optimiser.state_dict(), "state": moments})


class Checkpoints:
    """One file, replaced every so many seconds."""

    def __init__(self, path: Path, seconds: float) -> None:
        self._path, self._seconds, self._written = path, seconds, time.monotonic()

    def read(self, identity: dict[str, Any]) -> Tensors | None:
        """The last state, if any. Raises `PartwiseError` if it is that of another run."""
        if not self._path.exists():
            return None
        try:
            with reading(self._path, "checkpoint") as (theirs, state):
                others = [name for name in identity if theirs[name] != identity[name]]
        except PartwiseError as error:
            raise PartwiseError(f"{error}; --restart starts afresh") from error
        if others:
            raise PartwiseError(
                f"{self._path} is from an unfinished run that differs in its {', '.join(others)}; "
                "repeat that command to finish it, or give --restart to discard it"
            )
        return state

    def write_if_due(self, identity: dict[str, Any], run: Run) -> None:
        if time.monotonic() - self._written >= self._seconds:
            write(self._path, "checkpoint", identity, run.state())
            self._written = time.monotonic()
