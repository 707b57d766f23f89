"""The algorithms that give a mean over all tuples without a visit to each, one to a file."""
