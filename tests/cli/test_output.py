"""What the command writes harms no source, and suits any terminal."""

import json
import os

import pandas as pd
import pytest
from helpers import python

from ustat_dask.cli import main

TABLE = pd.DataFrame({"x": [1.0, 2, 4, 8] * 2, "region": ["Qu\xe9bec", "Ohio"] * 4})


@pytest.fixture(autouse=True)
def linked(tmp_path, monkeypatch):
    """A folder of parts that lie elsewhere: one file, and one folder with a link in a circle."""
    monkeypatch.chdir(tmp_path)
    for folder in "parts.parquet", "kept/day=2", "store.zarr":
        os.makedirs(folder)
    for path in "kept/a.parquet", "kept/day=2/b.parquet", "store.zarr/c.parquet":
        TABLE.to_parquet(path)
        os.symlink(f"../{path.removesuffix('/b.parquet')}", f"parts.parquet/{path.split('/')[1]}")
    os.symlink("../../parts.parquet", "kept/day=2/_back")
    os.symlink("kept/a.parquet", "alias.parquet")


@pytest.mark.parametrize(
    "command", ["run variance", "drift kept/day=2/b.parquet", "exposure a.csv"]
)
@pytest.mark.parametrize("target", ["kept/a.parquet", "alias.parquet", "parts.parquet/a.parquet"])
def test_a_file_that_a_source_links_to_is_not_replaced(capsys, command, target):
    assert main([*command.split(), "parts.parquet", "--output", target]) == 1
    assert "would change the source parts.parquet" in capsys.readouterr().err
    pd.testing.assert_frame_equal(pd.read_parquet(target), TABLE)


def test_nor_is_a_linked_folder_written_to(capsys, tmp_path):
    for source in "parts.parquet", f"simplecache::file://{tmp_path}/parts.parquet":
        assert main(["run", "variance", source, "--output", "kept/day=2/new.parquet"]) == 1
        assert "would change the source" in capsys.readouterr().err
    assert main(["convert", "parts.parquet", "store.zarr", "--overwrite"]) == 1
    assert "lies inside" in capsys.readouterr().err


def test_accents_under_an_ascii_locale():
    ascii_only = {"LC_ALL": "C", "PYTHONCOERCECLOCALE": "0", "PYTHONUTF8": "0"}
    env, words = os.environ | ascii_only, ["-m", "ustat_dask", "run"]
    grouped = ["variance", "alias.parquet", "--value", "x", "--groupby", "region"]
    assert r"Qu\xe9bec" in python(*words, *grouped, "--output", "r.csv", env=env)
    assert pd.read_csv("r.csv").region.tolist() == ["Ohio", "Qu\xe9bec"]
    labelled = ["auc", "alias.parquet", "--by", "region", "--labels", b"Qu\xc3\xa9bec,Ohio"]
    assert json.loads(python(*words, *labelled, "--json", env=env))["estimate"] == pytest.approx(
        0.75
    )
