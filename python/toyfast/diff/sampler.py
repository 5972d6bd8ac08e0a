"""Fresh responses from every side, through the call log. This is all that investigators see of a target."""

import threading
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import Executor, as_completed
from dataclasses import dataclass, field
from itertools import zip_longest
from typing import Any

from toyfast.diff.calls import CallLog
from toyfast.diff.chat import prompt_to_json
from toyfast.diff.jobs import in_threads
from toyfast.diff.targets import (
    Draw,
    Failure,
    Outcome,
    Sampling,
    StoppedError,
    Target,
    derive_seed,
    digest,
    visible_text,
)
from toyfast.progress import Progress, silent

SIDES = ("A", "B")
MAX_RESPONSE_CHARACTERS = 20_000  # the rest is not looked at
_FAILURES_BEFORE_A_CHECK = 8
_CHECK_ATTEMPTS = 3
_EXECUTOR_BATCH = 64
_FAILED = False  # in the log. The reason stays out: the error of a callable may quote its key.


@dataclass(frozen=True, slots=True)
class Samples:
    """One prompt's responses, by side. A draw that failed on one side is dropped from all."""

    prompt: str
    responses: tuple[tuple[str, ...], ...]
    failures: tuple[int, ...]  # by side


@dataclass
class _Side:
    """A target, and what is known of its health."""

    label: str
    target: Target
    answered: str = "Hello."  # a prompt that it is expected to answer
    streak: list[Failure] = field(default_factory=list)  # since its last response
    lock: threading.Lock = field(default_factory=threading.Lock)


@dataclass(frozen=True)
class _Job:
    side: _Side
    seed: int
    draws: dict[str, Draw]  # by key in the log


def keyed(target: Target, draws: Sequence[Draw], seed: int, sampling: Sampling) -> dict[str, Draw]:
    """The draws by their keys in a call log."""
    source = digest(target.identity, seed, sampling.temperature, sampling.max_new_tokens)
    prompts = {draw.prompt for draw in draws}
    names = {prompt: digest(source, prompt_to_json(prompt)) for prompt in prompts}
    return {f"{names[draw.prompt]}/{draw.number}": draw for draw in draws}


def _paired(prompt: str, answers: Sequence[Sequence[Any]]) -> Samples:
    """`answers` is what the log holds, by side and draw."""
    failed = [{draw for draw, answer in enumerate(side) if not isinstance(answer, str)} for side in answers]
    dropped = set[int]().union(*failed)
    responses = (tuple([text for draw, text in enumerate(side) if draw not in dropped]) for side in answers)
    return Samples(prompt, tuple(responses), tuple(map(len, failed)))


class Sampler:
    """No two calls return the same draw, and no two sides or streams share a seed.

    A stream is one line of work. Its draws are numbered by its own calls alone, so that streams can run
    in threads and a resumed run still asks for what the log holds.
    """

    def __init__(
        self,
        targets: Sequence[Target],
        sampling: Sampling,
        seed: int,
        log: CallLog,
        executor: Executor | None = None,
        progress: Progress = silent,
    ) -> None:
        self._sides = [_Side(label, target) for label, target in zip(SIDES, targets, strict=False)]
        self._sampling = sampling
        self._seed = seed
        self._log = log
        self._executor = executor
        self._progress = progress
        self._computing = threading.Lock()  # callables need not be safe in threads
        self._drawn: Counter[tuple[str, str]] = Counter()
        self.labels = tuple(side.label for side in self._sides)
        self.history: dict[str, list[Samples]] = {}  # by stream

    def can_read(self, prompt: str) -> bool:
        """Whether every side can. Why not stays hidden: a token count could give away a system prompt."""
        return all(side.target.first_objection([prompt]) is None for side in self._sides)

    def seen(self) -> set[str]:
        """Every prompt that has been sampled."""
        return {samples.prompt for stream in self.history.values() for samples in stream}

    def sample(
        self, stream: str, counts: Iterable[tuple[str, int]], stage: str | None = None
    ) -> list[Samples]:
        """Draw each prompt its count of times from every side. `stage` names the work on a progress bar."""
        draws: list[Draw] = []
        spans = []
        for prompt, count in counts:
            first = self._drawn[stream, prompt]
            self._drawn[stream, prompt] += count
            spans.append((prompt, slice(len(draws), len(draws) + count)))
            draws += [Draw(prompt, number) for number in range(first, first + count)]
        whole = [self._job(side, stream, draws) for side in self._sides]
        self._run([self._batches(job) for job in whole], stage)

        answers = [list(map(self._log.get, job.draws)) for job in whole]  # [sides, draws]
        results = [_paired(prompt, [side[span] for side in answers]) for prompt, span in spans]
        self.history.setdefault(stream, []).extend(results)
        return results

    def _job(self, side: _Side, stream: str, draws: Sequence[Draw]) -> _Job:
        seed = derive_seed(self._seed, side.label, stream)
        return _Job(side, seed, keyed(side.target, draws, seed, self._sampling))

    def _batches(self, job: _Job) -> list[_Job]:
        missing = []
        for key, draw in job.draws.items():
            answer = self._log.get(key)
            if answer is None:
                missing.append((key, draw))
            elif isinstance(answer, str):
                job.side.answered = draw.prompt
        size = job.side.target.batch_size
        if self._is_sent_away(job):
            size = max(size, _EXECUTOR_BATCH)
        starts = range(0, len(missing), size)
        return [_Job(job.side, job.seed, dict(missing[start : start + size])) for start in starts]

    def _is_sent_away(self, job: _Job) -> bool:
        """Endpoints are called from this process, so that no key travels."""
        return self._executor is not None and not job.side.target.concurrency

    def _run(self, batches: Sequence[Sequence[_Job]], stage: str | None) -> None:
        # The sides take turns, so that a server which drifts over time drifts for both.
        jobs = [job for turn in zip_longest(*batches) for job in turn if job is not None]
        total, done = sum(len(job.draws) for job in jobs), 0
        failed: list[str] = []
        lock = threading.Lock()

        def receive(job: _Job, outcomes: Sequence[Outcome]) -> None:
            nonlocal done
            keys = self._save_responses(job, outcomes)
            with lock:
                failed.extend(keys)
                done += len(outcomes)
                if stage is not None:
                    self._progress(stage, done, total)
            self._check_alive(job, _FAILURES_BEFORE_A_CHECK)

        self._send_away([job for job in jobs if self._is_sent_away(job)], receive)
        here = [job for job in jobs if not self._is_sent_away(job)]
        threads = sum(side.target.concurrency for side in self._sides)
        in_threads(lambda job: receive(job, self._call(job)), here, threads, self._log)
        for side_batches in filter(None, batches):
            self._check_alive(side_batches[-1], 1)
        self._log.save(dict.fromkeys(failed, _FAILED), passing=True)

    def _send_away(self, jobs: Sequence[_Job], receive: Callable[[_Job, Sequence[Outcome]], None]) -> None:
        if self._executor is None:
            return
        futures = {}
        try:
            for job in jobs:
                self._log.permit(paid=False)
                arguments = (list(job.draws.values()), job.seed, self._sampling)
                futures[self._executor.submit(job.side.target.sample, *arguments)] = job
            for future in as_completed(futures):
                receive(futures[future], future.result())
        finally:
            for future in futures:
                future.cancel()

    def _call(self, job: _Job) -> Sequence[Outcome]:
        target = job.side.target
        self._log.permit(paid=bool(target.concurrency))
        if target.concurrency:
            return target.sample(list(job.draws.values()), job.seed, self._sampling)
        with self._computing:
            return target.sample(list(job.draws.values()), job.seed, self._sampling)

    def _save_responses(self, job: _Job, outcomes: Sequence[Outcome]) -> list[str]:
        """Save what was answered, and return the other keys, which are saved only if the target is alive."""
        responses, failed = {}, []
        for (key, draw), outcome in zip(job.draws.items(), outcomes, strict=True):
            if isinstance(outcome, Failure):
                failed.append(key)
                job.side.streak.append(outcome)
            else:
                responses[key] = visible_text(outcome)[:MAX_RESPONSE_CHARACTERS]
                job.side.answered, job.side.streak = draw.prompt, []
        self._log.save(responses, passing=not job.side.target.identified)
        return failed

    def _check_alive(self, job: _Job, tolerated: int) -> None:
        """After a run of failures, tell a target that is down from one that fails on those prompts."""
        side = job.side
        if len(side.streak) < tolerated:
            return
        with side.lock:
            for attempt in range(_CHECK_ATTEMPTS):
                streak = side.streak
                if len(streak) < tolerated:
                    return
                check = _Job(side, job.seed + 1, {"": Draw(side.answered, attempt)})
                if not isinstance(self._call(check)[0], Failure):
                    side.streak = []
                    return
            error = StoppedError(f"model {side.label} ({side.target.name}) fails: {streak[-1].reason}")
            self._log.stop(error)
            raise error
