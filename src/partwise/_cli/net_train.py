"""`partwise net train`."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

from typer import Option

from partwise._cli import options, terminal
from partwise._cli.net_options import Data, need, use_threads
from partwise._errors import PartwiseError
from partwise._io.files import check_writable, replacing
from partwise._options import checked_count

_SEEDS = 2**64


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
    need("torch")
    use_threads(threads)
    from partwise.nn import _checkpoints, _data, _network_file, _processes, _recipes, _training
    from partwise.nn._few_labels import RECIPE, pretrained
    from partwise.nn._pictures import curves_picture

    recipe = RECIPE if recipe_name is None else _recipes.recipe_named(recipe_name)
    settings = recipe.settings
    if iterations is not None:
        settings = replace(settings, iterations=checked_count("--iterations", iterations, 1))
    checkpoint, plot = Path(f"{output}.checkpoint"), Path(f"{output}.curves.png")

    with _processes.joined(device) as team:
        for path in (output, checkpoint, plot) if team.leads else ():
            check_writable(path)
        examples, held = _data.read_training_examples(data, recipe.side, recipe.colour).split(
            hold_out
        )
        if hold_out and not held:
            raise PartwiseError(
                f"--hold-out {hold_out:g} is under one image of any class in {data}"
            )
        examples = examples.first(shots) if shots else examples
        if parts:
            network = pretrained(parts, examples)
        else:
            network = _recipes.build(recipe, examples, dense, seed)
        if team.leads and not resume:
            checkpoint.unlink(missing_ok=True)
        note = terminal.note if team.leads else lambda _: None
        channels, height, width = network.input_shape
        note(
            f"training on {len(examples):,} {'colour' if channels == 3 else 'grey'} images of "
            f"{width} x {height} px, in {len(examples.labels):,} classes"
            + (f", with {team.size} processes" if team.size > 1 else "")
        )
        curves = _training.train(
            network,
            examples,
            settings,
            seed,
            validation=held,
            checkpoints=_checkpoints.Checkpoints(checkpoint, checkpoint_every),
            team=team,
            mixed=team.device.type == "cuda",
            report=note,
        )
    if team.leads:
        _network_file.save(network, output)
        with replacing(plot) as file:
            file.write(curves_picture(curves))
        checkpoint.unlink(missing_ok=True)
        note(f"wrote {output} and {plot}")
