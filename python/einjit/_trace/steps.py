"""The step of a plan that calls NumPy or SciPy: how a call is written down, and how it is run."""

import functools
import importlib
import json
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from einjit import _core
from einjit._trace import dtypes

_ALIGNMENT = 64  # Of each of several results in the vector that holds them.
_METHODS = ("reduce", "accumulate", "reduceat", "at")
_PACKAGES = ("scipy.special._ufuncs.", "scipy.special.", "numpy.")

# Beside the ufuncs, all that a step may call. A graph can come from a file.
FUNCTIONS = frozenset(
    [
        *(f"numpy.fft.{a}{b}" for a in ("", "i", "r", "ir") for b in ("fft", "fft2", "fftn")),
        *("numpy.fft.hfft", "numpy.fft.ihfft"),
        *(
            f"numpy.linalg.{name}"
            for name in (
                *("cholesky", "cond", "det", "eig", "eigh", "eigvals", "eigvalsh", "inv", "lstsq"),
                *("matrix_rank", "norm", "pinv", "qr", "slogdet", "solve", "svd", "svdvals"),
                *("tensorinv", "tensorsolve"),
            )
        ),
        *(
            f"numpy.{name}"
            for name in (
                *("i0", "isin", "nanargmax", "nanargmin", "packbits", "unpackbits", "pad"),
                *("polyfit", "ravel_multi_index", "unravel_index", "ndarray.view"),
                *("quantile", "nanquantile", "asarray_chkfinite"),
            )
        ),
    ]
)


def encoded(value: Any, add_array: Callable[[Any], Any]) -> Any:
    """As JSON. `add_array` describes whatever is not a constant."""
    kind = type(value)
    if value is None or kind in (bool, int, float, str):
        return value
    if kind is tuple or kind is list:
        return {kind.__name__: [encoded(item, add_array) for item in value]}
    if kind is dict:
        return {"dict": [encoded(item, add_array) for item in value.items()]}
    if kind is slice or kind is range:
        return {kind.__name__: encoded((value.start, value.stop, value.step), add_array)}
    if kind is complex:
        return {"complex": encoded((value.real, value.imag), add_array)}
    if isinstance(value, np.integer | np.bool):
        return {"scalar": encoded((value.dtype.name, value.item()), add_array)}
    if isinstance(value, type | np.dtype):
        return {"dtype": dtypes.name_of(value)}
    return {"...": None} if value is ... else {"array": add_array(value)}


def _decoded(value: Any, arrays: Sequence[NDArray[Any]]) -> Any:
    if type(value) is not dict:
        return value
    ((form, contents),) = value.items()
    if form == "array":
        place, dtype, is_scalar = contents
        array = arrays[place].astype(dtype, copy=False)  # A half comes in its wider type.
        return array[()] if is_scalar else array
    if form in ("tuple", "list", "dict"):
        return {"tuple": tuple, "list": list, "dict": dict}[form](
            [_decoded(item, arrays) for item in contents]
        )
    parts = _decoded(contents, arrays)
    if form == "scalar":
        return np.dtype(parts[0]).type(parts[1])
    if form in ("dtype", "..."):
        return ... if form == "..." else dtypes.numpy_dtype(parts)
    return {"slice": slice, "range": range, "complex": complex}[form](*parts)


@functools.cache
def function_named(name: str) -> Callable[..., Any]:
    package = next((x for x in _PACKAGES if name.startswith(x)), None)
    if package is not None:
        module, path = importlib.import_module(package[:-1]), name.removeprefix(package)
        first, _, method = path.partition(".")
        is_ufunc = isinstance(getattr(module, first, None), np.ufunc) and method in ("", *_METHODS)
        if is_ufunc or name in FUNCTIONS:
            return operator.attrgetter(path)(module)  # type: ignore[no-any-return]
    raise ValueError(f"{name} is not among the functions that a step may call")


def _with_fixed_types(name: str, result: Any, args: Sequence[Any]) -> Any:
    """NumPy lets the data decide these results' dtypes or shapes."""
    if name in ("numpy.linalg.eig", "numpy.linalg.eigvals"):
        as_complex = lambda x: x.astype(np.result_type(x, np.complex64))  # noqa: E731
        return result._make(map(as_complex, result)) if name.endswith("eig") else as_complex(result)
    if name == "numpy.linalg.lstsq" and len(args[0]) > np.shape(args[0])[1] and not result[1].size:
        residuals = np.full(np.shape(args[1])[1:] or 1, np.nan, result[1].dtype)
        return result[0], residuals, *result[2:]
    return result


_parsed = functools.lru_cache(maxsize=256)(json.loads)


def called(name: str, arguments: str, arrays: Sequence[NDArray[Any]]) -> Any:
    function = function_named(name)
    args, keywords = _decoded(_parsed(arguments), arrays)
    with np.errstate(all="ignore"):  # Compiled code does not report these either.
        result = function(*args, **keywords)
    return args[0] if name.endswith(".at") else _with_fixed_types(name, result, args)


def layout_of(results: Sequence[Any]) -> tuple[list[NDArray[Any]], list[int]]:
    """The results as they are packed, with the offset of each, and then of the end."""
    arrays = [np.asarray(x) for x in results]
    arrays = [x.astype(dtypes.carrier_of(dtypes.name_of(x.dtype)), copy=False) for x in arrays]
    offsets = [0]
    for array in arrays:
        offsets.append(offsets[-1] + array.nbytes + -array.nbytes % _ALIGNMENT)
    return arrays, offsets


def _run(name: str, arguments: str, arrays: Sequence[NDArray[Any]]) -> NDArray[Any]:
    result = called(name, arguments, arrays)
    if not isinstance(result, tuple | list):
        return np.asarray(result)
    parts, offsets = layout_of(result)
    packed = np.empty(offsets[-1] // 8)
    for part, offset in zip(parts, offsets, strict=False):
        np.ndarray(part.shape, part.dtype, packed, offset)[...] = part
    return packed


_core.set_step_function(_run)
