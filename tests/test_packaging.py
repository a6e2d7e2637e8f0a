"""The wheel. `benchmarks/installs.py` also installs its dependencies, which takes minutes."""

import ast
import json
import os
import re
import subprocess
import sys
import tomllib
import zipfile
from importlib.metadata import packages_distributions
from pathlib import Path

import pytest
from PIL import Image

from tests.letters import TEE, page, written

ROOT = Path(__file__).parents[1]


@pytest.fixture(scope="module")
def unpacked(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    build = [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", folder]
    subprocess.run(build, cwd=ROOT, check=True, capture_output=True)
    with zipfile.ZipFile(next(folder.glob("*.whl"))) as wheel:
        wheel.extractall(folder / "site")
    return folder / "site"


def test_the_wheel_has_every_file_of_the_package(unpacked):
    def files(root):
        found = (each for each in (root / "partwise").rglob("*.*") if each.is_file())
        return {each.relative_to(root) for each in found if "__pycache__" not in each.parts}

    assert files(unpacked) == files(ROOT / "src")


def test_whatever_is_imported_is_declared_and_every_dependency_is_imported(unpacked):
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    extras = [
        project["optional-dependencies"][name] for name in ("nn", "backbone", "gpu", "cluster")
    ]
    lines = [line for lines in (project["dependencies"], *extras) for line in lines]
    declared = {re.match(r"[\w-]+", line)[0] for line in lines}
    # Numba brings llvmlite, and Jinja2 MarkupSafe. An export is checked if ONNX Runtime is there.
    declared |= {"llvmlite", "markupsafe", "onnxruntime"}
    modules = set()
    for file in unpacked.rglob("*.py"):
        for node in ast.walk(ast.parse(file.read_bytes())):
            if isinstance(node, ast.Import | ast.ImportFrom):
                names = [each.name for each in node.names]
                modules.update([node.module] if isinstance(node, ast.ImportFrom) else names)
    tops = {name.partition(".")[0] for name in modules} - {"partwise", *sys.stdlib_module_names}
    owners = packages_distributions()
    imported = {owners.get(top, [top])[0].lower().replace("_", "-") for top in tops}
    assert imported <= declared
    assert declared - imported <= {"distributed", "markupsafe", "onnxscript"}  # used indirectly


def test_an_install_that_cannot_be_written_to_detects_and_reports(unpacked, tmp_path):
    # Permissions do not bind the superuser, but no one can write inside a plain file.
    for module in unpacked.rglob("__init__.py"):
        module.with_name("__pycache__").touch()
    Image.fromarray(page(9, 9, *written(TEE, 2, 1))).save(tmp_path / "page.png")
    environment = {name: value for name, value in os.environ.items() if "CACHE" not in name}
    environment |= {"PYTHONPATH": str(unpacked), "HOME": str(tmp_path / "page.png")}
    model = ROOT / "tests" / "io" / "saved" / "built-1.partwise"
    command = [sys.executable, "-m", "partwise", "detect", model, "page.png", "--report", "a.html"]

    ran = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)

    assert ran.returncode == 0, ran.stderr
    assert json.loads(ran.stdout)["label"] == "T" and (tmp_path / "a.html").exists()
