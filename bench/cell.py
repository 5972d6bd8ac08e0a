"""Times one engine on one workload. Each cell has its own process, because idle thread pools spin."""

import pickle
import statistics
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from bench.job import Job, Setting
from bench.peers import ENGINES
from bench.workloads import WORKLOADS, Workload

TUNING_SECONDS = 4
TIMING_SECONDS = 0.7


@dataclass(frozen=True)
class Timing:
    seconds: float  # the median
    setting: Setting
    output: np.ndarray


def timed(call: Callable[[], Any]) -> tuple[float, Any]:
    start = time.perf_counter()
    result = call()
    return time.perf_counter() - start, result


def median_seconds(call: Callable[[], Any]) -> tuple[float, Any]:
    """The median of as many calls as fit in TIMING_SECONDS, or of one."""
    times: list[float] = []
    while sum(times) < TIMING_SECONDS:
        seconds, result = timed(call)
        times.append(seconds)
    return statistics.median(times), result


def settings_to_try(workload: Workload, engine: str) -> list[Setting]:
    """Likeliest first, since tuning stops when its time is up."""
    threads = workload.threads
    if engine == "toyfast":
        return [Setting(0, 1, threads)]
    splits = [(1, threads)] if workload.batches == (1,) or threads == 1 else [(threads, 1), (1, threads)]
    fusions = [True, False] if engine.startswith(("onnxruntime", "llama.cpp")) else [True]
    by_batch = [
        Setting(batch, *split, fused) for split in splits for batch in workload.batches for fused in fusions
    ]
    # One stream on all threads suits the largest batch, and must get its turn.
    widest = Setting(max(workload.batches), 1, threads)
    return list(dict.fromkeys([*by_batch[: len(fusions)], widest, *by_batch]))


def tune(run: Callable[[Job, Setting], Any], job: Job, settings: list[Setting]) -> Setting:
    run(job, settings[0])
    if len(settings) == 1:
        return settings[0]
    # A new setting may load the model again, which must not count against it.
    warm_up = replace(job, prompts=job.prompts[:2], responses=job.responses and job.responses[:2])
    trials: dict[Setting, float] = {}
    spent = 0.0
    for setting in settings:
        run(warm_up, setting)
        times = [timed(partial(run, job, setting))[0]]
        if times[0] < 0.5:
            times.append(timed(partial(run, job, setting))[0])
        trials[setting] = min(times)
        spent += sum(times)
        if spent > TUNING_SECONDS and len(trials) >= 3:
            break
    return min(trials, key=trials.__getitem__)


def main() -> None:
    """The file holds the settings to try, and is left holding the fields of a Timing."""
    workload, engine, file = sys.argv[1:]
    run, job = ENGINES[engine].load(), WORKLOADS[workload].job()
    best = tune(run, job, pickle.loads(Path(file).read_bytes()))
    seconds, output = median_seconds(partial(run, job, best))
    Path(file).write_bytes(pickle.dumps((seconds, best, np.asarray(output))))


if __name__ == "__main__":
    main()
