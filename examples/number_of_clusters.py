"""Choose the number of clusters by within-cluster scatter, all candidates on the same pairs.

Scatter falls with every further cluster, so a penalty decides. This one, 1.1 log k, is that of the
experiment of Clemencon, Colin and Bellet (2016); it depends on the scale of the features.
"""

import math

from sklearn.cluster import KMeans
from sklearn.datasets import make_blobs

from ustat_dask.learn import select

X, _ = make_blobs(100_000, n_features=6, centers=5, cluster_std=1.5, random_state=0)
models = {k: KMeans(k, n_init=3, random_state=0).fit(X[:5000]) for k in range(1, 11)}
penalty = {k: 1.1 * math.log(k) for k in models}
print(select(models, X, kernel="scatter", penalty=penalty, n_tuples=len(X), rng=0))
