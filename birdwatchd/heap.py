"""Gives memory that has been freed back to the system. glibc would keep most of it."""

import ctypes

_malloc_trim = ctypes.CDLL(None).malloc_trim


def trim_heap() -> None:
    _malloc_trim(0)
