"""A job's tasks on a Dask cluster, with the outcomes in the tasks' order.

Workers need no shared disk, since each file's bytes go with its tasks. What several tasks need,
which is the job or a file of many pages, goes to the scheduler once. Unlike scattered data, it is
still there when a worker dies.
"""

import asyncio
import logging
import math
import pickle
import time
import warnings
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from types import SimpleNamespace
from typing import Any, NamedTuple

from partwise._batch.jobs import Contents, Job, Outcome, Task
from partwise._batch.worker import packed
from partwise._errors import PartwiseError
from partwise._io.images import image_errors
from partwise._optional import imported

# Seconds to wait for the scheduler. Longer suits slow links, and delays the error for a typo.
CONNECT_TIMEOUT = 5.0
# Seconds between counts of the workers. Shorter notices changes sooner, with more messages.
POLL_INTERVAL = 2.0
# A run fails after this many seconds without any worker. Longer gives a cluster more time to start.
WORKER_TIMEOUT = 60.0
# Images travel in bundles of about this many seconds' work. Less costs more in messages, and more
# leaves workers idle at the end.
BUNDLE_SECONDS = 0.4
# The most images in a bundle, which bounds the work that a dying worker loses.
BUNDLE_IMAGES = 200
# A bundle ends early once its files have this many bytes, which bounds the size of a message.
BUNDLE_BYTES = 16_000_000
# Bundles in flight for each of the cluster's threads. More keep it busy behind a slow image, and
# take more memory.
IN_FLIGHT = 4


class _Sent(NamedTuple):
    tasks: list[Task]
    shared: Any  # the future of the file whose pages they are, or None
    future: Any


class Cluster:
    """A connection to a scheduler. Use it in a `with` block."""

    def __init__(self, address: str, note: Callable[[str], None]) -> None:
        self._dask = imported("distributed", "--cluster", extra="cluster")
        self._address, self._note = address, note
        self._threads, self._polled = 0, -math.inf
        self._no_workers_since: float | None = None
        self._bundle_size = 1
        # Dask would log, at length, what is raised as well.
        logging.getLogger("distributed").setLevel(logging.CRITICAL + 1)
        warnings.filterwarnings("ignore", message="Sending large graph")
        try:
            asyncio.run(asyncio.wait_for(self._ping(), CONNECT_TIMEOUT))
            self._client = self._dask.Client(address, timeout=CONNECT_TIMEOUT, set_as_default=False)
        except (ValueError, TypeError) as error:
            raise PartwiseError(
                f"--cluster must be an address such as tcp://host:8786, not {address!r}: {error}"
            ) from None
        except Exception as error:  # whatever listens there may answer in any way
            raise PartwiseError(
                f"no Dask scheduler answers at {address}; is 'dask scheduler' running there?"
            ) from error

    def __enter__(self) -> "Cluster":
        return self

    def __exit__(self, *_: object) -> None:
        with suppress(Exception):  # the scheduler may be gone
            self._client.close(timeout=CONNECT_TIMEOUT)

    def outcomes(self, job: Job, tasks: Iterable[Task], threads: int) -> Iterator[Outcome]:
        """`threads` is how many each task may use."""
        packed_job = packed(job, threads)
        waiting: deque[_Sent] = deque()
        with self._translating_errors():
            self._packed_job = self._share(packed_job)
            for some, shared in self._bundles(tasks):
                waiting.append(self._send(some, shared))
                while waiting and (
                    waiting[0].future.done() or len(waiting) > IN_FLIGHT * self._count_threads()
                ):
                    yield from self._receive(waiting.popleft())
            while waiting:
                yield from self._receive(waiting.popleft())

    async def _ping(self) -> None:
        """Check that a scheduler answers. A `Client` would hang on an open but silent port."""
        security = self._dask.Security().get_connection_args("client")
        async with self._dask.rpc(self._address, connection_args=security) as scheduler:
            await scheduler.identity()

    def _bundles(self, tasks: Iterable[Task]) -> Iterator[tuple[list[Task], Any]]:
        some: list[Task] = []
        weight, paged, shared = 0, None, None
        for task in tasks:
            file = task.source.path if task.source.page else None
            if some and (file != paged or len(some) >= self._bundle_size or weight > BUNDLE_BYTES):
                yield some, shared
                some, weight = [], 0
            if file != paged:
                paged = file
                shared = file and self._share(_contents(file))
            if not file and task.source.pixels is None:
                task = task._replace(contents=_contents(task.source.path))
            some.append(task)
            weight += len(task.contents or b"")
        if some:
            yield some, shared

    def _share(self, data: Contents) -> Any:
        """Send data to the scheduler once, and return its future.

        It is wrapped, or Dask would see its size and keep all the tasks that use it on one worker.
        """
        return self._client.submit(SimpleNamespace, data=data, pure=False)

    def _send(self, tasks: list[Task], shared: Any) -> _Sent:
        future = self._client.submit(
            _remote_function(), self._packed_job, pickle.dumps(tasks), shared, pure=False
        )
        return _Sent(tasks, shared, future)

    def _receive(self, sent: _Sent) -> Iterator[Outcome]:
        while True:
            try:
                seconds, outcomes = pickle.loads(sent.future.result(timeout=POLL_INTERVAL))
                break
            except TimeoutError:
                self._count_threads()
            except self._dask.KilledWorker:
                yield from self._isolate(sent)
                return
        fitting = round(BUNDLE_SECONDS * len(outcomes) / max(seconds, 1e-6))
        self._bundle_size = max(1, min(fitting, 2 * self._bundle_size, BUNDLE_IMAGES))
        yield from outcomes

    def _isolate(self, sent: _Sent) -> Iterator[Outcome]:
        """Retry a bundle that killed its workers one image at a time, to skip only the culprit."""
        if len(sent.tasks) == 1:
            name = sent.tasks[0].source.name
            yield Outcome([], problem=f"each worker that took {name} died, perhaps out of memory")
            return
        for task in sent.tasks:
            yield from self._receive(self._send([task], sent.shared))

    def _count_threads(self) -> int:
        if (now := time.monotonic()) - self._polled < POLL_INTERVAL:
            return self._threads
        self._polled, self._threads = now, sum(self._client.nthreads().values())
        if self._threads:
            self._no_workers_since = None
        elif self._no_workers_since is None:
            self._no_workers_since = now
            self._note(f"waiting for a worker; start one with 'dask worker {self._address}'")
        elif now - self._no_workers_since > WORKER_TIMEOUT:
            raise PartwiseError(
                f"the cluster at {self._address} had no worker for {WORKER_TIMEOUT:g} s"
            )
        return self._threads

    @contextmanager
    def _translating_errors(self) -> Iterator[None]:
        try:
            yield
        except PartwiseError:
            raise
        except Exception as error:
            if self._client.status != "running" or isinstance(error, OSError):
                raise PartwiseError(f"the scheduler at {self._address} was lost") from error
            raise PartwiseError(
                f"the cluster at {self._address} failed ({type(error).__name__}: {error}); its "
                "workers need the same partwise, Dask and Python as this machine"
            ) from error


def _contents(path: Path) -> Contents:
    try:
        with image_errors(str(path)):
            return path.read_bytes()
    except PartwiseError as error:
        return str(error)


def _remote_function() -> Callable[..., bytes]:
    """The function that workers run. It is nested, so that it is pickled by value.

    The scheduler then needs no partwise, and a worker without it raises an ordinary error instead
    of dying while it unpickles the task.
    """

    def search(job: Any, tasks: bytes, shared: Any) -> bytes:
        from partwise._batch.worker import work

        return work(job.data, tasks, shared and shared.data)

    return search
