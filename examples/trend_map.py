"""A map of Sen's slope for each cell of a grid, with dots where the trend is significant.

    python examples/trend_map.py STORE VARIABLE map.png

The store, or NetCDF file, has the variable on the dimensions time, lat and lon.
"""

import sys

import matplotlib.pyplot as plt

import ustat_dask as ud

store, variable, figure = sys.argv[1:]
values = ud.open(store)[variable]
found = ud.trend(
    values,
    values.time,
    per="decade",
    within=values.time.dt.month,
    serial=True,
    dim="time",
    preserve_dims=("lat", "lon"),
    nan_policy="omit",
).to_dataset()

_, ax = plt.subplots(layout="constrained")
found.estimate.plot(ax=ax, x="lon", center=0, cbar_kwargs={"label": "change a decade"})
cells = found.to_dataframe().reset_index().query("pvalue_fdr < 0.05")
ax.scatter(cells.lon, cells.lat, s=2, c="black")
plt.savefig(figure)
print(f"{len(cells)} of {found.estimate.size} cells have a trend, at a false discovery rate of 5%")
