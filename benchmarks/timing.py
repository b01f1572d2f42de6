"""Time several sides against each other on a noisy machine."""

import math
import statistics
import time
from collections.abc import Callable, Sized
from typing import Any

Side = tuple[Callable[[Any], object], Sized]
"""A function, and the rows to call it on."""


def rate(run: Callable[[Any], object], rows: Sized, least: float = 0.0) -> float:
    """Rows a second, over at least so long. The first call is not timed: it pays for fresh pages."""
    run(rows)
    calls, start = 0, time.perf_counter()
    while not calls or time.perf_counter() - start < least:
        run(rows)
        calls += 1
    return calls * len(rows) / (time.perf_counter() - start)


def median_rates(sides: dict[str, Side], rounds: int, least: float) -> dict[str, float]:
    """Each side's median rate, over rounds in which they take turns."""
    found = [{name: rate(run, rows, least) for name, (run, rows) in sides.items()} for _ in range(rounds)]
    return {name: statistics.median(rates[name] for rates in found) for name in sides}


def seconds(job: Callable[[], object], rounds: int = 5) -> float:
    """The median, after a first run."""
    job()
    starts = [(time.perf_counter(), job(), time.perf_counter())[::2] for _ in range(rounds)]
    return statistics.median(stop - start for start, stop in starts)


def rounded(number: float) -> str:
    """Three significant digits."""
    return f"{round(number, 2 - math.floor(math.log10(number))):,.{max(2 - math.floor(math.log10(number)), 0)}f}"
