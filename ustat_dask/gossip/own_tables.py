"""A node's rows as columns of its own table, which only that node opens."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass

from .._utils.aliases import Table
from .._utils.errors import UnlistedLabels, present
from .._utils.messages import listed
from ..engine import counting
from ..samples.sample import Sample, SampleLike
from ..samples.table import as_samples, with_columns
from ..samples.values import plain_label
from ..statistics.splitting import checked_labels, split
from ..tuples.contract import Kernel


@dataclass(frozen=True)
class ColumnNames:
    samples: Sequence[SampleLike]
    by: str | None
    labels: Sequence[Hashable]

    @classmethod
    def of(
        cls,
        kernel: Kernel,
        samples: Sequence[SampleLike],
        by: str | None,
        labels: Sequence[Hashable] | None,
    ) -> "ColumnNames":
        if not are_names(samples):
            raise TypeError(
                "give either samples, which are dealt to the nodes, or nodes={...}; beside nodes, "
                "the samples name the columns of each node's table"
            )
        if by is not None and len(samples) > 1:
            raise TypeError(f"by splits one sample into two, so name one, not {len(samples)}")
        if by is None and kernel.name in ("auc", "vus"):
            raise TypeError(
                f"{kernel.name} takes the column of the scores, and that of the classes as by, "
                "as in ('auc', 'score', by='ill', nodes=...)"
            )
        return cls(samples, by, checked_labels((0, 1) if labels is None else labels))

    @property
    def columns(self) -> list[str]:
        return _flat([*self.samples, self.by])

    def in_table(self, table: Table) -> Sequence[SampleLike]:
        if self.by is not None:
            return split(self.samples[0], self.by, self.labels, data=table)  # type: ignore[arg-type]
        named = {f"sample {k + 1}": own for k, own in enumerate(self.samples)}
        return as_samples(list(with_columns(table, named).values()))  # type: ignore[return-value]


def _flat(given: object) -> list[str]:
    if isinstance(given, tuple | list):
        return [name for own in given for name in _flat(own)]
    return [given] if isinstance(given, str) else []


def are_names(given: object) -> bool:
    if isinstance(given, tuple | list):
        return bool(given) and all(map(are_names, given))
    return isinstance(given, str)


def check_listed(sample: Sample) -> None:
    """A node may lack a class, but none of its rows may be dropped unseen."""
    if sample.part is None or sample.by is None:
        return
    (sample,) = counting.measured([sample], False)
    by, labels = present(sample.by), present(sample.part)._labels
    held = counting.distinct(counting.label_counts(sample, by, sample.omit, False))
    given = list(map(plain_label, labels))
    if any(label not in given for label in held):
        raise UnlistedLabels(
            f"{by.name} holds other values than the labels "
            f"{listed(labels)}; give them as labels=[negative, positive]"
        )
