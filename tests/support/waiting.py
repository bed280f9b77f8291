import time


def wait_until(condition, what, timeout=120, interval=0.5):
    """Return the condition's first true value, or fail naming what was awaited."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise AssertionError(f"Gave up after {timeout} s waiting for {what() if callable(what) else what}")
        time.sleep(interval)
    return value
