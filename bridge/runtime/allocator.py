"""Has glibc keep freed memory for the next batch.

Left alone, it gives librdkafka's buffers back to the kernel after each request, and the next one faults them in again.
"""

import ctypes
import os
import platform

# From malloc.h.
_M_TRIM_THRESHOLD = -1
_M_MMAP_THRESHOLD = -3
# Room for several requests, and more than the largest usual one.
_THRESHOLDS = {_M_TRIM_THRESHOLD: 16 << 20, _M_MMAP_THRESHOLD: 4 << 20}
_USERS_SETTINGS = ("MALLOC_TRIM_THRESHOLD_", "MALLOC_MMAP_THRESHOLD_", "GLIBC_TUNABLES")


def keep_freed_memory() -> None:
    if platform.libc_ver()[0] != "glibc" or any(name in os.environ for name in _USERS_SETTINGS):
        return
    for parameter, size in _THRESHOLDS.items():
        ctypes.CDLL(None).mallopt(parameter, size)
