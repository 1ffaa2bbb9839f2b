"""What cannot be traced, and what to write instead."""

from typing import NamedTuple

from einjit._subgraph_fn import user_line

_OUTSIDE = "compute it outside the traced function, and pass the result as an argument"


class Refusal(NamedTuple):
    names: str
    reason: str
    advice: str


_BY_DATA = "the result's shape would depend on the data"

# All of NumPy's functions, array methods and Array API functions that are refused. The manual has
# this table.
REFUSALS = (
    Refusal(
        "nonzero argwhere flatnonzero extract trim_zeros",
        _BY_DATA,
        "keep the shape, with np.where(mask, x, 0), or count with np.count_nonzero",
    ),
    Refusal(
        "unique unique_all unique_counts unique_inverse unique_values intersect1d setdiff1d "
        "setxor1d union1d",
        _BY_DATA,
        "use np.sort, np.isin or np.bincount with minlength",
    ),
    Refusal("roots polymul polydiv", _BY_DATA, "use np.linalg.eigvals or np.convolve"),
    Refusal(
        "real_if_close min_scalar_type poly emath",
        "the result's dtype would depend on the data",
        "choose the dtype, with .real or .astype(complex)",
    ),
    Refusal(
        "item tolist tobytes tostring tofile dump dumps save savetxt savez savez_compressed "
        "array2string array_repr array_str",
        "the contents are not known while it is traced",
        "return the array, and do this outside",
    ),
    Refusal(
        "byteswap getfield setfield setflags ndarray.resize may_share_memory shares_memory "
        "base ctypes data flags strides",
        "a traced value has no memory yet",
        "use .view, .copy, np.resize or sliding_window_view, and call compiled libraries outside",
    ),
    Refusal(
        "isnat busday_count busday_offset is_busday datetime_as_string",
        "dates are not traced",
        "pass them as integers",
    ),
)
_BY_NAME = {name: refusal for refusal in REFUSALS for name in refusal.names.split()}


class RunsPlain(BaseException):
    """Ends a trace that is better left to NumPy. The function's own handlers must not catch it."""


def refused(message: str) -> TypeError:
    return TypeError(f"{message}\n  at {user_line()}")


def unsupported(name: str, key: str = "") -> TypeError:
    """`key` is its name in the table, if it is there."""
    if (refusal := _BY_NAME.get(key)) is not None:
        return refused(f"einjit cannot trace {name}, since {refusal.reason}; {refusal.advice}")
    return refused(
        f"einjit cannot trace {name}. Write it with other NumPy functions, or {_OUTSIDE}"
    )


def shape_depends_on_data(what: str, advice: str) -> TypeError:
    return refused(f"einjit cannot trace {what}, since {_BY_DATA}; {advice}")
