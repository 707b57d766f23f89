"""The cost of error bars on dependent rows."""

from functools import partial

import numpy as np
import pandas as pd
import zarr
from harness import main, processes, race, report, scratch
from sklearn.metrics import roc_auc_score

import ustat_dask as ud


def click_log(scale):
    """Users in no order, some far busier than others."""
    rng, rows, users = np.random.default_rng(0), int(1e7 * scale), int(5e5 * scale)
    activity = rng.lognormal(size=users)
    user = rng.choice(users, rows, p=activity / activity.sum())
    taste = rng.normal(size=users)[user]
    clicked = taste + rng.normal(size=rows) > 1
    return clicked, clicked + taste + rng.normal(size=rows), user


def in_memory(scale):
    clicked, score, user = click_log(scale)
    names = pd.Series(np.char.add("user-", user.astype(str)), dtype="string[pyarrow]")
    item = np.random.default_rng(1).integers(10_000, size=len(user))
    calls = {
        "plain": partial(ud.auc, clicked, score),
        "cluster": partial(ud.auc, clicked, score, cluster=user),
        "cluster of text": partial(ud.auc, clicked, score, cluster=names),
        "crossed": partial(ud.auc, clicked, score, cluster=ud.crossed(user, item)),
        "serial": partial(ud.auc, clicked, score, serial=True),
        "serial by 10,000 times": partial(ud.auc, clicked, score, serial=item),
        "influence": partial(ud.auc, clicked, score, influence=True),
    }
    *ours, (peer, _) = race(*calls.values(), partial(roc_auc_score, clicked, score))
    for name, (seconds, _) in zip(calls, ours):
        report(f"auc, {len(user):,} rows, {name}", seconds=seconds, of_scikit_learn=seconds / peer)


def _against_plain(where, clicked, score, user):
    (plain, _), (clustered, _) = race(
        partial(ud.auc, clicked, score), partial(ud.auc, clicked, score, cluster=user), repeats=5
    )
    report(f"auc from Zarr, {where}", plain=plain, cluster=clustered, times=clustered / plain)


def from_zarr(scale):
    with scratch() as folder:
        for name, values in zip(["clicked", "score", "user"], click_log(scale)):
            zarr.create_array(folder / name, data=values, chunks=(10**6,))
        columns = [ud.open(folder / name) for name in ("clicked", "score", "user")]
        _against_plain("threads", *columns)
        with processes(2):
            _against_plain("two workers", *columns)


if __name__ == "__main__":
    main(__doc__, in_memory, from_zarr)
