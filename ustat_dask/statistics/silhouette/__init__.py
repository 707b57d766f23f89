"""How well a labelling fits the distances between rows."""
