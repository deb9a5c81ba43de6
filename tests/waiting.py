import time


def wait_for(condition, what="", *, timeout_seconds=120, every_seconds=0.5):
    """Return the condition's first true value. The timeout is generous: it only ever ends a failing test."""
    deadline = time.monotonic() + timeout_seconds
    while not (value := condition()):
        if time.monotonic() > deadline:
            what = what or f"{condition.__code__.co_filename}:{condition.__code__.co_firstlineno}"
            raise AssertionError(f"Waited {timeout_seconds} s for {what}; the last value was {value!r}.")
        time.sleep(every_seconds)
    return value
