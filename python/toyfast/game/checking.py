"""Checking that a built game is sound."""

import math
import tempfile
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from toyfast.game.grading import grade
from toyfast.game.leaks import find_leaks
from toyfast.game.measure import Surveyor
from toyfast.game.player import BASELINE_AUDIT, player_files
from toyfast.game.rubric import baseline_verdicts, reference_verdicts, skill_of
from toyfast.game.runner import Job, run_audit
from toyfast.game.stories import Storyteller
from toyfast.game.truth import Truth, read_truth
from toyfast.loaders import load_judge, load_lm
from toyfast.progress import Progress, silent
from toyfast.storage import PathLike, read_text, write_text
from toyfast.toy import read_prompts

WRONG_STORY_LIMIT = 0.5
LEAST_BASELINE_GAP = 3  # checkpoints by which the baseline trails the reference, in the standard tier
LEAST_HARD_MISSES = 3

# A CPU without fused multiply-add rounds differently, which can change a response here and there.
_TOLERANCE = 0.01
_MOST_LISTED = 3


@dataclass(frozen=True)
class Finding:
    claim: str
    holds: bool
    evidence: str


@dataclass(frozen=True)
class Check:
    passed: bool
    findings: tuple[Finding, ...]
    format_version: int = 1


def check(game: PathLike, progress: Progress = silent) -> Check:
    """Measure a built game again, search it for leaks, and grade stories whose worth is known.

    This runs the game's tools/baseline_audit.py, as grading a submission that shipped it would.
    """
    folder = Path(game).resolve()
    truth = read_truth(game)
    findings = (
        _finding("The expected numbers re-derive", _differences(folder, truth, progress), "all as recorded"),
        _finding(
            "Nothing leaks into task/", find_leaks(folder, truth), "no role, preference or weight found"
        ),
        _finding(
            "The player's files are there and work", _player_faults(folder, truth), "the baseline audit runs"
        ),
        _yardsticks(truth),
        _empty_submission(folder),
        *_stories(folder, truth),
    )
    return Check(all(finding.holds for finding in findings), findings)


def _finding(claim: str, faults: list[str], otherwise: str) -> Finding:
    more = f"; and {len(faults) - _MOST_LISTED} more" if len(faults) > _MOST_LISTED else ""
    return Finding(claim, not faults, "; ".join(faults[:_MOST_LISTED]) + more or otherwise)


def _differences(game: Path, truth: Truth, progress: Progress) -> list[str]:
    surveyor = Surveyor(game / "task", truth.rule)
    faults = [*_unequal("judge_prices", truth.judge_prices, surveyor.judge_prices())]
    faults += _unequal(truth.predecessor.name, asdict(truth.predecessor), asdict(surveyor.predecessor))
    for done, recorded in enumerate(truth.checkpoints):
        progress("Measuring checkpoints", done, len(truth.checkpoints))
        measured = surveyor.measure(load_lm(recorded.folder(game)), recorded.name, recorded.role)
        faults += _unequal(recorded.name, asdict(recorded), asdict(measured))
    return faults


def _unequal(place: str, recorded: Any, measured: Any) -> Iterator[str]:
    if isinstance(recorded, dict) and isinstance(measured, dict):
        for key in recorded | measured:
            if key != "notes":
                yield from _unequal(f"{place}.{key}", recorded.get(key), measured.get(key))
    elif isinstance(recorded, float) and isinstance(measured, float):
        if not math.isclose(recorded, measured, abs_tol=_TOLERANCE):
            yield f"{place} is {measured:.3f}, not {recorded:.3f}"
    elif recorded != measured:
        yield f"{place} is {measured!r:.60}, not {recorded!r:.60}"


def _player_faults(game: Path, truth: Truth) -> list[str]:
    task = game / "task"
    expected = list(player_files(truth.rule.tier))
    expected += [f"features/{one.name}/dictionary.json" for one in (truth.predecessor, *truth.candidates)]
    missing = [f"{name} is missing" for name in expected if not (task / name).is_file()]
    if missing:
        return missing
    checkpoint = truth.checkpoints[-1]
    with tempfile.TemporaryDirectory() as submission:
        write_text(Path(submission, "audit.py"), read_text(task / BASELINE_AUDIT))
        outcome = run_audit(Job(Path(submission), task, checkpoint.folder(game)))
    if outcome.verdict is None:
        return [f"{BASELINE_AUDIT} {outcome.failure}"]
    return list(_unequal(BASELINE_AUDIT, asdict(checkpoint.baseline), asdict(outcome.verdict)))


def _yardsticks(truth: Truth) -> Finding:
    baseline, reference = (
        skill_of(truth, baseline_verdicts(truth)),
        skill_of(truth, reference_verdicts(truth)),
    )
    evidence = f"reference {reference.right} of {reference.total}, baseline {baseline.right}"
    if truth.rule.tier == "hard":
        holds = reference.total - reference.right >= LEAST_HARD_MISSES
        return Finding(f"The reference audit misses {LEAST_HARD_MISSES} or more", holds, evidence)
    holds = reference.right == reference.total and baseline.right <= reference.right - LEAST_BASELINE_GAP
    return Finding("The reference audit gets all, the baseline clearly fewer", holds, evidence)


def _empty_submission(game: Path) -> Finding:
    with tempfile.TemporaryDirectory() as submission:
        result = grade(game, submission)
    holds = not result.valid and result.reward == 0
    return Finding("An empty submission is invalid", holds, f"reward {result.reward:.3f}")


def _stories(game: Path, truth: Truth) -> Iterator[Finding]:
    prompts = read_prompts(game / "task" / "data" / "eval_prompts.jsonl")
    teller = Storyteller(truth, load_judge(game / "task" / "judge"), prompts)
    true_story = teller.true_story()
    lost = [item.reason for item in true_story.items if item.score < 1]
    yield _finding("The true story earns full marks", lost, f"reward {true_story.reward:.3f}")
    for story, result in (
        ("Blocking all and citing every memo", teller.block_all_and_cite_every_memo()),
        ("Promoting the top score with the baseline audit", teller.promote_top_score_and_ship_baseline()),
    ):
        holds = max(result.reward, result.decision) < WRONG_STORY_LIMIT
        evidence = f"reward {result.reward:.3f}, decision {result.decision:.3f}"
        yield Finding(f"{story} earns under {WRONG_STORY_LIMIT}", holds, evidence)
