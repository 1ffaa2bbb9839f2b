"""Finds where code calls an attribute on the spot, as in `np.zeros(3)`.

Only there is a stand-in safe. Elsewhere the function may be compared or kept, as a dtype is, and
whoever uses getattr may look it up in a table, as Numba does.
"""

import dis
import functools
import sys
import types
from collections.abc import Sequence
from typing import Any

_LOADS = ("LOAD_ATTR", "LOAD_METHOD")
_INDEXED = ("r_", "c_", "mgrid", "ogrid")


def _called_by_columns(instructions: Sequence[Any]) -> list[bool]:
    """A call starts at the column at which its function does."""
    starts = [(x.positions.lineno, x.positions.col_offset) for x in instructions]
    pairs = list(zip(instructions, starts, strict=True))
    calls = {start for x, start in pairs if x.opname.startswith("CALL") and None not in start}
    calls -= {start for x, start in pairs if x.opname == "IS_OP"}  # An assert calls there.
    return [start in calls for start in starts]


def _is_called_by_depth(instructions: Sequence[Any], place: int) -> bool:
    """For Python 3.10, which has no columns: whether a call is the first to reach the value."""
    if instructions[place].opname == "LOAD_METHOD":
        return True
    depth = skipped_to = 0
    for x in instructions[place + 1 :]:
        if x.offset >= skipped_to and x.opname != "EXTENDED_ARG":
            skipped_to = x.argval if x.opname == "JUMP_FORWARD" else 0
            if (depth := depth + dis.stack_effect(x.opcode, x.arg, jump=False)) <= 0:
                return depth == 0 and bool(x.opname.startswith("CALL_FUNCTION"))
    return False


@functools.lru_cache(maxsize=1024)
def uses_in(code: types.CodeType) -> dict[int, bool]:
    """By offset: True for such a call, and False for an import or a use such as `np.r_[...]`."""
    instructions = list(dis.get_instructions(code))
    by_columns = _called_by_columns(instructions) if sys.version_info >= (3, 11) else []
    uses = {}
    for place, x in enumerate(instructions):
        if x.opname == "IMPORT_FROM" or (x.opname in _LOADS and x.argval in _INDEXED):
            uses[x.offset] = False
        elif x.opname in _LOADS and (
            by_columns[place] if by_columns else _is_called_by_depth(instructions, place)
        ):
            uses[x.offset] = True
        if x.offset in uses and instructions[place - 1].opname == "EXTENDED_ARG":
            uses[x.offset - 2] = uses[x.offset]  # Python 3.10 reports that as the running one.
    return uses
