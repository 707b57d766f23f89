"""Whether a cluster can run our tasks."""

from typing import Any


def check_cluster(client: Any) -> None:
    """Called before each computation on a cluster."""
