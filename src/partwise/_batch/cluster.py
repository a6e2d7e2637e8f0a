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
from partwise._io.images import explaining
from partwise._optional import imported

# Seconds: for the scheduler to answer; between looks at its workers; and for it to have one.
CONNECTING, LOOKING, PATIENCE = 5.0, 2.0, 60.0
# Images travel in bundles of about this many seconds' work. Less costs more in messages, and more
# leaves workers idle at the end.
BUNDLE_SECONDS, BUNDLE_IMAGES, BUNDLE_BYTES = 0.4, 200, 16_000_000
# Bundles under way for each of the cluster's threads. They keep it busy behind a slow image.
AHEAD = 4


class _Sent(NamedTuple):
    tasks: list[Task]
    shared: Any  # the future of the file whose pages they are, or None
    future: Any


class Cluster:
    """A connection to a scheduler. Use it in a `with` block."""

    def __init__(self, address: str, note: Callable[[str], None]) -> None:
        self._dask = imported("distributed", "--cluster", extra="cluster")
        self._address, self._note = address, note
        self._threads, self._looked = 0, -math.inf
        self._deserted: float | None = None  # since when it has had no worker
        self._size = 1  # of the next bundle
        # Dask would log, at length, what is raised as well.
        logging.getLogger("distributed").setLevel(logging.CRITICAL + 1)
        warnings.filterwarnings("ignore", message="Sending large graph")
        try:
            asyncio.run(asyncio.wait_for(self._greet(), CONNECTING))
            self._client = self._dask.Client(address, timeout=CONNECTING, set_as_default=False)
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
            self._client.close(timeout=CONNECTING)

    def outcomes(self, job: Job, tasks: Iterable[Task], threads: int) -> Iterator[Outcome]:
        """`threads` is how many each task may use."""
        parcel = packed(job, threads)
        waiting: deque[_Sent] = deque()
        with self._explaining():
            self._parcel = self._share(parcel)
            for some, shared in self._bundles(tasks):
                waiting.append(self._send(some, shared))
                while waiting and (
                    waiting[0].future.done() or len(waiting) > AHEAD * self._count_threads()
                ):
                    yield from self._receive(waiting.popleft())
            while waiting:
                yield from self._receive(waiting.popleft())

    async def _greet(self) -> None:
        """A client would wait for ever on a port that is open but silent."""
        security = self._dask.Security().get_connection_args("client")
        async with self._dask.rpc(self._address, connection_args=security) as scheduler:
            await scheduler.identity()

    def _bundles(self, tasks: Iterable[Task]) -> Iterator[tuple[list[Task], Any]]:
        some: list[Task] = []
        weight, paged, shared = 0, None, None
        for task in tasks:
            file = task.source.path if task.source.page else None
            if some and (file != paged or len(some) >= self._size or weight > BUNDLE_BYTES):
                yield some, shared
                some, weight = [], 0
            if file != paged:
                paged = file
                shared = file and self._share(_contents(file))
            if not file and task.source.held is None:
                task = task._replace(contents=_contents(task.source.path))
            some.append(task)
            weight += len(task.contents or b"")
        if some:
            yield some, shared

    def _share(self, data: Contents) -> Any:
        """Wrapped, or Dask would see its size and keep all its tasks on one worker."""
        return self._client.submit(SimpleNamespace, data=data, pure=False)

    def _send(self, tasks: list[Task], shared: Any) -> _Sent:
        future = self._client.submit(
            _errand(), self._parcel, pickle.dumps(tasks), shared, pure=False
        )
        return _Sent(tasks, shared, future)

    def _receive(self, sent: _Sent) -> Iterator[Outcome]:
        while True:
            try:
                seconds, outcomes = pickle.loads(sent.future.result(timeout=LOOKING))
                break
            except TimeoutError:
                self._count_threads()
            except self._dask.KilledWorker:
                yield from self._isolate(sent)
                return
        fitting = round(BUNDLE_SECONDS * len(outcomes) / max(seconds, 1e-6))
        self._size = max(1, min(fitting, 2 * self._size, BUNDLE_IMAGES))
        yield from outcomes

    def _isolate(self, sent: _Sent) -> Iterator[Outcome]:
        """Several workers have died of a bundle. Only the image that is to blame is skipped."""
        if len(sent.tasks) == 1:
            name = sent.tasks[0].source.name
            yield Outcome([], problem=f"each worker that took {name} died, perhaps out of memory")
            return
        for task in sent.tasks:
            yield from self._receive(self._send([task], sent.shared))

    def _count_threads(self) -> int:
        if (now := time.monotonic()) - self._looked < LOOKING:
            return self._threads
        self._looked, self._threads = now, sum(self._client.nthreads().values())
        if self._threads:
            self._deserted = None
        elif self._deserted is None:
            self._deserted = now
            self._note(f"waiting for a worker; start one with 'dask worker {self._address}'")
        elif now - self._deserted > PATIENCE:
            raise PartwiseError(f"the cluster at {self._address} had no worker for {PATIENCE:g} s")
        return self._threads

    @contextmanager
    def _explaining(self) -> Iterator[None]:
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
        with explaining(str(path)):
            return path.read_bytes()
    except PartwiseError as error:
        return str(error)


def _errand() -> Callable[..., bytes]:
    """A nested function travels as code. So the scheduler needs no partwise, and a worker that
    lacks it raises an error, where it would die of a function that it cannot import."""

    def search(job: Any, tasks: bytes, shared: Any) -> bytes:
        from partwise._batch.worker import work

        return work(job.data, tasks, shared and shared.data)

    return search
