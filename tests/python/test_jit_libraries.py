"""Other libraries take traced values."""

import os
import subprocess
import sys

import array_api_compat
import autoray
import einops
import numpy as np
import pytest
import scipy.special
from plain_and_jitted import assert_acts_alike, function_of

SCIPY = """
import numpy as np, einjit
from scipy import integrate, special

def function(x):
    return (
        special.logsumexp(x, axis=1), special.logsumexp(x, b=x * x, keepdims=True),
        special.softmax(x, axis=0), special.log_softmax(x, axis=1), special.gammaln(x * x),
        special.expit(x), special.erf(x), integrate.trapezoid(x, dx=0.5),
        integrate.trapezoid(x, x=x[0]), integrate.trapezoid(np.ones(3)) * x,
    )

x = np.random.default_rng(0).normal(size=(3, 5))
for ours, theirs in zip(einjit.jit(function)(x), function(x), strict=True):
    np.testing.assert_allclose(ours, theirs, rtol=1e-12, strict=True)
gradient = einjit.grad(lambda x: special.logsumexp(x))(x)
np.testing.assert_allclose(gradient, special.softmax(x), rtol=1e-12)
"""


def needs(module, release):
    is_older = np.lib.NumpyVersion(module.__version__) < release
    return pytest.mark.skipif(is_older, reason=f"it needs {module.__name__} {release}")


@needs(scipy, "1.17.0")
def test_scipy_through_the_array_api():
    environment = {**os.environ, "SCIPY_ARRAY_API": "1"}
    run = subprocess.run([sys.executable, "-c", SCIPY], env=environment, capture_output=True)
    assert run.returncode == 0, run.stderr.decode()


@pytest.mark.parametrize(
    "body",
    [
        pytest.param(
            "return special.softmax(x, 1), special.log_softmax(x, 0)", marks=needs(scipy, "1.17.0")
        ),
        "return einops.rearrange(x, 'a (b c) -> c (a b)', b=2)",
        "return einops.rearrange([x, x], 'k a b -> a k b')",
        "return einops.reduce(x, 'a (b 2) -> b', 'mean'), einops.repeat(x, 'a b -> a k b', k=2)",
        "return einops.einsum(x, x, 'a b, c b -> a c'), einops.pack([x, x[:, 0]], 'a *')[0]",
        "return autoray.do('tensordot', x, autoray.do('exp', x), 2), autoray.do('linalg.qr', x)[1]",
        "return autoray.do('sum', x + autoray.do('ones', (4,), like=x), axis=0)",
        "xp = compat.array_namespace(x); a = xp.zeros(4, dtype=x.dtype, device=compat.device(x));"
        "a[1:] = xp.exp(x[0, 1:]); return xp.concat([a, xp.asarray([1.0])])",
        "xp = compat.array_namespace(x); return xp.ones(compat.size(x)) * xp.finfo(x).eps",
    ],
)
def test_a_library_takes_traced_values(body):
    names = {"einops": einops, "autoray": autoray, "compat": array_api_compat}
    function = function_of("x", body, special=scipy.special, **names)
    assert_acts_alike(function, lambda: [np.random.default_rng(0).normal(size=(3, 4))])
