"""Every message reaches its receiver, on both back ends and on the way that a surprise takes."""

import errno
import os
from unittest import mock

import dask.array as da
import numpy as np
import pytest
from dask.task_spec import List, Task
from helpers import quiet

import ustat_dask as ud
from ustat_dask._utils import compat, memory
from ustat_dask.engine import peer_shuffle as peer_shuffle
from ustat_dask.engine import shuffle as shuffling
from ustat_dask.engine import spill_shuffle as spill_shuffle
from ustat_dask.engine.graph import Graph
from ustat_dask.engine.shuffle import shuffle
from ustat_dask.samples.messages import dealt, joined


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
    each = [message(sender, r) or {} for r in range(receivers)]
    sent = {}
    for name, values in joined(each).items():
        edges = np.cumsum([0, *(len(own.get(name, ())) for own in each)])
        sent |= dealt({name: values}, edges)
    return sent


def assert_delivered(client, senders, receivers, most_bytes=1):
    graph = Graph(client)
    nodes = [Task(None, send, s, receivers) for s in range(senders)]
    received = [
        graph.add("take", dict, n) for n in shuffle(graph, "send", nodes, receivers, most_bytes)
    ]
    found = graph.run(graph.add("collect", list, List(*received)), "shuffle", False)
    assert len(found) == receivers
    for r, arrays in enumerate(found):
        sent = [message(s, r) for s in range(senders) if message(s, r)]
        assert list(arrays) == (list(sent[0]) if sent else [])
        for name, values in arrays.items():
            expected = np.concatenate([own[name] for own in sent])
            np.testing.assert_array_equal(values, expected, strict=True)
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


@pytest.mark.parametrize("shape", [(3, 9), (13, 5), (10, 17)])
@pytest.mark.parametrize("on_cluster", [False, True])
def test_relays_deliver_the_same(request, monkeypatch, shape, on_cluster):
    monkeypatch.setattr(shuffling, "_LEAST_RELAYED", 2)
    graph = assert_delivered(request.getfixturevalue("client") if on_cluster else None, *shape)
    assert any("relay" in key[0] for key in graph.tasks)


def test_messages_grow_far_slower_than_senders_times_receivers(monkeypatch):
    packed = mock.Mock(wraps=spill_shuffle.pack)
    monkeypatch.setattr(spill_shuffle, "pack", packed)
    graph, count = Graph(None), 144
    nodes = [Task(None, dealt, {"x": np.arange(count)}, np.arange(count + 1))] * count
    received = shuffle(graph, "send", nodes, count, 1)
    found = graph.run(graph.add("collect", list, List(*received)), "shuffle", False)
    assert all(own["x"].tolist() == [j] * count for j, own in enumerate(found))
    assert len(packed.mock_calls) == 2 * count * 12


@pytest.mark.parametrize("design", ["complete", "replacement", "partition", "groups", "auc"])
def test_relays_change_no_result(out_of_core, monkeypatch, design):
    x, y = da.random.default_rng(0).normal(size=(2, 9000), chunks=(1, 500)).persist()

    def run():
        if design in ("groups", "auc"):
            groups = (x * 30).round() if design == "groups" else None
            return ud.auc(y > 0, (x + y).round(3), groupby=groups)
        tuples = None if design == "complete" else 50_000
        return ud.ustat("kendall", (x, x + y), design=design, n_tuples=tuples, rng=0)

    with quiet(), mock.patch.object(memory, "RANGE_BYTES", 20_000):
        direct = run()
        monkeypatch.setattr(shuffling, "_LEAST_RELAYED", 2)
        relayed = run()
    np.testing.assert_array_equal(relayed.estimate, direct.estimate)
    np.testing.assert_array_equal(relayed.standard_error, direct.standard_error)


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
