"""How well embeddings tell the pairs of one identity from all others."""
