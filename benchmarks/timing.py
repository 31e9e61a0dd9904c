"""What the benchmark's programs share."""

import statistics
import time
from collections.abc import Callable


def median_seconds(work: Callable[[], object], budget: float = 4) -> float:
    """After two calls to warm up: at least three calls, and as many as fit in `budget` seconds."""
    work()
    work()
    times: list[float] = []
    while len(times) < 3 or sum(times) < budget:
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return statistics.median(times)
