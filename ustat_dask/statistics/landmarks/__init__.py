"""Tests that map every row to its similarities with a few random rows, the landmarks."""
