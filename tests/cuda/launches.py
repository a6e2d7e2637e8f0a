"""Calls of the GPU's backend, as functions that a worker can import. Each takes the device first.

The kernels are imported late: Triton may be missing, and a worker must first choose its mode.
"""

from contextlib import ExitStack, contextmanager
from copy import deepcopy
from unittest import mock

from partwise import Model

# The interpreter's time goes by the number of programs, so whole searches take larger blocks there.
LARGE_BLOCKS = {
    "_cuda.samples.BLOCK": 16384,
    "_cuda.cells.GRADIENT_BLOCK": 16384,
    "_cuda.cells.CELL_BLOCK": 4096,
    "_cuda.patches.BLOCK": 4096,
    "_cuda.bottom_up.BLOCK": 4096,
}


@contextmanager
def as_cuda(device, changes=None):
    """A context in which "cuda" means `device`. It gives a spy on the backend.

    `changes` are further values to set in the package, as {"module.NAME": value}.
    """
    from partwise._cuda.backend import Cuda

    spy = mock.Mock(wraps=Cuda(device))
    values = {"_cuda.devices._current_gpu": lambda: spy} | (changes or {})
    with ExitStack() as stack:
        for name, value in (values | (LARGE_BLOCKS if device.type == "cpu" else {})).items():
            stack.enter_context(mock.patch(f"partwise.{name}", value))
        yield spy


def stages(device, *calls):
    """The result of each (method, *arguments) of one backend, copied out of its scratch buffers."""
    from partwise._cuda.backend import Cuda

    backend = Cuda(device)
    return [deepcopy(getattr(backend, method)(*arguments)) for method, *arguments in calls]


def samples(device, taps):
    from partwise._cuda.samples import resample

    return resample(taps, device).cpu().numpy()


def on_both(device, data, images, options, changes=None):
    """A benchmark case's results on the CPU and on the device, and the backend's methods used."""
    from benchmarks.gpu_detection import Case, described

    case = Case("", Model(data), images, options)
    with as_cuda(device, changes) as spy:
        expected, found = (described(case.results(each)) for each in ("cpu", "cuda"))
    return expected, found, [name for name, *_ in spy.method_calls]


def command(device, *arguments):
    """The exit status of `partwise`, and whether it used the device."""
    from partwise._cli.main import main

    with as_cuda(device) as spy:
        try:
            status = main(list(map(str, arguments)))
        except SystemExit as end:
            status = end.code
    return status or 0, spy.bottom_up.called


def benchmark(device, data, image, faulty=False):
    """The results of one case, and the lines of the report. A `faulty` device adds 1 to leaves."""
    from benchmarks.gpu_detection import Case, run

    lines = []
    with as_cuda(device) as spy:
        if faulty:
            from partwise._search.backend import CPU

            spy.bottom_up.side_effect = lambda plan, leaves: CPU.bottom_up(plan, leaves + 1)
        return run([Case("tiny", Model(data), [image])], lines.append, seconds=0), lines
