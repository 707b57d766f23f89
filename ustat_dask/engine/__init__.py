"""Plans, and the only code that builds task graphs."""
