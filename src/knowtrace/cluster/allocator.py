"""Letting a worker reuse its buffers while it reads.

Dask starts workers with `MALLOC_TRIM_THRESHOLD_` set, so that what they free counts as free. That also has
glibc map every large buffer afresh, and the page faults then take about as long as parsing the text, and
longer when workers share a machine.
"""

import ctypes
import os
import platform
from collections.abc import Iterator
from contextlib import contextmanager

from knowtrace.data.formats.text import CHUNK

# As in malloc.h.
_TRIM_THRESHOLD, _MMAP_THRESHOLD = -1, -3
_USUAL_MMAP_THRESHOLD = 128 << 10


@contextmanager
def reusing_buffers() -> Iterator[None]:
    """Keep a few blocks' worth of freed memory at hand, and give it back at the end."""
    trim = os.environ.get("MALLOC_TRIM_THRESHOLD_", "")
    tuned = "MALLOC_MMAP_THRESHOLD_" in os.environ or "GLIBC_TUNABLES" in os.environ
    if tuned or not trim.isdecimal() or int(trim) >= CHUNK or platform.libc_ver()[0] != "glibc":
        yield
        return
    libc = ctypes.CDLL(None)
    libc.mallopt(_MMAP_THRESHOLD, 2 * CHUNK)
    libc.mallopt(_TRIM_THRESHOLD, 8 * CHUNK)
    try:
        yield
    finally:
        libc.mallopt(_MMAP_THRESHOLD, _USUAL_MMAP_THRESHOLD)
        libc.mallopt(_TRIM_THRESHOLD, int(trim))
        libc.malloc_trim(0)
