"""`partwise sample`."""

from functools import partial
from pathlib import Path
from typing import Annotated

import numpy as np
from PIL import Image
from typer import Option

import partwise
from partwise._cli import options, terminal
from partwise._io.boxes import Annotation, Coco, CocoImage, Id
from partwise._io.coco import write_coco
from partwise._io.images import write_png
from partwise._io.overwriting import OutputFolder
from partwise._io.results import xywh_of
from partwise._options import checked_count
from partwise._progress import tracked


def sample(
    model_file: options.ModelFile,
    folder: Annotated[
        Path, Option("--output", "-o", metavar="DIR", help="For the images and truth.json.")
    ],
    count: Annotated[int, Option("--count", metavar="N", help="How many images.")] = 10,
    objects: Annotated[
        int, Option("--objects", metavar="N", help="How many in each image; 0 is background alone.")
    ] = 3,
    size: Annotated[
        str | None,
        Option("--size", metavar="WxH", help="In pixels. The default is what the objects need."),
    ] = None,
    seed: Annotated[int, Option("--seed", metavar="N", help="Each gives other images.")] = 0,
    overwrite: options.Overwrite = False,
) -> None:
    """Draw images from a model, with their boxes in a COCO file."""
    count, sides = checked_count("--count", count, 1), size and options.parsed_size(size)
    seeds = np.random.SeedSequence(checked_count("--seed", seed, 0))
    model = partwise.load(model_file)
    names = [f"sample-{number}.png" for number in range(1, count + 1)]
    written = OutputFolder(folder, "sample", ["truth.json", *names], overwrite, [model_file])
    images = []
    for number, each in enumerate(tracked(seeds.generate_state(count), count, "Sampling"), 1):
        grey, truth = model.sample(objects, size=sides or None, seed=int(each))
        boxes = [Annotation(one.label, tuple(xywh_of(one.xyxy)), False) for one in truth]
        name = names[number - 1]
        images.append(CocoImage(number, name, folder / name, boxes))
        written.write(name, partial(write_png, Image.fromarray(grey)))
    ids: dict[str, Id] = {label: number for number, label in enumerate(model.labels, 1)}
    written.write("truth.json", partial(write_coco, Coco(images, ids)))
    terminal.note(f"{terminal.counted(count, 'image')} and truth.json written to {folder}")
