"""How memory is reclaimed in the processes that the product owns."""

import ctypes
import gc
import platform

_TRIM_THRESHOLD = -1
_MMAP_THRESHOLD = -3
_ARENA_MAX = -8


def collect_less_often() -> None:
    """At Python's default of 2,000, the collector goes through the libraries again and again as they are imported."""
    gc.set_threshold(30_000)


def reuse_freed_memory() -> None:
    """Stop glibc from handing each large array back to the system.

    Otherwise the next window or chunk faults all its pages in again, which can take a quarter of the time.
    """
    collect_less_often()
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_MMAP_THRESHOLD, 256 * 2**20)
        mallopt(_TRIM_THRESHOLD, 512 * 2**20)
        # One heap for all threads, or each would keep its own peak.
        mallopt(_ARENA_MAX, 1)
