"""Ordinary NumPy programs, each timed as it is and under `einjit.jit`."""
