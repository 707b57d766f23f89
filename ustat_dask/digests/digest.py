"""`Digest`: saving, merging, and the statistics that it gives."""

import glob
import os
from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
import xarray as xr

from .._utils.messages import listed
from ..inference import saving
from ..inference.intervals import Method
from ..inference.printing import as_printed
from ..inference.result import Result
from ..inference.saving import PathLike
from ..samples.keys import Labels
from ..samples.rows import Rows
from ..statistics.average_precision import average_precision
from ..statistics.curves import pr_curve, roc_curve
from ..statistics.ranks import auc
from .answers import Entries
from .cells import Cells
from .columns import Columns, Key
from .table import Thinned, joined

Names: TypeAlias = Hashable | Sequence[Hashable] | None
_AT_ONCE = 32


@dataclass(frozen=True, eq=False, repr=False)
class Digest:
    """A small weighted table that stands for the scored rows of a day, or of many.

    `digest` makes one. Its estimates are within a small part of a standard error of those from the
    rows, and its errors allow for that. It holds some of the scores and the labels of any groups,
    but no id of a cluster.

    Attributes
    ----------
    models, groupby : list
        The names of its models, and of the keys of its groups.

    Examples
    --------
    >>> day = ud.digest([0, 0, 0, 0, 1, 1, 1, 1], [1, 2, 5, 6, 3, 4, 7, 8])
    >>> print(f"{day.auc():.2f}")
    0.75
    """

    _columns: Columns
    _table: Thinned
    _parts: tuple[int, ...]
    """The checksum of each day's rows."""
    _dropped: int

    @property
    def models(self) -> list[Hashable]:
        """The names of its models."""
        return list(self._columns.models)

    @property
    def groupby(self) -> list[Hashable]:
        """The names of the keys of its groups."""
        return [key.name for key in self._columns.groupby]

    def __repr__(self) -> str:
        columns, (negatives, positives) = self._columns, self._table.rows.sum(axis=0)
        lines = [("digest", f"{negatives:,} negatives + {positives:,} positives")]
        lines += [("merged from", f"{len(self._parts):,} digests")] * (len(self._parts) > 1)
        lines += [("models", listed(columns.models))] * (columns.models != [None])
        if columns.groupby:
            lines.append(("groups", f"{len(self._table.rows):,}, by {listed(self.groupby)}"))
        lines += [("clusters", str(key)) for key in columns.cluster]
        lines += [("omitted", f"{self._dropped:,} rows")] * bool(self._dropped)
        return as_printed(lines)

    def save(self, path: PathLike) -> None:
        """Write the digest to a file. Any file that is there stays until the new one is whole.

        Parameters
        ----------
        path : str or path
            A local file. The command `ustat` knows a digest by the ending ".digest".

        Examples
        --------
        >>> day = ud.digest([0, 0, 0, 0, 1, 1, 1, 1], [1, 2, 5, 6, 3, 4, 7, 8])
        >>> import pathlib, tempfile
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     day.save(pathlib.Path(folder, "29.digest"))
        """
        labels, columns = self._table.labels, self._columns
        keys = {name: list(map(list, getattr(columns, name))) for name in ("groupby", "cluster")}
        table = self._table._asdict() | {"models": list(map(list, self._table.models))}
        table["labels"] = [labels.tags, labels.checks, *labels.columns]
        content = {"columns": columns._asdict() | keys, "table": table}
        saving.write(path, "digest", content | {"parts": self._parts, "dropped": self._dropped})

    @classmethod
    def load(cls, path: PathLike) -> "Digest":
        """Read a digest that was saved.

        Parameters
        ----------
        path : str or path
            A local file.

        Returns
        -------
        Digest
            It gives the same numbers as the one that was saved.

        Examples
        --------
        >>> day = ud.digest([0, 0, 0, 0, 1, 1, 1, 1], [1, 2, 5, 6, 3, 4, 7, 8])
        >>> import pathlib, tempfile
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     day.save(path := pathlib.Path(folder, "29.digest"))
        ...     print(ud.Digest.load(path))
        digest             4 negatives + 4 positives
        """
        content = saving.read(path, "digest", ("columns", "table", "parts", "dropped"))
        columns, table = content["columns"], content["table"]
        keys = {name: [Key(*own) for own in columns[name]] for name in ("groupby", "cluster")}
        tags, checks, *labels = table["labels"]
        table["labels"] = Labels(tags, checks, Rows(labels))
        table["models"] = [Cells(*own) for own in table["models"]]
        return cls(
            Columns(**columns | keys), Thinned(**table), content["parts"], content["dropped"]
        )

    @classmethod
    def merge(cls, digests: Iterable["Digest | PathLike"] | PathLike) -> "Digest":
        """One digest for the rows of several, which may come in any order.

        They must have the same models, classes and keys, and no two may hold the same day.

        Parameters
        ----------
        digests : iterable of Digest or path; or one path
            A path is local, and may be a glob. Files are read a few at a time.

        Returns
        -------
        Digest
            It can be saved, and merged again.

        Examples
        --------
        >>> ud.Digest.merge([ud.digest([0, 1], [1, 2]), ud.digest([0, 0, 1], [3, 4, 5])])
        digest             3 negatives + 2 positives
        merged from        2 digests
        """
        merging = _Merging()
        each = [digests] if isinstance(digests, Digest | str | os.PathLike) else digests
        for place, given in enumerate(each):
            if isinstance(given, Digest):
                merging.add(given, f"digest {place + 1}")
            else:
                for path in _matches(os.fspath(given)):
                    merging.add(cls.load(path), repr(path))
        return merging.whole()

    def _entries(self, models: Names, baseline: Hashable, groupby: Names) -> Entries:
        return Entries(self._columns, self._table, self._dropped, models, baseline, groupby)

    def auc(
        self,
        *,
        models: Names = None,
        baseline: Hashable = None,
        groupby: Names = None,
        max_fpr: float | None = None,
    ) -> Result:
        """The area under the ROC curve of the digest's rows.

        Parameters
        ----------
        models : name or list of names, optional
            The default is all of the digest's models, but for any `baseline`.
        baseline : name, optional
            One of the models. The result is then the paired difference of the others from it.
        groupby : name or list of names, optional
            Some of the digest's keys. The default is all, and an empty list pools the groups.
        max_fpr : float, optional
            As for `ustat_dask.auc`.

        Returns
        -------
        Result
            As from `ustat_dask.auc`.

        Examples
        --------
        >>> day = ud.digest([0, 0, 0, 0, 1, 1, 1, 1], [1, 2, 5, 6, 3, 4, 7, 8])
        >>> print(f"{day.auc():.2f}")
        0.75
        """
        entries = self._entries(models, baseline, groupby)
        return entries.of_rows(entries.call(auc, max_fpr=max_fpr))

    def average_precision(
        self,
        *,
        models: Names = None,
        baseline: Hashable = None,
        groupby: Names = None,
    ) -> Result:
        """The average precision of the digest's rows.

        Parameters
        ----------
        models, baseline, groupby
            As for `Digest.auc`.

        Returns
        -------
        Result
            As from `ustat_dask.average_precision`.

        Examples
        --------
        >>> day = ud.digest([0, 0, 0, 0, 1, 1, 1, 1], [1, 2, 5, 6, 3, 4, 7, 8])
        >>> print(f"{day.average_precision():.3f}")
        0.817
        """
        entries = self._entries(models, baseline, groupby)
        return entries.of_rows(entries.call(average_precision))

    def roc_curve(
        self,
        fpr: float | Sequence[float] | np.ndarray | None = None,
        *,
        models: Names = None,
        baseline: Hashable = None,
        groupby: Names = None,
        confidence_level: float = 0.95,
        method: Method = "adjusted",
    ) -> xr.Dataset:
        """The ROC curve of the digest's rows, with pointwise bands.

        Parameters
        ----------
        fpr : float or sequence of float, optional
            As for `ustat_dask.roc_curve`.
        models, baseline, groupby
            As for `Digest.auc`.
        confidence_level, method
            Of the band, as for `ustat_dask.roc_curve`.

        Returns
        -------
        xarray.Dataset
            As from `ustat_dask.roc_curve`.

        Examples
        --------
        >>> day = ud.digest([0, 0, 0, 0, 1, 1, 1, 1], [1, 2, 5, 6, 3, 4, 7, 8])
        >>> day.roc_curve([0.25, 0.5]).tpr.values
        array([0.5, 1. ])
        """
        entries = self._entries(models, baseline, groupby)
        band = {"confidence_level": confidence_level, "method": method}
        return entries.curve_of_rows(entries.call(roc_curve, fpr=fpr, **band))

    def pr_curve(
        self,
        recall: float | Sequence[float] | np.ndarray | None = None,
        *,
        models: Names = None,
        baseline: Hashable = None,
        groupby: Names = None,
        confidence_level: float = 0.95,
        method: Method = "adjusted",
    ) -> xr.Dataset:
        """The precision against the recall of the digest's rows, with pointwise bands.

        Parameters
        ----------
        recall : float or sequence of float, optional
            As for `ustat_dask.pr_curve`.
        models, baseline, groupby
            As for `Digest.auc`.
        confidence_level, method
            Of the band, as for `ustat_dask.pr_curve`.

        Returns
        -------
        xarray.Dataset
            As from `ustat_dask.pr_curve`.

        Examples
        --------
        >>> day = ud.digest([0, 0, 0, 0, 1, 1, 1, 1], [1, 2, 5, 6, 3, 4, 7, 8])
        >>> day.pr_curve([0.5, 0.75]).precision.values
        array([1. , 0.6])
        """
        entries = self._entries(models, baseline, groupby)
        band = {"confidence_level": confidence_level, "method": method}
        return entries.curve_of_rows(entries.call(pr_curve, recall=recall, **band))


def _matches(pattern: str) -> list[str]:
    if "://" in pattern:
        raise ValueError("digests are read from local files, not from URLs")
    path = os.path.expanduser(pattern)
    if not (found := [path] if os.path.exists(path) else sorted(glob.glob(path))):
        raise FileNotFoundError(f"there is no digest {pattern!r}")
    return found


class _Merging:
    """Digests that have been found to agree. They are thinned in a tree, so few are in memory."""

    def __init__(self) -> None:
        self._first: tuple[Columns, str] | None = None
        self._levels = defaultdict[int, list[Thinned]](list)
        self._holders: dict[int, str] = {}
        self._dropped = 0

    def add(self, digest: Digest, name: str) -> None:
        own = digest._columns
        columns, first = self._first or (own, name)
        for what, one, other in columns.differences(own):
            raise ValueError(
                f"{first} and {name} do not merge, since their {what} differ: {one} against {other}"
            )
        self._first = (
            columns._replace(classes=own.classes) if None in columns.classes else columns,
            first,
        )
        if twice := self._holders.keys() & digest._parts:
            other = self._holders[twice.pop()]
            raise ValueError(f"{other} and {name} share rows, which would count twice")
        self._holders |= dict.fromkeys(digest._parts, name)
        self._dropped += digest._dropped
        models = [digest._table.models[own.models.index(model)] for model in columns.models]
        self._levels[0].append(digest._table._replace(models=models))
        level = 0
        while len(self._levels[level]) == _AT_ONCE:
            self._levels[level + 1].append(joined(self._levels.pop(level), True))
            level += 1

    def whole(self) -> Digest:
        if self._first is None:
            raise ValueError("there is no digest to merge")
        tables = [table for level in self._levels.values() for table in level]
        table = tables[0] if len(tables) == 1 else joined(tables, True)
        return Digest(self._first[0], table, tuple(sorted(self._holders)), self._dropped)
