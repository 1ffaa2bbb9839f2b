"""Routes the einsum calls whose operands are not all arrays of the engine's dtypes."""

import importlib
import sys
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from einjit import _core, _in_numpy, _operands, _optimisers, _spelling

_NUMPY_KEYWORDS = ("out", "dtype", "order", "casting", "optimize")

# By the last operand's type, an adapter's quick way with the usual call. It gives None to decline.
_shortcuts: dict[type, Callable[[str, Sequence[Any]], Any]] = {}


def einsum(*args: Any, **keywords: Any) -> Any:
    shortcut = _shortcuts.get(type(args[-1]))
    if shortcut and not keywords and type(args[0]) is str:
        result = shortcut(args[0], args[1:])
        if result is not None:
            return result
    operands = args[_spelling.operand_places(args)]
    if _is_one_list(args) and _operands.any_instance(operands[0], "torch", "Tensor"):
        operands = tuple(operands[0])
    symbolic = next(filter(_operands.is_symbolic, operands), None)
    if symbolic is not None and _operands.overrides_numpy(symbolic):
        types = (type(symbolic),)
        return symbolic.__array_function__(_operands.numpy_einsum, types, args, keywords)
    keywords = _optimisers.with_path((args[0], *operands) if _is_one_list(args) else args, keywords)
    if _operands.any_instance(operands, "torch", "Tensor"):
        adapter = importlib.import_module("einjit._torch")
        _shortcuts.update(adapter.SHORTCUTS)
    elif _operands.any_instance(operands, "dask.array", "Array"):
        adapter = importlib.import_module("einjit._dask")
    else:
        return _in_numpys_kinds(_core.einsum, args, keywords)
    return adapter.einsum(_spelling.equation_of(args), operands, **keywords)


def einsum_as_numpy(*args: Any, **keywords: Any) -> Any:
    return _in_numpys_kinds(_core.einsum_as_numpy, args, _optimisers.with_path(args, keywords))


def _is_one_list(args: Sequence[Any]) -> bool:
    return len(args) == 2 and isinstance(args[0], str) and isinstance(args[1], list | tuple)


def _in_numpys_kinds(
    native: Callable[..., Any], args: Sequence[Any], keywords: dict[str, Any]
) -> Any:
    places = _spelling.operand_places(args)
    out, dtype = keywords.get("out"), keywords.get("dtype")
    if type(out) is _core.LocalArray:
        _in_numpys_kinds(native, args, {**keywords, "out": np.asarray(out)})
        return out
    if any(map(_operands.overrides_numpy, (*args[places], out))):
        known = {name: keywords[name] for name in _NUMPY_KEYWORDS if name in keywords}
        return _operands.numpy_einsum(*args, **known)
    if not (out is None or isinstance(out, np.ndarray)):
        raise TypeError(f"out must be a NumPy array, not a {type(out).__name__}")
    if _is_one_list(args) and "," in args[0]:
        raise ValueError(
            f"the equation {args[0]!r} has {args[0].count(',') + 1} operands, but they were given "
            f"as one {type(args[1]).__name__}; unpack it: einsum(equation, *operands)"
        )

    arrays = list(map(_operands.as_array, args[places]))
    dtypes = [x.dtype for x in (*arrays, out) if x is not None]
    if not all(map(_core.has_dtype, dtypes if dtype is None else [*dtypes, np.dtype(dtype)])):
        optimize = keywords.pop("optimize", native is _core.einsum)
        return _in_numpy.einsum(_spelling.equation_of(args), arrays, optimize, keywords)
    if _has_huge_label(args):
        return native(_spelling.equation_of(args), *arrays, **keywords)
    converted = list(args)
    converted[places] = arrays
    return native(*converted, **keywords)


def _has_huge_label(args: Sequence[Any]) -> bool:
    if not _spelling.is_sublist_form(args):
        return False
    sublists = (*args[1::2], args[-1])
    return any(x is not ... and x >= sys.maxsize for sublist in sublists for x in sublist)


def install() -> None:
    _core.set_fallbacks(einsum, einsum_as_numpy, _operands.shape_of, _optimisers.path_by)
