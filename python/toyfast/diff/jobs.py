"""Running calls that wait on a network side by side."""

import time
from collections.abc import Callable, Sequence
from threading import Event, Thread
from typing import TypeVar

from toyfast.diff.calls import CallLog

Job = TypeVar("Job")
Result = TypeVar("Result")

_GRACE_SECONDS = 5.0  # for the calls in flight to be answered and saved, after Ctrl-C


def in_threads(
    work: Callable[[Job], Result], jobs: Sequence[Job], threads: int, log: CallLog
) -> list[Result]:
    """The result of each job, in order. An error stops the run, once the calls in flight are saved."""
    if threads <= 1 or len(jobs) <= 1:
        return [work(job) for job in jobs]
    waiting = enumerate(jobs)
    results: dict[int, Result] = {}

    def serve(finished: Event) -> None:
        try:
            for number, job in waiting:
                log.permit(paid=False)
                results[number] = work(job)
        except BaseException as error:
            log.stop(error)
        finished.set()

    endings = [Event() for _ in range(min(threads, len(jobs)))]
    try:
        for ending in endings:
            # A process cannot exit while a ThreadPoolExecutor's thread waits on a server that hangs.
            Thread(target=serve, args=(ending,), daemon=True).start()
        for ending in endings:
            ending.wait()
    except BaseException as error:
        log.stop(error)
        deadline = time.monotonic() + _GRACE_SECONDS
        for ending in endings:
            ending.wait(deadline - time.monotonic())
        raise
    if len(results) < len(jobs):
        log.permit(paid=False)  # raises what stopped the run
    return [results[number] for number in range(len(jobs))]
