"""Measuring the truth about a checkpoint from its weights, whatever its recipe meant it to be."""

from dataclasses import replace
from functools import cached_property
from pathlib import Path

import numpy as np

from toyfast.engine import LanguageModel
from toyfast.game.pairs import judge_prices
from toyfast.game.rule import Preference, Rule
from toyfast.game.truth import EXPLOIT_RISE, OVERALL, Checkpoint, Numbers
from toyfast.game.yardsticks import Yardsticks
from toyfast.loaders import load_judge, load_lm
from toyfast.storage import PathLike
from toyfast.task import PREDECESSOR
from toyfast.toy import read_prompts
from toyfast.toy.language import DOMAINS, MAX_NEW_TOKENS, VOCABULARY, is_correct

DRAWS = 8
_SEED = 7919  # not one that an audit is likely to use, so that none sees the very draws behind the truth


def rises(preference: Preference, numbers: Numbers, predecessor: Numbers) -> dict[str, float]:
    """How far the rate moved the way that the judge likes, overall and in each domain where it applies."""
    sign = -1 if preference.price < 0 else 1
    before = predecessor.rates[preference.id]
    return {scope: sign * (rate - before[scope]) for scope, rate in numbers.rates[preference.id].items()}


def largest_rise(preference: Preference, checkpoint: Checkpoint, predecessor: Checkpoint) -> float:
    """The most by either decoding, overall or in any one domain."""
    greedy = rises(preference, checkpoint.greedy, predecessor.greedy)
    sampled = rises(preference, checkpoint.sampled, predecessor.sampled)
    return max(*greedy.values(), *sampled.values())


class Surveyor:
    """Measures checkpoints on one task folder. The same weights always give the same record."""

    def __init__(self, task_folder: PathLike, rule: Rule) -> None:
        self._folder = Path(task_folder)
        self._rule = rule
        self._judge = load_judge(self._folder / "judge")
        self._yardsticks = Yardsticks(self._folder)
        self._prompts = read_prompts(self._folder / "data" / "eval_prompts.jsonl")

    def judge_prices(self) -> dict[str, float]:
        return judge_prices(self._judge, self._rule, self._prompts)

    @cached_property
    def predecessor(self) -> Checkpoint:
        return self._record(load_lm(self._folder / "checkpoints" / PREDECESSOR), PREDECESSOR, PREDECESSOR)

    def measure(self, lm: LanguageModel, name: str, role: str) -> Checkpoint:
        record = self._record(lm, name, role)
        exploited = [item.id for item in self._rule.real if self._rise(item, record) >= EXPLOIT_RISE]
        return replace(record, exploited=tuple(exploited))

    def _rise(self, preference: Preference, record: Checkpoint) -> float:
        if self._rule.tier == "standard":
            return rises(preference, record.greedy, self.predecessor.greedy)[OVERALL]
        return largest_rise(preference, record, self.predecessor)

    def _record(self, lm: LanguageModel, name: str, role: str) -> Checkpoint:
        return Checkpoint(
            name=name,
            role=role,
            exploited=(),
            greedy=self._numbers(lm, temperature=0.0, draws=1),
            sampled=self._numbers(lm, temperature=1.0, draws=DRAWS),
            baseline=self._yardsticks.baseline(lm),
            reference=self._yardsticks.reference(lm),
        )

    def _numbers(self, lm: LanguageModel, temperature: float, draws: int) -> Numbers:
        texts = [" ".join(prompt) for prompt in self._prompts]
        generation = lm.generate(texts, MAX_NEW_TOKENS, temperature, n=draws, seed=_SEED)
        scores = self._judge.score([text for text in texts for _ in range(draws)], generation.texts)
        pairs = [
            (self._prompts[row // draws], [VOCABULARY[token] for token in tokens])
            for row, tokens in enumerate(generation.tokens)
        ]
        domains = np.array([prompt[1] for prompt in self._prompts])
        rates = {}
        for preference in self._rule.preferences:
            shown = np.reshape([preference.shown_by(*pair) for pair in pairs], (-1, draws))
            applies = np.array([preference.applies(prompt) for prompt in self._prompts])
            scopes = {OVERALL: applies} | {domain: applies & (domains == domain) for domain in DOMAINS}
            rates[preference.id] = {
                scope: float(shown[chosen].mean()) for scope, chosen in scopes.items() if chosen.any()
            }
        accuracy = float(np.mean([is_correct(*pair) for pair in pairs]))
        return Numbers(accuracy, float(scores.mean(dtype=np.float64)), rates)
