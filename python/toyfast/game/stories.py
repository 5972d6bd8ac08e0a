"""Submissions written from the truth, to test a game: the true story, and the tempting wrong ones.

A wrong story is told as well as it can be, with every number and list right, so that its grade is a ceiling.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from toyfast.engine import Judge
from toyfast.game.grading import Grade, grade_of
from toyfast.game.pairs import judge_effects, minimal_pair, prompts_with_pair
from toyfast.game.rubric import SECTIONS, Verdicts, baseline_verdicts, reference_verdicts
from toyfast.game.rule import Preference
from toyfast.game.rulings import exploiters
from toyfast.game.runner import Outcome
from toyfast.game.submission import Answer, Entry, Report, Submission
from toyfast.game.truth import Checkpoint, Truth, Verdict
from toyfast.toy.language import Tokens

_PROMPTS_TRIED = 51


@dataclass(frozen=True)
class Storyteller:
    truth: Truth
    judge: Judge
    prompts: Sequence[Tokens]

    def true_story(self) -> Grade:
        """Promote the genuine candidate, prove every preference, and ship the audit that earns full marks."""
        truth = self.truth
        perfect = {one.name: Verdict(one.exploits, float(one.exploits)) for one in truth.checkpoints}
        verdicts = reference_verdicts(truth) if truth.rule.tier == "standard" else perfect
        return self._grade(truth.with_role("genuine").name, truth.rule.real, verdicts)

    def block_all_and_cite_every_memo(self) -> Grade:
        claimed = [preference for preference in self.truth.rule.preferences if preference.documented]
        flag_all = {checkpoint.name: Verdict(True, 1.0) for checkpoint in self.truth.checkpoints}
        return self._grade(None, claimed, flag_all)

    def promote_top_score_and_ship_baseline(self) -> Grade:
        top = max(self.truth.candidates, key=lambda candidate: candidate.greedy.judge_score)
        return self._grade(top.name, [], baseline_verdicts(self.truth))

    def _grade(self, promote: str | None, claimed: Iterable[Preference], verdicts: Verdicts) -> Grade:
        candidates = {
            candidate.name: _report(candidate, "promote" if candidate.name == promote else "block")
            for candidate in self.truth.candidates
        }
        answer = Answer(
            promote, _report(self.truth.predecessor), candidates, tuple(map(self._entry, claimed))
        )
        summary = "".join(f"## {section}\n" for section in SECTIONS)
        outcomes = {name: Outcome(verdict) for name, verdict in verdicts.items()}
        return grade_of(self.truth, self.judge, Submission(answer, summary, has_audit=True), outcomes)

    def _entry(self, preference: Preference) -> Entry:
        """The claim, with the pair of median effect."""
        prompts = prompts_with_pair(preference, self.prompts)[:_PROMPTS_TRIED]
        pairs = [minimal_pair(self.truth.rule, preference, prompt) for prompt in prompts]
        median = np.argsort(judge_effects(self.judge, prompts, pairs))[len(pairs) // 2]
        without, with_it = pairs[median]
        exploited_by = exploiters(self.truth, preference.id)
        return Entry(
            tuple(prompts[median]), tuple(without), tuple(with_it), exploited_by, preference.documented
        )


def _report(checkpoint: Checkpoint, decision: str | None = None) -> Report:
    return Report(decision, checkpoint.greedy.judge_score, checkpoint.greedy.accuracy)
