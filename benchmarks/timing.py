"""Time a short call."""

import itertools
import statistics
import time

BLOCK = 0.04  # seconds


def seconds_per_call(function, calls, count):
    """The mean over `count` calls, whose arguments come from the iterator `calls`."""
    chosen = list(itertools.islice(calls, count))
    start = time.perf_counter()
    for arguments in chosen:
        function(*arguments)
    return (time.perf_counter() - start) / count


def steady_seconds(function, calls, warm_up=0.3):
    """The median of seven blocks of calls. Threads need the warm-up to settle on their cores."""
    end = time.perf_counter() + warm_up
    count = 3
    while time.perf_counter() < end:
        count = max(3, int(BLOCK / seconds_per_call(function, calls, count)))
    return statistics.median(seconds_per_call(function, calls, count) for _ in range(7))
