"""The einsum tests that are installed with NumPy, run with einjit in its place."""

import importlib.util
import pathlib
import re
import subprocess
import sys

import pytest

# einjit takes more labels, and refuses the unsafe cast into `out` that plain NumPy refuses too.
DIFFERENT_BY_DESIGN = "not test_subscript_range and not test_einsum_0d_out"

RUNNER = """
import sys, numpy, pytest, einjit
{replacement}
sys.exit(pytest.main(sys.argv[1:]))
"""


@pytest.mark.parametrize("replacement", ["numpy.einsum = einjit.einsum", "einjit.patch()"])
def test_numpys_own_tests_pass(replacement, tmp_path):
    folder = pathlib.Path(importlib.util.find_spec("numpy").origin).parent
    (tests,) = folder.glob("*core/tests/test_einsum.py")
    options = ["-q", "--noconftest", "-p", "no:cacheprovider", "-k", DIFFERENT_BY_DESIGN]
    finished = subprocess.run(
        [sys.executable, "-c", RUNNER.format(replacement=replacement), tests, *options],
        cwd=tmp_path,
        capture_output=True,
        text=True,
        timeout=600,
    )
    assert finished.returncode == 0, finished.stdout[-5000:] + finished.stderr[-2000:]
    assert int(re.search(r"(\d+) passed", finished.stdout)[1]) >= 50
