"""Write the files of one folder here: run it in a checkout of the commit that names the folder."""

import sys
from contextlib import suppress
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

import ustat_dask as ud
from ustat_dask.learn import KPartiteRanker, MetricLearner, MinimumVolumeSet, minimize, risks

y = np.arange(60) % 2
X = np.sin(np.arange(120.0) ** 2).reshape(60, 2) + y[:, None] * [1, 0]
FRAME, NAMES = pd.DataFrame(X, columns=["a", "b"]), np.array(["low", "high"])[y]
QUERY, WEIGHTS = np.arange(60) // 10, 1.0 + np.arange(60) % 3

ranker = partial(KPartiteRanker, labels=["low", "high"], random_state=0)
metric = partial(MetricLearner, steps=20, batch_size=16, random_state=0)
fitted = partial(minimize, risks.Ranking(), *ud.split(X, y), x0=np.zeros(2), penalty=0.1, rng=0)
ERM, SGD = {"n_tuples": 500}, {"method": "sgd", "steps": 2000, "batch_size": 4}


def interrupt(x, step):
    raise KeyboardInterrupt


def write(folder, later):
    ranked = ranker(checkpoint="ranker_state.npz").fit(FRAME, NAMES)
    mapped = metric(checkpoint="metric_state.npz").fit(FRAME, NAMES)
    region, fit = MinimumVolumeSet(0.8).fit(FRAME), fitted(checkpoint="erm_state.npz", **ERM)
    with suppress(KeyboardInterrupt):
        fitted(checkpoint="sgd_state.npz", callback=interrupt, **SGD)
    models = {"ranker": ranked, "metric": mapped, "region": region, "fit": fit}
    expected = {
        "ranker": ranked.decision_function(FRAME),
        "metric": mapped.transform(FRAME),
        "region": region.contains(FRAME),
        "fit": [*fit.x, fit.risk.estimate, *fit.risk.confidence_interval()],
        "sgd": fitted(**SGD).x,
    }
    if later:
        model = ranker(checkpoint="within_state.npz").fit(FRAME, NAMES, WEIGHTS, within=QUERY)
        expected["within"] = model.coef_
    for name, model in models.items():
        model.save(f"{name}.npz")
    for name, model in {"ranker": ranker(), "metric": metric()}.items():
        model.partial_fit(FRAME[:30], NAMES[:30]).save(f"{name}_partial.npz")
        model.partial_fit(FRAME[30:], NAMES[30:])
        expected[f"{name}_partial"] = model.coef_ if name == "ranker" else model.metric_
    np.savez("expected.npz", **expected)
    folder.mkdir()
    for path in Path().glob("*.npz"):
        (folder / path.name).write_bytes(path.read_bytes())
        path.unlink()


if __name__ == "__main__":
    write(Path(__file__).parent / sys.argv[1], later=sys.argv[1] != "06903e5")
