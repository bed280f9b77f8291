"""A change to a file for the length of a block."""

import contextlib


@contextlib.contextmanager
def edited(file, old, new):
    text = file.read_text()
    assert old in text
    file.write_text(text.replace(old, new))
    try:
        yield
    finally:
        file.write_text(text)
