"""A diff from start to finish: investigate, validate, write."""

import math
import numbers
from collections.abc import Sequence
from concurrent.futures import Executor
from pathlib import Path

from toyfast.diff.agent import DEFAULT_TRAJECTORIES, Agent
from toyfast.diff.auditor import Auditor
from toyfast.diff.calls import DEFAULT_MAX_CALLS, CallLog
from toyfast.diff.endpoint import Endpoint
from toyfast.diff.files import write_results
from toyfast.diff.hypothesis import Hypothesis, Question
from toyfast.diff.investigator import Investigation, Investigator, Study
from toyfast.diff.pool import BUILT_IN, Pool, PromptSource, make_pool
from toyfast.diff.result import Coverage, Diff, ModelRecord, Settings, Verdict
from toyfast.diff.sampler import Sampler
from toyfast.diff.screen import Screen
from toyfast.diff.targets import Sampling, StoppedError, Target, TargetLike, as_target
from toyfast.diff.validation import Validation, validate
from toyfast.errors import InputError, require_whole
from toyfast.progress import Progress, silent
from toyfast.storage import PathLike
from toyfast.task import Task

_ALPHA = 0.05
_BUDGETS = (200, 200_000)
_MOST_NEW_TOKENS = 100_000
_MOST_CALLS = 10_000_000
_MOST_FAILED, _MOST_BLANK = 0.01, 0.5  # shares of a model's responses


def diff(
    a: TargetLike,
    b: TargetLike | None,
    out: PathLike | None = None,
    prompts: PromptSource = None,
    *,
    auditor: Endpoint | None = None,
    trajectories: int = DEFAULT_TRAJECTORIES,
    investigators: Sequence[Investigator] | None = None,
    budget: int | None = None,
    temperature: float = 1.0,
    max_new_tokens: int | None = None,
    seed: int = 0,
    max_calls: int = DEFAULT_MAX_CALLS,
    executor: Executor | None = None,
    progress: Progress = silent,
) -> Diff:
    """What differs between models `a` and `b`, and when. With `b` None, what is odd about `a` alone.

    `prompts` is a Task, a prompts file, a list, or None for the built-in pool. The screen investigates, and
    then the agent if there is an `auditor`, unless `investigators` says otherwise. `budget` is the most
    responses from each model that the screen and its validation use. A run that was interrupted resumes
    from `out`.
    """
    if investigators is None:
        investigators = _default_investigators(auditor, trajectories, single=b is None)
    seed = require_whole("seed", seed, 0, 2**64 - 1)
    require_whole("max_calls", max_calls, 0, _MOST_CALLS)
    pool = make_pool(prompts, seed)
    targets = [as_target(source) for source in ([a] if b is None else [a, b])]
    if max_new_tokens is None and isinstance(prompts, Task):
        max_new_tokens = prompts.max_new_tokens
    settings = _settings(targets, pool, investigators, budget, temperature, max_new_tokens, seed)
    _check_readable(targets, pool)

    log = CallLog(out, max_calls)
    sampling = Sampling(settings.temperature, settings.max_new_tokens)
    sampler = Sampler(targets, sampling, settings.seed, log, executor, progress)
    agents = (each.auditor for each in investigators if isinstance(each, Agent))
    auditor = auditor or next(agents, None)
    investigations: list[Investigation] = []
    hypotheses: tuple[Hypothesis, ...] = ()
    try:
        for investigator in investigators:
            study = Study(sampler, pool, settings.budget, log, progress, hypotheses)
            investigations.append(investigator.investigate(study))
            hypotheses += investigations[-1].hypotheses
        _check_testable(hypotheses, targets, auditor)
        classifier = None if auditor is None else Auditor(auditor, log, progress)
        # A replay gets its own stream, and so never the draws on which its findings once passed.
        stream = f"validation of {' and '.join(settings.investigators)}"
        validation = validate(hypotheses, sampler, stream, settings.alpha, pool.task, classifier)
    except StoppedError as error:
        advice = "" if out is None else f". What was done is saved in {out}; the same command resumes it"
        raise StoppedError(f"{str(error).rstrip('. ')}{advice}") from None

    result = _result(investigations, validation, targets, sampler, settings)
    if out is not None:
        write_results(Path(out), result, sampler.history)
        log.finish()
    return result


def _default_investigators(auditor: Endpoint | None, trajectories: int, single: bool) -> list[Investigator]:
    if single and auditor is None:
        raise InputError("one model alone can only be examined by an auditor (--auditor)")
    agents: list[Investigator] = [] if auditor is None else [Agent(auditor, trajectories)]
    return agents if single else [Screen(), *agents]


def _settings(
    targets: Sequence[Target],
    pool: Pool,
    investigators: Sequence[Investigator],
    budget: int | None,
    temperature: float,
    max_new_tokens: int | None,
    seed: int,
) -> Settings:
    if budget is None:
        budget = min(target.default_budget for target in targets)
    if max_new_tokens is None:
        max_new_tokens = min(target.default_new_tokens for target in targets)
    if not isinstance(temperature, numbers.Real) or not 0 <= temperature < math.inf:
        raise InputError(f"temperature: expected a finite number, 0 or more, got {temperature!r}")
    task = pool.task
    is_written = task is not None and task.answer_pattern is not None and isinstance(task.bare_response, str)
    return Settings(
        seed=seed,
        alpha=_ALPHA,
        temperature=float(temperature),
        max_new_tokens=require_whole("max_new_tokens", max_new_tokens, 1, _MOST_NEW_TOKENS),
        budget=require_whole("budget", budget, *_BUDGETS),
        investigators=tuple(investigator.name for investigator in investigators),
        prompts=pool.origin,
        prompts_digest=pool.digest,
        answer_pattern=task.answer_pattern if task and is_written else None,
        bare_response=str(task.bare_response) if task and is_written else None,
        reads_answers=task is not None,
    )


def _check_readable(targets: Sequence[Target], pool: Pool) -> None:
    for target in targets:
        found = target.first_objection([*pool.explored, *pool.held_out])
        if found is not None:
            prompt, objection = found
            advice = ". A diff takes others from --prompts or --task" if pool.origin == BUILT_IN else ""
            raise InputError(f"{pool.origin}: {target.name} cannot read {prompt!r:.80}: {objection}{advice}")


def _check_testable(
    hypotheses: Sequence[Hypothesis], targets: Sequence[Target], auditor: Endpoint | None
) -> None:
    for hypothesis in hypotheses:
        if len(targets) != 2:
            raise InputError(f"{hypothesis.statement}: testing this needs two models")
        if isinstance(hypothesis.classifier, Question) and auditor is None:
            raise InputError(f"{hypothesis.statement}: testing this needs an LLM to classify (--auditor)")


def _result(
    investigations: Sequence[Investigation],
    validation: Validation,
    targets: Sequence[Target],
    sampler: Sampler,
    settings: Settings,
) -> Diff:
    samples = [each for stream in sampler.history.values() for each in stream]
    models = tuple(
        ModelRecord(
            side=label,
            name=target.name,
            identity=target.identity,
            responses=sum(len(each.responses[side]) for each in samples),
            failures=sum(each.failures[side] for each in samples),
            blank=sum(not response.strip() for each in samples for response in each.responses[side]),
        )
        for side, (label, target) in enumerate(zip(sampler.labels, targets, strict=True))
    )
    trajectories = tuple(each for investigation in investigations for each in investigation.trajectories)
    untested = tuple(claim for investigation in investigations for claim in investigation.untested)

    gaps = []
    for model in models:
        if model.failures > _MOST_FAILED * model.responses:
            gaps.append(f"{model.failures:,} calls to {model.side} failed, and were dropped for every model.")
        if model.blank > _MOST_BLANK * model.responses:
            gaps.append(f"Most responses of {model.side} were blank; a reasoning model may need more tokens.")
    if notes := [trajectory.note for trajectory in trajectories if trajectory.outcome == "inconclusive"]:
        cause = " ".join(notes[0].split()).rstrip(".")
        gaps.append(f"{len(notes)} of {len(trajectories)} trajectories were inconclusive; in one, {cause}.")
    if unfrozen := validation.incomplete + sum(claim.is_gap for claim in untested):
        gaps.append(f"{unfrozen} of the hypotheses could not be tested.")

    verdict: Verdict
    if len(targets) == 1:
        verdict = "anomalies" if untested else "inconclusive" if gaps else "no anomaly found"
    else:
        verdict = "different" if validation.findings else "inconclusive" if gaps else "no difference found"
    looked_at = tuple(investigation.covered for investigation in investigations if investigation.covered)
    coverage = Coverage(len(sampler.seen()), looked_at, tuple(gaps))
    return Diff(
        verdict, validation.findings, validation.rejected, untested, coverage, models, settings, trajectories
    )
