"""NumPy's promotion over dtype names, which can say bfloat16 when ml_dtypes is absent."""

import functools
import importlib
from collections.abc import Callable, Iterable, Sequence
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


def carrier_of(name: str) -> str:
    """The dtype in which values are held between ops."""
    return "float32" if name.endswith("float16") else name


def kind_letter(name: str) -> str:
    """As `dtype.kind`: one of b, i, u, f and c."""
    return "f" if name == "bfloat16" else name[0]


def _stand_ins(kinds: list[Any]) -> tuple[list[Any], dict[str, str]]:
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


def _resolved(
    ufunc: np.ufunc, kinds: Sequence[Kind | None], dtype: Any, places: range, **options: Any
) -> tuple[str, ...]:
    """`kinds` has None for an output that is not given. `dtype` fixes the loop at `places`."""
    asked, renamed = _stand_ins(list(kinds))
    if dtype is not None:
        (fixed,), renamed = _stand_ins([name_of(dtype)])
        options["signature"] = tuple(fixed if n in places else None for n in range(ufunc.nargs))
    loop = map(name_of, ufunc.resolve_dtypes(tuple(asked), **options))
    return tuple(renamed.get(name, name) for name in loop)


def chosen_loop(
    ufunc: np.ufunc,
    kinds: Sequence[Kind | None],
    dtype: Any = None,
    signature: Any = None,
    casting: str = "same_kind",
) -> tuple[str, ...]:
    """The dtypes to which NumPy casts the arguments of `ufunc`, then those of its results."""
    options = {} if signature is None else {"signature": signature}
    return _resolved(ufunc, kinds, dtype, range(ufunc.nin, ufunc.nargs), casting=casting, **options)


@functools.lru_cache(maxsize=1024)
def loop_of(ufunc: np.ufunc, *kinds: Kind) -> tuple[str, ...]:
    """The loop of a call with no keywords."""
    return chosen_loop(ufunc, (*kinds, *[None] * ufunc.nout))


def reduction_loop(ufunc: np.ufunc, name: str, dtype: Any, out: str | None) -> str:
    """The dtype in which `ufunc.reduce` accumulates."""
    return _reduction_loop(ufunc, name, None if dtype is None else name_of(dtype), out)


@functools.lru_cache(maxsize=256)
def _reduction_loop(ufunc: np.ufunc, name: str, dtype: str | None, out: str | None) -> str:
    return _resolved(ufunc, (out, name, None), dtype, range(1), casting="unsafe", reduction=True)[0]
