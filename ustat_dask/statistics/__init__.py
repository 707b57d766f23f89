"""The functions that users call: thin, over the engine."""
