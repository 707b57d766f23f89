"""The win ratio of a trial in colon cancer: death first, then recurrence.

    python examples/colon_trial.py colon_trial.csv [FIGURE.png]

The table has two arms of the data set colon in R's survival (Moertel and others, 1990), with the
columns treated, death_time, death, recurrence_time, recurrence and node4.
"""

import sys

import pandas as pd

import ustat_dask as ud

OUTCOMES = [
    ud.outcome("death_time", event="death"),
    ud.outcome("recurrence_time", event="recurrence"),
]


def main(path, figure=None):
    print(whole := ud.wins("treated", OUTCOMES, data=path))
    stratified = ud.wins("treated", OUTCOMES, data=path, within="node4", cluster=False)
    by_nodes = ud.wins("treated", OUTCOMES, data=path, groupby="node4").to_frame()
    rows = {
        "all patients": whole.to_frame().loc["win_ratio"],
        "stratified by nodes": stratified.to_frame().loc["win_ratio"],
        "up to 4 nodes": by_nodes.loc[0, "win_ratio"],
        "more than 4 nodes": by_nodes.loc[1, "win_ratio"],
    }
    table = pd.DataFrame.from_dict(rows, "index")
    print(table[["estimate", "low", "high", "pvalue", "treated", "controls"]].round(3))
    if figure:
        ax = ud.plot.intervals(table)
        ax.set_xlabel("win ratio, with 95% interval")
        ax.figure.savefig(figure, bbox_inches="tight")


if __name__ == "__main__":
    main(*sys.argv[1:])
