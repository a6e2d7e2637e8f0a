"""Imports between partwise's packages point one way, those inside functions included."""

import ast
from importlib.util import resolve_name
from pathlib import Path

import pytest

import partwise

ROOT = Path(partwise.__file__).parent
# Each may import only from the lines below its own. `__init__` is `import partwise` itself.
LAYERS = """
    __main__
    _cli
    _studio
    __init__ compose _batch
    _making _report _export
    nn _evaluation
    _api _discovery
    _kinds _io _cuda
    _recognition _generation _explanation
    _training _results
    _pipeline
    _scoring
    _search
    _features _threads _backbone
    _options
    _model
    _geometry _algebra
    _simd _limits _optional
    _errors _interrupts _progress _scratch _table _web
"""
DEPTH = {name: n for n, line in enumerate(LAYERS.splitlines()) for name in line.split()}


def package_of(file):
    return file.relative_to(ROOT).parts[0].removesuffix(".py")


def imports_in(source, parent):
    """(line, package) for each import of partwise, in a module whose parent has that name."""
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            names = [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            module = resolve_name("." * node.level + (node.module or ""), parent)
            names = [f"{module}.{alias.name}" for alias in node.names]
        else:
            continue
        for top, *rest in (name.split(".") for name in names):
            if top == "partwise":
                yield node.lineno, rest[0] if rest and rest[0] in DEPTH else "__init__"


def test_every_package_has_one_place_in_the_order():
    assert sorted({package_of(file) for file in ROOT.rglob("*.py")}) == sorted(LAYERS.split())


def test_every_import_points_down():
    upward = [
        f"{file.relative_to(ROOT)}:{line} imports {package}"
        for file in sorted(ROOT.rglob("*.py"))
        for line, package in imports_in(
            file.read_text(encoding="utf-8"), ".".join(file.parent.relative_to(ROOT.parent).parts)
        )
        if package != package_of(file) and DEPTH[package] <= DEPTH[package_of(file)]
    ]
    assert upward == []


@pytest.mark.parametrize(
    ("source", "package"),
    [
        ("def f():\n    from partwise._cli.main import main", "_cli"),
        ("if TYPE_CHECKING:\n    import numpy, partwise._io.files", "_io"),
        ("from partwise import _api", "_api"),
        ("from partwise import Model", "__init__"),
        ("import partwise", "__init__"),
        ("from .._training import fit", "_training"),
    ],
)
def test_each_form_of_import_is_seen(source, package):
    assert [each for _, each in imports_in(source, "partwise._model")] == [package]
