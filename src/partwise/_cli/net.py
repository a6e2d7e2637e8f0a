"""`partwise net`. PyTorch is imported only once one of its commands runs."""

import atexit
import gc
import importlib
import json
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from partwise._cli import options, terminal
from partwise._errors import PartwiseError
from partwise._io.overwriting import check_output, unless_network, unless_sealed
from partwise._io.seals import sealing
from partwise._options import checked_count
from partwise._threads import MAX_DEFAULT_THREADS

if TYPE_CHECKING:
    from partwise.nn._classifier import Classifier

HELP = "Train, prune, picture and export compositional networks. Needs the 'nn' extra."

_SEEDS = 2**64  # PyTorch's seeds have 64 bits

Data = Annotated[
    Path,
    Argument(
        metavar="DATA",
        readable=False,
        help="A folder of CIFAR binary files, of IDX files, or of class folders, which may lie "
        "in train/ and test/.",
    ),
]
NetFile = Annotated[
    Path, Argument(metavar="NET", readable=False, help="A file that 'partwise net train' wrote.")
]


def train(
    data: Data,
    output: Annotated[
        Path,
        Option("--output", "-o", metavar="NET", help="The learning curves go to NET.curves.png."),
    ],
    recipe_name: Annotated[
        str | None, Option("--recipe", metavar="NAME", help="cifar10 (colour) or pacman (grey).")
    ] = None,
    parts: Annotated[
        Path | None,
        Option(
            "--parts",
            metavar="MODEL",
            readable=False,
            help="Instead of a recipe, start from this discovered model's parts.",
        ),
    ] = None,
    shots: Annotated[
        int | None, Option("--shots", metavar="N", help="Use the first N images of each class.")
    ] = None,
    dense: Annotated[bool, Option("--dense", help="Train the dense twin instead.")] = False,
    iterations: Annotated[
        int | None, Option("--iterations", metavar="N", help="The default is the recipe's.")
    ] = None,
    hold_out: Annotated[
        float,
        Option("--hold-out", metavar="SHARE", help="Validate on this last share of each class."),
    ] = 0,
    seed: options.Seed = 0,
    resume: Annotated[
        bool,
        Option("--resume/--restart", help="Go on from NET.checkpoint, if a killed run left one."),
    ] = True,
    checkpoint_every: Annotated[
        float, Option("--checkpoint-every", metavar="SECONDS", help="0 is after every iteration.")
    ] = 5,
    device: Annotated[
        str, Option("--device", metavar="cpu|cuda", help="cuda trains in mixed precision.")
    ] = "cpu",
    overwrite: options.Overwrite = False,
    threads: options.Threads = None,
) -> None:
    """Train a compositional network on DATA's training split. Under torchrun, data-parallel."""
    if not 0 <= hold_out < 1:
        raise PartwiseError(f"--hold-out must be at least 0 and under 1, not {hold_out:g}")
    if not checkpoint_every >= 0:
        raise PartwiseError(f"--checkpoint-every must be at least 0, not {checkpoint_every:g}")
    if (recipe_name is None) == (parts is None):
        raise PartwiseError("give either --recipe NAME or --parts MODEL")
    if dense and parts:
        raise PartwiseError("--dense is the twin of a recipe, and cannot start from --parts")
    if shots is not None:
        checked_count("--shots", shots, 1)
    seed = checked_count("--seed", seed, 0) % _SEEDS
    _require("torch")
    _use_threads(threads)
    from partwise.nn import _checkpoints, _data, _network_file, _processes, _recipes, _training
    from partwise.nn._few_labels import RECIPE, pretrained
    from partwise.nn._pictures import curves_picture

    recipe = RECIPE if recipe_name is None else _recipes.recipe_named(recipe_name)
    settings = recipe.settings
    if iterations is not None:
        settings = replace(settings, iterations=checked_count("--iterations", iterations, 1))
    checkpoint, plot = Path(f"{output}.checkpoint"), Path(f"{output}.curves.png")

    with _processes.process_group(device) as processes:
        if processes.is_main:
            check_output(output, [], overwrite, unless_network)
            # Resuming refuses a file that is not this run's, and --restart asks to discard it.
            check_output(checkpoint, [], overwrite=True)
            check_output(plot, [], overwrite)
        examples = _data.read_training_examples(data, recipe.side, recipe.colour)
        examples, held = examples.split(hold_out)
        if hold_out and not held:
            raise PartwiseError(
                f"--hold-out {hold_out:g} is under one image of any class in {data}"
            )
        examples = examples.first(shots) if shots else examples
        if parts:
            network = pretrained(parts, examples)
        else:
            network = _recipes.build(recipe, examples, dense, seed)
        if processes.is_main and not resume:
            checkpoint.unlink(missing_ok=True)
        note = terminal.note if processes.is_main else lambda _: None
        channels, height, width = network.input_shape
        note(
            f"training on {len(examples):,} {'colour' if channels == 3 else 'grey'} images of "
            f"{width} x {height} px, in {len(examples.labels):,} classes"
            + (f", with {processes.size} processes" if processes.size > 1 else "")
        )
        curves = _training.train(
            network,
            examples,
            settings,
            seed,
            validation=held,
            checkpoints=_checkpoints.Checkpoints(checkpoint, checkpoint_every),
            processes=processes,
            mixed=processes.device.type == "cuda",
            report=note,
        )
    if processes.is_main:
        _network_file.save(network, output)
        with sealing(plot) as file:
            file.write(curves_picture(curves))
        checkpoint.unlink(missing_ok=True)
        note(f"wrote {output} and {plot}")


def evaluate(
    net_file: NetFile, data: Data, as_json: options.AsJson = False, threads: options.Threads = None
) -> None:
    """Score a network on DATA's test split, and count its parameters and components."""
    network = _load(net_file)
    _use_threads(threads)
    from partwise.nn._classifier import count_parameters, score
    from partwise.nn._data import read_examples

    found = read_examples(data, "test", network.input_shape)
    examples = found.among(network.labels)
    if not examples:
        raise PartwiseError(
            f"{data} has the classes {terminal.quoted(found.labels)}, and the network knows none "
            f"of them, but {terminal.quoted(network.labels)}"
        )
    if unknown := [label for label in found.labels if label not in network.labels]:
        terminal.note(f"not scored, since the network lacks them: {terminal.quoted(unknown)}")
    right = score(network, examples)[1].double()
    per_class = {
        network.labels[target]: float(right[examples.targets == target].mean())
        for target in examples.targets.unique().tolist()
    }
    accuracy, (parameters, components) = float(right.mean()), count_parameters(network)

    if as_json:
        figures = {"accuracy": accuracy, "parameters": parameters, "components": sum(components)}
        details = {"per_class": per_class, "components_by_layer": components}
        terminal.emit(json.dumps(figures | details) + "\n")
        return
    terminal.emit_table([("class", "accuracy"), *((k, f"{v:.3f}") for k, v in per_class.items())])
    terminal.emit(
        f"\nAccuracy {accuracy:.4f} on {terminal.counted(len(examples), 'image')}, with "
        f"{parameters:,} parameters and {terminal.counted(sum(components), 'component')}.\n"
    )


def prune(
    net_file: NetFile,
    output: Annotated[Path, Option("--output", "-o", metavar="NET", help="The file to write.")],
    threshold: Annotated[
        float,
        Option("--threshold", metavar="SHARE", help="Of the largest weight in the same layer."),
    ] = 0.02,
    overwrite: options.Overwrite = False,
) -> None:
    """Merge the components that overlap, and drop those whose weight is under the threshold."""
    check_output(output, [net_file], overwrite, unless_network)
    network = _load(net_file)
    from partwise.nn import _classifier, _network_file, _prune

    smaller = _prune.prune(network, threshold)
    (_, before), (_, after) = map(_classifier.count_parameters, (network, smaller))
    if not before:
        raise PartwiseError(f"{net_file} is a dense network, with no components to prune")
    _network_file.save(smaller, output)
    rows = [
        (f"components in layer {n}", *counts)
        for n, counts in enumerate(zip(before, after, strict=True))
    ]
    rows.append(("bytes", net_file.stat().st_size, output.stat().st_size))
    terminal.emit_table([("", "before", "after"), *((n, f"{a:,}", f"{b:,}") for n, a, b in rows)])


def show(
    net_file: NetFile,
    output: Annotated[
        Path | None,
        Option("--output", "-o", metavar="FILE", help=".html or .png. The default is NET.html."),
    ] = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Picture the filters with their components, and each feature's mean reconstruction."""
    output = output or Path(f"{net_file}.html")
    if output.suffix.lower() not in (".html", ".htm", ".png"):
        raise PartwiseError(f"cannot write {output}: its name must end in .html or .png")
    network = _load(net_file)
    check_output(output, [net_file], overwrite)
    from partwise.nn._page import as_html, as_png

    picture = output.suffix.lower() == ".png"
    with sealing(output) as file:
        file.write(as_png(network) if picture else as_html(network, net_file.name))
    terminal.note(f"wrote {output}")


def export(
    net_file: NetFile,
    output: Annotated[
        Path | None, Option("--output", "-o", metavar="FILE", help="The default is NET.onnx.")
    ] = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Write ONNX, from images in [0, 1] to logits, after checking it in ONNX Runtime."""
    output, network = output or Path(f"{net_file}.onnx"), _load(net_file)
    check_output(output, [net_file], overwrite, unless_sealed)
    _require("onnx")
    from partwise.nn._onnx import exported, runtime_error

    model = exported(network)
    error = runtime_error(network, model)
    with sealing(output, ".onnx") as file:
        file.write(model)
    if error is None:
        terminal.note(f"wrote {output}, but did not run it; for that, pip install onnxruntime")
    else:
        terminal.note(f"wrote {output}; ONNX Runtime agrees to {error:.0e} of the largest logit")


def _load(net_file: Path) -> "Classifier":
    _require("torch")
    from partwise.nn import load

    return load(net_file)


def _require(package: str) -> None:
    # Undo `main`'s shortcut: PyTorch may load Triton, which reports uncollected objects as leaks.
    atexit.unregister(gc.freeze)
    try:
        importlib.import_module(package)
    except ImportError as error:
        raise PartwiseError(
            f"'partwise net' needs the 'nn' extra ({error}): pip install 'partwise[nn]'"
        ) from None


def _use_threads(count: int | None) -> None:
    import torch

    default = min(torch.get_num_threads(), MAX_DEFAULT_THREADS)
    torch.set_num_threads(default if count is None else checked_count("--threads", count, 1))


COMMANDS: tuple[Callable[..., None], ...] = (train, evaluate, prune, show, export)
