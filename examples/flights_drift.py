"""Which columns of a year of flights differ from January's?

    python examples/flights_drift.py flights.csv.gz drift.png

The table is that of Hadley Wickham's nycflights13 (CC0): all flights from New York in 2013.
"""

import sys

import pandas as pd

import ustat_dask as ud

table, figure = sys.argv[1:]
flights = pd.read_csv(table)
flights["date"] = pd.to_datetime(flights[["year", "month", "day"]])
columns = ["dep_time", "dep_delay", "arr_delay", "air_time", "distance", "carrier", "dest"]

# A storm cancels a whole day's flights. Without `cluster`, one storm would be a drift.
for cluster in None, "date":
    found = ud.drift(flights, 1, groupby="month", columns=columns, cluster=cluster)
    print(f"February against January, with cluster={cluster!r}")
    print(found.loc[2, ["effect", "pvalue_adjusted", "missing", "missing_reference"]].round(4))
ud.plot.drift(found).figure.savefig(figure)
