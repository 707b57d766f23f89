"""Choose the number of clusters by the silhouette, with all candidates on the same rows."""

from sklearn.cluster import KMeans
from sklearn.datasets import make_blobs

import ustat_dask as ud

X, _ = make_blobs(30_000, n_features=6, centers=5, cluster_std=1.5, random_state=0)
models = {k: KMeans(k, n_init=3, random_state=0).fit(X[:5000]) for k in range(2, 9)}
labellings = {k: model.predict(X) for k, model in models.items()}
result = ud.silhouette(X, labellings, sample_size=2000, rng=0)
print("best:", result.to_frame().estimate.idxmax())
print(result)
