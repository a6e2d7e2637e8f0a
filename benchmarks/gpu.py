"""Check a GPU's results against the CPU's, then time detection and the frozen layer.

python -m benchmarks.gpu [--only detection|layer] [--models DIR] [--json FILE]

It makes its own input.
"""

import argparse
import json
import tempfile
import time
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any

from benchmarks import gpu_detection
from partwise import PartwiseError, _threads
from partwise._cuda.devices import backend_for


def summary(detection: Sequence[gpu_detection.Result], layer: Sequence[Any]) -> Iterator[str]:
    """The figures that matter most."""
    if times := {each.case: each.gpu[1] for each in detection}:
        yield f"{gpu_detection.PAGE}: {times[gpu_detection.PAGE]:.1f} ms"
        ratio = times[gpu_detection.LARGE] / times[gpu_detection.SMALL]
        yield f"{gpu_detection.MANY:,} classes take {ratio:.2f} times what {gpu_detection.FEW} do"
    if layer:
        from benchmarks.gpu_layer import Case

        usual = {str(Case(size)): size for size in (15, 31)}
        for each in (each for each in layer if each.case in usual):
            yield f"k = {usual[each.case]}, {each.dtype}: {each.speed_up:.2f} times cuDNN's speed"
        worst = min(layer, key=lambda each: each.speed_up)
        yield f"at worst {worst.speed_up:.2f} times: {worst.case}, {worst.dtype}"


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description="Check and time partwise on a GPU.")
    parser.add_argument("--only", choices=("detection", "layer"), help="leave out the other part")
    parser.add_argument("--models", type=Path, help="keep the learned models in this folder")
    parser.add_argument("--json", type=Path, help="also write the results to this file")
    given, start = parser.parse_args(arguments), time.perf_counter()
    try:
        backend_for("cuda")
    except PartwiseError as error:
        raise SystemExit(str(error)) from None

    import torch
    import triton

    from benchmarks import gpu_layer

    report, detection, layer = partial(print, flush=True), [], []
    versions = f"PyTorch {torch.__version__}, Triton {triton.__version__}"
    report(f"{torch.cuda.get_device_name()}, {versions}; {_threads._count} threads on the CPU\n")
    try:
        if given.only != "layer":
            with tempfile.TemporaryDirectory() as folder:
                cases = gpu_detection.cases(given.models or Path(folder))
                detection = gpu_detection.run(cases, report)
        if given.only != "detection":
            layer = gpu_layer.run(gpu_layer.CASES, report)
    finally:
        if given.json:
            both = {"detection": list(map(asdict, detection)), "layer": list(map(asdict, layer))}
            given.json.write_text(json.dumps(both, indent=1))
    report("", *summary(detection, layer), sep="\n- ")
    report(f"\nAll this took {time.perf_counter() - start:.0f} s.")


if __name__ == "__main__":
    main()
