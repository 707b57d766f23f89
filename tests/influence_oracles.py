"""Influence values and their errors by brute force, sharing no code with the package."""

import math
from itertools import chain, permutations, product

import numpy as np
from helpers import increasing
from scipy import stats


def of_kernel(function, degrees, samples, weights=None):
    """Per sample, from every ordered tuple of distinct rows."""
    rows = [list(zip(*sample)) if isinstance(sample, tuple) else sample for sample in samples]
    weights = weights or [np.ones(len(own)) for own in rows]
    tuples = list(product(*(permutations(range(len(r)), d) for r, d in zip(rows, degrees))))
    values = np.array(
        [function(*chain(*([r[i] for i in own] for r, own in zip(rows, t)))) for t in tuples], float
    )
    mass = np.array([math.prod(w[i] for w, own in zip(weights, t) for i in own) for t in tuples])
    residuals = ((values - np.average(values, 0, mass)).T * mass).T / mass.sum()
    return [
        np.array([residuals[[i in t[k] for t in tuples]].sum(axis=0) for i in range(len(own))])
        for k, own in enumerate(rows)
    ]


def of_classes(labels, scores, weights=None):
    """Of the AUC or the VUS, in the rows' order."""
    members = [np.flatnonzero(labels == label) for label in np.unique(labels)]
    by_class = None if weights is None else [weights[own] for own in members]
    found = of_kernel(increasing, [1] * len(members), [scores[own] for own in members], by_class)
    influence = np.empty(len(labels))
    influence[np.concatenate(members)] = np.concatenate(found)
    return influence


def of_pairs(statistic, n):
    """The slope of `statistic(weights of the pairs)` in each row's weight."""

    def at(row, step):
        weights = np.ones(n, complex)
        weights[row] += step
        return statistic(np.outer(weights, weights) * (1 - np.eye(n)))

    return np.array([at(row, 1e-30j).imag / 1e-30 for row in range(n)])


def of_tau_b(x, y):
    a, b = np.sign(x[:, None] - x), np.sign(y[:, None] - y)
    return of_pairs(
        lambda w: (w * a * b).sum() / ((w * a * a).sum() * (w * b * b).sum()) ** 0.5, len(x)
    )


def of_concordance(time, risk, event):
    comparable = event[:, None] & ((time[:, None] < time) | ((time[:, None] == time) & ~event))
    right = (risk[:, None] > risk) + (risk[:, None] == risk) / 2
    return of_pairs(lambda w: (w * comparable * right).sum() / (w * comparable).sum(), len(time))


def cluster_error(influence, ids):
    """Obuchowski's, from the influence values and the ids of each sample."""
    everyone = sorted(set(chain(*ids)))
    sums = np.array(
        [[own[at == g].sum(axis=0) for g in everyone] for own, at in zip(influence, ids)]
    )
    bessel = len(everyone) / (len(everyone) - 1)
    variance = bessel * (sums.sum(axis=0) ** 2).sum(axis=0)
    for own, at in zip(sums, ids):
        variance += (len(set(at)) / (len(set(at)) - 1) - bessel) * (own**2).sum(axis=0)
    return np.sqrt(variance)


def serial_error(*series):
    variance = 0
    for influence in series:
        n = len(influence)
        count = min(max(math.floor(0.4 * n ** (2 / 3) + 1e-9), 2), 256)
        waves = np.cos(np.pi * np.outer(np.arange(1, count + 1), np.arange(n) + 0.5) / n)
        variance += 2 * ((waves @ np.nan_to_num(influence)) ** 2).mean(axis=0)
    return np.sqrt(variance)


def hall_interval(estimate, influence, bounds=(-np.inf, np.inf), weights=None):
    """The 95% adjusted interval of independent rows, from each sample's influence values."""
    s2, s3, s4 = (sum((own**power).sum() for own in influence) for power in (2, 3, 4))
    shares = [w / w.sum() for w in weights or map(np.ones_like, influence)]
    error = math.sqrt(sum((own**2 / (1 - h)).sum() for own, h in zip(influence, shares)))
    sizes = [(h**2).sum() ** 2 / (h**4).sum() for h in shares]
    welch = s2**2 / sum((own**2).sum() ** 2 / max(n - 1, 1) for own, n in zip(influence, sizes))
    freedom = max(2, min(welch, 2 * s2**2 / (s4 - s2**2 / sum(map(len, influence)))))
    a, t = s3 / s2**1.5, stats.t.ppf(0.975, freedom)
    ends = [estimate - error * 3 / a * (np.cbrt(1 + a * (q - a / 6)) - 1) for q in (t, -t)]
    return np.clip(ends, *bounds)


def logit_interval(estimate, sums, shares, bounds):
    """The same for a statistic with a range. Both arrays have the shape (samples, units)."""
    count, squares = sums.shape[1], (sums**2).sum(axis=1)
    error = math.sqrt((count - 1) * (sums / (1 - shares)).sum(axis=0).var())
    welch = squares.sum() ** 2 / (squares**2 / (1 / (shares**2).sum(axis=1) - 1)).sum()
    t, width = stats.t.ppf(0.975, max(2, min(welch, count - 1))), bounds[1] - bounds[0]
    place = (estimate - bounds[0]) / width
    odds = place / (1 - place) * np.exp(np.array([-t, t]) * error / width / place / (1 - place))
    return bounds[0] + width * odds / (1 + odds)
