"""Makes a process cheaper to fork: the kernel then handles its memory in pieces of 2 MB, not of 4 kB."""

import ctypes
import re
from collections.abc import Iterator
from pathlib import Path

MADV_COLLAPSE, SIZE = 25, 2 << 20
PRIVATE_MEMORY = re.compile(r"(?m)^(\w+)-(\w+) rw-p 0+ 00:00 0 *(?:\[heap\])?$")


def use_huge_pages() -> None:
    """For the memory that is in use now. Where Linux declines, as it does before 6.1, nothing changes."""
    madvise = ctypes.CDLL(None).madvise
    madvise.argtypes = [ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int]
    for page in whole_pages(Path("/proc/self/maps").read_text()):
        madvise(page, SIZE, MADV_COLLAPSE)  # One by one, since it stops at the first that it declines.


def whole_pages(maps: str) -> Iterator[int]:
    for area in PRIVATE_MEMORY.findall(maps):
        start, end = (int(address, 16) for address in area)
        yield from range(start + -start % SIZE, end - SIZE + 1, SIZE)
