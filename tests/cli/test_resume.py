"""Runs that are killed, interrupted or out of disk, and `--resume`."""

import errno
import os
import shutil
import signal
import sqlite3
import subprocess
import sys
import weakref
import zlib
from contextlib import closing, suppress
from pathlib import Path

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from PIL import Image

import partwise
from partwise._io.batches import Source
from partwise._model.examples import Picture

posix_only = pytest.mark.skipif(os.name != "posix", reason="needs pipes, locks or file limits")
SAVED = Path(__file__).parents[1] / "io" / "saved"
JOURNAL = Path("found.csv.journal")


@pytest.fixture
def detect(run, model_file, pages):
    """Runs over four images, the last two of which are the pages of one file."""
    with Image.open("a.png") as lamp, Image.open("b.png") as diode:
        diode.save("c.tif", save_all=True, append_images=[lamp])
    return lambda *more, to="found.csv": run("detect", model_file, ".", "-o", to, *more)


@pytest.fixture
def searches(monkeypatch):
    """Counts the images that are searched, and presses Ctrl-C once `allowed` have been."""
    search = partwise.Model._detect

    def counting(*arguments, **options):
        if counting.count == counting.allowed:
            counting.count, counting.allowed = 0, None
            raise KeyboardInterrupt
        counting.count += 1
        return search(*arguments, **options)

    counting.count, counting.allowed = 0, None
    monkeypatch.setattr(partwise.Model, "_detect", counting)
    return counting


def assert_as_in_one_go(detect, name="found.csv"):
    whole = Path(name).with_stem("whole")
    detect(to=whole)
    assert Path(name).read_bytes() == whole.read_bytes()


@pytest.mark.parametrize(("name", "done"), [("found.csv", 1), ("f.json", 3), ("f.jsonl", 2)])
def test_only_the_rest_is_searched_and_an_earlier_output_stays_until_then(
    detect, searches, name, done
):
    detect("--pages", 2, to=name)
    earlier, searches.count = Path(name).read_text(), 0
    searches.allowed = done
    ran = detect(to=name)
    assert (ran.status, Path(name).read_text()) == (130, earlier) and "--resume" in ran.err

    ran = detect("--resume", to=name)

    assert (ran.status, searches.count) == (0, 4 - done)
    assert f"{done} of 4 images done earlier" in ran.err and "4 detections in 4 images" in ran.err
    assert not list(Path().glob("*.journal"))
    assert_as_in_one_go(detect, name)


@settings(max_examples=8, suppress_health_check=list(HealthCheck))
@given(st.floats(0, 1), st.sampled_from([b"", b"\0" * 9, b"\n"]))
@pytest.mark.slow
def test_a_journal_that_is_cut_anywhere_loses_and_doubles_nothing(
    detect, searches, share, baseline
):
    searches.count, searches.allowed = 0, 3
    detect()
    whole = JOURNAL.read_bytes()
    JOURNAL.write_bytes(whole[: int(share * len(whole))] + baseline)
    if (ran := detect("--resume")).status:
        ran.assert_refused(JOURNAL, "--overwrite")
        assert detect("--resume", "--overwrite").status == 0
    assert_as_in_one_go(detect)


@posix_only
@pytest.mark.slow
def test_a_killed_run_is_finished(run, model_file, pages):
    os.mkfifo("slow.png")
    arguments = ["detect", model_file, "a.png", "late.png", "slow.png", "-o"]
    command = [sys.executable, "-m", "partwise", *arguments, "found.json"]
    with subprocess.Popen(command, stderr=subprocess.PIPE) as process:
        try:
            assert b"late.png" in process.stderr.readline()
            # It now waits for the other end of the pipe.
            run(*arguments, "found.json", "--resume").assert_refused("another run")
        finally:
            process.kill()
    shutil.copy("b.png", "late.png")
    Path("slow.png").unlink()
    shutil.copy("b.png", "slow.png")
    assert not Path("found.json").exists()
    assert "1 of 3 images done earlier" in run(*arguments, "found.json", "--resume").err
    run(*arguments, "whole.json")
    assert Path("found.json").read_bytes() == Path("whole.json").read_bytes()


@posix_only
@pytest.mark.parametrize(("room", "resumable"), [(700, False), (30_000, True)])
def test_a_run_whose_journal_fills_the_disk_is_finished(detect, room, resumable):
    import resource

    Path("found.csv").touch()
    for number in range(20):
        shutil.copy("a.png", f"{number}.png")
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (room, before[1]))
    try:
        ran = detect()
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)
    assert ran.status == 1 and f"cannot write {JOURNAL}: " in ran.err
    assert ("--resume" in ran.err) == resumable
    assert not list(Path().glob(".*")) and not Path("found.csv").read_text()
    assert (" 0 of 24" not in detect("--resume").err) == resumable
    assert_as_in_one_go(detect)


def test_a_run_whose_report_fills_the_disk_is_finished(detect, searches, monkeypatch):
    def full(*_, **__):
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr("jinja2.Template.generate", full)
        ran = detect("--report", "page.html")
    assert ran.status == 1 and "cannot write page.html: " in ran.err and "--resume" in ran.err
    assert not list(Path().glob(".*")) and not Path("page.html").exists()
    assert (detect("--resume", "--report", "page.html").status, searches.count) == (0, 4)


def test_files_that_came_went_or_changed_meanwhile_are_taken_as_they_are_now(detect, searches):
    searches.allowed = 3
    detect()
    Path("a.png").rename("0.png")
    Path("b.png").write_bytes(Path("0.png").read_bytes())
    shutil.copy("0.png", "1.png")
    detect("--resume")
    assert searches.count == 4  # all but the first page of c.tif
    assert_as_in_one_go(detect)


def test_skipped_images_alone_are_tried_again(detect, searches):
    Path("bad.png").write_text("no pixels")
    assert detect().status == 3
    shutil.copy("a.png", "bad.png")
    assert (detect("--resume").status, searches.count, JOURNAL.exists()) == (0, 5, False)
    assert_as_in_one_go(detect)


@pytest.mark.parametrize("other", [["--threshold", "0.9"], ["--dpi", "100"], ["--mirror"]])
def test_other_options_are_refused_and_lose_nothing(detect, searches, other):
    searches.allowed = 2
    detect()
    kept = JOURNAL.read_bytes()
    ran = detect("--resume", *other)
    assert ran.status == 1 and f"had another {other[0]};" in ran.err
    assert JOURNAL.read_bytes() == kept
    detect(*other).assert_refused(JOURNAL, f"another {other[0]};", "--overwrite")
    assert JOURNAL.read_bytes() == kept
    ran = detect(*other, "--overwrite")
    assert (ran.status, searches.count) == (0, 4) and "discarded" in ran.err


def test_a_run_over_other_images_does_not_discard_an_unfinished_one(
    run, model_file, detect, searches
):
    searches.allowed = 2
    detect()
    run("detect", model_file, "c.tif", "-o", "found.csv").assert_refused("other images")
    assert "2 of 4 images done earlier" in detect("--resume").err


def test_a_signal_in_a_finaliser_prints_no_traceback(detect, monkeypatch):
    read = Source.read

    def finalising(*arguments, **options):
        weakref.finalize(set(), signal.raise_signal, signal.SIGINT)
        return read(*arguments, **options)

    monkeypatch.setattr(Source, "read", finalising)
    monkeypatch.setattr(sys, "unraisablehook", sys.__unraisablehook__)
    assert detect() == (130, "", "")


def test_a_run_that_ended_with_skipped_images_may_be_replaced(detect):
    Path("bad.png").write_text("no pixels")
    assert detect().status == detect("--threshold", 0.4).status == 3


def last_release(path):
    settings = b'partwise-journal {"command":"detect"}'
    path.write_bytes(b"%08x %b\n" % (zlib.crc32(settings), settings))


def database(path):
    with closing(sqlite3.connect(path)) as notes:
        notes.execute("CREATE TABLE entries (note)")


@pytest.mark.parametrize("write", [last_release, database])
def test_another_file_in_the_journals_place_is_kept(detect, write):
    write(JOURNAL)
    kept = JOURNAL.read_bytes()
    detect().assert_refused(JOURNAL, "--overwrite")
    detect("--resume").assert_refused(JOURNAL, "--overwrite")
    assert JOURNAL.read_bytes() == kept
    assert detect("--overwrite").status == 0
    assert not list(Path().glob("*.journal*"))


@posix_only
@pytest.mark.parametrize(("number", "status"), [(signal.SIGINT, 130), (signal.SIGTERM, 143)])
@pytest.mark.parametrize("consequence", ["damage", "blank"])
def test_a_signal_that_a_decoder_swallows_still_ends_the_run(
    detect, monkeypatch, number, status, consequence
):
    read = Source.read

    def swallowing(source, *arguments, **options):
        if source.file_name != "b.png":
            return read(source, *arguments, **options)
        with suppress(BaseException):
            signal.raise_signal(number)
        if consequence == "damage":
            raise partwise.PartwiseError("b.png is damaged")
        return Picture(np.full((120, 160), 255, np.uint8))

    with monkeypatch.context() as patch:
        patch.setattr(Source, "read", swallowing)
        ran = detect()
    assert ran.status == status and "damaged" not in ran.err and not Path("found.csv").exists()
    assert "1 of 4 images done earlier" in detect("--resume").err
    assert_as_in_one_go(detect)


def test_another_model_is_refused(run, detect, searches):
    searches.allowed = 2
    detect()
    other = SAVED / "learned-1.partwise"
    assert "another model" in run("detect", other, ".", "-o", "found.csv", "--resume").err


def test_forgetting_resume_loses_nothing(detect, searches):
    for allowed in (3, 1):
        searches.allowed = allowed
        ran = detect()
    assert "starting again" in ran.err
    assert "3 of 4 images done earlier" in detect("--resume").err


def test_with_nothing_to_resume_all_is_done_once(run, model_file, detect):
    for _ in range(2):
        assert "0 of 4 images done earlier" in detect("--resume").err
    assert_as_in_one_go(detect)
    run("detect", model_file, ".", "--resume").assert_refused("--resume", "-o")


def test_a_resumed_report_is_whole(detect, searches):
    searches.allowed = 2
    detect("--report", "resumed.html")
    detect("--report", "resumed.html", "--resume")
    assert searches.count == 2
    detect("--report", "whole.html")
    assert Path("resumed.html").read_bytes() == Path("whole.html").read_bytes()


def test_classify_resumes_too(run, detect):
    Path("bad.png").write_text("no pixels")
    arguments = "classify", SAVED / "built-1.partwise", ".", "-o", "found.csv"
    run(*arguments)
    first = Path("found.csv").read_text()
    assert "4 of 5 images done earlier" in run(*arguments, "--resume").err
    assert Path("found.csv").read_text() == first
