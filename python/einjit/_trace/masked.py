"""What a traced mask selects. Its length is unknown, so it is held with all the other elements."""

from collections.abc import Callable, Sequence
from typing import Any, NoReturn

import numpy as np

from einjit._trace import dtypes, errors, views
from einjit._trace.keys import Key
from einjit._trace.promoted import all_resolved
from einjit._trace.recorder import broadcast, cast, lifted, shuffle
from einjit._trace.tracer import SELECTED, Tracer

_POINTWISE = {np.where, np.clip, np.round, np.around, np.real, np.imag, np.angle, np.sinc}
_POINTWISE |= {np.isclose, np.nan_to_num, np.copy, np.astype, np.fix, np.zeros_like, np.ones_like}
_POINTWISE |= {np.full_like, np.empty_like, np.polyval, np.interp}


def _refuse(action: str) -> NoReturn:
    raise errors.shape_depends_on_data(
        f"selecting with a traced mask, and then {action}",
        "such a selection can only go through pointwise work, and back under the same mask, as in "
        "y[m] = 2 * x[m]. Otherwise keep the shape, as np.where(m, x, 0) and np.sum(x, where=m) do",
    )


def _refusal(action: str) -> Callable[..., NoReturn]:
    return lambda *_args, **_keywords: _refuse(action)


def _flat_place(key: Key, axis: int, mask: Tracer) -> tuple[tuple[int, ...], list[int]]:
    """The selection's shape with the mask's axes joined, and the order that NumPy gives to them."""
    shape = key.selection.shape
    joined = (*shape[:axis], mask.size, *shape[axis + mask.ndim :])
    order = [n for n in range(len(joined)) if n != axis]
    order.insert(key.first, axis)
    return joined, order


class Masked(np.lib.mixins.NDArrayOperatorsMixin):
    """`whole` has an element for each of the mask's along one axis, which counts from the end."""

    def __init__(self, whole: Tracer, mask: Tracer, axis: int) -> None:
        self._whole, self._mask, self._axis = whole, mask, axis

    @classmethod
    def select(cls, x: Tracer, key: Key, axis: int, mask: Tracer) -> "Masked":
        shape, order = _flat_place(key, axis, mask)
        whole: Any = shuffle(views.reshaped(key.selection.take(x), shape), order)
        if dtypes.is_inexact(x._dtype):
            # An infinite slope where the mask is false must not reach a gradient.
            line = views.reshaped(mask, (mask.size, *[1] * (len(shape) - 1 - key.first)))
            whole = np.where(line, whole, 1)
        return cls(whole, mask, key.first - len(shape))

    def spread(self, key: Key, axis: int, mask: Tracer, dtype: str) -> Tracer:
        """What `key` is assigned, in the shape of its selection."""
        shape, order = _flat_place(key, axis, mask)
        self._check_matches(mask, key.first - len(shape))
        whole = broadcast(cast(self._whole, dtype), [shape[n] for n in order])
        in_place = shuffle(whole, [order.index(n) for n in range(len(order))])
        return views.reshaped(in_place, key.selection.shape)

    def _check_matches(self, mask: Tracer, axis: int) -> None:
        own, other = lifted(self._mask, mask)
        if not own._recorder.are_alike(own, other):
            _refuse("using it with another mask")
        if axis != self._axis:
            _refuse("broadcasting it against itself")

    def _unwrapped(self, value: Any) -> Any:
        if type(value) is Masked:
            self._check_matches(value._mask, value._axis)
            return value._whole
        shape = np.shape(value)
        if len(shape) >= -self._axis and shape[self._axis] != 1:
            _refuse("combining it with an array of a fixed length")
        return value

    def _rewrapped(self, result: Any) -> Any:
        if type(result) is tuple:
            return tuple(map(self._rewrapped, result))
        return Masked(result, self._mask, self._axis)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *args: Any, **keywords: Any) -> Any:
        outs = keywords.pop("out", ())
        if method != "__call__" or ufunc.signature or any(type(x) is not Masked for x in outs):
            _refuse(f"numpy.{ufunc.__name__}" + f".{method}" * (method != "__call__"))
        if outs:
            keywords["out"] = tuple(map(self._unwrapped, outs))
        if "where" in keywords:
            keywords["where"] = self._unwrapped(keywords["where"])
        result = ufunc(*map(self._unwrapped, all_resolved(args)), **keywords)
        return outs[0] if len(outs) == 1 else outs or self._rewrapped(result)

    def __array_function__(
        self, function: Any, _types: Any, args: Sequence[Any], keywords: dict[str, Any]
    ) -> Any:
        # These take a table too, of any length.
        places = {np.polyval: [1], np.interp: [0]}.get(function, range(len(args)))
        is_one_sided = function is np.where and len(args) == 1
        if function not in _POINTWISE or is_one_sided or keywords.keys() & {"out", "shape"}:
            _refuse(f"numpy.{function.__name__}")
        given = [self._unwrapped(x) if n in places else x for n, x in enumerate(args)]
        if Masked in map(type, given):
            _refuse(f"numpy.{function.__name__}")
        if function is not np.interp:
            keywords = {name: self._unwrapped(x) for name, x in keywords.items()}
        return self._rewrapped(function(*given, **keywords))

    def __getitem__(self, key: Any) -> "Masked":
        """The other axes may be sliced, as in `v[m][:, None]`."""
        items = key if type(key) is tuple else (key,)
        is_basic = all(x is None or x is ... or type(x) in (int, slice) for x in items)
        # Only the selection's own axis has this length afterwards, and only if it is kept whole.
        length = 1 + max(self._whole.shape)
        shape = list(self._whole.shape)
        shape[self._axis] = length + 1
        found = np.broadcast_to(False, shape)[key].shape if is_basic else ()
        if length + 1 not in found or any(_cuts(x, length) for x in items):
            _refuse("indexing it")
        return Masked(self._whole[key], self._mask, found.index(length + 1) - len(found))

    def __getattr__(self, name: str) -> Any:
        if name in ("dtype", "ndim", "itemsize"):
            return getattr(self._whole, name)
        if name in ("real", "imag"):
            return self._rewrapped(getattr(self._whole, name))
        if name in ("astype", "copy", "conj", "conjugate"):
            return lambda *args, **kw: self._rewrapped(getattr(self._whole, name)(*args, **kw))
        if name in ("clip", "round"):
            return lambda *args, **keywords: getattr(np, name)(self, *args, **keywords)
        if not name.startswith("_") and hasattr(np.ndarray, name):
            _refuse(f"asking for its {name}")
        raise AttributeError(name)

    def __repr__(self) -> str:
        return f"<traced selection of {self._whole._dtype}>"

    __len__ = __iter__ = _refusal("asking for its length")
    __setitem__ = _refusal("writing to it")
    __array__ = _refusal("using it as an array")
    __bool__ = __float__ = __int__ = __index__ = _refusal("using it as a number")


def _cuts(item: Any, length: int) -> bool:
    """Whether a slice could reach all of an axis of about that length, but not of any length."""
    if type(item) is not slice:
        return False
    return (item.step or 1) < 0 or any(abs(n or 0) >= length for n in (item.start, item.stop))


SELECTED.add(Masked)
