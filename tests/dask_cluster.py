"""A Dask cluster on 127.0.0.1, started with the commands that users run."""

import json
import os
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager

LOOPBACK = ("--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0")
ONE_THREAD = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}


def wait_for(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.01)
    return value


class Cluster:
    """Its processes work in `folder`, where the client's relative paths mean nothing."""

    def __init__(self, folder, stack):
        self._folder, self._stack = folder, stack
        file = folder / "scheduler.json"
        self.scheduler = self._start("scheduler", "--port", "0", "--scheduler-file", file)
        wait_for(lambda: file.exists() and file.read_text().endswith("}"))
        self.address = json.loads(file.read_text())["address"]

    def worker(self):
        """Without a nanny, so that the process is the worker, and stays dead if it is killed."""
        return self._start("worker", self.address, "--nthreads", "1", "--no-nanny")

    def _start(self, *arguments):
        command = [sys.executable, "-m", "dask", *map(str, arguments), *LOOPBACK]
        environment = os.environ | ONE_THREAD | {"DASK_TEMPORARY_DIRECTORY": str(self._folder)}
        log = self._stack.enter_context((self._folder / "dask.log").open("ab"))
        process = subprocess.Popen(command, cwd=self._folder, env=environment, stderr=log)
        self._stack.enter_context(process)
        self._stack.callback(process.kill)
        return process


@contextmanager
def running(folder):
    with ExitStack() as stack:
        yield Cluster(folder, stack)
