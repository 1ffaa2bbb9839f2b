"""NumPy's promotion over dtype names, which can say bfloat16 when ml_dtypes is absent."""

import functools
import importlib
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from einjit import _arguments, _core

# A Python scalar is weak: its type stands in for a dtype.
Kind = str | type

name_of: Callable[[Any], str] = functools.lru_cache(maxsize=256)(_arguments.dtype_name)
check_cast = _arguments.check_cast


def numpy_dtype(name: str) -> np.dtype[Any]:
    if name == "bfloat16":
        try:
            importlib.import_module("ml_dtypes")
        except ImportError:
            raise TypeError("NumPy has a bfloat16 dtype only with the package ml_dtypes") from None
    return np.dtype(name)


def is_complex(name: str) -> bool:
    return name.startswith("complex")


def is_inexact(name: str) -> bool:
    return "float" in name or is_complex(name)


def _stand_ins(kinds: list[Kind]) -> tuple[list[Any], dict[str, str]]:
    """What NumPy is asked about in place of `kinds`, and how to read its answer."""
    stays_half = (
        "bfloat16" in kinds
        and _core.promote([kind for kind in kinds if isinstance(kind, str)]) == "bfloat16"
    )
    bfloat16 = "float16" if stays_half else "float32"
    asked = [
        np.dtype(bfloat16 if kind == "bfloat16" else kind) if isinstance(kind, str) else kind
        for kind in kinds
    ]
    return asked, {"float16": "bfloat16"} if stays_half else {}


def promote(kinds: Iterable[Kind]) -> str:
    asked, renamed = _stand_ins(list(kinds))
    name = name_of(np.result_type(*(kind() if isinstance(kind, type) else kind for kind in asked)))
    return renamed.get(name, name)


@functools.lru_cache(maxsize=1024)
def loop_of(ufunc: np.ufunc, *kinds: Kind) -> tuple[str, ...]:
    """The dtypes to which NumPy casts the arguments of `ufunc`, then those of its results."""
    asked, renamed = _stand_ins(list(kinds))
    loop = map(name_of, ufunc.resolve_dtypes((*asked, *[None] * ufunc.nout)))
    return tuple(renamed.get(name, name) for name in loop)
