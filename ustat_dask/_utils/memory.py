"""The sizes that bound a task's memory. A seed's result depends on them, so they are fixed."""

MIB = 2**20

BLOCK_BYTES = 32 * MIB
"""Small chunks are merged into blocks of at most this size."""
CHUNK_BYTES = 128 * MIB
"""Chunks are cut only past this size, because every part reads its chunk again."""
CHUNK_COPIES = 2
"""While a chunk is read, it is there as stored and as decoded."""
GATHER_BYTES = 64 * MIB
"""A sample up to this size may be held whole by a task."""
TUPLE_BLOCK_BYTES = 36 * MIB
"""The indices and fetched rows of the independent tuples that one task evaluates."""
WAVE_BYTES = 36 * MIB
"""The rows that one block sends in one shuffle. More tuples take further shuffles."""
RANGE_BYTES = 80 * MIB
"""The working memory for one key range of a sorted order."""
IN_MEMORY_BYTES = 4096 * MIB
"""Up to this working memory, arrays that the user holds are sorted in one piece."""
POOL_BYTES = 128 * MIB
"""The pools of all replicates together, which every worker holds."""
KEPT_BYTES = 1024 * MIB
"""The tuples that a local scheduler keeps for an optimiser. More are drawn again each time."""
