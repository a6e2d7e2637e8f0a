"""`partwise net`."""

import os
import socket
import subprocess
import sys
import time

import onnxruntime
import pytest
import torch
from PIL import Image

from partwise.nn import load
from tests.nn.bars import LABELS, write_bars


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    folder = tmp_path_factory.mktemp("bars")
    write_bars(folder / "train", 11), write_bars(folder / "test", 6, seed=1)
    return folder


def training(data, output, iterations=40):
    """Holding out a tenth leaves a batch of 20."""
    options = "--recipe", "pacman", "--iterations", iterations, "--hold-out", 0.1
    return list(map(str, ("net", "train", data, "-o", output, *options)))


@pytest.fixture(scope="module")
def trained(run, data, tmp_path_factory):
    file = tmp_path_factory.mktemp("net") / "<b>bars.net"
    ran = run(*training(data, file))
    assert (ran.status, ran.out) == (0, ""), ran.err
    assert "iteration 40 of 40" in ran.err
    assert "held out" in ran.err
    return file


def test_training_leaves_a_network_that_scores_its_curves_and_nothing_else(run, data, trained):
    names = {path.name for path in trained.parent.iterdir()}
    assert names == {trained.name, f"{trained.name}.curves.png"}
    with Image.open(f"{trained}.curves.png") as plot:
        assert plot.width > plot.height > 300
    (figures,) = run("net", "evaluate", trained, data, "--json").records()
    assert (figures["accuracy"], figures["components"]) == (1, 64 + 1024)
    assert figures["parameters"] == 4 * 1088 + 32 + 16 * 5 * 6 * 2 + 2
    assert "Accuracy 1.0000 on 12 images" in run("net", "evaluate", trained, data).out


def test_classes_are_matched_by_name(run, trained, tmp_path):
    swapped = write_bars(tmp_path / "swapped", 2, labels=(*reversed(LABELS), "other"))
    ran = run("net", "evaluate", trained, swapped, "--json")
    assert ran.records()[0]["accuracy"] == 0
    assert "lacks them: 'other'" in ran.err
    foreign = write_bars(tmp_path / "foreign", 1, labels="xy")
    run("net", "evaluate", trained, foreign).assert_refused("'x', 'y'", "'upright'")


@pytest.mark.slow
def test_the_dense_twin_learns_and_is_shown_but_not_pruned(run, data, tmp_path):
    twin = tmp_path / "twin.net"
    assert run(*training(data, twin, 15), "--dense").status == 0
    (figures,) = run("net", "evaluate", twin, data, "--json").records()
    assert (figures["accuracy"], figures["components"]) == (1, 0)
    assert run("net", "show", twin, "-o", tmp_path / "twin.png").status == 0
    with Image.open(tmp_path / "twin.png") as picture:
        assert picture.height > picture.width
    run("net", "prune", twin, "-o", tmp_path / "less.net").assert_refused(twin, "dense")


def test_pruning_shrinks_the_file(run, data, trained, tmp_path):
    less = tmp_path / "less.net"
    ran = run("net", "prune", trained, "-o", less, "--threshold", 0.2)
    (figures,) = run("net", "evaluate", less, data, "--json").records()
    assert 0 < figures["components"] < 1000
    assert trained.stat().st_size - less.stat().st_size > 15 * (1088 - figures["components"])
    assert f"{figures['components_by_layer'][1]}\n" in ran.out


def test_the_page_pictures_both_layers_and_keeps_names_as_text(run, trained, tmp_path):
    assert run("net", "show", trained, "-o", tmp_path / "page.html").status == 0
    page = (tmp_path / "page.html").read_text()
    assert page.count('src="data:image/png;base64,') == 4
    assert "&lt;b&gt;bars.net" in page
    assert "&lt;i&gt;level&amp;" in page
    assert "<b>" not in page


def test_the_export_runs_in_onnx_runtime(run, trained, tmp_path):
    assert "ONNX Runtime agrees" in run("net", "export", trained, "-o", tmp_path / "a.onnx").err
    images = torch.rand(7, 1, 12, 14)
    (logits,) = onnxruntime.InferenceSession(tmp_path / "a.onnx").run(
        None, {"images": images.numpy()}
    )
    torch.testing.assert_close(
        torch.from_numpy(logits), load(trained)(images), atol=1e-4, rtol=1e-4
    )


@pytest.mark.parametrize(
    ("command", "name"), [("prune", "a.net"), ("export", "a.onnx"), ("show", "a.html")]
)
def test_only_a_commands_own_output_is_replaced(run, trained, tmp_path, command, name):
    (output := tmp_path / name).write_text("the user's own")
    arguments = "net", command, trained, "-o", output
    run(*arguments).assert_refused(name, "--overwrite")
    assert run(*arguments, "--overwrite").status == run(*arguments).status == 0


def test_a_killed_run_resumes_to_the_same_bytes(run, data, trained, tmp_path):
    file, checkpoint = tmp_path / "a.net", tmp_path / "a.net.checkpoint"
    command = [sys.executable, "-m", "partwise", *training(data, file), "--checkpoint-every", "0"]
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as process:
        while not checkpoint.exists() and process.poll() is None:
            time.sleep(0.01)
        process.kill()
    state = checkpoint.read_bytes()
    other = run(*training(data, file), "--seed", 1)
    assert (other.status, checkpoint.read_bytes()) == (1, state)
    assert "differs in its seed" in other.err

    assert "resuming after iteration" in run(*training(data, file)).err
    assert file.read_bytes() == trained.read_bytes()
    plots = (each.with_name(f"{each.name}.curves.png").read_bytes() for each in (file, trained))
    assert len(set(plots)) == 1

    checkpoint.write_bytes(state[:-9])
    assert "--restart starts afresh" in run(*training(data, file, 1)).err
    assert run(*training(data, file, 1), "--restart").status == 0
    assert not checkpoint.exists()


@pytest.mark.slow
def test_two_processes_under_torchrun_train_the_network_that_one_does(run, tmp_path):
    # 21 images are left, so the two shares of a batch differ.
    data = write_bars(tmp_path / "bars", 8, labels="abc")
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2"]
    torchrun += ["--master-addr=127.0.0.1", f"--master-port={port}", "-m", "partwise"]
    loopback = {"GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo"}
    command = [*torchrun, *training(data, tmp_path / "two.net", 3)]
    ran = subprocess.run(command, capture_output=True, text=True, env=os.environ | loopback)
    assert ran.returncode == 0, ran.stderr
    assert ran.stderr.count("with 2 processes") == 1
    alone = run(*training(data, tmp_path / "one.net", 3))
    assert alone.err.splitlines()[-2] in ran.stderr
    two, one = (load(tmp_path / name).state_dict() for name in ("two.net", "one.net"))
    torch.testing.assert_close(two, one, atol=1e-3, rtol=0)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (["--recipe", "mnist"], ["'cifar10' or 'pacman'", "'mnist'"]),
        (["--iterations", "0"], ["--iterations", "0"]),
        (["--hold-out", "1"], ["--hold-out", "not 1"]),
        (["--hold-out", "0.001"], ["under one image"]),
        (["--seed", "-1"], ["--seed", "-1"]),
        (["--threads", "0"], ["--threads", "0"]),
        (["--device", "tpu"], ["'tpu'"]),
        (["--device", "cuda"], ["needs an NVIDIA GPU", "finds none"]),
    ],
)
def test_bad_options_are_refused_before_any_work(run, data, tmp_path, monkeypatch, options, words):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    run(*training(data, tmp_path / "a.net"), *options).assert_refused(*words)
    assert not list(tmp_path.iterdir())


def test_bad_paths_are_named_and_no_input_is_overwritten(run, data, trained, tmp_path):
    run(*training(tmp_path / "nowhere", tmp_path / "a.net")).assert_refused("nowhere", "no such")
    run(*training(data, tmp_path)).assert_refused(tmp_path, "is a folder")
    run("net", "evaluate", tmp_path / "a.net", data).assert_refused("a.net", "no such file")
    run("net", "show", trained, "-o", tmp_path / "a.pdf").assert_refused("a.pdf", ".html or .png")
    for command in ("prune", "export"):
        run("net", command, trained, "-o", trained).assert_refused("would overwrite")


def test_without_pytorch_the_help_works_and_a_command_names_the_extra():
    script = "import sys; sys.modules['torch'] = None; import partwise._cli.main as m; m.main()"
    helped, refused = (
        subprocess.run([sys.executable, "-c", script, "net", *rest], capture_output=True, text=True)
        for rest in (["train", "--help"], ["export", "a.net"])
    )
    assert "--recipe" in helped.stdout
    assert refused.stderr.count("\n") == refused.returncode == 1
    assert "pip install 'partwise[nn]'" in refused.stderr
