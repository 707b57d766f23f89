"""The state of a long fit on disk, and whether it belongs to the fit in memory."""

import time
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from .._utils.messages import listed
from ..engine.job import Job
from ..inference import saving
from ..inference.statistic import BoundStatistic
from ..kernels.means import kernel_of
from ..samples.rows import Picked, Rows
from ..tuples.contract import slots_of
from .checksums import checksum_of
from .confinement import outline_of
from .objectives import Constraints, Training
from .risks.contract import as_risk

_KIND = "checkpoint"
_PROBE_ROWS = 24
_WRITING_SHARE = 0.1


class Checkpoint:
    """A fit's saved state. Without a path it holds nothing and writes nothing."""

    def __init__(self, path: Any) -> None:
        self.path = None if path is None else Path(path).expanduser()
        self._stored = None
        if self.path and self.path.exists():
            self._stored = saving.read(self.path, _KIND, ["settings", "probes", "state"])
        self._next = 0.0

    def seed(self, rng: object) -> Any:
        """A fit that was given no seed goes on with the one that it drew."""
        return self._stored["settings"]["rng"] if self._stored and rng is None else rng

    def setting(self, name: str) -> object:
        """A setting as it is stored, or None."""
        return self._stored["settings"].get(name) if self._stored else None

    def resume(
        self,
        training: Training,
        constraints: Constraints,
        settings: Mapping[str, object],
        table: Job | None = None,
    ) -> Any:
        """The stored state, if there is one. A `table` has the fields that the training lacks."""
        if self.path is None:
            return None
        self._settings = {
            **settings,
            "rng": training.problem.seed,
            "the numbers of rows": list(training.problem.sizes),
            "within or between": outline_of(training.problem),
        }
        self._probes = {"x0": training.risk.x, **_probes(training, constraints)}
        self._checksum = checksum_of(table or training.job)
        if self._stored is None:
            self.save(None, now=True)  # a path that cannot be written fails before the work
            return None
        settings, probes = self._stored["settings"], self._stored["probes"]
        changed = [name for name, value in self._settings.items() if settings.get(name) != value]
        changed = changed or [n for n, v in self._probes.items() if not close(probes.get(n), v)]
        # The first files of this format have no checksum; they get one when they are next written.
        if not changed and self._stored.get("digest", self._checksum) != self._checksum:
            changed = ["the rows"]
        if changed:
            raise ValueError(
                f"the checkpoint {str(self.path)!r} is of another fit: it differs in "
                f"{listed(changed)}. Remove it, or name another"
            )
        return self._stored["state"]

    def save(self, state: object, now: bool = False) -> None:
        """Write the state. Unless it must be `now`, writing takes at most a tenth of the time."""
        started = time.monotonic()
        if self.path is not None and (now or started >= self._next):
            content = {"settings": self._settings, "probes": self._probes, "state": state}
            saving.write(self.path, _KIND, content | {"digest": self._checksum})
            pause = 0.0 if now else (time.monotonic() - started) / _WRITING_SHARE
            self._next = started + pause


def close(stored: Any, found: np.ndarray) -> bool:
    if np.shape(stored) != found.shape:
        return False
    return np.allclose(stored, found, 1e-7, 1e-9 * np.nanmax(np.abs(found)), equal_nan=True)


def _probes(training: Training, constraints: Constraints) -> dict[str, np.ndarray]:
    """Functions have no lasting names, so they are known by some of their values."""
    risk, sizes = training.risk, training.problem.sizes
    near = risk.x + 0.1 * np.random.default_rng(0).normal(size=risk.x.shape)
    ends = np.arange(_PROBE_ROWS // 3)
    numbers = [np.concatenate([ends, n // 2 + ends, n - 1 - ends]) % n for n in sizes]
    rows = training.job.rows(
        training.problem, numbers, partial(_on_rows, training.problem.statistic, near)
    )
    value, slope = constraints.penalised(near, 0.0, np.zeros_like(near))
    return {
        "the samples or the risk": rows,
        "penalty": np.append(slope, value),
        "project": constraints.projected(10 * near),
    }


@np.errstate(all="ignore")
def _on_rows(statistic: BoundStatistic, x: np.ndarray, rows: Sequence[Rows]) -> np.ndarray:
    risk = as_risk(kernel_of(statistic))
    tuples = np.arange(_PROBE_ROWS)
    # Neighbours share a label where rows are sorted by it, and a third of the way on they do not.
    slots = [
        Picked(rows[k], (tuples + s + (s > 1) * _PROBE_ROWS // 3) % _PROBE_ROWS)
        for s, k in enumerate(slots_of(risk.degrees))
    ]
    loss, gradient = risk.total(x, slots)
    return np.append(gradient, loss)
