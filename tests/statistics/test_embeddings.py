"""Verification, the silhouette, the distance correlation and the test of independence."""

import json

import numpy as np
import pandas as pd
import pytest
from helpers import chunked, quiet, small_memory
from scipy.spatial.distance import pdist, squareform
from sklearn import metrics

import ustat_dask as ud
from ustat_dask.cli import main


def people(seed, count=200, noise=1.0):
    rng = np.random.default_rng(seed)
    person = np.arange(count).repeat(rng.integers(2, 9, count))
    return rng.normal(size=(count, 16))[person] + noise * rng.normal(size=(len(person), 16)), person


def by_sklearn(X, person, metric, far):
    genuine, near = pdist(person[:, None]) == 0, -pdist(X, metric)
    fpr, tpr, _ = metrics.roc_curve(genuine, near, drop_intermediate=False)
    eer = np.interp(1, fpr + tpr, fpr)
    return [metrics.roc_auc_score(genuine, near), eer, *np.interp(far, fpr, tpr)]


@pytest.mark.parametrize("metric", ["cosine", "euclidean"])
def test_verification_agrees_with_the_curve_of_all_pairs(metric):
    X, person = people(0)
    result = ud.verification(X, person, metric, far=[1e-3, 0.1])
    assert result.design == "complete" and "200 clusters" in repr(result)
    assert list(result.estimate["statistic"]) == ["auc", "eer", "tar@0.001", "tar@0.1"]
    np.testing.assert_allclose(
        result.estimate, by_sklearn(X, person, metric, [1e-3, 0.1]), atol=5e-4
    )


def test_the_error_of_the_verification_auc_is_the_jackknife_of_identities():
    X, person = people(1, 60)
    left_out = [by_sklearn(X[person != g], person[person != g], "cosine", [])[0] for g in range(60)]
    result = ud.verification(X, person, far=0.05)
    assert result.standard_error[0] == pytest.approx(np.std(left_out) * 59**0.5, rel=0.04)


@pytest.mark.long
def test_verification_covers():
    truth = ud.verification(*people(999, 8000), far=0.01).estimate.values
    covered = np.zeros(3)
    for seed in range(300):
        low, high = ud.verification(*people(seed), far=0.01).confidence_interval()
        covered += (low.values < truth) & (truth < high.values)
    assert (abs(covered / 300 - 0.945) < 0.04).all()


def test_verification_in_partitions_with_a_huge_identity_and_two_encoders(client):
    X, person = people(2, 600)
    person[:1100], worse = 0, X + np.random.default_rng(0).normal(size=X.shape)
    exact = ud.verification({"a": X, "b": worse}, person, far=0.01)
    with small_memory(2**18):
        lazy = {"a": chunked(X, 500), "b": chunked(worse, 500)}
        drawn = ud.verification(
            lazy, chunked(person.astype(str), 500), far=0.01, n_tuples=3 * 10**5, rng=0
        )
    assert drawn.design == "partition" and drawn.estimate.dims == ("statistic", "model")
    assert (abs(drawn.estimate - exact.estimate) < 0.02).all()
    np.testing.assert_allclose(
        exact.estimate[:, 1], ud.verification(worse, person, far=0.01).estimate
    )
    assert len(exact.pairwise()) == 3 and len(exact.to_frame()) == 6 and "cell" not in repr(exact)
    assert ud.plot.roc(exact).get_xscale() == "log"


def test_verification_by_group_and_with_influence():
    X, person = people(3)
    with small_memory(2**16):
        drawn = ud.verification(
            chunked(X, 300), person, far=0.05, n_tuples=10**5, influence=True, rng=0
        )
    by_person = pd.DataFrame(np.asarray(drawn.influence)).groupby(person).sum()
    np.testing.assert_allclose(by_person.std() * 200**0.5, drawn.standard_error, rtol=1e-6)
    grouped, odd = ud.verification(X, person, far=0.05, groupby=person % 2), person % 2 == 1
    alone = ud.verification(X[odd], person[odd], far=0.05)
    np.testing.assert_allclose(grouped.standard_error[1], alone.standard_error)


def blobs(seed, n=600):
    rng = np.random.default_rng(seed)
    labels = rng.choice(3, n, p=[0.5, 0.3, 0.2])
    return rng.normal(size=(n, 4)) + 2 * np.eye(4)[labels], labels


def test_the_silhouette_agrees_with_sklearn():
    X, labels = blobs(0, 2500)
    lone = np.append(7, labels[1:] % 2).astype(str)
    with small_memory(2**14):
        result = ud.silhouette(chunked(X, 700), {"three": labels, "lone": lone})
    expected = [metrics.silhouette_score(X, own) for own in (labels, lone)]
    np.testing.assert_allclose(result.estimate, expected, rtol=1e-10)
    assert result.design == "complete" and result.pairwise()["pvalue"].item() < 1e-6


def test_the_error_of_the_silhouette_is_the_jackknife():
    X, labels = blobs(1, 150)
    left_out = [
        metrics.silhouette_score(np.delete(X, i, 0), np.delete(labels, i)) for i in range(150)
    ]
    error = np.std(left_out) * 149**0.5
    assert ud.silhouette(X, labels).standard_error == pytest.approx(error, rel=0.03)


def test_sampled_rows_give_an_unbiased_silhouette_with_an_honest_error():
    X, labels = blobs(2, 3000)
    X, labels, exact = X[np.argsort(labels)], np.sort(labels), ud.silhouette(X, labels)
    runs = [ud.silhouette(X, labels, sample_size=300, rng=seed) for seed in range(60)]
    misses = np.array([(run.estimate - exact.estimate) / run.monte_carlo_error for run in runs])
    assert abs(misses.mean()) < 0.45 and 0.75 < misses.std() < 1.3
    of_data = np.mean([run.standard_error**2 - run.monte_carlo_error**2 for run in runs]) ** 0.5
    assert of_data == pytest.approx(exact.standard_error, rel=0.15)
    assert ud.silhouette(X, labels, tolerance=0.003, rng=0).monte_carlo_error < 0.003
    each_alone = ud.silhouette(X, labels, sample_size=300, rng=0, cluster=np.arange(3000))
    assert each_alone.standard_error == pytest.approx(runs[0].standard_error, rel=0.01)


def u_centred(distances):
    n = len(distances)
    sums = distances.sum(axis=0)
    centred = distances - (sums + sums[:, None]) / (n - 2) + sums.sum() / (n - 1) / (n - 2)
    return centred * ~np.eye(n, dtype=bool)


def by_definition(X, Y, metric="euclidean"):
    a, b = (u_centred(squareform(pdist(own, metric))) for own in (X, Y))
    return (a * b).sum() / np.sqrt((a * a).sum() * (b * b).sum())


def dependent(seed, n):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, 10))
    return X, X[:, :2] ** 2 + X[:, 2:4] + rng.normal(size=(n, 2))


@pytest.mark.parametrize(
    ("kernel", "metric"), [("distance", "euclidean"), ("linear", "sqeuclidean")]
)
def test_the_distance_correlation_agrees_with_its_definition(kernel, metric):
    X, Y = dependent(0, 700)
    result = ud.distance_correlation(chunked(X, 300), Y, kernel)
    assert result.estimate == pytest.approx(by_definition(X, Y, metric), rel=1e-9)
    drawn = ud.distance_correlation(X, Y, kernel, design="partition", tolerance=0.004, rng=0)
    assert abs(drawn.estimate - result.estimate) < 4 * drawn.monte_carlo_error
    assert drawn.standard_error == pytest.approx(result.standard_error, rel=0.15)


def test_the_error_of_the_distance_correlation_is_the_jackknife():
    X, Y = dependent(1, 120)
    left_out = [by_definition(np.delete(X, i, 0), np.delete(Y, i, 0)) for i in range(120)]
    with quiet():
        error = ud.distance_correlation(X, Y).standard_error
    assert error == pytest.approx(np.std(left_out) * 119**0.5 * 116 / 119, rel=0.02)


@pytest.mark.parametrize("kernel", ["distance", "gaussian", "linear"])
def test_a_far_offset_costs_no_digits(kernel):
    with quiet():
        result = ud.distance_correlation(np.arange(50) + 1e9, 2 * np.arange(50) + 1e9, kernel)
    assert result.estimate == pytest.approx(1, abs=1e-12)


def test_iris(data):
    iris = data / "tables" / "iris.csv"
    sepals, petals = ([f"{part}_length", f"{part}_width"] for part in ("sepal", "petal"))
    found = [
        ud.distance_correlation(sepals, petals, own, data=iris) for own in ("distance", "linear")
    ]
    found.append(ud.silhouette(sepals + petals, "species", data=iris))
    assert list(map(float, found)) == pytest.approx(
        [0.7814735175, 0.7697278628, 0.5034774407], abs=1e-10
    )


def independent(kind, seed):
    rng = np.random.default_rng(seed)
    if kind == "cluster":
        ids = np.arange(80).repeat(8)
        return [rng.normal(size=(80, 2))[ids] + rng.normal(size=(640, 2)) for _ in "XY"], {
            "cluster": ids
        }
    if kind == "serial":
        smooth = [np.convolve(rng.normal(size=1209), np.ones(10), "valid") for _ in "XY"]
        return smooth, {"serial": True}
    n = 60 if kind == "few" else 2500
    return [rng.standard_cauchy((n, 2)), rng.lognormal(size=n)], {}


@pytest.mark.long
@pytest.mark.parametrize("kind", ["few", "many", "cluster", "serial"])
def test_the_test_of_independence_holds_its_level(kind):
    cases = (independent(kind, seed) for seed in range(1000 if kind == "cluster" else 250))
    pvalues = [ud.independence_test(*both, rng=0, **options).pvalue for both, options in cases]
    assert 0.02 < np.mean(np.array(pvalues) < 0.05) < 0.085


def test_the_test_of_independence_finds_what_no_correlation_shows():
    x, noise = np.random.default_rng(0).normal(size=(2, 3000))
    for options in {}, {"cluster": np.arange(3000) // 5}, {"serial": True}:
        with small_memory(2**14):
            found = ud.independence_test(chunked(x, 700), x * noise, rng=0, **options)
        assert (
            found.pvalue < 1e-6 and ud.independence_test(x, noise, rng=0, **options).pvalue > 0.01
        )
    assert found.statistic == pytest.approx(ud.distance_correlation(x, x * noise).estimate, rel=0.1)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda X, y: ud.verification(X, np.arange(len(X))), "no identity with two rows"),
        (lambda X, y: ud.verification(X, 0 * y), "only one identity"),
        (lambda X, y: ud.verification(X * (y > 0)[:, None], y), "row of zeros"),
        (lambda X, y: ud.verification(X * 1e30, y, "euclidean"), "rescale"),
        (lambda X, y: ud.verification(X, y, far=[0.1, 1]), "far must hold"),
        (lambda X, y: ud.verification(X, y, "manhattan"), "metric must be"),
        (lambda X, y: ud.silhouette(X, 0 * y), "labels has one cluster"),
        (lambda X, y: ud.silhouette(X, np.arange(len(X))), "a cluster for every row"),
        (lambda X, y: ud.distance_correlation(X, 0 * y), "Y is constant"),
        (lambda X, y: ud.distance_correlation(X[:3], y[:3]), "at least 4"),
        (lambda X, y: ud.distance_correlation(X, y[1:]), "rows"),
        (lambda X, y: ud.distance_correlation(X, y).test(0), "independence_test"),
        (lambda X, y: ud.independence_test(0 * X, y), "X is constant"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(ValueError, match=message):
        call(*blobs(0))


def test_the_command_line(tmp_path, capsys):
    X, labels = blobs(0)
    table, path = (
        pd.DataFrame(X, columns=list("abcd")).assign(k=labels, j=labels % 2),
        tmp_path / "t.csv",
    )
    table.to_csv(path, index=False)
    ab, cd = X[:, :2], X[:, 2:]
    for words, expected in [
        ("verification --by k --far 0.1", ud.verification(ab, labels, far=0.1)),
        ("silhouette --by k", ud.silhouette(ab, labels)),
        ("silhouette --score k --score j", ud.silhouette(ab, table[["k", "j"]])),
        ("distance_correlation --against c --against d", ud.distance_correlation(ab, cd)),
        ("cosine --between k --fixed", ud.ustat("cosine", ab, between=labels, cluster=False)),
        ("independence_test --against c --seed 0", ud.independence_test(ab, cd[:, 0], rng=0)),
    ]:
        name, *flags = words.split()
        line = ["run", name, str(path), "--value", "a", "--value", "b", *flags]
        assert main([*line, "--json"]) == 0, words
        key = "statistic" if name == "independence_test" else "estimate"
        np.testing.assert_allclose(json.loads(capsys.readouterr().out)[key], getattr(expected, key))
        assert main([*line, "--output", str(tmp_path / "out.zarr")]) == 0, words
        capsys.readouterr()
