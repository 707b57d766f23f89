import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import threadpoolctl
from helpers import chunked, python, quiet
from scipy.spatial.distance import cdist, pdist, squareform

import ustat_dask as ud
from ustat_dask.engine import blas

RNG = np.random.default_rng(0)
X = RNG.normal(size=30)


@pytest.mark.parametrize("features", [1, 2, 4, 8, 9, 70])
def test_tiles_against_scipy(features):
    x, y = np.random.default_rng(features).normal(size=(2, 700, features))
    y = y[:530] + 1
    result = ud.ustat("distance", x)
    assert result.estimate == pytest.approx(pdist(x).mean(), rel=1e-13)
    means = squareform(pdist(x)).sum(axis=1) / 699
    assert result.standard_error == pytest.approx(2 * means.std(ddof=1) / 700**0.5, rel=1e-10)
    for bandwidth in 0.3 * features, 30.0:
        xx, yy, xy = (
            np.exp(-(d**2) / (2 * bandwidth**2)).mean() for d in (pdist(x), pdist(y), cdist(x, y))
        )
        with quiet():
            result = ud.ustat(ud.kernels.MMD(bandwidth), x, y)
        assert result.estimate == pytest.approx(xx + yy - 2 * xy, abs=1e-13)


def test_the_default_bandwidth_is_the_median_non_zero_distance():
    x, y = RNG.integers(3, size=(40, 2)), RNG.integers(2, 6, size=(50, 2))
    distances = pdist(np.vstack([x, y]))
    kernel = ud.kernels.MMD(np.median(distances[distances > 0]))
    assert ud.ustat("mmd", x, y).estimate == pytest.approx(ud.ustat(kernel, x, y).estimate)


def test_the_default_bandwidth_ignores_seed_and_chunks(out_of_core):
    x, y = RNG.normal(size=(900, 2)), RNG.normal(1, size=(900, 2))
    one = ud.ustat("mmd", x, y, design="complete", rng=1)
    other = ud.ustat("mmd", chunked(x, 200), chunked(y, 300), design="complete", rng=2)
    assert one.estimate == pytest.approx(other.estimate, rel=1e-12)


def test_variance_is_one_scan(out_of_core):
    x = 1e9 + np.sort(RNG.exponential(size=5000))
    plan = ud.plan("variance", chunked(x, 300))
    assert (plan.design, plan.passes, plan.bytes_moved) == ("complete", 1, 0)
    assert plan.run().estimate == pytest.approx(np.var(x - 1e9, ddof=1), rel=1e-12)


@pytest.mark.parametrize(
    "function", [lambda a, b: (a * b, abs(a - b)), lambda a, b: np.array([a * b, abs(a - b)])]
)
def test_compiled_kernels_can_return_vectors(function):
    result = ud.ustat(ud.kernel(degrees=2, jit=True)(function), X)
    product = (X.sum() ** 2 - X @ X) / (30 * 29)
    assert result.estimate == pytest.approx([product, pdist(X[:, None]).mean()])


def test_a_compiled_kernel_cannot_read_past_its_row():
    with pytest.raises(IndexError):
        ud.ustat(ud.kernel(degrees=2, jit=True)(lambda a, b: a[5] - b[5]), X.reshape(10, 3))


def test_labels_given_to_the_auc_kernel_as_a_sample():
    with pytest.warns(UserWarning, match="looks like labels"):
        ud.ustat("auc", X > 0, X + RNG.normal(size=30))


BLAS_THREADS = """
import dask.array as da, numpy as np, ustat_dask as ud
from threadpoolctl import threadpool_info

def blas_threads():
    return max(pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas")

before, x = blas_threads(), np.arange(30.0)
seen = ud.kernel(degrees=2)(lambda a, b: np.full(len(a), blas_threads()))
for rows in x, da.from_array(x, 10), x:  # on this thread, then on the scheduler's
    assert ud.ustat(seen, rows).estimate == 1
assert blas_threads() == before
"""


def test_tasks_have_one_blas_thread_whichever_thread_ran_first(monkeypatch):
    monkeypatch.setenv("OPENBLAS_NUM_THREADS", "2")
    python("-c", BLAS_THREADS)


def test_a_decorated_function_stays_callable():
    assert ud.kernel(degrees=(1, 1))(lambda a, b: a - b)(5, 3) == 2


@pytest.mark.parametrize(
    ("options", "function", "message"),
    [
        ({}, lambda a, b: (a - b).sum(), r"returned shape \(\)"),
        ({}, lambda a, b: np.stack([a, b]), "one value, or one row, per tuple"),
        ({}, lambda a, b: a - b[:, None], "for one tuple and"),
        ({}, lambda a, b: (a, b), "one plain array"),
        ({}, lambda a, b: None, "not real numbers"),
        ({}, lambda a, b: a * 1j, "not real numbers"),
        ({}, lambda a, b: np.where(a > 2, np.nan, b), "gave NaN or infinity"),
        ({}, lambda a: a, "must take 2 arguments"),
        ({"symmetric": True}, lambda a, b: a - b, "declared symmetric"),
        ({"bounds": (0, 1)}, lambda a, b: a - b, "outside its bounds"),
        ({"jit": True}, lambda a, b: sorted({}.items()), "Numba cannot compile"),
        ({"degrees": 0}, None, "positive whole number"),
        ({"degrees": 17}, None, "at most 16"),
        ({"degrees": None}, None, "needs its degrees"),
    ],
)
def test_bad_kernels(options, function, message):
    with pytest.raises((ValueError, TypeError), match=message):
        ud.ustat(ud.kernel(**{"degrees": 2, **options})(function), np.linspace(0, 3, 30))


@pytest.mark.parametrize(
    ("kernel", "message"),
    [
        ("gnii", "unknown kernel 'gnii'; choose .*'gini'"),
        (abs, "decorated"),
        (ud.kernels.MMD, "call it"),
    ],
)
def test_things_that_are_no_kernel(kernel, message):
    with pytest.raises((ValueError, TypeError), match=message):
        ud.ustat(kernel, X)


HEIGHT = 1.0


def test_a_compiled_kernel_follows_what_it_refers_to(monkeypatch):
    weights = np.ones(1)

    @ud.kernel(degrees=2, jit=True)
    def scaled(a, b):
        return HEIGHT * weights[0] * abs(a - b)

    assert ud.ustat(scaled, [1.0, 3.0]).estimate == 2
    monkeypatch.setitem(globals(), "HEIGHT", 10.0)
    assert ud.ustat(scaled, [1.0, 3.0]).estimate == 20
    weights[0] = 3
    assert ud.ustat(scaled, [1.0, 3.0]).estimate == 60


def test_balanced_with_more_partners_than_rows():
    rows = np.random.default_rng(0).normal(size=(60, 3))
    found = ud.ustat("distance", rows, design="balanced", n_tuples=10**6, rng=0)
    assert found.estimate == pytest.approx(ud.ustat("distance", rows).estimate, rel=0.01)


@pytest.mark.parametrize("build", [{"internal_api": "mkl"}, {"threading_layer": "openmp"}])
def test_a_blas_whose_limit_is_per_thread(monkeypatch, build):
    own = threading.local()

    class PerThread(threadpoolctl.LibController):
        user_api, internal_api = "blas", "other"

        def __init__(self):
            vars(self).update(prefix="lib", filepath="lib.so", version="1", **build)

        def get_num_threads(self):
            return getattr(own, "threads", 4)

        def set_num_threads(self, threads):
            own.threads = threads

        def get_version(self):
            return "1"

    def before_inside_after(_):
        before = library.num_threads
        with blas.one_blas_thread():
            inside = library.num_threads
        return before, inside, library.num_threads

    library, controller = PerThread(), threadpoolctl.ThreadpoolController()
    controller.lib_controllers = [library]
    monkeypatch.setattr(blas, "ThreadpoolController", lambda: controller)
    monkeypatch.setattr(blas, "_libraries", blas._libraries.__wrapped__)
    with ThreadPoolExecutor(2) as pool:
        assert set(pool.map(before_inside_after, range(4))) == {(4, 1, 4)}


@pytest.mark.parametrize("features", [3, 64])
@pytest.mark.parametrize(("offset", "scale"), [(0, 1), (1e4, 1), (0, 1e-25), (0, 1e25)])
def test_float32_distances_keep_their_digits(features, offset, scale):
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(1500, features)) + offset * (np.arange(1500) // 400)[:, None]
    rows, labels = (rows * scale).astype("f4"), np.arange(1500) // 400
    distances = pdist(rows.astype(float))
    result = ud.ustat("distance", rows, design="complete")
    assert result.estimate == pytest.approx(distances.mean(), rel=1e-6)
    within = distances * (pdist(labels[:, None]) == 0)
    result = ud.ustat("scatter", (rows, labels), design="complete")
    assert result.estimate == pytest.approx(within.mean(), rel=1e-6)


def test_triplets_of_float32_rows_are_compared_as_in_float64():
    rng = np.random.default_rng(0)
    rows, labels = (rng.integers(3, size=(60, 20)) / 3).astype("f4"), np.arange(60) % 3
    narrow, wide = (ud.ustat("triplet", (own, labels)) for own in (rows, rows.astype(float)))
    assert narrow.estimate == pytest.approx(wide.estimate, rel=1e-3)


@pytest.mark.parametrize("features", [1, 9, 40])
@pytest.mark.parametrize(
    ("scale", "offset", "dtype"),
    [
        (0.1, 0, "f8"),
        (0.01, 1234.5, "f8"),
        (1e-30 / 3, 0, "f8"),
        (0.1, 0, "f4"),
        (0.1, 36, "f4"),
        (1, 60_000, "u2"),
        (1, 2**23, "f4"),
    ],
)
def test_triplets_of_rounded_rows_tie_as_their_integers_do(features, scale, offset, dtype):
    steps, labels = np.random.default_rng(0).integers(4, size=(45, features)), np.arange(45) % 3
    squares, same = ((steps[:, None] - steps) ** 2).sum(axis=2), labels[:, None] == labels
    errors = (squares[:, :, None] > squares[:, None]) & same[:, :, None] & ~same[:, None]
    found = ud.ustat("triplet", ((steps * scale + offset).astype(dtype), labels), design="complete")
    assert found.estimate == pytest.approx(errors.sum() / (45 * 44 * 43), rel=1e-12)


@pytest.mark.parametrize(
    "rows",
    [
        np.array([[0, 0], [60_000, 1], [0, 60_000]], "u2"),
        np.array([[0.1], [0.2 + 1e-14], [0]]),
        np.array([[0.1], [0.200001], [0]], "f4"),
    ],
)
def test_a_triplet_that_is_barely_farther_is_no_tie(rows):
    with quiet():
        assert ud.ustat("triplet", (rows, [0, 0, 1])).estimate * 6 == pytest.approx(1)


@pytest.mark.parametrize("dtype", ["u1", "i1", "u2", "i2", "f2"])
def test_all_distances_of_narrow_rows_keep_the_digits_of_float64(dtype):
    rows = np.random.default_rng(0).integers(128, size=(1100, 20)).astype(dtype)
    wide, labels = rows.astype(float), np.arange(1100) % 2
    distances, square = pdist(wide), cdist(wide, wide)
    across, within = square[:550, 550:].mean(), pdist(wide[:550]).mean() + pdist(wide[550:]).mean()
    for kernel, samples, expected in (
        ("distance", [rows], distances.mean()),
        ("scatter", [(rows, labels)], (distances * (pdist(labels[:, None]) == 0)).mean()),
        (ud.kernels.OfDistance(np.log), [rows], np.log(distances).mean()),
        ("energy", [rows[:550], rows[550:]], 2 * across - within),
    ):
        with quiet():
            found = ud.ustat(kernel, *samples, design="complete").estimate
        assert found == pytest.approx(expected, rel=1e-12, abs=1e-11)
