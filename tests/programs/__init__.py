"""Runs seeded random NumPy programs plain and jitted: `python -m tests.programs`."""
