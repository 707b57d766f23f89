"""Users' files: each reader gives batches of typed columns, and one writer makes them a store."""
