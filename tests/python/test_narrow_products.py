"""Products of bytes and of bfloat16, and weights that are unpacked on their way into one."""

import os
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from einsum_testing import LAYOUTS, in_layout, random_values
from numpy.testing import assert_allclose, assert_array_equal

import einjit
from einjit import _core

BYTES = ("int8", "uint8")
GENERATES = _core.configuration()["isa"] != "portable"
NARROW_KERNEL = re.compile("words of|matmul")


def product_in(dtype):
    return einjit.jit(lambda a, b: a.astype(dtype) @ b.astype(dtype))


def exact(a, b):
    return a.astype("int64") @ b.astype("int64")


def kernels_of(function, *arrays):
    plan = einjit.explain(function, *arrays)
    return [part.kernel for step in plan.steps for part in step.parts or [step]]


def random_sizes(rng):
    return (
        int(rng.choice(sizes)) for sizes in ([1, 2, 9, 40], [16, 67, 130, 1030], [1, 7, 48, 99])
    )


def check_random_bytes(seed, count):
    rng = np.random.default_rng(seed)
    for _ in range(count):
        m, k, n = random_sizes(rng)
        layouts = rng.choice([*LAYOUTS, *"CCCFFF"], 2)
        a, b = (
            in_layout(random_values(rng, shape, rng.choice(BYTES)), layout, rng)
            for shape, layout in zip([(m, k), (k, n)], layouts, strict=True)
        )
        dtype = rng.choice(["int32", "int32", "int64", "uint32", "uint64", "int16", "uint8"])
        assert_array_equal(product_in(dtype)(a, b), exact(a, b).astype(dtype), strict=True)


def check_random_bfloat16(seed, count):
    bfloat16 = pytest.importorskip("ml_dtypes").bfloat16
    rng = np.random.default_rng(seed)
    for _ in range(count):
        m, k, n = random_sizes(rng)
        # Whole numbers have exact sums, so a term in the wrong place cannot hide.
        a, b = (
            in_layout(
                rng.integers(-99, 99, shape).astype(bfloat16), rng.choice(["C", "F", "strided"])
            )
            for shape in [(m, k), (k, n)]
        )
        assert_array_equal(product_in("float32")(a, b), exact(a, b).astype("float32"), strict=True)


def test_bytes_of_any_signs_sizes_and_layouts():
    check_random_bytes(0, 150)


def test_bfloat16_of_any_sizes_and_layouts():
    check_random_bfloat16(0, 60)


@pytest.mark.parametrize(
    "variable", ["BACKEND=xbyak", "BACKEND=onednn", "ISA=avx2", "ISA=portable"]
)
def test_back_ends(variable):
    pytest.importorskip("ml_dtypes")
    name, value = variable.split("=")
    environment = {**os.environ, f"EINJIT_{name}": value}
    subprocess.run([sys.executable, __file__], env=environment, check=True, timeout=300)


@pytest.mark.parametrize("left", BYTES)
@pytest.mark.parametrize("right", BYTES)
@pytest.mark.parametrize(("rows", "depth"), [(1, 33_000), (35, 16_001), (12, 33_001), (9, 140_000)])
def test_extremes_never_saturate_and_long_sums_wrap(left, right, rows, depth):
    def extremes(dtype, count):
        ends = np.array([np.iinfo(dtype).min, np.iinfo(dtype).max], dtype)
        return np.repeat(np.resize(ends[::-1], count)[:, None], depth, 1)

    a, b = extremes(left, rows), extremes(right, 18).T
    for dtype in ("int32", "int64"):
        assert_array_equal(product_in(dtype)(a, b), exact(a, b).astype(dtype), strict=True)


@pytest.mark.parametrize("side", [16, 67])
def test_odd_sums_beyond_the_digits_of_float32(side):
    a = np.full((side, 4097), 127, "int8")
    assert (product_in("int32")(a, a.copy().T) == 4097 * 127 * 127).all()


@pytest.mark.parametrize("rows", [1, 50])
@pytest.mark.parametrize("dtype", BYTES)
def test_zero_points_scales_and_an_activation_follow_the_sums(rows, dtype):
    def layer(x, x_zero, w, w_zeros, scales, bias):
        sums = (x.astype("int32") - x_zero) @ (w.astype("int32") - w_zeros).T
        return np.maximum(sums.astype("float32") * scales + bias, 0)

    rng = np.random.default_rng(rows)
    x, w = (random_values(rng, (count, 258), dtype) for count in (rows, 70))
    zeros = rng.integers(-300, 300, (70, 1), "int32")
    arrays = x, np.array(-7, "int32"), w, zeros, *rng.random((2, 70), "float32")
    jitted = einjit.jit(layer)
    assert_array_equal(jitted(*arrays), layer(*arrays), strict=True)
    if GENERATES and rows > 1:
        (kernel,) = (each for each in kernels_of(jitted, *arrays) if NARROW_KERNEL.search(each))
        assert "epilogue" in kernel


def test_quantised_activations_are_held_as_bytes():
    def layer(x, w):
        levels = np.clip(np.round(np.tanh(x @ x.T) * 127), -128, 127).astype("int8")
        return levels.astype("int32") @ w.astype("int32")

    rng = np.random.default_rng(0)
    x, w = rng.integers(-1, 2, (64, 4)).astype("float32"), random_values(rng, (64, 300), "int8")
    assert_array_equal(einjit.jit(layer)(x, w), layer(x, w), strict=True)
    assert not GENERATES or NARROW_KERNEL.search(kernels_of(einjit.jit(layer), x, w)[-1])


@pytest.mark.parametrize("rows", [1, 3])
@pytest.mark.parametrize("depth", [576, 601])
def test_few_rows_take_words_of_weights_at_any_depth(rows, depth):
    rng = np.random.default_rng(0)
    x, w = (random_values(rng, (count, depth), "int8") for count in (rows, 300))
    product = product_in("int32")
    assert_array_equal(product(x, w.T), exact(x, w.T))
    assert not GENERATES or NARROW_KERNEL.search(kernels_of(product, x, w.T)[-1])


def test_rows_that_change_from_call_to_call():
    rng = np.random.default_rng(0)
    product, w = product_in("int32"), random_values(rng, (70, 131), "int8").T
    for rows, depth in [*((rows, 131) for rows in range(2, 60, 5)), (9, 64), (9, 65), (11, 99)]:
        x = random_values(rng, (rows, depth), "int8")
        assert_array_equal(product(x, w[:depth]), exact(x, w[:depth]))


@pytest.mark.parametrize("dtype", ["int8", "bfloat16"])
def test_large_products_run_in_onednn_just_where_there_is_amx_and_repeat_their_bits(dtype):
    pytest.importorskip("ml_dtypes")
    rng = np.random.default_rng(0)
    x, w = (rng.uniform(-128, 127, (rows, 330)).astype(dtype) for rows in (70, 150))
    product = product_in("int32" if dtype == "int8" else "float32")
    config = _core.configuration()
    has_amx = "amx_bf16" in Path("/proc/cpuinfo").read_text() and config["isa"] == "avx512"
    may_use = config["onednn"].startswith("3.") and config["backend"] in ("auto", "onednn")
    backends = {step.backend for step in einjit.explain(product, x, w.T).steps}
    assert ("onednn" in backends) == (has_amx and may_use) or config["backend"] == "onednn"

    first, expected = product(x, w.T), x.astype("float64") @ w.T.astype("float64")
    assert_allclose(first, expected, atol=1e-6 * abs(expected).max())
    with ThreadPoolExecutor(3) as pool:
        for again in pool.map(lambda _: product(x.copy(), w.T), range(6)):
            assert_array_equal(again, first)


def in_groups(packed):
    return packed.reshape(len(packed), -1, 16)


UNPACKINGS = {
    "neighbours": lambda p: np.stack([p & 15, p >> 4], -1),
    "centred": lambda p: np.stack([(p % 16).astype("int8") - 8, (p // 16).astype("int8") - 8], -1),
    "signed": lambda p: np.stack([p.astype("int8") << 4 >> 4, p.astype("int8") >> 4], -1),
    "halves of groups": lambda p: np.concatenate([in_groups(p) & 15, in_groups(p) >> 4], -1),
    "halves of rows": lambda p: np.concatenate([p & 15, p >> 4], 1),
    "by a table": lambda p: p[..., None] >> np.array([0, 4], "uint8") & 15,
    "two bits": lambda p: np.stack([p >> shift & 3 for shift in range(0, 8, 2)], -1),
    "single bits": lambda p: np.stack([p >> shift & 1 for shift in range(8)], -1),
    "whole bytes": lambda p: p.astype("int8"),
}


@pytest.mark.parametrize("name", UNPACKINGS)
@pytest.mark.parametrize("rows", [1, 3, 40])
def test_packed_weights_are_unpacked_inside_the_product(name, rows):
    def layer(x, packed, scales):
        levels = UNPACKINGS[name](packed).reshape(*scales.shape, -1).astype("float32")
        return x @ ((levels - 1) * scales[..., None]).reshape(len(packed), -1).T

    rng = np.random.default_rng(rows)
    packed = random_values(rng, (1001, 1024), "uint8")
    scales = rng.random((1001, 32)).astype("float16")
    x = rng.standard_normal((rows, UNPACKINGS[name](packed[:1]).size), "float32")
    jitted, expected = einjit.jit(layer), layer(x, packed, scales)
    assert_allclose(jitted(x, packed, scales), expected, atol=1e-5 * abs(expected).max())
    (step,) = einjit.explain(jitted, x, packed, scales).steps
    assert step.kind == "contraction"


@pytest.mark.parametrize("name", UNPACKINGS)
@pytest.mark.parametrize("dtype", ["uint8", "int8", "uint32", "int64"])
def test_unpacked_fields_serve_any_reader(name, dtype):
    def uses(packed):
        levels = UNPACKINGS[name](packed)
        return levels, levels.sum(0), levels.T.max(0), levels[3:, ::-1][..., 1:] * 2, levels[[5, 2]]

    packed = random_values(np.random.default_rng(0), (37, 48), dtype)
    for ours, expected in zip(einjit.jit(uses)(packed), uses(packed), strict=True):
        assert_array_equal(ours, expected, strict=True)


def test_fields_that_are_columns_of_the_weights():
    def layer(x, packed):
        return x @ UNPACKINGS["neighbours"](packed).reshape(len(packed), -1).astype("float32")

    rng = np.random.default_rng(0)
    packed = random_values(rng, (300, 70), "uint8")
    for rows in (1, 20):
        x = rng.integers(-9, 9, (rows, 300)).astype("float32")
        assert_array_equal(einjit.jit(layer)(x, packed), layer(x, packed), strict=True)


def test_float32_beside_bfloat16_keeps_its_digits():
    bfloat16 = pytest.importorskip("ml_dtypes").bfloat16
    x, w = np.full((32, 64), 1 + 2**-16, "float32"), np.ones((64, 48), bfloat16)
    assert_array_equal(product_in("float32")(x, w), np.full((32, 48), 64 + 2**-10, "float32"))


if __name__ == "__main__":
    check_random_bytes(1, 60)
    check_random_bfloat16(1, 40)
    test_extremes_never_saturate_and_long_sums_wrap("int8", "int8", 12, 33_001)
    test_zero_points_scales_and_an_activation_follow_the_sums(50, "uint8")
    test_odd_sums_beyond_the_digits_of_float32(16)
