"""Keeping large blocks of memory for the next step."""

import ctypes
import platform


def keep_freed_memory() -> None:
    """glibc returns large blocks to the system, so each step would page its arrays in afresh."""
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_threshold = -1, -3
        libc = ctypes.CDLL("libc.so.6")
        libc.mallopt(mmap_threshold, 32 << 20)
        libc.mallopt(trim_threshold, 256 << 20)
