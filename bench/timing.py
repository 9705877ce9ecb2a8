"""Best-of-several timings, and peak memory."""

import time
import tracemalloc

BUDGET = 0.4  # seconds of repeats for each contender
LONG = 3.0  # seconds; a call this long is timed once
SMALL = 0.1  # the speed-up allowed where Python's overhead is most of the time
SETTLE = 0.15  # lets the previous contender's BLAS threads stop spinning


def timed(function):
    start = time.perf_counter()
    function()
    return time.perf_counter() - start


def warm_up(function):
    """The time of a first call, and how many more fit the budget: none if it is long."""
    time.sleep(SETTLE)
    first = timed(function)
    if first > LONG:
        return first, 0
    first = timed(function)  # the first call may have imported
    return first, int(min(max(BUDGET / first, 3 if first < BUDGET else 1), 500))


def best_time(function):
    first, rounds = warm_up(function)
    return min([first, *(timed(function) for _ in range(rounds))])


def in_turns(*functions):
    """The best time of each over two turns, since the machine's own speed drifts."""
    turns = [list(map(best_time, functions)) for _ in range(2)]
    return list(map(min, *turns))


def peak_bytes(function):
    tracemalloc.start()
    function()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak
