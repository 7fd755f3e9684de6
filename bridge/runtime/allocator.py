"""Tunes how glibc and Python look after the memory of a process that runs a bridge."""

import ctypes
import gc
import os
import platform

# From malloc.h.
_M_TRIM_THRESHOLD = -1
_M_MMAP_THRESHOLD = -3
# Room for several requests, and more than the largest usual one.
_THRESHOLDS = {_M_TRIM_THRESHOLD: 16 << 20, _M_MMAP_THRESHOLD: 4 << 20}
_USERS_SETTINGS = ("MALLOC_TRIM_THRESHOLD_", "MALLOC_MMAP_THRESHOLD_", "GLIBC_TUNABLES")
_YOUNGER_COLLECTIONS_A_FULL_ONE = 1000


def collect_garbage_less_often() -> None:
    """By default Python goes through all tables' states again and again while it makes them. Young garbage,
    such as a hook's, may hold large rows, so that is collected as often as ever."""
    gc.set_threshold(*gc.get_threshold()[:2], _YOUNGER_COLLECTIONS_A_FULL_ONE)


def keep_freed_memory() -> None:
    """Left alone, glibc gives librdkafka's buffers back to the kernel after each request, and faults them in again."""
    if platform.libc_ver()[0] != "glibc" or any(name in os.environ for name in _USERS_SETTINGS):
        return
    for parameter, size in _THRESHOLDS.items():
        ctypes.CDLL(None).mallopt(parameter, size)
