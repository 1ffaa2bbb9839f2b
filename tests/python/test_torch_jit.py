"""A jitted function does to tensors what the plain one would."""

import pytest
from plain_and_jitted import function_of

from einjit import grad, jit

torch = pytest.importorskip("torch")
assert_close = torch.testing.assert_close

PAIRS = ["x, x", "x, x.T", "x, x.detach()", "x[0], x[:, 1]", "x[0], x[1]", "x[1:], x[:-1]"]
add_then_multiply = function_of("a, b", "a += 1; return a * b")


def numbers():
    return torch.arange(9.0).reshape(3, 3)


@pytest.mark.parametrize("pair", PAIRS)
@pytest.mark.parametrize("way", ["called", "compiled", "mapped"])
def test_tensors_that_overlap(pair, way):
    use, jitted = function_of("f, x", f"return f({pair}), x"), jit(add_then_multiply)
    jitted(numbers(), numbers())
    if way == "compiled":
        torch._dynamo.reset()
        found = torch.compile(use, fullgraph=True, backend="aot_eager")(jitted, numbers())
    elif way == "mapped":
        found = [x[0] for x in torch.func.vmap(lambda x: use(jitted, x))(numbers()[None])]
    else:
        found = use(jitted, numbers())
    assert_close(tuple(found), use(add_then_multiply, numbers()))


def test_an_alias_that_means_something_else_is_not_read_after_a_write():
    function, z, x = jit(add_then_multiply), numbers() * 1j, numbers().requires_grad_() * 1
    function(z.clone(), z), function(*[z.clone()] * 2), function(*[numbers()] * 2)
    for a, b in (z, z.conj()), (x, x.detach()):
        with pytest.raises(ValueError, match="conjugated, negated, byte-swapped or detached"):
            function(a, b)
    assert_close([z, x], [numbers() * 1j, numbers()])


def test_a_tensor_and_an_array_on_the_same_memory():
    x = numbers()
    assert_close(jit(add_then_multiply)(x.numpy(), x), (numbers() + 1) ** 2)
    assert_close(x, numbers() + 1)


def test_view_or_copy_follows_a_tensors_strides():
    function, x = jit(function_of("x", "v = x.reshape(-1); v += 1")), numbers()
    function(x.T)
    assert_close(x, numbers())
    function(x)
    assert_close(x, numbers() + 1)


@pytest.mark.parametrize("pair", ["x, x", "x[0], x[1]", "x[0], x[:, 1]"])
def test_gradients_pass_through_a_write(pair):
    def gradient(function):
        leaf = numbers().requires_grad_()
        x = leaf * 2
        (function_of("f, x", f"return f({pair})")(function, x).sum() + (x * x).sum()).backward()
        return leaf.grad

    assert_close(gradient(jit(add_then_multiply)), gradient(add_then_multiply))


def test_no_tensor_changes_if_one_cannot():
    with torch.inference_mode():
        made_for_inference = numbers()
    for b in numbers().requires_grad_(), made_for_inference, torch.ones(3).expand(3, 3):
        a = numbers()
        with pytest.raises(RuntimeError, match="cannot be changed"):
            jit(function_of("a, b", "a += 1; b += 1"))(a, b)
        assert_close(a, numbers())


@pytest.mark.parametrize("read", ["state", "(state * 2)", "state.numpy()"])
def test_a_write_to_a_captured_tensor_is_refused(read):
    state = numbers()
    function = jit(function_of("x", f"x += 1; return x * {read}", state=state))
    function(numbers())
    with pytest.raises(ValueError, match="captures"):
        function(state.T)
    assert_close(state, numbers())


@pytest.mark.parametrize("is_compiled", [False, True])
def test_changes_to_containers_of_tensors(is_compiled):
    step = jit(function_of("p, log", "p['w'] = p['w'] * 2; log.append(p['w'].sum())"))
    parameters, log = {"w": numbers()}, []
    call = torch.compile(lambda *args: step(*args), fullgraph=True, backend="eager")
    (call if is_compiled else step)(parameters, log)
    assert_close([parameters["w"], *log], [numbers() * 2, torch.tensor(72.0)])


def test_a_derivative_writes_to_the_tensors_that_it_holds_constant():
    state = {"total": numbers(), "last": None}
    loss = function_of("w, s", "s['total'] += w; s['last'] = w * 2; return (w * w).sum()")
    assert_close(grad(loss)(numbers(), state), 2 * numbers())
    assert_close(state, {"total": 2 * numbers(), "last": 2 * numbers()})


def test_a_captured_tensor_that_is_reached_indirectly_is_not_read_stale():
    table, key = {"state": torch.ones(3)}, "state"

    def function(x):
        x += 1
        return x * (2 * table[key])

    with pytest.raises(ValueError, match="another name"):
        jit(function)(table[key])
    assert table[key].tolist() == [1, 1, 1]
    assert jit(function)(torch.ones(3)).tolist() == [4, 4, 4]
