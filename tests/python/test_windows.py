"""Windows, convolution and pooling, against PyTorch, NumPy and the reference."""

import functools
import pickle

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from numpy.testing import assert_allclose, assert_array_equal
from onnx_testing import op_types, runner
from plain_and_jitted import assert_acts_alike, function_of
from unmapped_pages import before_an_unmapped_page

import einjit
from einjit import ops

torch = pytest.importorskip("torch")
F = torch.nn.functional


def subgraph_of(op, count, *shapes, **options):
    """The op on `count` inputs as they are, and then on constant shapes."""

    def body(inputs, f, c):
        return (f(op, *inputs, *(c(shape, "int64") for shape in shapes)),), (True,)

    return einjit.subgraph_fn("Windows", None, "cpu", count, **options)(body)


def run(op, *arrays, shape=None, **options):
    return subgraph_of(op, len(arrays), *[shape] * (shape is not None), **options)(*arrays)[0]


def whole_numbers(rng, shape, dtype="float64"):
    """In a random order of axes. Sums of their products are exact."""
    order = rng.permutation(len(shape))
    values = rng.integers(-3, 4, [shape[axis] for axis in order]).astype(dtype)
    if np.iscomplexobj(values):
        values.imag = rng.integers(-3, 4, values.shape)
    return values.transpose(np.argsort(order))


def random_convolution(rng, dtype="float64", least_padding=-1):
    """The op's parameters, an image and a filter."""
    rank = rng.integers(1, 4)
    taps, stride, dilation = (rng.integers(1, most + 1, rank) for most in (5 - rank // 2, 3, 2))
    padding = rng.integers(least_padding, 4, (rank, 2)) * rng.integers(2)
    least = np.maximum((taps - 1) * dilation + 1 - padding.sum(1), 3)
    extents = least + rng.integers(0, 40 // rank**2, rank)
    groups, channels, kernels = (rng.choice(sizes) for sizes in ([1, 1, 2, 19], *[[1, 3, 18]] * 2))
    if groups > 2:
        channels = 1
    parameters = {"stride": stride, "padding": padding, "dilation": dilation, "groups": groups}
    image = whole_numbers(rng, (rng.integers(1, 3), groups * channels, *extents), dtype)
    return parameters, image, whole_numbers(rng, (groups * kernels, channels, *taps), dtype)


def torch_convolution(x, w, stride, padding, dilation, groups):
    x = F.pad(x, padding[::-1].ravel().tolist())
    convolve = getattr(F, f"conv{len(stride)}d")
    return convolve(x, w, None, stride.tolist(), 0, dilation.tolist(), int(groups))


def assert_agrees_with_torch(graph, function, arrays, rng, **tolerance):
    """In its result and its gradients."""
    tensors = [torch.tensor(x, requires_grad=True) for x in arrays]
    expected = function(*tensors)
    cotangent = whole_numbers(rng, expected.shape, arrays[0].dtype)
    result, pull_back = einjit.vjp(lambda *xs: graph(*xs)[0], *arrays)
    wanted = [expected.detach(), *torch.autograd.grad(expected, tensors, torch.tensor(cotangent))]
    for ours, theirs in zip([result, *pull_back(cotangent)], wanted, strict=True):
        assert_allclose(ours, theirs.numpy(), **{"rtol": 0, **tolerance}, strict=True)


@pytest.mark.parametrize("seed", range(60))
def test_convolution_and_its_gradients_agree_with_torch(seed):
    rng = np.random.default_rng(seed)
    parameters, *arrays = random_convolution(
        rng, ["float32", "float64", "complex128"][seed % 5 % 3]
    )
    graph = subgraph_of(ops.Convolution(**parameters), 2)
    assert_agrees_with_torch(graph, functools.partial(torch_convolution, **parameters), arrays, rng)


@pytest.mark.parametrize("seed", range(20))
def test_transposed_convolution_agrees_with_torch(seed):
    rng = np.random.default_rng(seed)
    parameters, x, w = random_convolution(rng, "float32")
    stride, _, dilation, groups = parameters.values()
    padding, extra = rng.integers(0, 2, len(stride)), rng.integers(np.maximum(stride, dilation))
    y = whole_numbers(rng, (len(x), len(w), *rng.integers(3, 7, len(stride))), "float32")
    op = ops.ConvolutionBackwardData(stride, np.c_[padding, padding - extra], dilation, groups)

    def function(w, y):
        lists = [each.tolist() for each in (stride, padding, extra)]
        convolve = getattr(F, f"conv_transpose{len(stride)}d")
        return convolve(y, w, None, *lists, int(groups), dilation.tolist())

    assert_agrees_with_torch(subgraph_of(op, 2), function, [w, y], rng)


def random_pooling(rng, dtype="float32"):
    rank = rng.integers(1, 4)
    mode = rng.choice(["max", "max", "average", "average_count_exclude_padding"])
    window, stride = rng.integers(1, 5, (2, rank))
    dilation = rng.integers(1, 3 if mode == "max" else 2, rank)
    padding = rng.integers(window // 2 + 1)
    op = ops.Pooling(mode, window, stride, padding, dilation, bool(rng.integers(2)))
    extents = (window - 1) * dilation + 1 + rng.integers(0, 30 // rank**2, rank)
    return op, whole_numbers(rng, (rng.integers(1, 3), rng.choice([1, 17]), *extents), dtype)


def torch_pooling(op, x):
    common = op.window, op.stride, [before for before, _ in op.padding]
    if op.mode == "max":
        return getattr(F, f"max_pool{len(op.window)}d")(x, *common, op.dilation, op.ceil_mode)
    return getattr(F, f"avg_pool{len(op.window)}d")(x, *common, op.ceil_mode, op.mode == "average")


@pytest.mark.parametrize("seed", range(50))
def test_pooling_and_its_gradient_agree_with_torch(seed):
    """Whole numbers make many ties."""
    rng = np.random.default_rng(seed)
    op, x = random_pooling(rng)
    if op.mode == "max":
        x[x < -rng.integers(-2, 4)] = -np.inf
        x[rng.random(x.shape) < 0.1 * (seed % 2)] = np.nan
    function = functools.partial(torch_pooling, op)
    assert_agrees_with_torch(subgraph_of(op, 1), function, [x], rng, atol=1e-5)
    assert_allclose(run(op, x, interpret=True), function(torch.tensor(x)), atol=1e-6)


def random_uses(rng, dtype):
    """Each op with its arrays, and the shape that it takes after them, if any."""
    parameters, x, w = random_convolution(rng, dtype)
    groups = parameters.pop("groups")
    if rng.integers(2):
        w, grouping = w.reshape(groups, -1, *w.shape[1:]), {"sparse": "group"}
    else:
        grouping = {"groups": groups}
    options = {**parameters, **grouping, "mode": rng.choice(["cross_correlation", "convolution"])}
    y = whole_numbers(rng, run(ops.Convolution(**options), x, w).shape, dtype)
    yield ops.Convolution(**options), [x, w], []
    yield ops.ConvolutionBackwardData(**options), [w, y], [x.shape]
    yield ops.ConvolutionBackwardFilter(**options), [x, y], [w.shape]
    window = w.shape[2 - x.ndim :]
    yield ops.SlidingWindow(window, **parameters), [x[:, :2]], []
    windows = whole_numbers(rng, (2, *y.shape[2:], *window), dtype)
    yield ops.SlidingWindowTranspose(window, **parameters), [windows], [x.shape]
    pooling, x = random_pooling(rng, dtype)
    if not (pooling.mode == "max" and np.iscomplexobj(x)):
        yield pooling, [x], []


DTYPES = [
    "float32",
    "float32",
    "float64",
    "float16",
    "complex64",
    "int32",
    "uint8",
    "int64",
    "bool",
]


@pytest.mark.parametrize("seed", range(27))
def test_kernels_agree_with_the_reference_and_stay_within_their_operands(seed):
    rng = np.random.default_rng(100 + seed)
    for op, arrays, shapes in random_uses(rng, DTYPES[seed % len(DTYPES)]):
        (expected,) = subgraph_of(op, len(arrays), *shapes, interpret=True)(*arrays)
        graph = subgraph_of(op, len(arrays), *shapes, gopt_level=2 if seed % 4 else 0)
        (result,) = pickle.loads(pickle.dumps(graph))(*map(before_an_unmapped_page, arrays))
        rounds = isinstance(op, ops.Pooling) and op.mode != "max"
        rtol = 2 * np.finfo(result.dtype).eps if rounds else 0
        assert_allclose(result, expected, rtol, err_msg=str(op), strict=True)


@pytest.mark.parametrize("seed", range(18))
def test_onnx_forms_agree_with_the_reference(seed):
    rng = np.random.default_rng(200 + seed)
    dtype = ["float32", "float32", "float32", "float64", "int16", "bool"][seed % 6]
    for op, arrays, shapes in random_uses(rng, dtype):
        graph = subgraph_of(op, len(arrays), *shapes, interpret=True)
        if isinstance(op, ops.Pooling) and op.mode == "max" and dtype == "float32":
            arrays[0][arrays[0] < 2] = -np.inf
            arrays[0][rng.random(arrays[0].shape) < 0.05] = np.nan
        sizes = {"ndims": [x.ndim for x in arrays], "shapes": [x.shape for x in arrays]}
        del sizes["ndims" if seed // 6 % 2 else "shapes"]
        model = graph.to_onnx(**sizes, dtypes=[dtype] * len(arrays), opset=(12, 17, 21)[seed // 6])
        (result,) = runner(model)(*arrays)
        assert_allclose(result, *graph(*arrays), 1e-6, 1e-6, err_msg=str(op), strict=True)


@pytest.mark.parametrize(
    ("op", "name"),
    [
        (ops.Convolution(2, 1), "Conv"),
        (ops.ConvolutionBackwardData(2, 1), "ConvTranspose"),
        (ops.Pooling("max", (3, 3), 2, 1), "MaxPool"),
        (ops.Pooling("average", (3, 3), 2, 1), "AveragePool"),
    ],
)
def test_onnx_has_its_own_ops_in_float32(op, name):
    count = 1 if isinstance(op, ops.Pooling) else 2
    model = subgraph_of(op, count).to_onnx(ndims=[4] * count, dtypes=["float32"] * count)
    assert name in op_types(model.graph)
    assert "Transpose" not in op_types(model.graph)


@pytest.mark.parametrize("mode", ["max", "average", "average_count_exclude_padding"])
def test_one_gradient_graph_serves_tensors_of_any_size(mode):
    op = ops.Pooling(mode, (3, 2), 2, (1, 0), ceil_mode=True)
    convolve, pool = subgraph_of(ops.Convolution(2, 1), 2), subgraph_of(op, 1)
    for size in 7, 8, 10:
        rng = np.random.default_rng(size)
        x, w = (torch.tensor(rng.normal(size=(2, 3, n, n))) for n in (size, 3))
        tensors = x.requires_grad_(), w.requires_grad_()
        ours, theirs = pool(*convolve(x, w))[0], torch_pooling(op, F.conv2d(x, w, None, 2, 1))
        gradients = (torch.autograd.grad(y.sin().sum(), tensors) for y in (ours, theirs))
        torch.testing.assert_close(*gradients)


def test_operands_may_be_swapped_unaligned_reversed_or_broadcast():
    rng = np.random.default_rng(0)
    x, w = whole_numbers(rng, (2, 3, 9, 20), "float32"), whole_numbers(rng, (4, 3, 3, 3), "float32")
    packed = np.zeros(x.shape, [("tag", "u1"), ("x", "f4")])
    packed["x"] = x
    for image in x.astype(">f4"), packed["x"], x[..., ::-1], np.broadcast_to(x[:1, :, :1], x.shape):
        for op in ops.Convolution(), ops.Convolution((1, 2), 1):
            expected = run(op, image.astype("float32"), w, interpret=True)
            assert_array_equal(run(op, image, w), expected, strict=True)
    halves = [torch.tensor(array).bfloat16() for array in (x, w)]
    torch.testing.assert_close(run(ops.Convolution(), *halves), F.conv2d(*halves), rtol=0, atol=0)


def test_second_derivatives_agree_with_torch():
    rng = np.random.default_rng(0)
    x, w = rng.normal(size=(2, 4, 9, 8)), rng.normal(size=(6, 2, 3, 2))
    convolve = subgraph_of(ops.Convolution((2, 1), 1, groups=2), 2)
    pool = subgraph_of(ops.Pooling("max", (3, 2), 2, (1, 0), ceil_mode=True), 1)

    def loss(x, w):
        return np.sin(pool(*convolve(x, w))[0]).sum()

    def torch_loss(x, w):
        y = F.conv2d(x, w, None, (2, 1), 1, groups=2)
        return F.max_pool2d(y, (3, 2), 2, (1, 0), ceil_mode=True).sin().sum()

    def slope(x, w):
        dx, dw = einjit.grad(loss, (0, 1))(x, w)
        return (dx * moves[0]).sum() + (dw * moves[1]).sum()

    moves = rng.normal(size=x.shape), rng.normal(size=w.shape)
    tensors = [tuple(map(torch.tensor, arrays)) for arrays in ((x, w), moves)]
    expected = torch.autograd.functional.vhp(torch_loss, *tensors)[1]
    forward = einjit.jvp(einjit.grad(loss, (0, 1)), (x, w), moves)[1]
    for results in forward, einjit.grad(slope, (0, 1))(x, w):
        for ours, theirs in zip(results, expected, strict=True):
            assert_allclose(ours, theirs, atol=1e-10)


def test_megengine_keywords():
    assert ops.Convolution(
        stride_h=2, pad_h=1, pad_w=3, dilate_w=2, strategy=None, compute_mode="default"
    ) == ops.Convolution((2, 1), (1, 3), (1, 2))
    assert ops.Pooling(window_h=3, window_w=2, mode="AVERAGE") == ops.Pooling("average", (3, 2))
    assert ops.SlidingWindowTranspose(out_h=4, out_w=5, window_h=2, window_w=2).extents == (4, 5)


@pytest.mark.parametrize(
    ("make", "shapes", "message"),
    [
        (lambda: ops.Convolution(0), [], "stride cannot be 0"),
        (lambda: ops.Convolution(groups=0), [], "groups cannot be 0"),
        (lambda: ops.Convolution(padding=[(1, 2, 3)]), [], "a number or a pair"),
        (lambda: ops.Convolution(strides=2), [], "no parameter 'strides'"),
        (lambda: ops.Pooling("max", 2), [], "a size for each axis"),
        (lambda: ops.Pooling("max", (2, 2), padding=2), [], "narrower than the window"),
        (lambda: ops.SlidingWindow((2, 2), (1, 1, 1)), [], "stride has 3 entries"),
        (lambda: ops.SlidingWindow([2**48], dilation=2**48), [], "overflow"),
        (lambda: ops.SlidingWindow([5]), [(2, 4)], "spans 5 does not fit an axis of size 4"),
        (lambda: ops.SlidingWindow([1] * 2, padding=2**48), [(2, 4)], "overflow"),
        (lambda: ops.SlidingWindowTranspose([2], extents=[9]), [(4, 2)], "not that of windows"),
        (
            lambda: ops.Convolution(20_000, 20_000),
            [(1, 2, 5, 5), (3, 2, 3, 3)],
            "wholly in padding",
        ),
        (ops.Convolution, [(2, 3), (2, 3)], "1 to 3 dimensions"),
        (ops.Convolution, [(1, 3, 5), (2, 4, 2)], "3 in the image, but 4 in the filter"),
        (ops.Convolution, [(1, 3, 5), (2, 3, 0)], "cannot be empty"),
        (lambda: ops.Convolution(groups=2), [(1, 4, 5), (3, 2, 2)], "do not divide into 2 groups"),
    ],
)
def test_bad_parameters_are_named(make, shapes, message):
    with pytest.raises((ValueError, TypeError), match=message):
        run(make(), *map(np.ones, shapes))


def test_transposes_plan_only_for_the_taps_and_phases_that_meet():
    plan = einjit.explain(
        subgraph_of(ops.SlidingWindowTranspose([3], 2**40, extents=[2**40]), 1),
        (1, 3),
        dtype="float32",
    )
    assert plan.flops < 2**41

    pool = subgraph_of(ops.Pooling("average", [2**18]), 1)
    assert_array_equal(einjit.grad(lambda x: pool(x)[0].sum())(np.ones(2**18)), 2.0**-18)

    rng = np.random.default_rng(0)
    w, y = whole_numbers(rng, (3, 2, 3, 3)), whole_numbers(rng, (1, 3, 5, 5))
    image = run(ops.ConvolutionBackwardData(1, 2**40, 2**40), w, y)
    assert_array_equal(image, np.einsum("kc,nkhw->nchw", w[..., 1, 1], y))


@pytest.mark.parametrize(("batch", "channels", "kernels"), [(0, 2, 3), (2, 0, 3), (2, 3, 0)])
def test_empty_convolutions_are_zero(batch, channels, kernels):
    graph = subgraph_of(ops.Convolution(2, 1), 2)
    x, w = np.ones((batch, channels, 5)), np.ones((kernels, channels, 3))
    result, pull_back = einjit.vjp(lambda x, w: graph(x, w)[0], x, w)
    assert_array_equal(result, np.zeros((batch, kernels, 3)), strict=True)
    for gradient, array in zip(pull_back(np.ones_like(result)), (x, w), strict=True):
        assert_array_equal(gradient, np.zeros_like(array), strict=True)


@pytest.mark.parametrize(
    "body",
    [
        "return view(x, (2, 3))",
        "return view(x, (2, 3, 2), (1, 0, 1)).sum(-1), view(x, 0, 1), view(x[0, 0], ())",
        "return view(np.exp(x), 3, -1)[:, ::2, ::-1].max(-1), view(x > 0, 2, 0).any(-1)",
        "v = view(x, 2, 0); x[1] = 7; return v",
        "y = x * 2; y[1:] = view(y, 2, 0).sum(-1); return y",
        "x[:, 2:] = view(x, 3, 1).mean(-1)",
        "y = np.tanh(x[0, :4]); return view(y, 2)[:2] * 1, view(y, 2)[:2].copy(), y + 1",
        "y = np.concatenate([x[0, :2], x[1, :2]]); return view(y, 2)[:2].copy()",
        "return view((x @ x.T).ravel(), 4).sum(1), view(x.sum(1), 3).copy()",
        "v = view(np.pad(x, 1), 3, 1); return np.sort(v)[..., 1], v.argmax(-1), v.cumsum(1)",
        "return view(np.sort(x), 2, 1) * 1, view(x.cumsum(0), 3, 0).sum(-1), view(x, 2, 0)[[3, 0]]",
        "return np.einsum('hwij,ij->hw', view(np.pad(x, 1), (3, 3)), x[:3, :3])",
    ],
)
def test_window_views_act_as_in_numpy(body):
    function = function_of("x", body, view=sliding_window_view)
    assert_acts_alike(function, lambda: [np.random.default_rng(0).normal(size=(5, 6))])


def test_a_window_view_is_read_only():
    with pytest.raises(ValueError, match="read-only"):
        einjit.jit(function_of("x", "view(x, 2)[0] = 1", view=sliding_window_view))(np.ones(3))
    with pytest.raises(TypeError, match="writeable"):
        einjit.jit(lambda x: sliding_window_view(x, 2, writeable=True))(np.ones(3))


def test_a_sum_under_windows_is_computed_once():
    def function(a, b):
        return sliding_window_view(a @ b, 9, 0).sum(-1), sliding_window_view(b @ a, 9, 1) + 1

    a, b = np.ones((2, 64, 64))
    assert einjit.explain(einjit.jit(function), a, b).flops < 2.5 * 2 * 64**3


@pytest.mark.parametrize("function", [np.convolve, np.correlate])
@pytest.mark.parametrize("mode", ["full", "same", "valid"])
def test_sequences_convolve_as_in_numpy(function, mode):
    rng = np.random.default_rng(0)
    jitted = einjit.jit(lambda a, v: function(a, v, mode))
    for n, m, first, second in [
        (40, 5, "float32", "float32"),
        (9, 4, "complex128", "complex64"),
        (4, 9, "int8", "complex64"),
        (3, 8, "int16", "int64"),
        (6, 6, "bool", "bool"),
        (1, 1, "float64", "int32"),
    ]:
        a, v = whole_numbers(rng, [n], first), whole_numbers(rng, [m], second)
        assert_array_equal(jitted(a, v), function(a, v, mode), strict=True)
    a, v = whole_numbers(rng, [4]), whole_numbers(rng, [7])
    weights = whole_numbers(rng, function(a, v, mode).shape)
    da, dv = einjit.grad(lambda a, v: function(a, v, mode) @ weights, (0, 1))(a, v)
    assert_array_equal(da, [function(unit, v, mode) @ weights for unit in np.eye(4)])
    assert_array_equal(dv, [function(a, unit, mode) @ weights for unit in np.eye(7)])
    with pytest.raises(ValueError, match="empty"):
        jitted(a, v[:0])


@pytest.mark.parametrize("function", [np.convolve, np.correlate])
@pytest.mark.parametrize("mode", ["full", "same"])
@pytest.mark.parametrize("dtype", ["float16", "float64", "complex64"])
def test_a_nan_in_a_sequence_spoils_only_what_it_meets(function, mode, dtype):
    rng = np.random.default_rng(0)
    jitted = einjit.jit(lambda a, v: function(a, v, mode))
    for n, m in [(9, 4), (5, 6)] * 8:
        a, v = (whole_numbers(rng, [size], dtype) for size in (n, m))
        for x in (a, v):
            x[rng.random(x.size) < 0.15] = np.nan
        assert_array_equal(jitted(a, v), function(a, v, mode), strict=True)


@pytest.mark.parametrize("mode", ["max", "average_count_exclude_padding"])
def test_a_pooling_window_may_be_far_larger_than_the_image(mode):
    x = np.random.default_rng(0).standard_normal((3, 5, 5))
    (pooled,) = subgraph_of(ops.Pooling(mode, [20_000] * 2, padding=10_000), 1)(x)
    expected = (np.max if mode == "max" else np.mean)(x, (1, 2), keepdims=True)
    assert_allclose(pooled, expected)
