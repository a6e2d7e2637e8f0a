"""`--cluster`, on a real scheduler and real workers."""

import json
import os
import socket
import sys
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path

import distributed
import pytest
from PIL import Image

from partwise._batch import cluster as batch_cluster
from partwise._batch.journal import Journal
from tests import dask_cluster
from tests.dask_cluster import wait_for


@pytest.fixture
def scans(pages):
    """Thirty images, each with its own result; a bad file; and two files of pages."""
    Path("scans").mkdir()
    with Image.open("a.png") as lamp, Image.open("b.png") as diode:
        for number in range(30):
            image = (lamp, diode)[number % 2].rotate(0, translate=(number, 0), fillcolor=250)
            image.save(f"scans/{number}.png")
        for name in ("scans/7 pages.tif", "scans/8 pages.pdf"):
            lamp.save(name, save_all=True, append_images=[diode, lamp], resolution=150)
    Path("scans/9 bad.png").write_text("no pixels")
    return "scans"


def after_images(monkeypatch, count, action):
    add, added = Journal.add, []

    def adding(*arguments):
        added.append(place := add(*arguments))
        if len(added) == count:
            action()
        return place

    monkeypatch.setattr(Journal, "add", adding)


def workers_die_of(monkeypatch, name):
    """Dask's verdict on a bundle with that image, without waiting for four workers to die."""
    send = batch_cluster.Cluster._send

    def sending(self, tasks, shared):
        sent = send(self, tasks, shared)
        if all(task.source.path.name != name for task in tasks):
            return sent
        (future := Future()).set_exception(distributed.KilledWorker("bundle", None, 3))
        return sent._replace(future=future)

    monkeypatch.setattr(batch_cluster.Cluster, "_send", sending)


@pytest.mark.slow
def test_a_cluster_that_loses_workers_and_then_its_scheduler_gives_a_local_runs_results(
    run, model_file, scans, tmp_path_factory, monkeypatch
):
    """One story, since a cluster takes seconds to start."""
    monkeypatch.setattr(batch_cluster, "BUNDLE_IMAGES", 2)
    monkeypatch.setenv("PARTWISE_MAX_PAGES", "3")

    def detect(name, *more):
        outputs = "-o", f"{name}.json", "--report", f"{name}.html"
        ran = run("detect", model_file, scans, "absent.png", *outputs, *more)
        written = [each.read_bytes() for each in map(Path, outputs[1::2]) if each.exists()]
        return ran, written

    local, expected = detect("local")
    assert local.status == 3 and "36 detections in 36 images" in local.err

    with dask_cluster.running(tmp_path_factory.mktemp("cluster")) as cluster:
        there = "--cluster", cluster.address
        with monkeypatch.context() as patch:
            patch.setattr(batch_cluster, "WORKER_TIMEOUT", 0.1)
            patch.setattr(batch_cluster, "POLL_INTERVAL", 0.2)
            ran, written = detect("none", *there)
        assert (ran.status, written) == (1, [])
        assert "waiting for a worker" in ran.err and "had no worker" in ran.err

        workers = [cluster.worker(), cluster.worker()]
        with distributed.Client(cluster.address, set_as_default=False) as watcher:
            watcher.wait_for_workers(2, timeout=120)
            pids = watcher.run(os.getpid)

            def kill_a_busy_worker():
                # At the start, since all the images may be done before the first comes back.
                busy = wait_for(lambda: [a for a, k in watcher.processing().items() if len(k) > 1])
                next(each for each in workers if each.pid == pids[busy[0]]).kill()

            sent, submit = [], distributed.Client.submit
            with monkeypatch.context() as patch:
                patch.setattr(
                    distributed.Client,
                    "submit",
                    lambda *given, **named: (
                        sent.extend([*given, *named.values()]) or submit(*given, **named)
                    ),
                )
                with ThreadPoolExecutor(1) as pool:
                    killing = pool.submit(kill_a_busy_worker)
                    ran, written = detect("killed", *there)
                killing.result()
            assert len(watcher.nthreads()) == 1
        assert (ran.status, written) == (3, expected)
        assert ran.err.splitlines()[:2] == local.err.splitlines()[:2]
        assert sum(model_file.read_bytes() in each for each in sent if type(each) is bytes) == 1

        with monkeypatch.context() as patch:
            patch.setenv("PARTWISE_MAX_PIXELS", "100")
            run("detect", model_file, "a.png", *there).assert_refused("a.png", "limit of 100")

        with monkeypatch.context() as patch:
            workers_die_of(patch, "21.png")
            ran = run("detect", model_file, scans, *there)
        assert ran.status == 3 and "each worker that took scans/21.png died" in ran.err
        others = [e for e in json.loads(expected[0]) if e["file_name"] != "scans/21.png"]
        assert ran.records() == others

        with monkeypatch.context() as patch:
            patch.setattr(batch_cluster, "CONNECT_TIMEOUT", 1)
            after_images(patch, 3, cluster.scheduler.kill)
            ran, written = detect("lost", *there)
        assert (ran.status, written) == (1, [])
        assert f"{cluster.address} was lost" in ran.err and "--resume" in ran.err
    assert detect("lost", "--resume")[1] == expected


@pytest.mark.parametrize("listening", [False, True])
def test_an_address_that_does_not_answer_is_named(run, model_file, pages, monkeypatch, listening):
    monkeypatch.setattr(batch_cluster, "CONNECT_TIMEOUT", 0.3)
    with socket.socket() as ours:
        ours.bind(("127.0.0.1", 0))
        if listening:
            ours.listen()
        address = "127.0.0.1:{1}".format(*ours.getsockname())
        ran = run("detect", model_file, "a.png", "--cluster", address, "-o", "found.json")
    ran.assert_refused(address, "no Dask scheduler answers")
    assert sorted(each.name for each in pages.iterdir()) == ["a.png", "b.png"]


def test_what_is_no_address_is_refused(run, model_file, pages):
    ran = run("detect", model_file, "a.png", "--cluster", "pigeon://127.0.0.1")
    ran.assert_refused("--cluster", "pigeon")


def test_the_missing_extra_is_named_before_learning(run, pages, learn_calls, monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    ran = run("find", "a.png", "b.png", "--cluster", "127.0.0.1:0")
    ran.assert_refused("--cluster", "pip install 'partwise[cluster]'")
    assert learn_calls == []
