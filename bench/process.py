"""The time and peak memory of a whole process."""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass


@dataclass(frozen=True)
class Cost:
    seconds: float
    megabytes: float

    def cells(self) -> list[str]:
        return [f"{self.seconds:.2f}", f"{self.megabytes:.0f}"]


def run_python(*arguments: object) -> Cost:
    """Linux counts the caller's own memory as a child's least peak, so the caller must stay small."""
    with tempfile.TemporaryFile("w+") as log:
        start = time.perf_counter()
        child = subprocess.Popen([sys.executable, *map(str, arguments)], stdout=log, stderr=log)
        _, status, usage = os.wait4(child.pid, 0)
        seconds = time.perf_counter() - start
        child.returncode = os.waitstatus_to_exitcode(status)
        if child.returncode:
            log.seek(0)
            raise SystemExit(f"{arguments} failed:\n{log.read()[-2000:]}")
    return Cost(seconds, usage.ru_maxrss * 1024 / 1e6)


def median_cost(costs: list[Cost]) -> Cost:
    return Cost(statistics.median(cost.seconds for cost in costs), max(cost.megabytes for cost in costs))
