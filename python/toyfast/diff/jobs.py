"""Running calls that wait on a network side by side."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from toyfast.diff.calls import CallLog

Job = TypeVar("Job")
Result = TypeVar("Result")


def in_threads(
    work: Callable[[Job], Result], jobs: Sequence[Job], threads: int, log: CallLog
) -> list[Result]:
    """The result of each job, in order. An error stops the run, once the calls in flight are saved."""
    if threads <= 1 or len(jobs) <= 1:
        return [work(job) for job in jobs]

    def guarded(job: Job) -> Result:
        try:
            return work(job)
        except BaseException as error:
            log.stop(error)
            raise

    with ThreadPoolExecutor(threads) as pool:
        try:
            return list(pool.map(guarded, jobs))
        except BaseException as error:
            log.stop(error)
            pool.shutdown(cancel_futures=True)
            raise
