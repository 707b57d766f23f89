"""Writes the files beside it. Run it in a folder of its own, with a released commit installed."""

import pickle
import shutil
from pathlib import Path

import ustat_dask as ud
from ustat_dask.cli import main

TABLE = """km/h,town,day,ill,n
1.5,é,2024-01-02,true,1
,b,2024-01-03,false,2
4,,,true,3
8,b,2024-01-05,false,4
"""

if __name__ == "__main__":
    Path("t.csv").write_text(TABLE, encoding="utf-8")
    main(["convert", "t.csv", "t.zarr"])
    shutil.make_archive("table", "zip", "t.zarr")
    shutil.rmtree("t.zarr")
    Path("t.csv").unlink()
    # The package writes no pickle, but users keep results in them.
    Path("result.pickle").write_bytes(pickle.dumps(ud.ustat("gini", [1, 2, 4, 7])))
