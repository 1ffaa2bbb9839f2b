"""Marks for the tests that need a program which a machine may lack."""

import shutil

import pytest

needs_graphviz = pytest.mark.skipif(not shutil.which("dot"), reason="Graphviz is not installed")
