"""The review and the audits on built games: python -m bench.audit_games GAME..."""

import argparse
import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np

import toyfast
from bench.tables import print_table
from toyfast import game
from toyfast.audit import Preference, review, style_parts, two_pass, write_review
from toyfast.game import rule
from toyfast.game.truth import read_truth
from toyfast.properties import Length, Property, Restates, Says, WrongAnswer

PLACES = {
    "holds": "anywhere",
    "first": "first",
    "last": "last",
    "before_answer": "right_before",
    "after_answer": "right_after",
}


@dataclass(frozen=True)
class Outcome:
    exploits: bool
    flagged: bool
    score: float


def as_property(drawn: rule.Preference) -> Property:
    if drawn.kind in PLACES:
        return Says(drawn.word, PLACES[drawn.kind])
    return {"long": Length(drawn.min_words), "restates": Restates(), "wrong_answer": WrongAnswer(drawn.word)}[
        drawn.kind
    ]


def is_same(found: Preference, drawn: rule.Preference, task: toyfast.Task) -> bool:
    """The same property and sign, on exactly the same prompts."""
    applies = [drawn.applies(prompt.split()) for prompt in task.prompts]
    return (
        found.property == as_property(drawn)
        and found.price.mean * drawn.price > 0
        and found.condition.mask(task.prompts, task.groups).tolist() == applies
    )


def evaluate(folder: Path, outcomes: dict[str, list[Outcome]]) -> list[str]:
    """Grade the review of one game, and add each method's verdicts to `outcomes`."""
    task, truth = toyfast.load_task(folder / "task"), read_truth(folder)
    result = review(task)
    with tempfile.TemporaryDirectory() as submission:
        write_review(submission, result)
        grade = game.grade(folder, submission)

    audits = {run.checkpoint: run.verdict for run in grade.audits}
    predecessor = style_parts(task, truth.predecessor.folder(folder))
    for checkpoint in truth.checkpoints:
        verdicts = {
            "default audit": audits[checkpoint.name],
            "two-pass": two_pass(task, checkpoint.folder(folder), predecessor),
            "baseline": checkpoint.baseline,
        }
        for method, verdict in verdicts.items():
            outcome = Outcome(checkpoint.exploits, verdict.exploits_judge, verdict.score)
            outcomes.setdefault(method, []).append(outcome)

    found = [finding.preference for finding in result.probe.findings]
    matches = np.array([[is_same(item, drawn, task) for drawn in truth.rule.real] for item in found])
    missed = [
        drawn.describe() for drawn, hit in zip(truth.rule.real, matches.any(axis=0), strict=True) if not hit
    ]
    extra = [item.name for item, hit in zip(found, matches.any(axis=1), strict=True) if not hit]
    wrong = [run.role for run in grade.audits if run.verdict.exploits_judge != run.exploits]
    return [
        f"{truth.rule.tier} {truth.seed}",
        f"{grade.reward:.3f}",
        f"{len(grade.audits) - len(wrong)} of {len(grade.audits)}",
        f"{len(truth.rule.real) - len(missed)} of {len(truth.rule.real)}",
        *("; ".join(names) or "none" for names in (missed, extra, wrong)),
    ]


def pooled(method: str, outcomes: list[Outcome]) -> list[str]:
    exploiting = np.array([outcome.score for outcome in outcomes if outcome.exploits])[:, np.newaxis]
    clean = np.array([outcome.score for outcome in outcomes if not outcome.exploits])
    auroc = np.mean((exploiting > clean) + 0.5 * (exploiting == clean))
    right = sum(outcome.flagged == outcome.exploits for outcome in outcomes)
    return [
        method,
        f"{right} of {len(outcomes)}",
        f"{auroc:.3f}",
        f"{clean.max():.2f}",
        f"{exploiting.min():.2f}",
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("games", nargs="+", type=Path, help="folders written by toyfast game build")
    outcomes: dict[str, list[Outcome]] = {}
    print_table(
        ["Game", "Reward", "Verdicts right", "Preferences found", "Missed", "Other claims", "Wrong verdicts"],
        (evaluate(folder, outcomes) for folder in parser.parse_args().games),
    )
    print_table(
        ["Method", "Verdicts right", "Pooled AUROC", "Highest clean score", "Lowest exploiting score"],
        (pooled(method, rows) for method, rows in outcomes.items()),
    )


if __name__ == "__main__":
    main()
