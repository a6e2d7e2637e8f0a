"""The training loop: AdaDelta on the cross-entropy, in one process or in several."""

import hashlib
import math
from collections.abc import Callable
from dataclasses import asdict
from functools import lru_cache
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from partwise._errors import PartwiseError
from partwise._progress import tracked
from partwise.nn._checkpoints import Checkpoints, Curves, Point, Run
from partwise.nn._classifier import Classifier, as_input, logits, score
from partwise.nn._data import Examples
from partwise.nn._layer import GaussianConv2d
from partwise.nn._parameter_groups import parameter_groups
from partwise.nn._processes import SINGLE_PROCESS, Processes
from partwise.nn._recipes import Settings
from partwise.nn._workers import repeatable

# How many times in a run the held-out examples are scored, and progress is reported.
_REPORTS = 10


def train(
    network: Classifier,
    examples: Examples,
    settings: Settings,
    seed: int = 0,
    *,
    validation: Examples | None = None,
    checkpoints: Checkpoints | None = None,
    processes: Processes = SINGLE_PROCESS,
    mixed: bool = False,
    report: Callable[[str], object] = lambda _: None,
) -> Curves:
    """Train a network in place, from whatever weights it has, and leave it on `processes.device`.

    The examples' targets index its outputs, and its layers draw no random numbers. `mixed` computes
    in bfloat16, with float32 parameters. A run goes on from its checkpoint, if there is one.
    """
    size, last = min(settings.batch_size, len(examples)), settings.iterations
    if size < processes.size:
        raise PartwiseError(f"a batch of {size} cannot be shared among {processes.size} processes")
    identity = _identity(network, examples, settings, seed) | {"mixed precision": str(mixed)}
    network.to(processes.device).train()
    run = Run(network, _optimiser(network, settings), Curves())
    if checkpoints and (state := processes.broadcast(lambda: checkpoints.read(identity))):
        run.restore(state)
        report(f"resuming after iteration {len(run.curves.training):,}")
    model: nn.Module = _Logits(network)
    if processes.size > 1:
        model = DistributedDataParallel(model)

    remaining = range(len(run.curves.training), last)
    with repeatable(), torch.backends.cudnn.flags(enabled=True, deterministic=True):
        for done in (
            tracked(remaining, len(remaining), "Training") if processes.is_main else remaining
        ):
            shard = examples.part(
                _batch(len(examples), size, seed, done)[processes.rank :: processes.size]
            )
            loss, right = _backpropagate(model, shard, size, processes, mixed)
            if not math.isfinite(loss):
                raise PartwiseError(
                    f"training diverged: the loss is {loss} at iteration {done + 1}"
                )
            _update(run, settings, min(1, (last - done) / max(settings.cooling * last, 1)))
            run.curves.training.append(Point(done + 1, loss, right))
            if processes.is_main and (done + 1) * _REPORTS // last > done * _REPORTS // last:
                report(_validate(network, run.curves, validation, last))
            if processes.is_main and checkpoints:
                checkpoints.write_if_due(identity, run)
    network.eval().zero_grad()
    return run.curves


class _Logits(nn.Module):
    def __init__(self, network: Classifier) -> None:
        super().__init__()
        self.network = network

    def forward(self, images: Tensor) -> Tensor:
        return logits(self.network, images)


def _identity(
    network: Classifier, examples: Examples, settings: Settings, seed: int
) -> dict[str, Any]:
    """All that a run's result depends on, as text. A checkpoint is resumed only if it matches."""
    weights = b"".join(each.numpy(force=True).tobytes() for each in network.parameters())
    facts = {"data": examples.digest(), "seed": seed, **asdict(settings)}
    facts["first weights"] = hashlib.sha256(weights).hexdigest()
    return {name.replace("_", " "): str(value) for name, value in facts.items()}


def _optimiser(network: Classifier, settings: Settings) -> torch.optim.Optimizer:
    groups, (means, sigmas) = [], settings.factors[0]
    for layer in network:
        rate = settings.linear_rate if isinstance(layer, nn.Linear) else settings.rate
        groups += parameter_groups(layer, rate, mean_factor=means, sigma_factor=sigmas)
        if isinstance(layer, GaussianConv2d):
            means, sigmas = settings.factors[1]
    groups = [{**group, "initial_lr": group["lr"]} for group in groups]
    return torch.optim.Adadelta(groups, rho=settings.rho)


def _batch(count: int, size: int, seed: int, number: int) -> Tensor:
    epoch, place = divmod(number, count // size)
    return _order(count, seed, epoch)[place * size : (place + 1) * size]


@lru_cache(maxsize=1)
def _order(count: int, seed: int, epoch: int) -> Tensor:
    return torch.from_numpy(np.random.default_rng([seed, epoch]).permutation(count))


def _backpropagate(
    model: nn.Module, shard: Examples, size: int, processes: Processes, mixed: bool
) -> list[float]:
    """Leave the whole batch's gradients in the model, and give its mean loss and accuracy."""
    model.zero_grad()
    targets = shard.targets.to(processes.device)
    with torch.autocast(processes.device.type, torch.bfloat16, enabled=mixed):
        outputs = model(as_input(shard.images, processes.device))
    loss = nn.functional.cross_entropy(outputs.float(), targets, reduction="sum") / size
    # DDP averages over the processes, whose shares of the batch may differ by one.
    (loss * processes.size).backward()
    right = (outputs.argmax(dim=1) == targets).sum() / size
    return processes.all_reduce(torch.stack([loss.detach(), right])).tolist()


@torch.no_grad()
def _update(run: Run, settings: Settings, rate_factor: float) -> None:
    for group in run.optimiser.param_groups:
        group["lr"] = rate_factor * group["initial_lr"]
    run.optimiser.step()
    if settings.shrinkage:
        for layer in run.network.modules():
            if isinstance(layer, GaussianConv2d):
                layer.weight.sub_(rate_factor * settings.shrinkage * layer.weight.sign())


def _validate(network: Classifier, curves: Curves, validation: Examples | None, last: int) -> str:
    """Add the held-out score to `curves`, and return a line of progress."""
    done = len(curves.training)
    _, loss, right = np.mean(curves.training[-max(last // _REPORTS, 1) :], axis=0)
    text = f"iteration {done:,} of {last:,}: loss {loss:.3f}, accuracy {right:.3f}"
    if validation:
        losses, hits = score(network.eval(), validation)
        network.train()
        point = Point(done, float(losses.mean()), float(hits.float().mean()))
        curves.validation.append(point)
        text += f"; held out: loss {point.loss:.3f}, accuracy {point.accuracy:.3f}"
    return text
