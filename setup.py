"""Builds the extension with CMake. Everything else about the package is in pyproject.toml.

CMAKE_ARGS adds options, CMAKE_BUILD_PARALLEL_LEVEL limits the jobs, and EINJIT_BUILD_DIR names a
build folder to keep.
"""

import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

SOURCE = Path(__file__).resolve().parent


def job_count() -> str:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return os.environ.get("CMAKE_BUILD_PARALLEL_LEVEL") or str(cores or 1)


def cmake(*arguments: object) -> None:
    subprocess.run(["cmake", *map(str, arguments)], check=True)


class BuildWithCMake(build_ext):
    def build_extension(self, extension: Extension) -> None:
        kept = os.environ.get("EINJIT_BUILD_DIR")
        folder = Path(kept or Path(self.build_temp, "cmake")).resolve()
        if not kept:
            # An earlier cache would point into a build environment that pip has since deleted.
            shutil.rmtree(folder, ignore_errors=True)
        cmake(
            f"-S{SOURCE}",
            f"-B{folder}",
            *(["-GNinja"] if shutil.which("ninja") else []),
            "-DEINJIT_BUILD_PYTHON=ON",
            f"-DEINJIT_PYTHON_OUTPUT_DIR={folder / 'python'}",
            f"-DPython_EXECUTABLE={sys.executable}",
            *shlex.split(os.environ.get("CMAKE_ARGS", "")),
        )
        cmake("--build", folder, "--target", "_core", "--parallel", job_count())
        package = Path(self.get_ext_fullpath(extension.name)).parent.resolve()
        cmake("--install", folder, "--component", "python", "--strip", "--prefix", package)


setup(ext_modules=[Extension("einjit._core", sources=[])], cmdclass={"build_ext": BuildWithCMake})
