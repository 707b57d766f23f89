"""Imports point one way, as docs/architecture.md draws them."""

import ast
from importlib.util import resolve_name
from pathlib import Path

import pytest

import ustat_dask

ROOT = Path(ustat_dask.__file__).parent
LAYERS = "_utils ranks io samples tuples inference designs kernels engine statistics testing learn exposure gossip plot cli".split()  # noqa: E501, SIM905


def imports(layer):
    """Pairs of a file's name and a full name that it imports, also inside functions."""
    for path in (ROOT / layer).rglob("*.py"):
        package = ".".join(path.relative_to(ROOT.parent).parts[:-1])
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import):
                yield from ((path.name, alias.name) for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                module = resolve_name("." * node.level + (node.module or ""), package)
                yield from ((path.name, f"{module}.{alias.name}") for alias in node.names)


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
