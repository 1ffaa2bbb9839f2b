import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import einjit
from einjit import matrix


@pytest.fixture(params=["on arrays", "inside jit"])
def call(request):
    if request.param == "on arrays":
        return lambda function, *args: function(*args)
    return lambda function, *args: einjit.jit(function)(*args)


def numbers(*shape):
    return np.arange(1, np.prod(shape) + 1, dtype="float32").reshape(shape)


@pytest.mark.parametrize("shape", [(3, 3), (2, 5), (2, 1, 4, 2), (1, 3), (0, 2)])
@pytest.mark.parametrize("k", [0, 1, -1, 3, -3, 2**40])
def test_diagonals_and_masks(call, shape, k):
    x = numbers(*shape)
    row, column = np.indices(shape)[-2:]
    on_diagonal = column == row + k
    diagonal = x.diagonal(min(k, 99), -2, -1)
    assert_array_equal(call(matrix.diagonal, x, k), diagonal, strict=True)
    assert_array_equal(call(matrix.diagonal_mask, x, k), on_diagonal, strict=True)
    assert_array_equal(call(matrix.triangle_mask, x, k), column <= row + k, strict=True)
    changed = call(matrix.set_diagonal, x, -diagonal, k)
    assert_array_equal(changed, np.where(on_diagonal, -x, x), strict=True)
    assert_array_equal(call(matrix.set_diagonal, x, 0, k), x * ~on_diagonal, strict=True)


def test_triangles_hide_what_they_leave_out(call):
    x = numbers(2, 3, 4)
    x[:, 0, 3] = x[:, 2, 0] = np.nan
    assert_array_equal(call(matrix.lower_triangle, x), np.tril(x), strict=True)
    assert_array_equal(call(matrix.upper_triangle, x), np.triu(x), strict=True)
    assert_array_equal(call(matrix.transpose, x), x.mT, strict=True)


def test_identity(call):
    assert_array_equal(call(matrix.identity, 3), np.eye(3), strict=True)
    assert_array_equal(call(matrix.identity, 2, 4, "int8"), np.eye(2, 4, dtype="i1"), strict=True)


@pytest.mark.parametrize("transpose_x", [False, True])
@pytest.mark.parametrize("transpose_y", [False, True])
def test_batch_dot_broadcasts(call, transpose_x, transpose_y):
    x, y = numbers(2, 1, 3, 4), numbers(5, 4, 2)
    args = x.mT if transpose_x else x, y.mT if transpose_y else y, transpose_x, transpose_y
    assert_allclose(call(matrix.batch_dot, *args), x @ y, strict=True)


def test_batch_dot_in_highest_precision(call):
    x, y = np.float32([[1e8, 1, -1e8]]), np.ones((3, 1), "float32")
    result = call(matrix.batch_dot, x, y, False, False, "highest")
    assert_array_equal(result, np.float32([[1]]), strict=True)


def test_a_mask_in_a_fused_kernel_is_never_stored():
    @einjit.jit
    def masked_sum(x):
        return np.where(matrix.triangle_mask(x), x + matrix.identity(512, dtype=x.dtype), 0).sum(-1)

    plan = einjit.explain(masked_sum, (512, 512))
    assert len(plan.steps) == 1
    assert plan.peak_bytes < 512 * 512


def test_mistakes():
    with pytest.raises(ValueError, match="two axes"):
        matrix.diagonal(np.ones(3))
    with pytest.raises(ValueError, match=r"has shape \(2,\), but d has shape \(3,\)"):
        matrix.set_diagonal(numbers(3, 3), np.ones(3), 1)
    with pytest.raises(ValueError, match="1 columns with 3 rows"):
        matrix.batch_dot(numbers(3, 1), numbers(3, 3))
    with pytest.raises(ValueError, match="shape"):
        matrix.identity(-1)
