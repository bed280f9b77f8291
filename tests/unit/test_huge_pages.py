"""Which of a worker's memory is offered for huge pages."""

from stackops.celery.huge_pages import whole_pages

MAPS = """\
00400000-00a00000 rw-p 00000000 00:2f 8141                               /usr/bin/python3.13
10100000-10700000 rw-p 00000000 00:00 0                                  [heap]
7f0000200000-7f0000400000 rw-p 00000000 00:00 0\x20
7f0000500000-7f0000700000 rw-p 00000000 00:00 0\x20
7f0000800000-7f0000c00000 rw-s 00000000 00:01 77                         /dev/zero (deleted)
7f0000c00000-7f0001000000 ---p 00000000 00:00 0\x20
7ffc00000000-7ffc00400000 rw-p 00000000 00:00 0                          [stack]
"""


def test_only_whole_pages_of_its_own_heaps():
    assert list(whole_pages(MAPS)) == [0x10200000, 0x10400000, 0x7F0000200000]
