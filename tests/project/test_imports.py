"""Imports point one way, as docs/architecture.md draws them."""

import ast
from graphlib import TopologicalSorter
from importlib.util import resolve_name
from pathlib import Path

import pytest

import ustat_dask

ROOT = Path(ustat_dask.__file__).parent
LAYERS = "_utils ranks io samples tuples inference designs kernels engine statistics digests testing learn exposure gossip plot cli".split()  # noqa: E501, SIM905


FILES = sorted(ROOT.rglob("*.py"))


def imports_of(path):
    """The full names that a file imports, also inside functions."""
    package = ".".join(path.relative_to(ROOT.parent).parts[:-1])
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            module = resolve_name("." * node.level + (node.module or ""), package)
            yield from (f"{module}.{alias.name}" for alias in node.names)


def imports(layer):
    return [(path.name, own) for path in (ROOT / layer).rglob("*.py") for own in imports_of(path)]


def test_every_package_is_a_layer():
    assert {path.parent.name for path in ROOT.glob("*/__init__.py")} == set(LAYERS)


@pytest.mark.parametrize("layer", LAYERS)
def test_a_layer_imports_only_those_below(layer):
    below = LAYERS[: LAYERS.index(layer) + 1]
    for file, name in imports(layer):
        root, part, *_ = *name.split("."), ""
        assert root != "ustat_dask" or part in below or part.startswith("_"), (file, name)


@pytest.mark.parametrize("layer", ["tuples", "inference", "designs", "kernels"])
def test_the_mathematics_needs_no_dask(layer):
    assert not [found for found in imports(layer) if found[1].startswith(("dask", "distributed"))]


@pytest.mark.parametrize("layer", [layer for layer in LAYERS if layer != "engine"])
def test_only_the_engine_builds_graphs(layer):
    builders = "dask.task_spec", "dask.delayed", "ustat_dask.engine.graph.Graph"
    files = {file for file, name in imports(layer) if name.startswith(builders)}
    assert files <= {"compat.py"}  # which edits the tasks of Dask's own shuffle


def test_no_modules_import_each_other():
    paths = {".".join(own.relative_to(ROOT.parent).with_suffix("").parts): own for own in FILES}
    needs = {module: set() for module in paths}
    for module, path in paths.items():
        for name in imports_of(path):
            needs[module] |= {name, name.rpartition(".")[0]} & paths.keys()
    TopologicalSorter(needs).prepare()  # it names any cycle


def test_no_assert_narrows_a_type():
    assert not [
        path.name
        for path in FILES
        if any(isinstance(node, ast.Assert) for node in ast.walk(ast.parse(path.read_text())))
    ]
