"""Three rankers on the queries of MQ2008, with the errors of their differences.

    python examples/mq2008_rankers.py FOLDER [FIGURE.png]

FOLDER holds the five parts S1.txt.gz to S5.txt.gz of LETOR 4.0's MQ2008 (Qin and Liu, 2013).
"""

import sys
from pathlib import Path

import numpy as np
from sklearn.datasets import load_svmlight_files

import ustat_dask as ud


def main(folder, figure=None):
    loaded = load_svmlight_files(sorted(Path(folder).glob("S?.txt*")), query_id=True)
    X = np.vstack([own.toarray() for own in loaded[::3]])
    grade, query = np.concatenate(loaded[1::3]), np.concatenate(loaded[2::3])
    part = np.arange(5).repeat([len(own) for own in loaded[1::3]])
    learnt = np.empty(len(X))
    for held_out in range(5):
        seen = part != held_out
        ranker = ud.learn.KPartiteRanker().fit(X[seen], grade[seen], within=query[seen])
        learnt[~seen] = ranker.decision_function(X[~seen])
    scores = {"feature 25": X[:, 24], "feature 39": X[:, 38], "learnt": learnt}
    found = ud.ranking_metrics(grade, scores, within=query)
    print(found)
    print(found.pairwise()[["estimate", "low", "high", "pvalue_adjusted"]].round(4))
    if figure:
        ud.plot.intervals(found).figure.savefig(figure, bbox_inches="tight")


if __name__ == "__main__":
    main(*sys.argv[1:])
