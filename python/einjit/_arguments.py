"""Checks on the arguments that several entry points share."""

import operator
from typing import Any

import numpy as np

DTYPE_NAMES = (
    "bool",
    *(f"{kind}{bits}" for kind in ("int", "uint") for bits in (8, 16, 32, 64)),
    "float16",
    "bfloat16",
    "float32",
    "float64",
    "complex64",
    "complex128",
)
_CPU_NAMES = ("cpu", "cpu0", "cpux", "xpux")


def dtype_name(dtype: Any) -> str:
    """The name of a NumPy or PyTorch dtype, or of anything that `numpy.dtype` takes."""
    if type(dtype).__module__ == "torch":
        dtype = str(dtype).removeprefix("torch.")
    elif isinstance(dtype, type) and issubclass(dtype, np.dtype):  # As np.dtypes.Float32DType.
        dtype = dtype.type
    name = dtype if isinstance(dtype, str) and dtype in DTYPE_NAMES else np.dtype(dtype).name
    if name not in DTYPE_NAMES:
        raise TypeError(f"dtype {name} is not supported; use one of {', '.join(DTYPE_NAMES)}")
    return name


def check_device(device: Any) -> None:
    if device is not None and str(device) not in _CPU_NAMES:
        raise ValueError(f"device {device!r} is not supported: einjit runs on 'cpu'")


def check_gopt_level(gopt_level: int | None) -> int:
    level = 2 if gopt_level is None else operator.index(gopt_level)
    if not -3 <= level <= 3:
        raise ValueError(f"gopt_level must be between -3 and 3, not {level}")
    return level


def check_cast(source: str, target: str, casting: Any, action: str) -> None:
    ends = [name.replace("bfloat16", "float16") for name in (source, target)]
    if not np.can_cast(ends[0], ends[1], casting):
        raise TypeError(f"{action} cannot cast {source} to {target} under the rule {casting!r}")
