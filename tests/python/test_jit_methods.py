"""A tracer's methods, operators and layout functions take and refuse what NumPy's do."""

import numpy as np
import pytest
from plain_and_jitted import assert_same, function_of

import einjit

CALLS = """
np.where(x > 1, -1, i.astype('u1')); np.where(x > 1, i, 2 ** 40); np.where(x > 1, 1, 2 ** 70)
x + other; x < other; x @ other; x == other; x - other; x.__iadd__(other); np.add(x, other)
x.sum() + other; x.reshape(); x.reshape(None); x.reshape(3, 2, order='K')
x.reshape(3, 2, order='x'); x.reshape(6, copy=False); x.T.reshape(6, copy=False)
x.T.reshape(6, order='F', copy=False); np.reshape(x, 6, copy=True); x.reshape(2.0, 3)
x.reshape([3, 2], order=None); x.reshape(-1, -1); x.reshape(np.array([3, 2])); x.reshape(True, 6)
np.reshape(x, shape=6); x.reshape(-2, 3); x.ravel('x'); x.ravel(None); x.ravel(b'F')
x.flatten(order='F'); x.copy('Z'); x.copy(None); x.copy(order='F'); np.copy(x, subok=True)
np.copy(x.sum()); x.sum().copy(); x.sum().reshape(()); x.sum().ravel(); x.sum().T; x.sum()[...]
x.sum()[()]; x.sum().squeeze(); x.sum().astype('f4'); x.sum().flatten(); np.atleast_1d(x.sum())
np.expand_dims(x.sum(), ()); np.flip(x.sum()); np.transpose(x.sum()); np.moveaxis(x.sum(), [], [])
np.roll(x.sum(), 1); np.tile(x.sum(), 2); np.tile(x.sum(), ()); np.repeat(x.sum(), 2)
np.repeat(x.sum(), 2, 0); np.repeat(x.sum(), 2, 1); np.pad(x.sum(), 1); np.diff(x.sum())
np.broadcast_arrays(x.sum(), x.sum()); np.reshape(x.sum(), ()); np.squeeze(x.sum()); x.sum().conj()
x.astype('i4', casting='safe'); x.astype('f4', casting='same_kind'); x.astype('f4', casting='bad')
x.astype('f4', 'C', 'unsafe', False, False); x.astype(None); x.astype('f4', order='Q')
np.astype(x, 'f4', device='cpu'); np.astype(x, 'f4', device='gpu'); x.transpose(0)
x.transpose(0, 0); x.transpose(None); x.transpose([1, 0]); x.transpose(()); x.swapaxes(0, 2)
np.moveaxis(x, [0, 1], [0]); x[0].mT; np.permute_dims(x, (1, 0)); x.squeeze(0); x.squeeze(axis=())
np.flipud(x.sum()); np.fliplr(x[0]); np.flip(x, (0, 0)); np.broadcast_to(x, (2, 2, 3), subok=True)
np.broadcast_to(x, 3); np.broadcast_arrays(x, [1, 2, 3], subok=True); np.size(x, 1)
np.concatenate([x, x], casting='no'); np.concatenate([x, i], casting='no')
np.concatenate([x, i], dtype='i4'); np.concatenate([x, i], dtype='i4', casting='unsafe')
np.concatenate([x, x[0]]); np.concatenate([x, x.T]); np.concatenate(x); np.concatenate([x, x], 2)
np.concatenate([x.astype('f4'), 1.0], None); np.concatenate([i.astype('i1'), 300], None)
np.concatenate([x, x], 0, np.zeros_like(x, shape=(4, 3)))
np.concatenate([x, x], out=np.zeros_like(x, shape=(2, 4, 3))); np.concatenate([x, [[1, 2, 3]]])
np.concatenate([x, x], axis=1.0); np.concatenate([x[0], x[0, 0]]); np.stack([x, i], casting='no')
np.stack([x, x[:1]]); np.stack([x, x], 3); np.stack([x, x], dtype='f4')
np.stack([x[0, 0].astype('f4'), 1.0]); np.stack(x, 1); np.hstack([x, i], dtype='i4')
np.vstack([x, i], dtype='i4', casting='unsafe'); np.hstack([x[0, 0], 1])
np.column_stack([x[0, 0], x[0, 1]]); np.append(x.astype('f4'), 1.0); np.append(x, [1, 2, 3], 0)
np.append(x, []); np.append(i, []); np.split(x, 2, 1); np.split(x, 0); np.array_split(x, 0)
np.array_split(x, 5, 1); np.split(x, [2, 1], 1); np.split(x, [-1], 1); np.vsplit(x[0], 1)
np.hsplit(x[0], 3); np.dsplit(x, 1); np.dsplit(x[None], 3); np.unstack(x, axis=1)
np.unstack(x.sum()); np.array_split(x, 2.0); np.split(x, np.array([1])); np.roll(x, (1, 2), (0, 1))
np.roll(x, (1, 2)); np.roll(x, 1, (0, 0)); np.roll(x, 1.5); np.roll(x, 1, 2); np.roll(x[:0], 1, 0)
np.roll(x, [[1]], 0); np.tile(x, -1); np.tile(x, 0); np.tile(x, (2, 1, 1)); np.tile(x, 2.0)
np.repeat(x, -1); np.repeat(x, [2]); np.repeat(x, 2.0); np.repeat(x, 0, 1); np.repeat(x, 2, 2)
np.repeat(x, True); x.repeat(2, axis=-1); np.pad(x, 1.0); np.pad(x, 1, constant_values=(1, 2))
np.pad(x, 1, constant_values=((1, 2), (3, 4))); np.pad(x, 1, stat_length=1); np.pad(x, [[1], [2]])
np.pad(x, (1, 2, 3)); np.pad(i, 1, constant_values=1.5)
np.pad(i.astype('u1'), 1, constant_values=-1); np.pad(i, 1, constant_values=np.nan)
np.pad(x, np.uint8(1)); np.pad(x[:0], 1); np.diff(x, prepend=0); np.diff(x, append=x[:, :1])
np.diff(i, prepend=0.5, append=1); np.diff(x.astype('f4'), prepend=0); np.diff(x, 0, prepend=0)
np.diff(x, 5); np.diff(x, prepend=[1, 2]); np.diff(np.ones(3), prepend=x[0, 0]); np.diff(x > 2)
np.diff(x, axis=2); np.diff(x, prepend=None); np.zeros_like(x, order='x')
np.zeros_like(x, None, 'C', False, (2,)); np.zeros_like(x, device='cpu')
np.zeros_like(x, device='gpu'); np.ones_like(x, shape=-1); np.ones_like(x, shape=())
np.full_like(i, 2.5); np.full_like(i.astype('i1'), 300); np.full_like(x, [1, 2, 3])
np.full_like(x, [1, 2]); np.full_like(x, x[None]); np.full_like(x, fill_value=1)
np.empty_like(x).shape; np.zeros_like(a=x); np.diagonal(x[0]); x.diagonal(0, 0, 0)
x.diagonal(offset=1); np.diag(x[None]); np.diag(x[0], k=1); np.diag(x[0, :1], 2)
np.diag(x[0, :0], 1); np.diag(x[0, :1], -2); np.tril(x.sum()); np.linalg.diagonal(x, offset=1)
x.fill([1, 2]); x.fill(x[0, 0] * 9); i.fill(2.5); x.fill(1j); x.conj()
x.clip(1, 3, casting='unsafe'); x.clip(); x.dot(x.T); x.dot(other=x.T); x.trace()
x.round(decimals=1); x.sum(0, None, None, True); x.max(0, None, True); x.argmax(0, None)
x.any(0, None); x.std(0, None, None, 1); x.__setitem__(0, x); x.__setitem__(0, x[:1])
x.__setitem__(..., x[None, None]); i.__setitem__(0, [1.5, 2, 3]); i.__setitem__(0, [2 ** 40, 2, 3])
i.__setitem__(0, np.nan); x.__setitem__(0, 1j); x.__setitem__(0, 'a'); x.__setitem__(x > 2, [5])
x.__setitem__(x > 2, [[5]]); x.__setitem__(x[:, 0] > 2, x[0]); x.__setitem__(x[0] > 2, 1)
x.__setitem__(x.sum() > 2, 1); x.__setitem__(slice(0, 0), x[0, :2]); x.__delitem__(0)
x.imag.__setitem__(0, 1); setattr(x, 'real', 3); x.diagonal().__iadd__(1)
np.broadcast_to(x, x.shape).__iadd__(1); np.broadcast_to(x.sum(), 3).__iadd__(1)
np.broadcast_to(x, (2, 2, 3))[:0].fill(1); x[1.0]; x[::0]; x[0:1.5]; x[np.array(1)]; x[..., ...]
x[None, ..., None]; x[np.int8(-1)]; x[2 ** 70]; x[:2 ** 70]; x[::-2 ** 70]
x[::2 ** 62][::2 ** 62][0]; x.__imatmul__(np.ones((3, 3))); x.__imatmul__(np.ones(3))
x.__imatmul__(np.ones((3, 1))); x[:, :2].__imatmul__(np.ones(2)); x[0].__imatmul__(np.ones(3))
pow(x, 2, None); pow(x, 2, 3); (x > 2) ** 2; x * [1, 2, 3]; [1, 2, 3] * x; len(x[0, 0])
reversed(x).__next__()
""".strip().replace("\n", "; ").split("; ")  # fmt: skip
CHANGED_SINCE_NUMPY_2_0 = ("6, copy=", "'F', copy=", "roll(x, 1.5)", "'i1'), 300)", "x.clip()")
REFUSALS = (TypeError, ValueError, IndexError, ArithmeticError, AttributeError)


class OptsOut:
    __array_ufunc__ = None

    def __radd__(self, x):
        return x * 7

    __gt__ = __eq__ = __rmatmul__ = __radd__


def outcome(function):
    args = [np.arange(6.0).reshape(2, 3), np.arange(6, dtype="int32").reshape(2, 3)]
    return [function(*args), args]


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("call", CALLS)
def test_a_call_gives_numpys_result_or_is_refused_like_numpys(call):
    is_old = np.lib.NumpyVersion(np.__version__) < "2.3.0"
    if is_old and any(text in call for text in CHANGED_SINCE_NUMPY_2_0):
        pytest.skip("einjit follows later releases of NumPy")
    function = function_of("x, i", f"return {call}", other=OptsOut())
    try:
        expected = outcome(function)
    except REFUSALS:
        with pytest.raises(REFUSALS):
            outcome(einjit.jit(function))
    else:
        assert_same(outcome(einjit.jit(function)), expected)


@pytest.mark.skipif(np.lib.NumpyVersion(np.__version__) < "2.4.0", reason="new in NumPy 2.4")
def test_pad_widths_by_axis():
    function = function_of("x, i", "return np.pad(x, {1: (1, 2)}), np.pad(i, {-2: 1})")
    assert_same(outcome(einjit.jit(function)), outcome(function))
