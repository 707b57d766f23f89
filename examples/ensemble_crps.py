"""The fair CRPS of an ensemble forecast of global sea surface temperature, per lead time.

    python examples/ensemble_crps.py FOLDER

FOLDER holds CESM-DP-LE.SST.global.nc (NCAR's Decadal Prediction Large Ensemble) and
ERSSTv4.global.mean.nc (NOAA), as in the climpred-data repository. Reading them needs h5netcdf
and h5py.
"""

import sys
from pathlib import Path

import xarray as xr

import ustat_dask as ud


@ud.kernel(degrees=2)
def fair_crps(one, other):
    """Members are the rows. The observations have no members, so every row sees the same."""
    (forecast, observed), (second_forecast, _) = one, other
    return (abs(forecast - observed) - abs(forecast - second_forecast) / 2).mean(axis=1)


def anomalies(folder):
    """Forecasts and what came true, for the starts that can be verified at every lead."""
    forecast = xr.load_dataset(Path(folder, "CESM-DP-LE.SST.global.nc")).SST.astype(float)
    history = xr.load_dataset(Path(folder, "ERSSTv4.global.mean.nc")).SST.astype(float)
    years = (forecast.init + forecast.lead).astype(int)
    verifiable = years.isin(history.time).all("lead")
    forecast = forecast.sel(init=verifiable)
    observed = history.sel(time=years.sel(init=verifiable)).drop_vars("time")
    return forecast - forecast.mean(["init", "member"]), observed - observed.mean("init")


def crps_by_lead(forecast, observed):
    return ud.ustat(fair_crps, (forecast, observed), dim="member", preserve_dims="lead")


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    result = crps_by_lead(*anomalies(sys.argv[1]))
    print("The error is that of having ten members, for these starts.")
    print(xr.merge([result.estimate, result.standard_error]).to_dataframe().round(4))
