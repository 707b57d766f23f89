"""Every public name has a numpydoc docstring and real types, and every example runs."""

import doctest
import importlib
import inspect
import re
import typing
from pathlib import Path

import matplotlib
import numpy as np
import pytest
from numpy.typing import ArrayLike

import ustat_dask as ud
from ustat_dask.designs.options import Design
from ustat_dask.exposure.result import ExposureResult
from ustat_dask.inference.result import Interval, TestResult
from ustat_dask.learn.objectives import Objective
from ustat_dask.ranks.sorted_rows import SortedRows, Sums
from ustat_dask.samples.sample import Part
from ustat_dask.statistics.landmarks.independence import IndependenceResult
from ustat_dask.statistics.two_sample import TwoSampleResult
from ustat_dask.tuples.contract import Kernel

ROOT = Path(ud.__file__).parent
RETURNED = [
    ExposureResult,
    IndependenceResult,
    Interval,
    Objective,
    Part,
    SortedRows,
    Sums,
    TestResult,
    TwoSampleResult,
]
"""Classes that users get, and that no `__all__` lists."""
RESULTS = [
    *RETURNED,
    ud.Digest,
    ud.Plan,
    ud.Result,
    ud.learn.Fit,
    ud.learn.Selection,
    ud.gossip.GossipResult,
]
"""Users do not make these, so they have Attributes in place of Parameters."""


def exported(module):
    for name in module.__all__:
        value = getattr(module, name)
        if inspect.ismodule(value):
            yield from exported(value)
        elif callable(value):
            yield value


def methods(kind):
    """Of kernels and designs, all methods but `at` are for the engine."""
    for name, method in inspect.getmembers(kind, inspect.isroutine):
        if issubclass(kind, Kernel | Design):
            public = name == "at"
        else:
            public = name == "__call__" or not name.startswith("_")
        if public and (getattr(method, "__module__", None) or "").startswith("ustat_dask"):
            yield getattr(method, "__func__", method)


def public():
    found = [*exported(ud), *RETURNED]
    found += [method for kind in filter(inspect.isclass, found) for method in methods(kind)]
    return list(dict.fromkeys(found))


def sections(value):
    """A class's own docstring: `inspect.getdoc` would take that of its base."""
    _, *parts = re.split(r"^(\w[\w ]*)\n-{3,}\n", inspect.cleandoc(value.__doc__ or ""), flags=re.M)
    return dict(zip(parts[::2], parts[1::2]))


def described(section):
    """The names of the entries that have a description on the next line."""
    heads = re.findall(r"^(\S.*)\n {4}\S", section, re.M)
    return {name.strip("* ") for head in heads for name in head.split(" : ")[0].split(",")}


def arguments(value):
    parameters = inspect.signature(value).parameters
    return {name: own.annotation for name, own in parameters.items() if name not in ("self", "cls")}


def fields(kind):
    """Its own public fields and properties, with their types."""
    found = dict(inspect.get_annotations(kind))
    for name, member in vars(kind).items():
        if isinstance(member, property):
            found[name] = inspect.signature(member.fget).return_annotation
    return {name: annotation for name, annotation in found.items() if not name.startswith("_")}


def is_vague(annotation):
    if isinstance(annotation, typing.ForwardRef):
        annotation = annotation.__forward_arg__
    if isinstance(annotation, str):
        return bool(re.search(r"\bAny\b", annotation))
    if isinstance(annotation, list):  # the arguments of a Callable
        return any(map(is_vague, annotation))
    if annotation in typing.get_args(ArrayLike):  # NumPy's own alias has Any for the dtype
        return False
    if annotation is typing.Any or annotation is inspect.Parameter.empty:
        return True
    return any(map(is_vague, typing.get_args(annotation)))


@pytest.mark.parametrize("value", public(), ids=lambda value: value.__qualname__)
def test_sections(value):
    found = sections(value)
    assert ">>>" in found.get("Examples", "")
    if value in RESULTS:
        assert set(fields(value)) <= described(found["Attributes"])
        return
    assert described(found.get("Parameters", "")) == set(arguments(value))
    if not inspect.isclass(value) and inspect.signature(value).return_annotation is not None:
        assert described(found.get("Returns", ""))


@pytest.mark.parametrize(
    "value", [*public(), Interval, TestResult], ids=lambda value: value.__qualname__
)
def test_types(value):
    types = {} if value in RESULTS else arguments(value)
    if inspect.isclass(value):
        types |= fields(value)
    else:
        types["return"] = inspect.signature(value).return_annotation
    assert not [name for name, annotation in types.items() if is_vague(annotation)]


def test_the_checks_find_faults():
    assert described("x : a sentence in place of a type\ny, *z : int\n    Told.\n") == {"y", "z"}
    assert is_vague(typing.Callable[[typing.Any], int] | None)
    assert is_vague("dict[str, Any]")
    assert not is_vague(ArrayLike | None)
    assert {ud.learn.risks.psd, ud.learn.Risk.at, ud.learn.KPartiteRanker.fit} <= set(public())


def modules_with_examples():
    for path in sorted(ROOT.rglob("*.py")):
        if ">>> " in path.read_text(encoding="utf-8"):
            name = ".".join(path.relative_to(ROOT.parent).with_suffix("").parts)
            yield name.removesuffix(".__init__")


@pytest.fixture
def figures():
    matplotlib.use("Agg")
    yield
    importlib.import_module("matplotlib.pyplot").close("all")


@pytest.mark.parametrize("name", list(modules_with_examples()))
def test_examples(name, tmp_path, monkeypatch, figures):
    monkeypatch.chdir(tmp_path)
    runner, report = doctest.DocTestRunner(verbose=False), []
    module = importlib.import_module(name)
    for example in doctest.DocTestFinder().find(module, globs={"np": np, "ud": ud}):
        runner.run(example, out=report.append)
    assert runner.tries
    assert not runner.failures, "".join(report)
