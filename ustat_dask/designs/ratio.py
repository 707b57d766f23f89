"""A weighted statistic from the estimates of its columns."""

from dataclasses import replace

import numpy as np

from ..kernels.weighted import Weighted
from .scheme import Estimate


def as_ratio(kernel: Weighted, found: Estimate) -> Estimate:
    q, means = kernel.inner.width, found.value
    value = kernel.ratio(means)
    doubt = np.broadcast_to(found.doubt, means.shape)
    doubt = doubt[:q] + (means[:q] / means[3 * q]) ** 2 * doubt[3 * q]
    data, mc = (kernel.ratio_variance(means, v) for v in (found.data_variance, found.mc_variance))
    raw = None if found.raw_variance is None else kernel.ratio_variance(means, found.raw_variance)
    return replace(
        found,
        value=value,
        data_variance=data,
        mc_variance=np.maximum(mc, 0),
        # Either the kernel or a positive weight can be the rare event.
        rare=found.rare[2 * q : 3 * q] | found.rare[:q],
        doubt=doubt * (kernel.scale / means[3 * q]) ** 2,
        raw_variance=None if raw is None else np.maximum(raw, np.maximum(data, 0)),
    )
