"""patch(), for NumPy."""

import inspect
import pickle

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import einjit

ORIGINAL = np.einsum
A = np.arange(9.0).reshape(3, 3)


def is_routed(einsum):
    before = einjit.cache_info()
    assert_array_equal(einsum("ij,jk", A, A), A @ A)
    return einjit.cache_info()[-2:] != before[-2:]


def test_the_patch_ends_with_its_block():
    with pytest.raises(ZeroDivisionError), einjit.patch():
        captured = np.einsum
        assert is_routed(captured)
        raise ZeroDivisionError
    assert np.einsum is ORIGINAL
    assert not is_routed(captured)


def test_patches_last_nest_and_end_in_any_order():
    first, second = einjit.patch(), einjit.patch()
    try:
        with einjit.patch():
            pass
        first.undo()
        assert is_routed(np.einsum)
    finally:
        first.undo()
        second.undo()
    assert np.einsum is ORIGINAL


def test_numpys_defaults_and_result_types_hold():
    a, b = np.ones((40, 30, 8), order="F"), np.ones((8, 70))
    with einjit.patch():
        assert np.einsum("abk,kc->cab", a, b).strides == ORIGINAL("abk,kc->cab", a, b).strides
        assert type(np.einsum("i,i", [1, 2], [3, 4])) is np.int64
        assert np.einsum("i,i", np.array([2**70], object), [2]) == 2**71


def test_types_that_key_on_the_function_keep_working():
    class Keyed:
        def __init__(self, key):
            self.rules = {key: "handled"}

        def __array_function__(self, function, types, args, keywords):
            return self.rules.get(function, NotImplemented)

    with einjit.patch():
        keyed_meanwhile = Keyed(np.einsum)
        assert np.einsum("ij,jk", A, Keyed(ORIGINAL)) == "handled"
        assert np.einsum("ij,jk", A, keyed_meanwhile) == "handled"
    assert np.einsum("ij,jk", A, keyed_meanwhile) == "handled"


def test_the_wrapper_looks_like_numpys_function():
    with einjit.patch():
        assert (np.einsum.__name__, np.einsum.__module__) == ("einsum", "numpy")
        assert inspect.signature(np.einsum) == inspect.signature(ORIGINAL)
        pickled = pickle.dumps(np.einsum)
        assert is_routed(pickle.loads(pickled))
    assert pickle.loads(pickled) is ORIGINAL


def test_a_reference_from_before_the_patch_pickles():
    with einjit.patch():
        assert pickle.loads(pickle.dumps([ORIGINAL, np.dot])) == [ORIGINAL, np.dot]
        pickled = pickle.dumps(ORIGINAL)
    assert pickle.loads(pickled) is ORIGINAL and b"einjit" not in pickled
