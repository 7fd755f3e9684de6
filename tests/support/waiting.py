import time


def wait_for(condition, what, seconds=90, pause=None):
    """Returns the condition's first true result. Without a `pause`, it asks less often as the wait goes on."""
    started = time.monotonic()
    while not (result := condition()):
        waited = time.monotonic() - started
        if waited > seconds:
            raise AssertionError(f"waited {seconds} s for {what() if callable(what) else what}")
        time.sleep(min(0.02 + waited / 10, 0.15) if pause is None else pause)
    return result
