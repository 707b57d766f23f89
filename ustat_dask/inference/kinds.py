"""The kind of error that goes with each tag."""

from typing import Literal

from .crossed import Crossed
from .dependence import Clusters, Dependence, most_tags
from .times import Times


def of_tag(tag: Literal["id", "crossed", "time"], width: int) -> Dependence:
    """For a statistic of so many columns. Stored positions need the lengths of their series too."""
    clusters = Clusters(most_tags(width))
    kinds = {"id": clusters, "crossed": Crossed((clusters,) * 3), "time": Times(clusters.most)}
    return kinds[tag]
