"""Serialising a job, and running its tasks on a Dask worker."""

import pickle
import tempfile
import threading
import time
from functools import lru_cache
from importlib.metadata import version
from pathlib import Path

from partwise import _limits
from partwise._api import load
from partwise._batch.jobs import Contents, Job
from partwise._errors import PartwiseError
from partwise._threads import set_num_threads

_unpacking = threading.Lock()


def packed(job: Job, threads: int) -> bytes:
    rest = job.category_ids, job.dpi, job.options
    return pickle.dumps((version("partwise"), _limits.current(), threads, job.model_bytes(), rest))


def work(packed_job: bytes, tasks: bytes, shared: Contents | None) -> bytes:
    """Run pickled tasks, and return (seconds, outcomes) pickled.

    `shared` is the file that the tasks are pages of, if they are.
    """
    with _unpacking:
        job, limits = _unpacked(packed_job)
    start, bundle = time.perf_counter(), pickle.loads(tasks)
    with _limits.overridden(limits):
        given = (task if shared is None else task._replace(contents=shared) for task in bundle)
        outcomes = list(job.outcomes(given))
    return pickle.dumps((time.perf_counter() - start, outcomes))


@lru_cache(maxsize=2)
def _unpacked(packed_job: bytes) -> tuple[Job, dict[str, int]]:
    wanted, limits, threads, model, rest = pickle.loads(packed_job)
    if wanted != (ours := version("partwise")):
        raise PartwiseError(f"a worker has partwise {ours}, and this machine has {wanted}")
    set_num_threads(threads)
    with tempfile.TemporaryDirectory() as folder, _limits.overridden(limits):
        (path := Path(folder, "model.partwise")).write_bytes(model)
        return Job(load(path), *rest), limits
