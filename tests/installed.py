"""Checks an installed wheel: with no program on the path, each entry point runs generated code."""

import os
import platform

import numpy as np

import einjit
from einjit import _core

GENERATES = platform.machine() == "x86_64"


def check_plan(plan):
    backends = {step.backend for step in plan.steps}
    assert backends == {"xbyak" if GENERATES else "portable"}, backends


def check_arrays():
    a = np.random.default_rng(0).random((200, 200), np.float32)
    np.testing.assert_allclose(einjit.einsum("ij,jk->ik", a, a), a @ a, rtol=1e-5)
    check_plan(einjit.explain("ij,jk->ik", a, a))

    def normalise(x):
        return np.exp(x) / np.exp(x).sum(-1, keepdims=True)

    np.testing.assert_allclose(einjit.jit(normalise)(a), normalise(a), rtol=1e-5)
    check_plan(einjit.explain(einjit.jit(normalise), a))


def check_model():
    import torch

    model, x = torch.nn.Sequential(torch.nn.Linear(64, 64), torch.nn.GELU()), torch.randn(32, 64)
    with torch.no_grad():
        fast = torch.compile(model, backend="einjit", options={"fallback": False})
        torch.testing.assert_close(fast(x), model(x))
        check_plan(einjit.explain(model, x))


if __name__ == "__main__":
    os.environ["PATH"] = ""
    check_arrays()
    onednn = _core.configuration()["onednn"]
    assert onednn.startswith("3.") or not GENERATES, f"oneDNN is {onednn}"
    check_model()
    print(f"{einjit.__file__} works, with oneDNN {onednn}")
