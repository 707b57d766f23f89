import numpy as np
import pytest
from helpers import chunked, small_memory
from scipy.optimize import check_grad
from scipy.spatial.distance import cdist
from scipy.special import softmax
from sklearn.neighbors import KNeighborsClassifier

from ustat_dask.learn import MetricLearner
from ustat_dask.learn.neighbours import Neighbours
from ustat_dask.samples.rows import Picked


def learner(**options):
    return MetricLearner(random_state=0, **options)


def test_the_loss_and_its_gradient_take_each_row_once():
    rng = np.random.default_rng(0)
    X, y, x = rng.normal(size=(30, 3)), rng.integers(3, size=30), rng.normal(size=(2, 3))

    def loss(x):
        mapped = X @ x.reshape(2, 3).T
        squares = cdist(mapped, mapped, "sqeuclidean") + np.diag(np.full(30, np.inf))
        return 20 * (1 - (softmax(-squares, axis=1) * (y[:, None] == y)).sum() / 30)

    slots = [Picked((X, y), np.arange(20) + top) for top in (0, 10)]
    total = Neighbours().total(x, slots)
    assert total.loss == pytest.approx(loss(x), rel=1e-5)
    assert check_grad(loss, lambda _: total.gradient.ravel(), x.ravel()) < 1e-4


@pytest.mark.parametrize("labels", [12, 3000])
def test_it_beats_no_metric_on_a_sorted_store(labels, tmp_path):
    rng, y = np.random.default_rng(0), np.arange(6000) * labels // 6000
    centres, noise = rng.normal(size=(labels, 8)) * np.repeat([1, 0], 4), np.repeat([0.1, 1], 4)
    X, fresh = (centres[y] + noise * rng.normal(size=(6000, 8)) for _ in range(2))
    with small_memory(2**16):
        model = learner(steps=300, batch_size=128).fit(chunked(X, 900), chunked(y, 900))
    model.save(tmp_path / "model.npz")
    transform, wrong = MetricLearner.load(tmp_path / "model.npz").transform, []
    for mapped in np.asarray, transform:
        wrong.append(1 - KNeighborsClassifier(1).fit(mapped(X), y).score(mapped(fresh), y))
    assert wrong[1] < 0.7 * wrong[0]


def test_a_checkpoint_gives_the_same_fit(tmp_path):
    X, y = np.random.default_rng(0).normal(size=(200, 3)), np.arange(200) % 2
    one, again = (learner(steps=20, checkpoint=tmp_path / "c.npz").fit(X, y) for _ in range(2))
    np.testing.assert_array_equal(one.components_, again.components_)
