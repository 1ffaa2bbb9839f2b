"""Arrays past whose ends any read or write is a crash."""

import ctypes
import mmap

import numpy as np


def before_an_unmapped_page(array):
    """A copy in the same order of axes."""
    size = -(-array.nbytes // mmap.PAGESIZE) * mmap.PAGESIZE
    pages = np.frombuffer(mmap.mmap(-1, size + mmap.PAGESIZE), np.uint8)
    guard = ctypes.c_void_p(pages.ctypes.data + size)
    assert ctypes.CDLL(None).mprotect(guard, ctypes.c_size_t(mmap.PAGESIZE), 0) == 0
    strides = np.empty_like(array).strides
    copy = np.ndarray(array.shape, array.dtype, pages, size - array.nbytes, strides)
    copy[...] = array
    return copy
