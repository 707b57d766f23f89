"""Sen's slope and the Mann-Kendall test."""
