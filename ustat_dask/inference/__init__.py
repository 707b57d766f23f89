"""Results, their intervals and their tests."""
