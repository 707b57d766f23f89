"""The click log of `ustat demo`. It is made up, so the truth about its models is known."""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from ..io.replacing import replacing

NAME = "demo-log.parquet"
ROWS, USERS = 200_000, 2_000
_COUNTRIES = {"BR": 0.3, "JP": 0.1, "US": 0.6}
_SKILLS = {"old": 0.8, "new": 0.9, "wide": 0.8}
"""How much higher each model scores a click. Nothing else sets them apart."""


def click_log() -> pa.Table:
    rng = np.random.default_rng(0)
    activity = rng.gamma(2, size=USERS)
    user = rng.choice(USERS, ROWS, p=activity / activity.sum())
    country = rng.choice(list(_COUNTRIES), USERS, p=list(_COUNTRIES.values()))[user]
    click = rng.random(ROWS) < rng.beta(1, 4, USERS)[user]

    def error() -> np.ndarray:
        """A part of it is the same in all of a user's rows."""
        return rng.normal(0, 0.5, USERS)[user] + rng.normal(0, 0.6, ROWS)

    shared = error()
    scores = {model: skill * click + shared + error() for model, skill in _SKILLS.items()}
    columns = {model: score.astype(np.float32) for model, score in scores.items()}
    return pa.table({"user": user, "country": country, "click": click, **columns})


def write_log(path: Path) -> None:
    """A file that is there is never replaced, and must hold this very log."""
    log = click_log()
    if not path.exists() and not path.is_symlink():
        with replacing(path.absolute()) as new:
            pq.write_table(log, new)
    elif not _holds(path, log):
        raise FileExistsError(f"{path} is there already, and holds something else")


def _holds(path: Path, log: pa.Table) -> bool:
    try:
        return (
            path.is_file()
            and pq.read_metadata(path).num_rows == ROWS
            and log == pq.read_table(path)
        )
    except pa.ArrowException:
        return False
