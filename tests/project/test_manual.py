"""The code in the manual runs, and its links lead somewhere."""

import re
import runpy
import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from helpers import ROOT, python

import ustat_dask as ud
from ustat_dask.cli import demo_log, main

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def code_of(page):
    return "\n".join(re.findall(r"```python\n(.*?)```", page.read_text(), re.DOTALL))


def write_log_for(page, folder):
    if demo_log.NAME in page.read_text():
        demo_log.write_log(folder / demo_log.NAME)


@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize("page", PAGES, ids=lambda p: p.stem)
def test_manual(page, tmp_path, monkeypatch, capsys):
    for target in re.findall(r"\]\((?!http)([^)#]+)", page.read_text()):
        assert (page.parent / target).exists()
    monkeypatch.chdir(tmp_path)
    write_log_for(page, tmp_path)
    # Not runpy, under which the workers of a page's cluster would each run the page again.
    exec(compile(code_of(page), f"<the code of {page.name}>", "exec"), {"__name__": "__main__"})
    printed = capsys.readouterr().out
    for shown in re.findall(r"```\n\n```text\n(.*?)```", page.read_text(), re.DOTALL):
        assert shown in printed


@pytest.mark.long
@pytest.mark.parametrize("page", list(filter(code_of, PAGES)), ids=lambda p: p.stem)
def test_manual_in_a_new_interpreter(page, tmp_path):
    """There a page cannot lean on what other tests have imported."""
    write_log_for(page, tmp_path)
    python("-W", "error::UserWarning", "-c", code_of(page), cwd=tmp_path)


def write_files():
    """Under every name that the manual's commands use, with every column."""
    rng = np.random.default_rng(0)
    labels = {"ill": [0, 1], "event": [0, 1], "outcome": ["control", "case"]}
    labels |= {"origin": ["JFK", "LGA"], "label": [0, 1, 2], "clicked": [0, 1], "user": range(9)}
    columns = {name: rng.choice(kinds, 90) for name, kinds in labels.items()}
    for name in "marker", "new", "old", "x", "y", "time", "risk", "dep_delay", "score", "sediment":
        columns[name] = rng.random(90)
    table = xr.Dataset({name: ("row", values) for name, values in columns.items()})
    table["person"] = "row", np.arange(90) // 3
    table.to_pandas().assign(date=xr.date_range("2000", periods=90)).to_csv("river.csv")
    for name in "trial.csv", "t.csv", "flights.csv.gz":
        table.to_pandas().to_csv(name, index=False)
    for shift, name in enumerate(["log", "mnist", "old", "new", "t", "faces"]):
        wide = ("row", "feature"), rng.normal(shift, size=(90, 3))
        store = table.drop_vars(["outcome", "origin"]).assign(X=wide, images=wide)
        store.to_zarr(f"{name}.zarr", consolidated=False)
    grid = {"sst": (("time", "lat", "lon"), rng.normal(size=(40, 2, 3)))}
    xr.Dataset(grid, {"time": xr.date_range("2000", periods=40)}).to_zarr(
        "sst.zarr", consolidated=False
    )
    survey = {"fish": table.x, "kg": 1 + table.y, "age": table.ill}
    xr.Dataset(survey).to_pandas().to_csv("survey.csv", index=False)
    Path("measured.csv").write_text("substance,food,concentration\nlead,fish,1\nlead,fish,2\n")
    demo_log.write_log(Path(demo_log.NAME))


def test_commands(cluster, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    write_files()
    text = "\n".join(page.read_text() for page in PAGES if page.stem != "monitor")
    text = re.sub(r"tcp://\S+", cluster.scheduler_address, text)
    # Capitals mark the placeholders of a synopsis.
    lines = re.findall(r"^ustat ((?:run|convert|exposure) [a-z].*)", text, re.MULTILINE)
    assert lines
    for line in lines:
        assert main(shlex.split(line, comments=True)) == 0, line
        assert line.startswith("convert") or "95% interval" in capsys.readouterr().out
    for line, shown in re.findall(r"```console\n\$ ustat (.*?)\n(.*?)```", text, re.DOTALL):
        capsys.readouterr()
        assert main(shlex.split(line)) == 0, line
        assert capsys.readouterr().out == shown


@pytest.mark.skipif(sys.platform != "linux", reason="it needs GNU date")
def test_the_nightly_script(tmp_path, monkeypatch):
    page = ROOT / "docs/monitor.md"
    monkeypatch.chdir(tmp_path)
    exec(code_of(page), {})
    Path("2026-03-08.digest").unlink()
    (script,) = re.findall(r"```bash\n(.*?)```", page.read_text(), re.DOTALL)
    tools = f'python() {{ {sys.executable} "$@"; }}; ustat() {{ python -m ustat_dask "$@"; }}\n'
    subprocess.run(["bash", "-c", tools + script, "monitor", "2026-03-08"], check=True)
    exact = ud.auc("click", "new", data=ud.open("log", filters=[("day", ">", "2026-03-01")]))
    found = pd.read_csv("week.csv").set_index("model").estimate["new"]
    assert found == pytest.approx(exact.estimate, abs=exact.standard_error / 4)
    assert Path("week.png").exists()


def test_the_table_of_options_is_what_the_statistics_declare():
    table = runpy.run_path(str(ROOT / "docs/options_table.py"))
    assert table["PAGE"].read_text() == table["page"](), "run docs/options_table.py"
