"""The dietary examples, their figures, and the benchmark at a small size."""

import runpy
from pathlib import Path

import dask.dataframe as dd
import matplotlib
import matplotlib.pyplot as plt
import numpy as np
import pytest

from ustat_dask.exposure import Exposure
from ustat_dask.plot import exceedance_curve, projections, region

ROOT = Path(__file__).parents[2]
TABLE = runpy.run_path(str(ROOT / "examples/dietary_table.py"))


@pytest.fixture(autouse=True)
def no_display():
    matplotlib.use("Agg")
    yield
    plt.close("all")


@pytest.fixture(scope="module")
def model():
    return Exposure(*TABLE["simulate"](), body_weight="kg")


def test_the_survey_example_gives_the_reference_means(data, tmp_path, capsys):
    example = runpy.run_path(str(ROOT / "examples/dietary_survey.py"))
    example["main"](data / "dietary", tmp_path / "figure.png")
    printed = capsys.readouterr().out
    for text in "cadmium 0.03815959", "mercury 0.00223639", "model-labelled", "no health estimate":
        assert text in printed
    assert (tmp_path / "figure.png").stat().st_size


def test_the_table_example_has_the_sizes_of_the_paper(tmp_path, capsys):
    TABLE["main"](tmp_path / "figure.png", tuples=[20_000])
    *_, sizes, _, cells = capsys.readouterr().out.splitlines()
    assert sizes.split() == ["n", "3179", "3529", "4829"]
    masses = [float(cell.strip("(%)")) for cell in cells.split() if "%" in cell]
    assert masses == pytest.approx([95] * 3, abs=1)


def test_four_substances_hold_their_mass(model):
    assert model.minimum_volume_set(rng=0).test_mass_.estimate == pytest.approx(0.95, abs=0.005)


def test_regions_are_drawn_by_name(model):
    fitted, points = model.minimum_volume_set(n_tuples=5000, rng=0), model.sample(500, rng=1)
    lazy = dd.from_pandas(points.iloc[:, ::-1], npartitions=2)
    ax = region(fitted, lazy, columns=["PCBs", "cadmium"])
    boxes, inside, _ = ax.collections
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("PCBs", "cadmium")
    assert np.array_equal(inside.get_offsets(), points[fitted.contains(points)].iloc[:, [2, 0]])
    corners = np.vstack([path.vertices for path in boxes.get_paths()])
    assert np.array_equal(corners.max(axis=0), fitted.boxes_[:, 1, [2, 0]].max(axis=0))
    assert len(projections(fitted).axes) == 6
    with pytest.raises(ValueError, match="pick two"):
        region(fitted)
    with pytest.raises(ValueError, match="no column 'zinc'"):
        region(fitted, columns=["zinc", 0])


def test_the_curve_shows_the_results(model):
    ax = exceedance_curve(model, "mercury", rng=0)
    limits, shares = ax.lines[0].get_data()
    result = model.exceedance({"mercury": limits}, rng=0)
    assert np.array_equal(shares, result.estimate) and shares[-1] < 0.05
    band = ax.collections[0].get_paths()[0].vertices[:, 1]
    assert np.isin(result.confidence_interval(), band).all()


@pytest.mark.long
def test_benchmark(monkeypatch, capsys):
    monkeypatch.syspath_prepend(ROOT / "benchmarks")
    benchmark = runpy.run_path(str(ROOT / "benchmarks/bench_exposure.py"))

    def in_this_process(title, *works):
        print(title, len([work() for work in works]))

    monkeypatch.setitem(benchmark["speed"].__globals__, "_growth", in_this_process)
    parts = "coverage gaussians four_substances speed many_exposures large_survey"
    for part in parts.split():
        benchmark[part](0.001)
    assert len(capsys.readouterr().out.splitlines()) == 10
