"""What PyTorch's samples seldom hold: special values, mixed dtypes and bad data."""

import itertools
import math

import pytest
import torch
from backend_testing import compiled
from torch.nn import functional as F

SPECIAL = [0.0, -0.0, math.inf, -math.inf, math.nan, 1, -1, 0.5, -0.3, 2, -2.5, 7, 1e-20, -1e20]


def agree(function, *arguments, exactly=False, **options):
    """`function` gives a dict, so that one graph checks many operators."""
    expected = function(*arguments)
    got = compiled(function, **options)[0](*arguments)
    limits = {"rtol": 0, "atol": 0} if exactly else {}
    wrong = {}
    for name in expected:
        try:
            torch.testing.assert_close(got[name], expected[name], equal_nan=True, **limits)
        except AssertionError as error:
            wrong[name] = str(error)
    assert not wrong, wrong
    return got, expected


def zeros_agree(got, expected, but):
    def signs(results, name):
        return results[name].signbit()[(expected[name] == 0) & (got[name] == 0)].tolist()

    names = expected.keys() - but
    assert [name for name in names if signs(got, name) != signs(expected, name)] == []


def named(space, names):
    return {name: getattr(space, name) for name in names.split()}


UNARY = {
    **named(torch, "abs neg sign floor ceil trunc round frac reciprocal sqrt rsqrt square angle"),
    **named(torch, "exp exp2 expm1 log log2 log10 log1p sin cos tan asin acos atan sinh cosh tanh"),
    **named(torch, "asinh acosh atanh erf erfc sigmoid logit isnan isinf isfinite nan_to_num"),
    **named(F, "relu relu6 leaky_relu elu selu celu gelu silu mish hardswish hardsigmoid hardtanh"),
    **named(F, "softplus logsigmoid softshrink hardshrink softsign"),
    **{f"power {y}": lambda x, y=y: x**y for y in (0, 1, 2, 3, -1, -2, 0.5, -0.5, 1.5)},
    "tanh gelu": lambda x: F.gelu(x, approximate="tanh"),
    "threshold": lambda x: F.threshold(x, 0.5, 9),
    "clamp": lambda x: x.clamp(0, 1),
}
BINARY = {
    **named(torch, "add sub mul div floor_divide remainder fmod pow atan2 hypot logaddexp xlogy"),
    **named(torch, "copysign"),
    **named(torch, "maximum minimum fmax fmin eq ne lt ge logical_and logical_xor"),
    "truncated": lambda x, y: torch.div(x, y, rounding_mode="trunc"),
}


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_functions_of_special_values(dtype, monkeypatch):
    x = torch.tensor(SPECIAL, dtype=dtype)
    monkeypatch.setattr(torch.backends.mkldnn, "enabled", False)  # On AVX-512 its gelu(inf) is NaN.
    got, expected = agree(lambda x: {name: f(x) for name, f in UNARY.items()}, x)
    # Eager's own kernels differ in these zeros' signs.
    zeros_agree(got, expected, but={"gelu", "softshrink"})


def test_arithmetic_of_special_values():
    # Eager's remainders of huge quotients depend on whether a vector kernel takes them.
    x, y = torch.cartesian_prod(*[torch.tensor(SPECIAL[:-2])] * 2).unbind(1)
    got, expected = agree(lambda x, y: {name: f(x, y) for name, f in BINARY.items()}, x, y)
    zeros_agree(got, expected, but={"maximum", "minimum", "fmax", "fmin"})


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_inverse_functions_are_right_to_a_few_roundings(dtype):
    functions = named(torch, "asin acos atan asinh acosh atanh tan erfc")
    sizes = torch.cat([torch.logspace(-30, 30, 500), torch.linspace(0, 3, 500)]).to(dtype)
    x = torch.cat([sizes, -sizes])
    got = compiled(lambda x: {name: f(x) for name, f in functions.items()})[0](x)
    limits = torch.finfo(dtype)
    for name, f in functions.items():
        rtol = 1e-12 if (name, dtype) == ("erfc", torch.float64) else 4 * limits.eps
        expected = f(x.double()).to(dtype)
        torch.testing.assert_close(got[name], expected, rtol=rtol, atol=limits.tiny, equal_nan=True)


def test_complex_numbers_keep_special_parts():
    x, y = torch.cartesian_prod(*[torch.tensor(SPECIAL)] * 2).unbind(1)
    got = torch.view_as_real(compiled(torch.complex)[0](x, y))
    assert repr(got.tolist()) == repr(torch.stack([x, y], 1).tolist())


def test_reductions_of_special_values():
    def reduce(x):
        names = "sum prod amax amin argmax argmin max min any all logsumexp cumsum cummax cummin"
        functions = named(torch, f"{names} softmax log_softmax var std nansum")
        results = {name: f(x, 1) for name, f in functions.items()}
        for down in False, True:
            results[f"sort {down}"] = x.sort(dim=1, descending=down, stable=True)
            results[f"topk {down}"] = x.topk(2, largest=down).values
        results["medians"] = x.median(1).values, x.nanmedian(1).values
        results["pool"] = F.max_pool1d(x[None], 2, 1, 1, return_indices=True)
        results["adaptive pool"] = F.adaptive_max_pool1d(x[None], 2, return_indices=True)
        return results

    agree(reduce, torch.cartesian_prod(*[torch.tensor(SPECIAL[:6])] * 3))


def test_promotion_rounds_as_eager_does():
    dtypes = torch.bool, torch.uint8, torch.int32, torch.bfloat16, torch.float16, torch.float32
    vectors = [(torch.arange(40) * 6.283).to(dtype) for dtype in dtypes]
    others = [True, 3, 1.2345678, torch.tensor(1.2345678, dtype=torch.float64), torch.tensor(300)]

    def combine(vectors, others):
        pairs = enumerate(itertools.product(vectors, [*others, vectors[2], vectors[3]]))
        return {n: (x + y, x * y, x < y) for n, (x, y) in pairs}

    agree(combine, vectors, others, exactly=True)


def test_halves_are_rounded_after_each_operator():
    x = torch.linspace(-3, 3, 101).bfloat16()
    agree(lambda x: {"": ((x + 256) - 256) * 1.1 / 3}, x, exactly=True)


def test_sizes_as_numbers():
    def with_sizes(x):
        n = x.shape[0]
        return {
            "arithmetic": (x * n, x / n**0.5, x.long() // n, x.long() % (n - 1), x > n - 3),
            "ranges": (torch.arange(1, n, 2), torch.full([2], n), x.clamp(max=n / 8)),
            "layouts": (x.roll(n // 2, 0), x.tril(n - 6), F.pad(x, [0, n]), x.repeat(n, 1)),
            "folds": (x.var(), x.topk(n // 2, 0), F.adaptive_avg_pool2d(x[None], 3)),
        }

    function, recorder = compiled(with_sizes, dynamic=True)
    for n in 7, 10:
        x = torch.randn(n, n + 4, generator=torch.Generator().manual_seed(n)) * 9
        torch.testing.assert_close(function(x), with_sizes(x))
    assert len(recorder.graphs) == 1


def test_integer_division():
    x, y = torch.cartesian_prod(torch.arange(-7, 8), torch.tensor([-3, -1, 1, 2, 7])).unbind(1)
    names = "floor_divide", "remainder", "fmod", "truncated", "pow"
    agree(lambda x, y: {name: BINARY[name](x, y) for name in names}, x, y, exactly=True)


def assigned(x, key, value):
    x = x.clone()
    x[key] = value
    return x


def test_assignment_under_a_mask():
    x = torch.arange(24.0).reshape(2, 3, 4)

    def assign(x, mask, values):
        return {
            "number": assigned(x, x > 5, -1),
            "row": assigned(x, mask, x[0, 0]),
            "middle": assigned(x, (slice(None), mask[0]), x[:, :1]),
            "each its own": assigned(x, mask, values),
            "added": x.index_put([mask], values, accumulate=True),
            "scattered": x.masked_scatter(mask[..., None], -x),
        }

    agree(assign, x, torch.tensor([[True, False, True], [False, False, True]]), -x[1])


TABLE = torch.arange(12.0).reshape(4, 3)
# Each takes two indices into four rows. The flag says whether negative ones count from the end.
INDEXED = {
    "embedding": (lambda i: F.embedding(i, TABLE), False),
    "embedding_bag": (lambda i: F.embedding_bag(i[None], TABLE), False),
    "index": (lambda i: TABLE[i], True),
    "index_put": (lambda i: assigned(TABLE, i, 0), True),
    "index_select": (lambda i: TABLE.index_select(0, i), False),
    "index_add": (lambda i: TABLE.index_add(0, i, TABLE[:2]), False),
    "index_copy": (lambda i: TABLE.index_copy(0, i, TABLE[:2]), False),
    "index_fill": (lambda i: TABLE.index_fill(0, i, 5), True),
    "gather": (lambda i: TABLE.gather(0, i[None]), False),
    "scatter": (lambda i: TABLE.scatter(0, i[None], 5), False),
    "scatter_add": (lambda i: TABLE.scatter_add(0, i[None], TABLE), False),
    "take": (lambda i: TABLE[:, 0].take(i), True),
    "put": (lambda i: TABLE[:, 0].put(i, TABLE[0, :2]), True),
    "cross_entropy": (lambda i: F.cross_entropy(TABLE.T[:2], i), False),
    "multi_margin_loss": (lambda i: F.multi_margin_loss(TABLE.T[:2], i), False),
    "max_unpool": (lambda i: F.max_unpool1d(TABLE[:1, :2], i[None], 2), False),
}


@pytest.mark.parametrize("name", INDEXED)
def test_a_bad_index_raises_and_the_next_call_works(name):
    eager, wraps = INDEXED[name]
    function, _ = compiled(eager)
    for bad in 4, -5, *[-1] * (not wraps):
        with pytest.raises((IndexError, RuntimeError)):
            eager(torch.tensor([0, bad]))
        with pytest.raises(IndexError, match=f"index {bad} is out of bounds"):
            function(torch.tensor([0, bad]))
    good = torch.tensor([0, -1 if wraps else 3])
    torch.testing.assert_close(function(good), eager(good))


IDS = torch.arange(3)
REQUIRING = {
    "floor_divide": (lambda x: IDS // x, [1, 2, 3], [1, 0, 3], "ZeroDivisionError"),
    "remainder": (lambda x: IDS % x, 2, 0, "ZeroDivisionError"),
    "fmod": (lambda x: IDS.fmod(x), 2, 0, "ZeroDivisionError"),
    "truncated": (lambda x: IDS.div(x, rounding_mode="trunc"), 2, 0, "ZeroDivisionError"),
    "probabilities": (lambda x: F.binary_cross_entropy(x, x * 0), [0.5], [1.5], r"in \[0, 1\]"),
    "offsets": (lambda x: F.embedding_bag(IDS, TABLE, x), [0, 2], [0, 4], "offsets"),
    "repeats": (lambda x: IDS.repeat_interleave(x, output_size=3), [1, 0, 2], [1, 1, 2], "add up"),
    "mask": (lambda x: assigned(IDS, x > 0, IDS[:2]), [1, 0, 1], [1, 0, 0], "shape mismatch"),
    "source": (lambda x: IDS.masked_scatter(x > 0, IDS[:2]), [1, 0, 1], [1, 1, 1], "fewer"),
}


@pytest.mark.parametrize("name", REQUIRING)
def test_bad_data_raises_and_the_next_call_works(name):
    eager, good, bad, message = REQUIRING[name]
    function, _ = compiled(eager)
    with pytest.raises(RuntimeError):
        eager(torch.tensor(bad))
    with pytest.raises(RuntimeError, match=message):
        function(torch.tensor(bad))
    torch.testing.assert_close(function(torch.tensor(good)), eager(torch.tensor(good)))


def test_division_by_the_number_zero_raises():
    with pytest.raises(RuntimeError, match="ZeroDivisionError"):
        compiled(lambda x: x // 0)[0](IDS)


def test_as_strided_counts_from_the_start_of_the_storage():
    def strided(x):
        return x.as_strided([2, 2], [1, 2], 1) + x.as_strided([2, 2], [1, 1])

    function, _ = compiled(strided)
    for start in 0, 3:
        x = torch.arange(12.0)[start : start + 6]
        torch.testing.assert_close(function(x), strided(x))


@pytest.mark.parametrize("dtype", [torch.int32, torch.float32, torch.complex64])
def test_a_range_with_fractional_bounds(dtype):
    def function(x):
        return torch.arange(-0.9, 2.1, 2.0, dtype=dtype) + x

    x = torch.zeros((), dtype=dtype)
    try:
        expected = function(x)
    except NotImplementedError:
        pytest.skip("this PyTorch has no complex ranges")
    torch.testing.assert_close(compiled(function, fallback=True)[0](x), expected)
