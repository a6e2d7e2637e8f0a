"""What only a real process shows: imports, pipes, signals and terminals."""

import json
import os
import signal
import subprocess
import sys
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path
from subprocess import PIPE

import pytest

from partwise._cli import terminal

COMMAND = [sys.executable, "-m", "partwise"]
posix_only = pytest.mark.skipif(os.name != "posix", reason="needs signals, pipes or terminals")


def test_version_and_help(run):
    assert run("--version") == (0, f"partwise {version('partwise')}\n", "")
    listed = run("--help").out.partition("Commands:\n")[2].splitlines()
    assert {line.split()[0] for line in listed} >= {"demo", "find", "learn", "detect", "evaluate"}


def test_an_unknown_option_is_a_usage_error(run):
    ran = run("detect", "--colour")
    assert ran.status == 2 and "--colour" in ran.err


def test_tables_keep_labels_as_text_and_align_wide_letters(capsys):
    terminal.emit_table([("[b]\x1b", 1), ("弁", 200)])
    assert capsys.readouterr().out == "[b]\\x1b    1\n弁       200\n"


def test_detect_loads_nothing_that_only_other_jobs_need(model_file, pages):
    command = [sys.executable, "-X", "importtime", *COMMAND[1:], "detect", model_file, "a.png"]
    ran = subprocess.run(command, capture_output=True, text=True, check=True)
    loaded = {line.rpartition("|")[2].strip() for line in ran.stderr.splitlines()}
    assert "partwise._cli.detect" in loaded
    assert not loaded & {"torch", "pycocotools", "rich.live", "partwise._training"}
    assert json.loads(ran.stdout)["label"] == "lamp"


@posix_only
def test_a_closed_pipe_is_quiet(model_file, pages):
    reader, writer = os.pipe()
    os.close(reader)
    ran = subprocess.run([*COMMAND, "detect", model_file, "a.png"], stdout=writer, stderr=PIPE)
    os.close(writer)
    assert (ran.returncode, ran.stderr) == (141, b"")


@posix_only
def test_a_terminated_run_leaves_no_draft(model_file, pages):
    os.mkfifo("slow.png")
    before = set(pages.iterdir())
    command = [*COMMAND, "detect", model_file, "absent.png", "slow.png", "-o", "found.json"]
    with subprocess.Popen(command, stderr=PIPE) as process:
        try:
            assert b"absent.png" in process.stderr.readline()
            # It now waits for the other end of the pipe.
            assert pages / "found.json.journal" in set(pages.iterdir())
            process.send_signal(signal.SIGTERM)
            assert (process.stderr.read(), process.wait()) == (b"", 143)
        finally:
            process.kill()
    assert set(pages.iterdir()) == before


@pytest.mark.skipif(sys.platform != "linux", reason="forks a process that has threads")
@pytest.mark.slow
def test_a_signal_at_any_moment_ends_the_run_or_leaves_the_whole_result():
    command = [sys.executable, "-m", "tests.interrupted_commands", "8"]
    ends = json.loads(subprocess.check_output(command, cwd=Path(__file__).parents[2]))["ends"]
    assert ends.keys() <= {"interrupted", "whole"} and ends["interrupted"]


@posix_only
def test_a_terminal_gets_progress_while_a_pipe_gets_only_results(model_file, pages):
    screen, line = os.openpty()
    command = [*COMMAND, "detect", model_file, "a.png", "absent.png", "b.png"]
    with subprocess.Popen(
        command, stdout=PIPE, stderr=line, env=os.environ | {"TERM": "xterm"}
    ) as process:
        os.close(line)
        shown = b""
        with suppress(OSError):  # how Linux ends a terminal's output
            while more := os.read(screen, 4096):
                shown += more
        os.close(screen)
        assert [json.loads(each)["label"] for each in process.stdout] == ["lamp", "diode"]
    assert b"Images" in shown and b"1/3" in shown and b"absent.png" in shown
    assert shown.rfind(b"\x1b[?25h") > shown.rfind(b"\x1b[?25l")  # the cursor is back
