"""Best-of-several timings, and peak memory."""

import time
import tracemalloc

BUDGET = 1.0  # seconds of repeats for each contender
SETTLE = 0.15  # lets the previous contender's BLAS threads stop spinning


def timed(function):
    start = time.perf_counter()
    function()
    return time.perf_counter() - start


def rounds_for(function):
    """Warm up, and choose how many timings fit the budget."""
    time.sleep(SETTLE)
    first = timed(function)
    first = timed(function) if first < BUDGET else first  # the first call may import
    return int(min(max(BUDGET / first, 3 if first < BUDGET else 1), 500))


def best_time(function):
    return min(timed(function) for _ in range(rounds_for(function)))


def peak_bytes(function):
    tracemalloc.start()
    function()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak
