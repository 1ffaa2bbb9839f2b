"""Small inputs of the kinds that other einsums have got wrong."""

import builtins
import functools
import json
import pathlib

import numpy as np
import pytest
from einsum_testing import assert_right, in_layout, random_values

import einjit

CASES = json.loads((pathlib.Path(__file__).parent / "data/einsum_cases.json").read_text("utf-8"))


def operands_of(case):
    rng = np.random.default_rng(0)
    layouts = case.get("layout", ["C"] * len(case["shapes"]))
    operands = []
    for shape, dtype, layout in zip(case["shapes"], case["dtypes"], layouts, strict=True):
        fill = case.get("values")
        if fill is None:
            values = random_values(rng, shape, dtype)
        else:
            number = np.iinfo(dtype).max if fill == "max" else 1 if fill == "ones" else float(fill)
            values = np.full(shape, number, dtype)
        operands.append(in_layout(values, layout))
    return operands


def out_of(case, operands):
    spec = case.get("out")
    if spec is None:
        return None
    if "alias" in spec:
        return operands[spec["alias"]]
    shape = np.shape(np.einsum(case["equation"], *operands))
    return in_layout(np.full(shape, np.nan, spec["dtype"]), spec.get("layout", "C"))


@pytest.mark.parametrize("gopt_level", [0, 1, 2])
@pytest.mark.parametrize("case", CASES, ids=lambda case: case["id"])
def test_case(case, gopt_level):
    equation, check = case["equation"], case.get("check", {})
    operands = operands_of(case)
    originals = [x.copy() for x in operands]
    keywords = {**case.get("kwargs", {}), "out": out_of(case, operands)}
    if case["expect"].endswith("Error"):
        with pytest.raises(getattr(builtins, case["expect"])):
            einjit.einsum(equation, *operands, gopt_level=gopt_level, **keywords)
        return

    result = einjit.einsum(equation, *operands, gopt_level=gopt_level, **keywords)
    if "product" in check:
        np.testing.assert_allclose(result, np.prod(operands, axis=0), rtol=1e-13)
    elif "chain" in check:
        np.testing.assert_allclose(result, functools.reduce(np.matmul, operands), rtol=1e-9)
    elif case["kind"] == "float32 accuracy":
        # Equal terms all round the same way. Added in one run, they are off by a hundredth.
        np.testing.assert_allclose(result, np.einsum(equation, *operands, dtype="f8"), rtol=1e-5)
    elif "object" in case["dtypes"]:
        np.testing.assert_array_equal(result, np.einsum(equation, *operands), strict=True)
    else:
        reference = check.get("same_as", equation)
        assert_right(result, reference, originals)
        if keywords["out"] is None:
            assert result.dtype == np.einsum(reference, *operands, **keywords).dtype
        else:
            assert result is keywords["out"]
    if "view" in check:
        assert result.flags.writeable and np.shares_memory(result, operands[0])
    if "fortran" in check:
        assert result.flags.f_contiguous
