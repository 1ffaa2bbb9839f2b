"""Derivatives of einsum, subgraphs and jitted functions, by PyTorch's own checks."""

import numpy as np
import pytest

import einjit
from einjit import ops

torch = pytest.importorskip("torch")
func = torch.func
assert_close = torch.testing.assert_close


def tensors(shapes, dtype=torch.float64, seed=0):
    generator = torch.Generator().manual_seed(seed)
    return [torch.randn(s, dtype=dtype, generator=generator).requires_grad_() for s in shapes]


def check(function, inputs):
    assert torch.autograd.gradcheck(function, inputs, fast_mode=True, check_forward_ad=True)
    assert torch.autograd.gradgradcheck(function, inputs, fast_mode=True, check_fwd_over_rev=True)


def random_equation(rng):
    """With diagonals, labels that are summed in one operand alone, and broadcast extents."""
    extents = dict(zip("abcde", rng.integers(2, 4, 5).tolist(), strict=True))
    terms = ["".join(rng.choice(list(extents), rng.integers(4))) for _ in range(rng.integers(1, 5))]
    labels = sorted(set("".join(terms)))
    output = "".join(rng.permutation(labels)[: rng.integers(len(labels) + 1)])
    shapes = []
    for term in terms:
        own = {label: 1 if rng.random() < 0.15 else extent for label, extent in extents.items()}
        shapes.append([own[label] for label in term])
    return f"{','.join(terms)}->{output}", shapes


def random_subgraph(rng, is_complex):
    """Of three 3x3 inputs."""
    unary = ["tanh", "sin", "-", "conj"] + ([] if is_complex else ["sigmoid", "erf", "abs"])
    binary = ["+", "-", "*", ops.MatrixMul(transposeB=True), ops.Einsum("ii,ji->ij")]
    binary += [] if is_complex else ["max"]
    modes = ["sum", "mean", "product", "sum_sqr"] + ([] if is_complex else ["max", "min"])

    def pick(choices):
        return choices[rng.integers(len(choices))]

    @einjit.subgraph_fn("Random", "float64", "cpu", 3)
    def subgraph(values, f, c):
        steps = [
            lambda x, y: f(pick(unary), f("*", x, c(0.3))),
            lambda x, y: f(pick(binary), x, y),
            lambda x, y: f("+", f(ops.Reduce(pick(modes), int(rng.integers(2))), x), y),
            lambda x, y: f("*", f(ops.Dimshuffle([1, 0]), x), f(ops.Diagonal([0, 1]), y)),
            lambda x, y: f(ops.Concat(0), f("[?:]", x, c(1, "int32")), f("[:?]", y, c(1, "int32"))),
            lambda x, y: f(ops.Reshape(), f(ops.AddAxis([1]), x), f(ops.GetVarShape(), y)),
        ]
        for _ in range(6):
            values.append(pick(steps)(values[-1], pick(values[:-1])))
        return (values[-1], values[-3]), (True, True)

    return subgraph


@pytest.mark.parametrize("dtype", [torch.float64, torch.complex128], ids=["real", "complex"])
@pytest.mark.parametrize("seed", range(25))
def test_random_equations(seed, dtype):
    equation, shapes = random_equation(np.random.default_rng(seed))
    inputs = tensors(shapes, dtype)
    assert_close(einjit.einsum(equation, *inputs), torch.einsum(equation, *inputs))
    check(lambda *operands: einjit.einsum(equation, *operands), inputs)


@pytest.mark.parametrize("dtype", [torch.float64, torch.complex128], ids=["real", "complex"])
@pytest.mark.parametrize("seed", range(12))
def test_random_subgraphs(seed, dtype):
    subgraph = random_subgraph(np.random.default_rng(seed), dtype.is_complex)
    check(subgraph, tensors([(3, 3)] * 3, dtype))


@pytest.mark.parametrize(
    ("equation", "shapes", "dtype"),
    [
        ("ijji,kji,jj->kj", [(2, 3, 3, 2), (4, 3, 2), (3, 3)], torch.float64),
        ("ab,bc->ac", [(3, 3), (3, 3)], torch.complex128),
        ("ijkl,ji,lk->", [(3, 3, 3, 3), (3, 3), (3, 3)], torch.float64),
    ],
    ids=["repeated-labels", "complex", "second-order"],
)
def test_cases_that_other_einsums_got_wrong(equation, shapes, dtype):
    def loss(einsum):
        return lambda *operands: (abs(einsum(equation, *operands)) ** 2).sum()

    inputs = tensors(shapes, dtype)
    assert torch.autograd.gradcheck(loss(einjit.einsum), inputs)
    assert torch.autograd.gradgradcheck(loss(einjit.einsum), inputs, fast_mode=True)
    arrays = [x.detach().numpy() for x in inputs]
    found = einjit.grad(loss(np.einsum), range(len(arrays)))(*arrays)
    expected = torch.autograd.grad(loss(torch.einsum)(*inputs), inputs)
    assert_close(tuple(map(torch.from_numpy, found)), expected)


def test_an_operand_used_twice_and_a_real_one_beside_a_complex():
    x, z = *tensors([(3, 3)]), *tensors([(3,)], torch.complex128)
    check(lambda x, z: einjit.einsum("ij,jk,k->i", x, x, z), (x, z))


def test_a_jitted_function_with_captured_arrays():
    weights = np.linspace(1, 2, 4)
    function = einjit.jit(lambda x, y: (np.tanh(x * weights) @ y, x.var()))
    check(function, tensors([(3, 4), (4, 2)]))


@einjit.subgraph_fn("Halved", "float64", "cpu", 2, custom_grad=True)
def halved(inputs, f, c):
    (dy,) = yield (f("*", *inputs),)
    yield f("*", dy, c(0.5)), None


def test_custom_and_stopped_gradients():
    @einjit.subgraph_fn("Three", "float64", "cpu", 1)
    def three(inputs, f, c):
        (x,) = inputs
        return (f("*", x, x), f("exp", x), f(">", x, c(0))), (True, False, True)

    x, y = tensors([(3,), (3,)])
    assert [out.requires_grad for out in three(x)] == [True, False, False]
    assert_close(torch.autograd.grad(three(x)[0].sum(), x)[0], 2 * x)
    assert_close(func.jvp(three, (x,), (y,))[1][0], 2 * x * y)
    for function in (halved, func.vmap(halved)):
        assert torch.autograd.grad(function(x, y)[0].sum(), x)[0].tolist() == [0.5] * 3


TRANSFORMS = {
    "vmap": lambda f: lambda x, y: func.vmap(f, (2, None))(torch.stack([x, -x, x * x], 2), y),
    "nested vmap": lambda f: (
        lambda x, y: func.vmap(func.vmap(f, (0, None)), (None, 0))(
            torch.stack([x, -x]), torch.stack([y, y * y, -y])
        )
    ),
    "grad": lambda f: func.grad(lambda x, y: f(x, y).sum(), (0, 1)),
    "jvp": lambda f: lambda x, y: func.jvp(f, (x, y), (y, x)),
    "vjp": lambda f: lambda x, y: func.vjp(f, x, y)[1](x),
    "jacrev": func.jacrev,
    "jacfwd": func.jacfwd,
    "hessian": lambda f: func.hessian(lambda x, y: f(x, y).square().sum()),
    "functionalize": func.functionalize,
    "vectorized jacobian": lambda f: (
        lambda x, y: torch.autograd.functional.jacobian(f, (x, y), vectorize=True)
    ),
}


@pytest.mark.parametrize("name", TRANSFORMS)
def test_torch_func(name):
    def using(einsum):
        return TRANSFORMS[name](lambda x, y: einsum("ij,jk,kk->ik", x, y, x))

    inputs = tensors([(3, 3)] * 2)
    assert_close(using(einjit.einsum)(*inputs), using(torch.einsum)(*inputs))


@pytest.mark.parametrize("seed", range(12))
def test_vmap_of_a_subgraph_and_its_gradient_equals_a_loop(seed):
    subgraph = random_subgraph(np.random.default_rng(seed), is_complex=False)
    function = func.grad_and_value(lambda *inputs: subgraph(*inputs)[0].square().sum(), 2)
    x, y, z = tensors([(3, 3), (3, 3), (4, 3, 3)])
    expected = tuple(map(torch.stack, zip(*(function(x, y, item) for item in z), strict=True)))
    assert_close(func.vmap(function, (None, None, 0))(x, y, z), expected)


def test_einjit_grad_takes_tensors():
    x, y = tensors([(3,), (3,)])
    gradient = einjit.grad(lambda x, y: (np.exp(y) * x * x).sum())(x, y)
    assert_close(gradient, 2 * x * y.exp())
    assert_close(torch.autograd.grad(gradient.sum(), y)[0], gradient)


@pytest.mark.parametrize("make", [int, torch.tensor])
def test_an_input_may_decide_shapes(make):
    @einjit.subgraph_fn("TrailingSquares", "float64", "cpu", 2)
    def trailing_squares(inputs, f, c):
        x, kept = inputs
        leading = f("[:?]", f(ops.GetVarShape(), x), kept)
        rows = f(ops.Reshape(), x, f(ops.Concat(0), leading, c(-1, dtype="int32")))
        return (f(ops.Reduce("sum_sqr", -1), rows),), (True,)

    x = torch.randn(2, 3, 4, dtype=torch.float64, requires_grad=True)
    for kept in 1, 2:

        def function(x, kept=kept):
            return trailing_squares(x, make(kept))[0]

        expected = x.flatten(kept).square().sum(-1, keepdim=True)
        torch.testing.assert_close(function(x), expected)
        torch.testing.assert_close(torch.func.vmap(function)(torch.stack([x, x]))[1], expected)
        torch.testing.assert_close(torch.autograd.grad(function(x).sum(), x)[0], 2 * x)
        torch.testing.assert_close(torch.func.grad(lambda x: function(x).sum())(x), 2 * x)


def test_an_input_whose_gradient_is_declined_gets_none():
    @einjit.subgraph_fn("Scale", "float64", "cpu", 2, custom_grad=True)
    def scale(inputs, f, c):
        (dy,) = yield (f("*", *inputs),)
        yield (f("*", dy, inputs[1]), None)

    x, w = tensors([(3,), (3,)])
    scale(x, w)[0].sum().backward()
    assert_close(x.grad, w)
    assert w.grad is None


@pytest.mark.parametrize(
    "equation",
    [
        *("ij->", "ijk->ik", "ijk->ki", "ii", "iji->j", "iij", "iii->"),
        *("ij,ij->ij", "ij,ji->ij", "ji,ij->ij", "ij,i->ij", "j,ij->ij", "i,j", "j,i"),
        *("ik,j->ijk", "ijk,ki->ijk", ",ij", ",->", "ii,i->i", "i,i", "ij,j->i"),
    ],
)
@pytest.mark.parametrize("ones", ["", "i", "j"])
def test_tiny_einsums_do_not_depend_on_whether_a_gradient_is_needed(equation, ones):
    terms = equation.partition("->")[0].split(",")
    shapes = [["__ijk".index(label) for label in term] for term in terms]
    shapes[0] = [1 if label in ones else n for label, n in zip(terms[0], shapes[0], strict=True)]
    operands = tensors(shapes)
    result = einjit.einsum(equation, *operands)
    expected = einjit.einsum(equation, *(x.detach() for x in operands))
    assert_close(result, expected)
    assert result.is_contiguous() == expected.is_contiguous()
    reference = torch.einsum(equation, *operands)
    assert_close(*(torch.autograd.grad(y.square().sum(), operands) for y in (result, reference)))


@pytest.mark.parametrize("equation", ["ii", "ij,ji->ij"])
def test_tiny_einsums_check_their_sizes(equation):
    with pytest.raises(ValueError):
        einjit.einsum(equation, *tensors([(2, 3)] * (equation.count(",") + 1)))
