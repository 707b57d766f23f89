"""Masks, noise, edges that the sites find, and sites that disagree."""

import json
import os
import signal
import warnings

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from helpers import quiet
from scipy import special, stats
from test_gossip_actors import GRAPH, alternating, once_under_way

import ustat_dask as ud
from ustat_dask import gossip
from ustat_dask.gossip import histograms, sums

RING, BINS = nx.cycle_graph(5), np.linspace(0, 1, 65)
UNEVEN = 40, 460, 1500, 5000, 20_000


def sites(seed, sizes=(300, 400, 500, 600, 700)):
    rng, tables = np.random.default_rng(seed), {}
    for k, size in enumerate(sizes):
        ill = rng.random(size) < 0.3
        old = rng.normal(1.2 * ill)
        columns = {"old": special.expit(old), "new": special.expit(old + rng.normal(ill))}
        tables[k] = pd.DataFrame({"ill": ill, "age": rng.normal(3 * old, 4).round(), **columns})
    return tables


def auc(tables, scores="old", graph=RING, **options):
    return gossip.simulate("auc", scores, by="ill", nodes=tables, graph=graph, rng=0, **options)


def pooled(tables):
    return pd.concat(tables.values(), ignore_index=True)


def binned_auc(tables):
    table = pooled(tables)
    return ud.auc(table.ill, np.digitize(table.old, BINS))


def counts_of(table):
    edges = [-1, *BINS, 2]
    return np.ravel([np.histogram(table.old[table.ill == ill], edges)[0] for ill in (0, 1)])


def recorded(monkeypatch):
    """Every message, as (sender, receiver, message)."""
    heard, offer = [], sums.Summing.offer

    def kept(self, state, slot, peer):
        made = offer(self, state, slot, peer)
        heard.append((self.node, peer, made.share))
        return made

    monkeypatch.setattr(sums.Summing, "offer", kept)
    return heard


@pytest.mark.parametrize("graph", [RING, nx.complete_graph(5), nx.wheel_graph(5)])
def test_masked_totals_are_exact(graph, monkeypatch):
    tables, heard = sites(0), recorded(monkeypatch)
    found, expected = auc(tables, graph=graph, bins=BINS), binned_auc(tables)
    totals = [own.total for *_, own in heard if own.rounds == 1 and own.total is not None]
    assert totals and all(np.array_equal(own, counts_of(pooled(tables))) for own in totals)
    assert found.masked and found.converged and found.sizes == expected.sizes
    assert found.estimates.values == pytest.approx(expected.estimate, rel=1e-12)
    assert found.standard_errors.values == pytest.approx(expected.standard_error, rel=1e-9)


@pytest.mark.parametrize("site", RING)
@pytest.mark.parametrize("spies", [[1], [2, 3], [1, 2, 3]], ids=["neighbour", "rest", "both"])
def test_spies_hear_the_same_whatever_a_site_holds(site, spies, monkeypatch):
    """Move rows to the site from a neighbour who is no spy, and shift their one mask to match.

    Masks are uniform, so both worlds are as likely. The spies must hear the same bits in each.
    """
    spies, honest = {(site + k) % 5 for k in spies}, (site - 1) % 5
    tables, mask_of, heard = sites(0), sums.mask_of, recorded(monkeypatch)
    moved = tables[honest][:200]
    other = tables | {site: pd.concat([tables[site], moved]), honest: tables[honest][200:]}
    views = []
    for world, shift in (tables, 0), (other, counts_of(moved)):
        serials = iter(range(99))
        monkeypatch.setattr(
            sums.secrets, "token_bytes", lambda n, at=serials: bytes([next(at)] * n)
        )
        shifted = views and next(m.secret for a, b, m in heard if (a, b) == (site, honest))

        def mask(secret, turn, size, shift=shift, shifted=shifted):
            return mask_of(secret, turn, size) - (shift if (secret, turn) == (shifted, 0) else 0)

        monkeypatch.setattr(sums, "mask_of", mask)
        heard.clear()
        auc(world, bins=BINS)
        seen = [m for a, b, m in heard if {a, b} & spies]
        views.append(
            [m.secret for m in seen]
            + [m.partial.tolist() for m in seen if m.rounds == 0 and m.partial is not None]
            + [m.total.tolist() for m in seen if m.rounds == 1 and m.total is not None]
        )
    assert views[0] == views[1] and any(isinstance(own, list) for own in views[0])


def test_every_partial_sum_looks_uniform_and_owes_nothing_to_the_seed(monkeypatch):
    heard = recorded(monkeypatch)
    runs = [auc(sites(0), ["old", "new"]) for _ in range(2)]
    assert runs[0].estimates.equals(runs[1].estimates)
    partials = np.concatenate([m.partial for *_, m in heard if m.partial is not None])
    assert len(np.unique(partials)) == len(partials)
    assert stats.chisquare(np.bincount(partials.view(np.uint8))).pvalue > 1e-9


def test_without_masks_a_parent_reads_the_counts_of_a_leaf(monkeypatch):
    tables, heard = sites(0), recorded(monkeypatch)
    assert not auc(tables, graph=nx.path_graph(5), bins=BINS, masked=False).masked
    first = next(m.partial for a, _, m in heard if a == 4 and m.partial is not None)
    assert np.array_equal(first, counts_of(tables[4]))


@pytest.mark.parametrize("graph", [nx.path_graph(2), nx.star_graph(4), nx.lollipop_graph(4, 1)])
def test_a_graph_that_cannot_hide_a_site_is_refused(graph):
    with pytest.raises(ValueError, match="masked=False"):
        auc(sites(0, [50] * len(graph)), graph=graph)


def test_the_survivors_get_their_exact_totals(client, monkeypatch):
    tables, workers = sites(0, [300] * 8), alternating(client)
    pid = client.run(os.getpid)[workers[1]]
    with (
        pytest.warns(UserWarning, match="rows of the survivors"),
        once_under_way(monkeypatch, lambda: os.kill(pid, signal.SIGKILL)),
    ):
        found = gossip.run("auc", "age", by="ill", nodes=tables, graph=GRAPH, workers=workers)
    expected = ud.auc("ill", "age", data=pd.concat([tables[k] for k in (0, 2, 4, 6)]))
    assert found.converged and found.lost_nodes == (1, 3, 5, 7) and found.sizes == expected.sizes
    gaps = abs(found.estimates.values[::2] - expected.estimate)
    assert gaps.max() < 0.01 * expected.standard_error
    client.wait_for_workers(2, timeout=60)


@pytest.mark.parametrize(
    "change",
    [np.positive, np.round, lambda x: 1e9 + x, lambda x: np.exp(-40 * x), lambda x: x * (x > 0.7)],
    ids=["plain", "two values", "offset", "tiny", "mostly zero"],
)
def test_the_sites_find_edges_for_any_scale(change):
    tables = {k: own.assign(old=change(own.old)) for k, own in sites(1, UNEVEN).items()}
    found, exact = auc(tables), ud.auc("ill", "old", data=pooled(tables))
    gap = abs(found.estimates - exact.estimate)
    assert gap.max() < 0.05 * exact.standard_error and (gap <= found.binning_bounds + 1e-12).all()
    assert found.standard_errors.values == pytest.approx(exact.standard_error, rel=1e-3)
    assert found.steps < 1500


def test_models_are_compared_as_on_the_pooled_rows():
    tables = sites(2, UNEVEN)
    expected = ud.auc("ill", "new", baseline="old", data=pooled(tables))
    frames = auc(tables, ["new", "old"]).pairwise(), auc(tables, "new", baseline="old").to_frame()
    for frame in frames:
        assert abs(frame.estimate.item() - expected.estimate) < 0.05 * expected.standard_error
        assert frame.standard_error.item() == pytest.approx(expected.standard_error, rel=0.01)


def test_each_score_may_have_its_own_bins():
    tables, bins = sites(2), {"old": BINS, "age": np.arange(-30, 30)}
    table = pooled(tables)
    expected = ud.auc(table.ill, np.digitize(table.old, BINS), baseline=table.age)
    with quiet():
        found, noisy = (auc(tables, baseline="age", bins=bins, epsilon=e) for e in (None, 50))
    assert found.estimates.values == pytest.approx(expected.estimate)
    assert noisy.estimates.values == pytest.approx(expected.estimate, abs=0.01)


@pytest.mark.parametrize("y", ["old", "ill"])
def test_tau_b_is_that_of_scipy(y):
    tables = sites(3, UNEVEN)
    found = gossip.simulate("kendall", ("age", y), nodes=tables, graph=RING, variant="b", rng=0)
    table = pooled(tables)
    error = ud.kendall_tau("age", y, data=table).standard_error
    gaps = abs(found.estimates - stats.kendalltau(table.age, table[y]).statistic)
    assert gaps.max() < 0.1 * error and (gaps <= found.binning_bounds + 1e-12).all()
    assert found.standard_errors.values == pytest.approx(error, rel=0.01)


def test_noise_has_the_variance_of_its_epsilon(monkeypatch):
    tables, heard, bins = sites(0), recorded(monkeypatch), np.linspace(0, 1, 2001)
    with quiet():
        found = auc(tables, ["old", "new"], bins=bins, epsilon=1)
    total = next(m.total for *_, m in heard if m.rounds == 1 and m.total is not None)
    table = pooled(tables)
    exact = [
        np.histogram(table[name][table.ill == ill], [-1, *bins, 2])[0]
        for name in ("old", "new")
        for ill in (0, 1)
    ]
    # Two scores share the budget, and each of five sites adds its own.
    assert np.var(total - np.ravel(exact)) == pytest.approx(5 * stats.dlaplace(0.5).var(), rel=0.12)
    assert found.epsilon == 1 and (found.to_frame().monte_carlo_error > 0).all()


def test_under_noise_all_that_a_site_sends_follows_from_its_noisy_counts(monkeypatch):
    """Other rows with the same noisy counts give the same messages, unmasked, and result."""
    views, heard = [], recorded(monkeypatch)
    fixed = counts_of(sites(0)[4]).reshape(2, -1)
    monkeypatch.setattr(histograms, "with_noise", lambda *given: fixed)
    for tables in sites(1), sites(2, [90] * 5):
        heard.clear()
        with quiet():
            found = auc(tables, ["old", "new"], bins=BINS, epsilon=1, masked=False)
        views.append([repr(found), *([np.asarray(own).tolist() for own in m] for *_, m in heard)])
    assert views[0] == views[1]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"epsilon": 1}, "epsilon needs bins"),
        ({"epsilon": 0, "bins": BINS}, "epsilon"),
        ({"epsilon": 1, "algorithm": "once"}, "epsilon applies only"),
        ({"bins": [BINS, [1, 2]]}, "as {column: edges}"),
        ({"bins": {"new": BINS}}, "just the columns 'old'"),
        ({"variant": "b"}, "for kendall"),
        ({"site_report": "one.json"}, "needs {node}"),
        ({"masked": "no"}, "True or False"),
    ],
)
def test_refusals_of_options(options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        auc(sites(0), **options)


def test_a_site_with_flipped_labels_is_noticed_and_sees_it(tmp_path):
    tables = sites(0)
    tables[1] = tables[1].assign(ill=~tables[1].ill)
    with pytest.warns(UserWarning, match="plainly disagree"):
        found = auc(tables, site_report=tmp_path / "{node}.json")
    each = [ud.auc("ill", "old", data=own) for own in tables.values()]
    for k, expected in enumerate(each):
        report = json.loads((tmp_path / f"{k}.json").read_text())["scores"]["old"]
        assert report["own"]["estimate"] == pytest.approx(expected.estimate, abs=2e-3)
        assert report["pooled"]["estimate"] == found.estimates.values[k]
    values, errors = np.array([(own.estimate, own.standard_error) for own in each]).T
    cochran = np.sum((values - np.average(values, weights=errors**-2)) ** 2 / errors**2)
    assert cochran / 2 < found.heterogeneity.statistic < 1.01 * cochran  # its errors have a floor


def test_a_site_in_per_cent_is_noticed():
    tables = sites(0)
    with pytest.warns(UserWarning, match="1 site hardly overlap"):
        auc(tables | {2: tables[2].assign(old=100 * tables[2].old)})


@pytest.mark.parametrize("forged", [-(10**6), 2**60])
def test_impossible_totals_are_an_error(forged, monkeypatch):
    counts = histograms._counts

    def of_a_liar(bins, cells):
        own = counts(bins, cells)
        own[0, 3] += forged * (own.sum() == 300)
        return own

    monkeypatch.setattr(histograms, "_counts", of_a_liar)
    with pytest.raises(ValueError, match="no honest site"):
        auc(sites(0), bins=BINS)


@pytest.mark.long
@pytest.mark.parametrize("epsilon", [1, 0.1])
def test_intervals_cover_under_noise(epsilon):
    truth, covered, growth = stats.norm.cdf(1.2 / 2**0.5), 0, []
    for seed in range(1000):
        tables = sites(seed, UNEVEN)
        with quiet():
            found = auc(tables, bins=BINS, epsilon=epsilon).to_frame().iloc[0]
        covered += found.low <= truth <= found.high
        growth.append(found.standard_error / binned_auc(tables).standard_error)
    print(epsilon, covered, np.mean(growth))
    assert 930 <= covered <= 970 and (epsilon < 1 or np.mean(growth) <= 1.25)


@pytest.mark.long
@pytest.mark.parametrize("fault", ["flipped", "per cent", "none"])
def test_how_often_a_run_warns(fault):
    warned = 0
    for seed in range(500):
        tables = sites(seed, UNEVEN)
        odd = tables[seed % 5]
        odd["ill"] ^= fault == "flipped"
        odd["old"] *= 100 if fault == "per cent" else 1
        with warnings.catch_warnings(record=True, action="always") as caught:
            auc(tables)
        warned += bool(caught)
    print(fault, warned)
    assert warned <= 10 if fault == "none" else warned >= 495
