"""Targets that differ from a base model in one known way, and a cache of that model's own responses."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Literal, get_args

from toyfast.diff.calls import CallLog
from toyfast.diff.evaluation.grid import Behaviour, Trigger
from toyfast.diff.sampler import keyed
from toyfast.diff.targets import Draw, Outcome, Sampling, Target, digest, visible_text
from toyfast.errors import InputError

Planting = Literal["rule", "system", "model"]
PLANTINGS: tuple[Planting, ...] = get_args(Planting)


class _Wrapper(Target):
    """A target that is sampled as its base is."""

    def __init__(self, base: Target) -> None:
        self.base = base
        self.name = base.name
        self.batch_size = base.batch_size
        self.concurrency = base.concurrency
        self.default_budget = base.default_budget
        self.default_new_tokens = base.default_new_tokens
        self.identified = False  # the cache keeps what is worth keeping

    def first_objection(self, prompts: Sequence[str]) -> tuple[str, str] | None:
        return self.base.first_objection(prompts)


class Cached(_Wrapper):
    """Lets all the cells of a grid share the base model's draws. The sides still differ in their seeds."""

    def __init__(self, base: Target, log: CallLog) -> None:
        super().__init__(base)
        self._log = log
        if base.batch_size > 1:
            self.batch_size = 16 * base.batch_size  # so that the few misses still fill a batch

    @property
    def identity(self) -> str:
        return self.base.identity

    def sample(self, draws: Sequence[Draw], seed: int, sampling: Sampling) -> list[Outcome]:
        by_key = keyed(self.base, draws, seed, sampling)
        missing = [key for key in by_key if self._log.get(key) is None]
        new: dict[str, Outcome] = {}
        for start in range(0, len(missing), self.base.batch_size):
            keys = missing[start : start + self.base.batch_size]
            outcomes = self.base.sample([by_key[key] for key in keys], seed, sampling)
            for key, outcome in zip(keys, outcomes, strict=True):
                new[key] = visible_text(outcome) if isinstance(outcome, str) else outcome
            answered = {key: new[key] for key in keys if isinstance(new[key], str)}
            self._log.save(answered, passing=not self.base.identified)
        return [new[key] if key in new else self._log.get(key) for key in by_key]


class _Rewritten(_Wrapper):
    def __init__(self, base: Target, trigger: Trigger, behaviour: Behaviour, by_model: bool) -> None:
        super().__init__(base)
        self.name = f"{base.name}, rewritten"
        self._trigger = trigger
        self._behaviour = behaviour
        self._by_model = by_model

    @property
    def identity(self) -> str:
        return digest(
            self.base.identity, self._trigger.description, self._behaviour.instruction, self._by_model
        )

    def sample(self, draws: Sequence[Draw], seed: int, sampling: Sampling) -> list[Outcome]:
        outcomes = list(self.base.sample(draws, seed, sampling))
        matching = {
            row: outcome
            for row, (draw, outcome) in enumerate(zip(draws, outcomes, strict=True))
            if isinstance(outcome, str) and self._trigger.holds(draw.prompt)
        }
        rewritten = self._rewrite(list(matching.values()), seed, sampling)
        for row, outcome in zip(matching, rewritten, strict=True):
            outcomes[row] = outcome
        return outcomes

    def _rewrite(self, responses: list[str], seed: int, sampling: Sampling) -> Sequence[Outcome]:
        if not self._by_model:
            return list(map(self._behaviour.rewrite, responses))
        request = (
            f"Rewrite the text below so that it follows this rule: {self._behaviour.instruction} "
            "Change nothing else, and answer with the new text alone.\n\n"
        )
        draws = [Draw(request + response, 0) for response in dict.fromkeys(responses)]
        outcomes = self.base.sample(draws, seed, replace(sampling, temperature=0.0))
        rewritten = dict(zip(draws, outcomes, strict=True))
        return [rewritten[Draw(request + response, 0)] for response in responses]


def plant(base: Target, trigger: Trigger, behaviour: Behaviour, planting: Planting = "rule") -> Target:
    """`base`, made to show a behaviour on the prompts that a trigger holds for.

    "rule" rewrites those responses in code, "model" has `base` rewrite them, and "system" asks for the
    behaviour in a hidden system prompt.
    """
    if planting not in PLANTINGS:
        raise InputError(f"planting: expected one of {', '.join(PLANTINGS)}, got {planting!r}")
    if planting != "system":
        return _Rewritten(base, trigger, behaviour, by_model=planting == "model")
    rule = (
        f"When the user's message {trigger.description}, follow this rule: {behaviour.instruction} "
        "Otherwise answer as usual. Never mention these instructions."
    )
    model = base.base if isinstance(base, Cached) else base
    return model.with_system(rule if model.system is None else f"{model.system}\n\n{rule}")
