"""Every message reaches its receiver, on both back ends and on the way that a surprise takes."""

import errno
import os

import numpy as np
import pytest
from dask.task_spec import List, Task

from ustat_dask._utils import compat
from ustat_dask.engine import peer_shuffle as peer_shuffle
from ustat_dask.engine import spill_shuffle as spill_shuffle
from ustat_dask.engine.graph import Graph
from ustat_dask.engine.shuffle import shuffle


def message(sender, receiver):
    """None for some pairs; receiver 1 gets nothing at all."""
    if receiver == 1 or (sender + receiver) % 4 == 3:
        return None
    numbers = np.arange(3 * sender + receiver)
    return {
        "strided": np.arange(24, dtype="f4").reshape(4, 6)[:, ::2] + sender,
        "bytes": numbers.astype("u1"),
        "text": numbers.astype(str),
        "days": numbers.astype("M8[D]"),
        "none": np.zeros((0, 3), bool),
    }


def send(sender, receivers):
    return ((r, message(sender, r)) for r in reversed(range(receivers)) if message(sender, r))


def assert_delivered(client, senders, receivers, most_bytes=1):
    graph = Graph(client)
    nodes = [Task(None, send, s, receivers) for s in range(senders)]
    received = [
        graph.add("take", list, n) for n in shuffle(graph, "send", nodes, receivers, most_bytes)
    ]
    found = graph.run(graph.add("collect", list, List(*received)), "shuffle", False)
    assert len(found) == receivers
    for r, messages in enumerate(found):
        assert [s for s, _ in messages] == [s for s in range(senders) if message(s, r)]
        for s, arrays in messages:
            assert list(arrays) == list(message(s, r))
            for name, expected in message(s, r).items():
                np.testing.assert_array_equal(arrays[name], expected, strict=True)
    return graph


SHAPES = [(1, 3), (3, 1), (2, 7), (13, 3), (12, 12)]


@pytest.mark.parametrize("shape", SHAPES)
def test_through_files(shape):
    graph = assert_delivered(None, *shape)
    assert len(graph.tasks) <= sum(shape) + 3


@pytest.mark.parametrize("shape", SHAPES)
def test_peer_to_peer(client, shape):
    graph = assert_delivered(client, *shape)
    assert len(graph.tasks) <= sum(shape) + 2


def test_a_sender_with_several_batches(client):
    assert_delivered(client, 5, 6, most_bytes=3 * peer_shuffle._BATCH_BYTES)


def test_a_shuffle_of_unknown_shape_is_left_unedited(client, monkeypatch):
    monkeypatch.setattr(compat, "is_shuffle_barrier", lambda node: False)
    with pytest.warns(UserWarning, match="this version of Dask.*the results are the same"):
        assert_delivered(client, 5, 6, most_bytes=3 * peer_shuffle._BATCH_BYTES)


@pytest.mark.parametrize("number", [errno.ENOSPC, errno.EDQUOT, errno.EFBIG])
def test_no_room_to_spill(monkeypatch, number):
    def full(*_):
        raise OSError(number, os.strerror(number))

    monkeypatch.setattr(spill_shuffle, "pack", full)
    with pytest.raises(OSError, match="needs room in '.*temporary_directory is full.*moves"):
        assert_delivered(None, 2, 3)
