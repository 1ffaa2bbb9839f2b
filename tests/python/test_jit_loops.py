"""A long Python loop is planned once, and gives what its turns would one by one."""

import numpy as np
import pytest
import torch
from plain_and_jitted import assert_acts_alike, assert_same

import einjit
from einjit._trace import pace, traced

# Statements of a loop's body, where t is the turn.
STATEMENTS = [
    "a[1:-1, 1:-1] = 0.25 * (a[2:, 1:-1] + a[:-2, 1:-1] + a[1:-1, 2:] + a[1:-1, :-2])",
    "a[0] = a[1]; a[:, -1] = v[0]",
    "b = 0.5 * (np.roll(b, 1, 0) + np.roll(a, -1, 1))",
    "b = 0.5 * np.pad(b, 1, 'edge')[2:, :-2] + 0.25 * np.pad(a, 1)[:-2, 1:-1]",
    "a, b = b, np.sin(a + b)",
    "a, b, c = b, c, np.cos(a) * 1",
    "c = b.copy()",
    "c = np.zeros(a.shape); c[1:] = a[:-1]",
    "b += 0.01 * np.tanh(w * w) * t / turns",
    "v = np.tanh(a @ v / n)",
    "v[t % n] += np.sin(t)",
    "v[::-1][t % 3 :: 3][:2] = a[t % n, :2]",
    "s = 0.5 * s + a.mean()",
    "s = np.float64(t)",
    "k = (3 * k + t) % n; v[k] = s",
    "rows[t + 1] = 0.5 * rows[t] + a[2]",
    "rows[t + 1, 1:-1] += rows[t, 2:] * 0.5",
    "v = v * 0.5 + rows[turns - t]",
    "a[t % 3 : t % 3 + 2, t % 2 : t % 2 + 3] *= 0.5",
    "c = 0.5 * c + w[t % 2 :: 2][:2].sum()",
    "kept.append(v * 1)",
    "kept.append(a[1].copy())",
    "kept += [b[0] + 1] * (t % 7 == 0)",
    "kept += [c[:, 0].copy()] * (t >= turns - 3)",
    "v = 0.5 * v + 0.25 * kept[-min(len(kept), 3)]",
    "v = 0.5 * v + noise[t]",
    "b[b > 0.5] -= 0.25",
    "for _ in range(9): v = np.cos(v) + 0.1 * a[0]",
    "for j in range(5): c[j] = 0.5 * c[j + 1] + v",
    "v = np.fft.irfft(0.9 * np.fft.rfft(v), n)",
    "if t > turns // 2: a *= 0.99",
]
PROGRAM = """
def program(a, b, w, v):
    n, c, s, k, kept = len(v), w * 2, v[0], (v[0] > 0) * 1, [v + 0]
    rows, noise = np.ones((turns + 1, n)), np.random.default_rng(0).random((turns, n))
    for t in range(turns):
        {}
    return a + 0, b + 0, c + 0, v + 0, s, k, rows, np.stack(kept, -1), np.concatenate(kept)
"""


def random_program(seed):
    rng = np.random.default_rng(seed)
    body = "\n        ".join(rng.choice(STATEMENTS, rng.integers(1, 6)))
    exec(PROGRAM.format(body), names := {"np": np, "turns": int(rng.choice([9, 30, 70]))})
    size = int(rng.choice([6, 13, 70]))
    arrays = [*rng.random((3, size, size)), rng.random(size)]
    return names["program"], lambda: [x.copy() for x in arrays], body


def kinds(steps):
    return [kind for step in steps for kind in (step.kind, *kinds(step.parts))]


def test_random_loops_agree_with_numpy(monkeypatch, seeds=range(150)):
    monkeypatch.setattr(traced, "_LEAST_ROLLED_NODES", 16)
    rolled = 0
    for seed in seeds:
        function, make, body = random_program(seed)
        jitted, ours, theirs = (
            einjit.jit(function, gopt_level=(2, 2, 2, 1, -2)[seed % 5]),
            make(),
            make(),
        )
        try:
            assert_same((jitted(*ours), ours), (function(*theirs), theirs), 1e-9)
        except Exception as error:
            raise AssertionError(f"seed {seed}:\n        {body}") from error
        rolled += "repeat" in kinds(einjit.explain(jitted, *make()).steps)
    assert rolled > 0.6 * len(seeds)


def heat(u, turns):
    for _ in range(turns):
        u[1:-1, 1:-1] += 0.1 * (u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] - 3 * u[1:-1, :-2])
    return u


def test_the_plan_and_its_memory_do_not_grow_with_the_turns():
    u = np.ones((100, 100))
    short, long = (einjit.explain(einjit.jit(heat), u, turns) for turns in (200, 3000))
    assert kinds(short.steps) == kinds(long.steps)
    assert short.peak_bytes == long.peak_bytes < 5 * u.nbytes
    (loop,) = (step for step in long.steps if step.kind == "repeat")
    assert [part.kind for part in loop.parts if part.bytes > u.nbytes / 4] == ["pointwise"]
    assert long.flops == 15 * short.flops > 0


def test_slices_that_alternate_keep_their_places():
    def red_black(u):
        for _ in range(200):
            u[1:-1:2] = 0.5 * (u[:-2:2] + u[2::2])
            u[2:-1:2] = 0.5 * (u[1:-2:2] + u[3::2])

    assert_acts_alike(red_black, lambda: [np.arange(40.0) ** 2])
    found = kinds(einjit.explain(einjit.jit(red_black), np.ones(40)).steps)
    assert "repeat" in found
    assert not {"gather", "scatter"} & set(found)


def test_rolls_are_read_where_they_lie():
    def blur(u):
        return sum(np.roll(u, shift, axis) for shift in (1, -1) for axis in (0, 1))

    u = np.random.default_rng(0).random((90, 101))
    assert_acts_alike(blur, lambda: [u], lambda: [u[::-1, 3:].T])
    assert einjit.explain(einjit.jit(blur), u).peak_bytes == 0


def test_a_rolled_loop_still_has_a_derivative():
    def decay(x):
        for _ in range(700):
            x = 0.999 * np.sin(x)
        return x.sum()

    x, jitted = np.linspace(0.1, 1, 9), einjit.jit(decay)
    slopes = [(decay(x + step) - decay(x - step)) / 2e-6 for step in 1e-6 * np.eye(9)]
    np.testing.assert_allclose(einjit.grad(jitted)(x), slopes, rtol=1e-4)
    tensor = torch.tensor(x, requires_grad=True)
    jitted(tensor).backward()
    np.testing.assert_allclose(tensor.grad, slopes, rtol=1e-4)


def test_an_error_in_a_late_turn_leaves_the_arguments_as_they_were():
    @einjit.jit
    def walk(x, place):
        for _ in range(600):
            x *= 0.5
            x[place] += 1
            place = place + 1

    x = np.zeros(500)
    with pytest.raises(IndexError, match="500"):
        walk(x, np.array(0))
    assert not x.any()


def running_sum(x):
    out = np.zeros(len(x))
    for i in range(1, len(x)):
        out[i] = out[i - 1] + x[i]
    return out


def test_a_loop_over_elements_is_warned_of(monkeypatch):
    monkeypatch.setattr(pace, "_ELEMENTS_TO_GIVE_UP", 3000)
    for length, is_compiled in (500, True), (100_000, False):
        x, jitted = np.ones(length), einjit.jit(running_sum)
        with pytest.warns(
            RuntimeWarning, match=r"running_sum loops over single elements.*\n.*x\[i"
        ):
            assert_same(jitted(x), running_sum(x))
        assert_same(jitted(x), running_sum(x))
        assert bool(jitted._traces) == is_compiled


@pytest.mark.filterwarnings("error")
def test_a_time_loop_may_touch_single_elements():
    def function(x):
        for t in range(1500):
            x *= 0.5
            x[3] += t

    assert_acts_alike(function, lambda: [np.ones(16)])
