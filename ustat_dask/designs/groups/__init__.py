"""A statistic for each group, or from the strata of each: many of them in one task."""
