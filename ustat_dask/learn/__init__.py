"""Learning on U-statistic risks."""
