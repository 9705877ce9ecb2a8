"""Races between hdsdr and its peers. Each file's table goes to bench/results/<name>.md."""

from collections import defaultdict

import pytest

from bench.report import RESULTS, markdown, write
from bench.timing import best_time, peak_bytes, warm_up

TABLES = defaultdict(list)


@pytest.fixture
def record(request):
    """Add a row to this file's table: `record({"column": value, ...})`."""
    name = request.path.stem.removeprefix("test_")
    yield TABLES[name].append
    if TABLES[name]:
        write(name, TABLES[name])  # at once, so that an interrupted run keeps its results


@pytest.fixture
def race(benchmark, record):
    """`race(case, ours, peers, target=)` times hdsdr beside each of `peers`, a dict of functions.

    The row names the fastest peer. `target` is the speed-up wanted over it: a miss is reported,
    never failed. `peak` measures the bytes that `ours` needs. Further keywords become columns.
    Returns the best times in seconds, by name.
    """

    def run(case, ours, peers, target=1.0, peak=peak_bytes, **columns):
        # Two turns each, as in `in_turns`. The plugin takes our second, and keeps its statistics.
        times = {name: best_time(peer) for name, peer in peers.items()}
        first = best_time(ours)
        times = {name: min(times[name], best_time(peer)) for name, peer in peers.items()}
        fastest = min(times, key=times.get)
        benchmark.pedantic(ours, rounds=max(warm_up(ours)[1], 1))
        times["hdsdr"] = min(first, benchmark.stats.stats.min)
        speedup = times[fastest] / times["hdsdr"]
        record(
            {
                "Case": case,
                "hdsdr, ms": 1e3 * times["hdsdr"],
                "Peak MB": peak(ours) / 1e6,
                "Fastest peer": fastest,
                "Peer, ms": 1e3 * times[fastest],
                "Speed-up": speedup,
                "Target": f"{target:.3g}" + ("" if speedup >= target else " (missed)"),
                **columns,
            }
        )
        return times

    return run


def pytest_terminal_summary(terminalreporter):
    for name, rows in TABLES.items():
        if rows:
            terminalreporter.write_sep("-", str(RESULTS / f"{name}.md"))
            terminalreporter.write_line(markdown(rows))
