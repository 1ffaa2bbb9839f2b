"""einsum of Dask arrays: einjit orders the steps and runs each block, and Dask sums the parts."""

import functools
import math
import multiprocessing
import os
import sys
import threading
from collections.abc import Sequence
from typing import Any

import dask
import dask.array as da
import numpy as np
from dask.core import flatten
from dask.utils import parse_bytes

from einjit import _core, _dask_plan
from einjit._dask_plan import Chunks, Labels
from einjit._operands import as_array

# Each task of the sum holds this many partial results.
_FAN_IN = 4


def einsum(subscripts: str, operands: Sequence[Any], **keywords: Any) -> da.Array:
    arrays = [x if isinstance(x, da.Array) else as_array(x) for x in operands]
    _check_lazy(arrays, keywords)
    terms, output = _core.bind_equation(subscripts, [x.ndim for x in arrays])
    extents = _core.label_extents(subscripts, [x.shape for x in arrays])
    dtype = _result_dtype(subscripts, arrays, keywords)
    carrier = _carrier(dtype, keywords.get("precision"))
    optimize = keywords.pop("optimize", True)
    path = _path(subscripts, arrays, optimize, dtype)

    values, kept = zip(
        *map(functools.partial(_drop_broadcast, extents), arrays, terms), strict=True
    )
    labels = _dask_plan.value_labels(kept, tuple(output), path)
    chunks = _choose_chunks(values, labels, extents, carrier)
    known = {
        number: _chunked(x if np.can_cast(x.dtype, dtype) else x.astype(dtype), term, chunks)
        for number, (x, term) in enumerate(zip(values, kept, strict=True))
    }
    keywords.update(dtype=carrier, casting="unsafe")
    for inputs, result in _dask_plan.stages(path, labels, chunks, fuse=not _is_path(optimize)):
        factors = [(known.pop(value), labels[value]) for value in inputs]
        known[result] = _contract(factors, labels[result], chunks, keywords)
    return known[len(labels) - 1].astype(dtype)


def _check_lazy(arrays: Sequence[Any], keywords: dict[str, Any]) -> None:
    if keywords.pop("out", None) is not None:
        raise TypeError("out= cannot be used with Dask arrays: store the result with its .store()")
    for number, array in enumerate(arrays):
        if any(map(math.isnan, array.shape)):
            raise ValueError(
                f"operand {number} has unknown chunk sizes: call its .compute_chunk_sizes() first"
            )


def _result_dtype(subscripts: str, arrays: Sequence[Any], keywords: dict[str, Any]) -> np.dtype:
    """From the same call on single elements, which also raises for a bad keyword."""
    samples = [np.zeros((1,) * x.ndim, x.dtype) for x in arrays]
    result = _core.einsum(subscripts, *samples, **keywords)
    return getattr(result, "dtype", np.dtype(object))


def _carrier(dtype: np.dtype, precision: str | None) -> np.dtype:
    """The type of partial results, so that the result is rounded once."""
    is_half = dtype.name in ("float16", "bfloat16")
    if precision == "highest" and (is_half or dtype.name in ("float32", "complex64")):
        return np.dtype(np.complex128 if dtype.kind == "c" else np.float64)
    return np.dtype(np.float32) if is_half else dtype


def _is_path(optimize: Any) -> bool:
    if isinstance(optimize, str) or not isinstance(optimize, Sequence) or not optimize:
        return False
    return not isinstance(optimize[0], str) or optimize[0] == "einsum_path"


def _path(
    subscripts: str, arrays: Sequence[Any], optimize: Any, dtype: np.dtype
) -> list[list[int]]:
    if not _is_path(optimize):
        like = "complex128" if dtype.kind == "c" else "float64"
        return _core.contraction_path(subscripts, [x.shape for x in arrays], like)
    samples = [np.zeros((1,) * x.ndim) for x in arrays]
    given, _ = _core.einsum_path(subscripts, *samples, optimize=optimize)
    unused = list(range(len(arrays)))
    path = []
    for result, places in enumerate(given[1:], len(arrays)):
        path.append([unused.pop(place) for place in sorted(places, reverse=True)])
        unused.append(result)
    return path


def _drop_broadcast(extents: Sequence[int], array: Any, term: Sequence[int]) -> tuple[Any, Labels]:
    stays = [size == extents[label] for size, label in zip(array.shape, term, strict=True)]
    if not all(stays):
        array = array[(*(slice(None) if stay else 0 for stay in stays), ...)]
    return array, tuple(label for label, stay in zip(term, stays, strict=True) if stay)


def _choose_chunks(
    arrays: Sequence[Any], labels: Sequence[Labels], extents: Sequence[int], carrier: np.dtype
) -> list[Chunks]:
    lazy = [(term, x) for term, x in zip(labels, arrays, strict=False) if isinstance(x, da.Array)]
    chunks = _dask_plan.common_chunks([(term, x.chunks) for term, x in lazy], extents)
    configured = parse_bytes(dask.config.get("array.chunk-size")) // carrier.itemsize
    largest = max(math.prod(map(max, x.chunks)) for _, x in lazy)
    _dask_plan.bound_blocks(chunks, labels, max(configured, largest))
    return chunks


def _chunked(array: Any, term: Labels, chunks: Sequence[Chunks]) -> da.Array:
    wanted = tuple(chunks[label] for label in term)
    if isinstance(array, da.Array) and array.size:
        return array.rechunk(wanted)
    # Dask does not rechunk an empty array.
    return da.from_array(array if array.size else np.empty(array.shape, array.dtype), wanted)


def _contract(
    factors: Sequence[tuple[da.Array, Labels]],
    output: Labels,
    chunks: Sequence[Chunks],
    keywords: dict[str, Any],
) -> da.Array:
    """One task per block of the loop nest, and a tree of sums over the summed labels' blocks."""
    terms = [term for _, term in factors]
    summed = sorted({label for term in terms for label in term} - set(output))
    cut = tuple(label for label in summed if len(chunks[label]) > 1)
    dtype = keywords["dtype"]
    parts = da.blockwise(
        functools.partial(_contract_blocks, terms, output, len(cut), keywords),
        cut + output,
        *(item for factor in factors for item in factor),
        adjust_chunks=dict.fromkeys(cut, 1),
        align_arrays=False,
        concatenate=True,
        meta=np.empty((0,) * len(cut + output), dtype),
        token="einjit-einsum",
    )
    if not cut:
        return parts
    return da.reduction(
        parts,
        _add_blocks,
        _add_blocks,
        axis=tuple(range(len(cut))),
        dtype=dtype,
        split_every=dask.config.get("split_every", _FAN_IN),
        concatenate=False,
        name="einjit-sum",
    )


def _threads_per_task() -> int:
    """Dask runs a task on each core, so a task gets one unless it is known to have more."""
    if "distributed" in sys.modules:
        try:
            worker = sys.modules["distributed"].get_worker()
        except ValueError:
            pass
        else:
            granted = _core.get_num_threads() if os.environ.get("EINJIT_NUM_THREADS") else 1
            return max(granted // worker.state.nthreads, 1)
    is_synchronous = (
        threading.current_thread() is threading.main_thread()
        and multiprocessing.parent_process() is None
    )
    return _core.get_num_threads() if is_synchronous else 1


def _contract_blocks(
    terms: Sequence[Labels], output: Labels, cut_count: int, keywords: dict[str, Any], *blocks: Any
) -> Any:
    arguments = [item for pair in zip(blocks, map(list, terms), strict=True) for item in pair]
    previous = _core.exchange_thread_limit(_threads_per_task())
    try:
        result = _core.einsum(*arguments, list(output), **keywords)
    finally:
        _core.exchange_thread_limit(previous)
    return np.expand_dims(result, tuple(range(cut_count)))


def _add_blocks(
    blocks: Any, axis: tuple[int, ...], keepdims: bool, computing_meta: bool = False
) -> Any:
    if computing_meta:  # Dask asks for an empty example of the result.
        return np.empty((0,) * (blocks.ndim - (0 if keepdims else len(axis))), blocks.dtype)
    total, *others = flatten([blocks], container=list)
    # einsum reports no overflow. A block may be another task's too, so only our own is changed.
    with np.errstate(all="ignore"):
        for count, block in enumerate(others):
            total = np.add(total, block, out=total if count else None)
    return total if keepdims else total.squeeze(axis)
