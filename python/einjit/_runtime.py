"""Caches, threads and configuration."""

import operator
import os
import platform
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from einjit import _core

# Whatever Python code keeps graphs alive adds the function that drops them.
clear_hooks: list[Callable[[], object]] = []


class CacheInfo(NamedTuple):
    """What is cached, and how often a call found its plan."""

    graphs: int
    plans: int
    kernels: int
    bytes: int
    hits: int
    misses: int


def cache_info() -> CacheInfo:
    """The counts of cached graphs, plans and kernels, their bytes, and plan hits and misses."""
    return CacheInfo(**_core.cache_info())


def cache_clear() -> None:
    """Drops all that is cached in memory, and resets the hits and misses."""
    for hook in clear_hooks:
        hook()
    _core.cache_clear()


def get_num_threads() -> int:
    """The most threads that a call uses."""
    return _core.get_num_threads()


def set_num_threads(n: int) -> None:
    """Sets the most threads that a call uses, for the whole process."""
    count = operator.index(n)
    if count.bit_length() > 31:
        raise ValueError(f"{count} is not a possible number of threads")
    _core.set_num_threads(count)


def show_config() -> None:
    """Prints the versions, the CPU, the back ends and the settings in effect."""
    config = _core.configuration()
    size = _core.format_bytes
    caches = ", ".join(f"L{level} {size(config[f'l{level}_bytes'])}" for level in (1, 2, 3))
    generates = config["isa"] != "portable"
    rows = {
        "einjit": _core.version,
        "Python": f"{platform.python_version()}, NumPy {np.__version__}",
        "CPU": f"{config['cpu']} ({platform.machine()}, up to {config['widest_isa']})",
        "CPU caches": caches,
        "threads": get_num_threads(),
        "ISA": config["isa"],
        "back end": config["backend"],
        "Xbyak": f"generates {config['isa']}" if generates else "off: the ISA is portable",
        "oneDNN": config["onednn"],
        "cache limit": size(config["cache_bytes"]),
        "tuning folder": os.fsdecode(config["cache_dir"]) or "none",
        "debug level": config["debug"],
    }
    print("\n".join(f"{name:<14} {value}" for name, value in rows.items()))
