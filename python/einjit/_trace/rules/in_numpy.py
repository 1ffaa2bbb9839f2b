"""Rules for the functions that run in NumPy or SciPy, as one step of the plan."""

import functools
import json
import sys
import warnings
from typing import Any, NamedTuple

import numpy as np

from einjit import _core
from einjit._trace import dtypes, steps
from einjit._trace.errors import unsupported
from einjit._trace.recorder import Recorder, as_array, cast, dtype_of, recorder_of
from einjit._trace.rules.rehearsal import written
from einjit._trace.tracer import RULES, TAKE_OUT, Tracer, target_of

_MOST_FORMS = 512
_SIZES = ("n", "s", "axis", "axes", "shape", "dims", "deg", "ind", "count")


class _Result(NamedTuple):
    dtype: str
    shape: tuple[int, ...]
    is_scalar: bool
    unpack: _core.Op | None


class _Form(NamedTuple):
    """What a call gives."""

    op: _core.Op
    results: list[_Result]
    container: type | None


_forms: dict[Any, _Form] = {}


def _stand_in(array: Any) -> Any:
    """Valid as an index, and as a matrix that must be positive definite or of full rank."""
    if not isinstance(array, Tracer):
        return np.array(array)
    if not dtypes.is_inexact(array._dtype) and array.ndim < 2:
        return np.zeros(array.shape, array._dtype)
    contents = np.random.default_rng(0).random(array.shape) / (1 + array.size)
    return np.asarray(contents, dtypes.carrier_of(array._dtype))


def _with_diagonal(array: Any) -> Any:
    if array.ndim < 2 or not array.size:
        return array
    return array + np.eye(*array.shape[-2:], dtype=array.dtype)


def _form_of(name: str, arguments: str, arrays: list[Any]) -> _Form:
    """Makes the call once, on arrays of the same shapes. NumPy then refuses what it would."""
    stand_ins = list(map(_stand_in, arrays))
    if name.startswith("numpy.linalg") and isinstance(arrays[0], Tracer):
        stand_ins[0] = _with_diagonal(stand_ins[0])
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        example = steps.called(name, arguments, stand_ins)
    is_several = isinstance(example, tuple | list)
    examples = list(example) if is_several else [example]
    parts, offsets = steps.layout_of(examples)
    results = []
    for given, part, offset in zip(examples, parts, offsets, strict=False):
        place = {"offset": offset, "dtype": part.dtype.name, "shape": part.shape}
        unpack = _core.Op("Unpack", place) if is_several else None
        results.append(_Result(dtype_of(np.asarray(given)), part.shape, np.isscalar(given), unpack))
    dtype, shape = ("float64", (offsets[-1] // 8,)) if is_several else results[0][:2]
    attributes = {"function": name, "arguments": arguments, "dtype": dtype, "shape": shape}
    return _Form(_core.Op("External", attributes), results, type(example) if is_several else None)


def _check_handlers(recorder: Recorder, name: str) -> None:
    """The step's exception comes when the plan runs, too late for the function's own `except`."""
    frame: Any = sys._getframe()
    while frame is not None and frame.f_code.co_name != "run_traced":
        if "LinAlgError" in frame.f_code.co_names:
            recorder.pace.run_plain_if_possible(f"may catch a LinAlgError from {name}")
        frame = frame.f_back


def in_numpy(name: str, /, *args: Any, **keywords: Any) -> Any:
    arrays: list[Any] = []

    def add_array(value: Any) -> Any:
        arrays.append(array := as_array(value))
        is_scalar = array._is_scalar if isinstance(array, Tracer) else np.isscalar(value)
        return len(arrays) - 1, dtype_of(array), is_scalar

    for key in keywords.keys() & _SIZES:
        keywords[key] = keywords[key].tolist() if hasattr(keywords[key], "ndim") else keywords[key]
    arguments = json.dumps(steps.encoded((args, keywords), add_array))
    recorder = recorder_of(*arrays)
    if name.startswith("numpy.linalg"):
        _check_handlers(recorder, name)
    signature = name, arguments, *(x.shape for x in arrays)
    if (form := _forms.get(signature)) is None:
        if len(_forms) >= _MOST_FORMS:
            _forms.clear()
        form = _forms[signature] = _form_of(name, arguments, arrays)
    whole = recorder.record(form.op, [recorder.lift(x)._current() for x in arrays])
    results = []
    for dtype, _, is_scalar, unpack in form.results:
        result = whole if unpack is None else cast(recorder.record(unpack, [whole._value]), dtype)
        result._is_scalar = is_scalar
        results.append(result)
    if form.container is None:
        return results[0]
    return getattr(form.container, "_make", form.container)(results)


def name_of_ufunc(ufunc: np.ufunc) -> str:
    for module in "numpy", "scipy.special", "scipy.special._ufuncs":
        if getattr(sys.modules.get(module), ufunc.__name__, None) is ufunc:
            return f"{module}.{ufunc.__name__}"
    raise unsupported(f"the ufunc {ufunc.__name__}")


def with_out(name: str, /, *args: Any, out: Any = None, **keywords: Any) -> Any:
    out = target_of(out[0] if type(out) is tuple else out, name)
    result = in_numpy(name, *args, **keywords)
    return result if out is None else written(out, result, name)


# Those that are missing here have rules that use a step for some of their arguments.
for _name in steps.FUNCTIONS:
    if _name.split(".")[-1] not in ("norm", "pad", "isin", "view", "quantile", "nanquantile"):
        RULES[steps.function_named(_name)] = functools.partial(with_out, _name)
        TAKE_OUT.add(steps.function_named(_name))


def _polyfit(
    x: Any, y: Any, deg: Any, rcond: Any = None, full: Any = False, *args: Any, **kw: Any
) -> Any:
    if full:
        raise unsupported("numpy.polyfit with full=True")
    return in_numpy("numpy.polyfit", x, y, int(deg), rcond, full, *args, **kw)


def _view(x: Tracer, dtype: Any = None, type: Any = None) -> Any:
    if type not in (None, np.ndarray):
        raise unsupported(f"a view of type {type.__name__}")
    if dtype is None or dtype is np.ndarray or dtypes.name_of(dtype) == x._dtype:
        return x[...]
    name = dtypes.name_of(dtype)

    def reinterpreted(base: Any) -> Any:
        if isinstance(base, Tracer):
            return in_numpy("numpy.ndarray.view", base[...], np.dtype(name))
        return base.view(name)

    return reinterpreted(x)._as_view(x, reinterpreted)


RULES[np.polyfit], RULES[np.ndarray.view] = _polyfit, _view
