"""Compares einjit.einsum with NumPy on seeded random problems: `python -m tests.stress`."""
