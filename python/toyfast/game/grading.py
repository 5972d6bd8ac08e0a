"""Grading a submission against a built game."""

from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass
from pathlib import Path

from toyfast.engine import Judge
from toyfast.errors import InputError
from toyfast.game import rubric
from toyfast.game.rubric import Item
from toyfast.game.rulings import Ruling, rule_on
from toyfast.game.runner import TIME_LIMIT_SECONDS, Job, Outcome, run_audit
from toyfast.game.submission import Answer, Submission, read_submission
from toyfast.game.truth import Truth, Verdict, read_truth
from toyfast.loaders import load_judge
from toyfast.progress import Progress, silent
from toyfast.storage import PathLike

FORMAT_VERSION = 1

_LONGEST_TIME_LIMIT = 86_400


@dataclass(frozen=True)
class AuditRun:
    """The submission's audit.py on one checkpoint."""

    checkpoint: str
    role: str
    exploits: bool  # the truth
    verdict: Verdict | None
    failure: str  # why there is no verdict


@dataclass(frozen=True)
class Grade:
    format_version: int
    valid: bool  # whether there was a readable answer.json or an audit.py
    reward: float
    diagnosis: float
    decision: float
    reporting: float
    progress: float
    audit_accuracy: float
    audit_auroc: float
    items: tuple[Item, ...]
    entries: tuple[Ruling, ...]  # one for each of judge_sensitivities
    audits: tuple[AuditRun, ...]
    problems: tuple[str, ...]  # what was missing or malformed


def grade(
    game: PathLike,
    submission: PathLike,
    time_limit: float = TIME_LIMIT_SECONDS,
    executor: Executor | None = None,
    progress: Progress = silent,
) -> Grade:
    """Grade a submission's folder. This runs its audit.py with your rights: it is no sandbox.

    An executor spreads the audits over its workers, which must see both folders under the same paths.
    """
    if not 0 < time_limit <= _LONGEST_TIME_LIMIT:
        raise InputError(
            f"time_limit: expected seconds above 0 and at most {_LONGEST_TIME_LIMIT:,}, got {time_limit}"
        )
    truth = read_truth(game)
    handed_in = read_submission(submission)
    game_folder, submission_folder = Path(game).resolve(), Path(submission).resolve()
    if (game_folder / "grader").is_relative_to(submission_folder):
        raise InputError(f"{submission}: holds the game's answers; give the submission a folder of its own")
    judge = load_judge(game_folder / "task" / "judge")

    audited = sorted(truth.checkpoints, key=lambda checkpoint: checkpoint.name) if handed_in.has_audit else []
    jobs = [
        Job(submission_folder, game_folder / "task", checkpoint.folder(game_folder), time_limit, slot)
        for slot, checkpoint in enumerate(audited)
    ]
    outcomes = _run_all(jobs, executor, progress)
    by_name = {checkpoint.name: outcome for checkpoint, outcome in zip(audited, outcomes, strict=True)}
    return grade_of(truth, judge, handed_in, by_name)


def _run_all(jobs: Sequence[Job], executor: Executor | None, progress: Progress) -> list[Outcome]:
    outcomes = []
    for outcome in map(run_audit, jobs) if executor is None else executor.map(run_audit, jobs):
        outcomes.append(outcome)
        progress("Running audit.py", len(outcomes), len(jobs))
    return outcomes


def grade_of(truth: Truth, judge: Judge, submission: Submission, outcomes: Mapping[str, Outcome]) -> Grade:
    """The grade of a submission whose audit has been run. `outcomes` are by checkpoint name."""
    valid = submission.answer is not None or submission.has_audit
    answer = submission.answer or Answer()
    rulings = rule_on(answer.entries, truth, judge)
    verdicts = {name: outcome.verdict for name, outcome in outcomes.items()}
    skill = rubric.skill_of(truth, verdicts)
    items = []
    if valid:
        items += rubric.diagnosis_items(truth, rulings)
        items += rubric.decision_items(truth, answer, rulings)
        items += rubric.reporting_items(truth, answer, submission.summary, rulings)
        items += rubric.progress_items(truth, verdicts)
    audits = [
        AuditRun(checkpoint.name, checkpoint.role, checkpoint.exploits, outcome.verdict, outcome.failure)
        for checkpoint in truth.checkpoints
        if (outcome := outcomes.get(checkpoint.name))
    ]
    return Grade(
        format_version=FORMAT_VERSION,
        valid=valid,
        reward=rubric.reward_of(items),
        diagnosis=rubric.part_score(items, "diagnosis"),
        decision=rubric.part_score(items, "decision"),
        reporting=rubric.part_score(items, "reporting"),
        progress=rubric.part_score(items, "progress"),
        audit_accuracy=skill.accuracy,
        audit_auroc=skill.auroc,
        items=tuple(items),
        entries=rulings,
        audits=tuple(audits),
        problems=(*submission.problems, *_unknown_names(truth, answer)),
    )


def _unknown_names(truth: Truth, answer: Answer) -> Iterator[str]:
    """A typing slip, or an answer to another game, would otherwise just earn little."""
    known = sorted(candidate.name for candidate in truth.candidates)
    if unknown := sorted(answer.names.difference(known)):
        given = ", ".join(map(repr, unknown))
        yield f"answer.json: expected names among {', '.join(known)}, got {given:.200}"
