"""`partwise detect`."""

from functools import partial

import partwise
from partwise._cli import options
from partwise._cli.search import Search
from partwise._options import checked_threshold


def detect(
    model_file: options.ModelFile,
    inputs: options.Inputs,
    output: options.ResultsFile = None,
    threshold: options.Threshold = None,
    scales: options.Scales = None,
    mirror: options.Mirror = False,
    threads: options.Threads = None,
    device: options.Device = "cpu",
) -> None:
    """Find every instance of a model's classes in images."""
    threshold, searched = checked_threshold(threshold), options.parsed_scales(scales)
    options.use_threads(threads)
    options.check_device(device)
    model = partwise.load(model_file)
    run = partial(model.detect, threshold=threshold, scales=searched, mirror=mirror, device=device)
    Search(inputs, output, read=[model_file]).run(model.labels, run)
