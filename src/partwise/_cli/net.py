"""`partwise net`: the list of its commands, and those that start from a trained network."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from partwise._cli import options, terminal
from partwise._cli.net_options import Data, need, use_threads
from partwise._cli.net_train import train
from partwise._errors import PartwiseError
from partwise._io.files import check_writable, replacing

if TYPE_CHECKING:
    from partwise.nn._classifier import Classifier

HELP = "Train, prune, picture and export compositional networks. Needs the 'nn' extra."

NetFile = Annotated[
    Path, Argument(metavar="NET", readable=False, help="A file that 'partwise net train' wrote.")
]


def evaluate(
    net_file: NetFile, data: Data, as_json: options.AsJson = False, threads: options.Threads = None
) -> None:
    """Score a network on DATA's test split, and count its parameters and components."""
    network = _load(net_file)
    use_threads(threads)
    from partwise.nn._classifier import census, score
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
    accuracy, (parameters, components) = float(right.mean()), census(network)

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
) -> None:
    """Merge the components that overlap, and drop those whose weight is under the threshold."""
    check_writable(output, [net_file])
    network = _load(net_file)
    from partwise.nn import _classifier, _network_file, _prune

    smaller = _prune.prune(network, threshold)
    (_, before), (_, after) = map(_classifier.census, (network, smaller))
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
) -> None:
    """Picture the filters with their components, and each feature's mean reconstruction."""
    output = output or Path(f"{net_file}.html")
    if output.suffix.lower() not in (".html", ".htm", ".png"):
        raise PartwiseError(f"cannot write {output}: its name must end in .html or .png")
    network = _load(net_file)
    check_writable(output, [net_file])
    from partwise.nn._page import as_html, as_png

    picture = output.suffix.lower() == ".png"
    with replacing(output) as file:
        file.write(as_png(network) if picture else as_html(network, net_file.name))
    terminal.note(f"wrote {output}")


def export(
    net_file: NetFile,
    output: Annotated[
        Path | None, Option("--output", "-o", metavar="FILE", help="The default is NET.onnx.")
    ] = None,
) -> None:
    """Write ONNX, from images in [0, 1] to logits, after checking it in ONNX Runtime."""
    output, network = output or Path(f"{net_file}.onnx"), _load(net_file)
    check_writable(output, [net_file])
    need("onnx")
    from partwise.nn._onnx import exported, runtime_error

    model = exported(network)
    error = runtime_error(network, model)
    with replacing(output) as file:
        file.write(model)
    if error is None:
        terminal.note(f"wrote {output}, but did not run it; for that, pip install onnxruntime")
    else:
        terminal.note(f"wrote {output}; ONNX Runtime agrees to {error:.0e} of the largest logit")


def _load(net_file: Path) -> "Classifier":
    need("torch")
    from partwise.nn import load

    return load(net_file)


COMMANDS: tuple[Callable[..., None], ...] = (train, evaluate, prune, show, export)
