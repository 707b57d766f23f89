"""Write the store of the sample job: python deploy/make_store.py rows.zarr [ROWS]"""

import sys

import dask.array as da
import xarray as xr

if __name__ == "__main__":
    rows = int(sys.argv[2]) if len(sys.argv) > 2 else 1_000_000
    X = da.random.default_rng(0).standard_normal((rows, 8), chunks=(max(rows // 4, 1), 8))
    xr.Dataset({"X": (("row", "feature"), X)}).to_zarr(sys.argv[1], consolidated=False)
