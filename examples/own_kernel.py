"""A kernel of your own, on a store sorted by time: do two sensors rise and fall together?"""

import tempfile

import numpy as np
import xarray as xr

import ustat_dask as ud


@ud.kernel(degrees=2, symmetric=True, jit=True, bounds=(-1, 1))
def agreement(one, other):
    """Kendall's sign product, among readings at most 5 degrees apart and among all."""
    (heat, pressure), (other_heat, other_pressure) = one, other
    sign = np.sign(heat - other_heat) * np.sign(pressure - other_pressure)
    return sign * (abs(heat - other_heat) <= 5), sign


if __name__ == "__main__":
    rng = np.random.default_rng(0)
    heat = 15 + 10 * np.sin(np.linspace(0, 20 * np.pi, 200_000)) + rng.normal(size=200_000)
    readings = xr.Dataset({"heat": ("time", heat), "pressure": ("time", rng.normal(heat, 5))})
    with tempfile.TemporaryDirectory() as folder:
        readings.chunk(time=20_000).to_zarr(folder, consolidated=False)
        store = ud.open(folder)
        plan = ud.plan(agreement, (store.heat, store.pressure), tolerance=0.0005, rng=0)
        print(plan, plan.run(), sep="\n\n")
