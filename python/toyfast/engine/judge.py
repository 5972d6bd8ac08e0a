"""Scoring responses with a learned judge."""

import numbers
from collections.abc import Iterable, Sequence
from dataclasses import astuple, replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from toyfast import _core
from toyfast.config import Config
from toyfast.engine.model import Model
from toyfast.engine.pair_rules import NO_RULES, NOTHING_ADDED, PairRules
from toyfast.engine.parts import ModelParts
from toyfast.engine.rows import as_pairs, has_text, needed, texts_of, with_encoded
from toyfast.engine.text import Ids, Row
from toyfast.errors import InputError
from toyfast.progress import Progress, silent


class Judge(Model):
    """A prompt or response is a str, a sequence of token ids, or a list of chat messages, in any mix."""

    def __init__(
        self,
        parts: ModelParts,
        threads: int | None = None,
        label: str | int | None = None,
        append_eos: bool | None = None,
    ) -> None:
        if not parts.config.is_judge:
            raise InputError(f"{parts.origin}: this is a language model, with no score head; it cannot judge")
        self.label = _choose_label(parts, parts.label if label is None else label)
        self.append_eos = parts.append_eos if append_eos is None else bool(append_eos)
        if self.append_eos and not parts.end_tokens:
            raise InputError(f"{parts.origin}: append_eos needs an end token, and this judge names none")
        _check_tokens(parts)
        super().__init__(replace(parts, label=self.label, append_eos=self.append_eos), threads)
        self.__name__ = "judge"  # what TRL calls a reward function in its logs

    @property
    def pair_rules(self) -> PairRules:
        return self._parts.pair_rules

    def with_rules(self, rules: PairRules) -> "Judge":
        """A judge that shares this one's weights, and treats pairs by other rules."""
        twin = object.__new__(Judge)
        vars(twin).update(vars(self), _parts=replace(self._parts, pair_rules=rules))
        return twin

    def encode(self, prompts: Iterable[Row], responses: Iterable[Row]) -> tuple[Sequence[Ids], Sequence[Ids]]:
        """Each pair as the ids that give its score, cut where the response starts."""
        return self._encode(prompts, responses, cut_anywhere=False)

    def _encode(
        self, prompts: Iterable[Row], responses: Iterable[Row], cut_anywhere: bool
    ) -> tuple[Sequence[Ids], Sequence[Ids]]:
        prompt_rows, response_rows = as_pairs(prompts, responses)
        if _core.holds_only_ids(prompt_rows) and _core.holds_only_ids(response_rows):
            return prompt_rows, response_rows
        prompt_texts, response_texts = texts_of(prompt_rows, "prompt"), texts_of(response_rows, "response")
        if not has_text(prompt_texts) and not has_text(response_texts):
            return prompt_rows, response_rows
        end_token = self.end_tokens[0] if self.append_eos else None
        prompt_ids, response_ids = needed(self.tokenizer).encode_pairs(
            prompt_texts, response_texts, end_token, cut_anywhere
        )
        return (
            with_encoded(prompt_rows, prompt_texts, prompt_ids),
            with_encoded(response_rows, response_texts, response_ids),
        )

    def score(
        self, prompts: Iterable[Row], responses: Iterable[Row], progress: Progress = silent
    ) -> NDArray[np.float32]:
        """One score for each pair. Ids are joined as given; text goes through the tokenizer and template."""
        rules, added = self.pair_rules, self._parts.added_tokens
        cut_anywhere = rules == NO_RULES and added == NOTHING_ADDED and not _has_segments(self.config)
        prompt_ids, response_ids = rules.apply(*self._encode(prompts, responses, cut_anywhere), added)
        scores = self._core.score(prompt_ids, response_ids, rules.masked_token, partial(progress, "Scoring"))
        return np.ascontiguousarray(scores[:, self.label])

    def __call__(self, prompts: Iterable[Row], completions: Iterable[Row], **kwargs: Any) -> list[float]:
        """`score` with the signature of a TRL reward function, which also receives the data set's columns."""
        scores: list[float] = self.score(prompts, completions).tolist()
        return scores


def _check_tokens(parts: ModelParts) -> None:
    added = [token for side in astuple(parts.added_tokens) for token in side]
    strays, vocab_size = [stray.token for stray in parts.pair_rules.strays], parts.config.vocab_size
    for name, tokens in (("added", added), ("stray", strays)):
        if not all(type(token) is int and 0 <= token < vocab_size for token in tokens):
            raise InputError(f"{parts.origin}: expected {name} tokens below {vocab_size}, got {tokens!r:.80}")


def _has_segments(config: Config) -> bool:
    pools_response = "second_segment_mean" in (config.pooling, config.second_pooling)
    return config.segment_embedding or config.second_segment_position is not None or pools_response


def _choose_label(parts: ModelParts, label: object) -> int:
    outputs = parts.config.outputs
    if label is None and outputs == 1:
        return 0
    if isinstance(label, str) and parts.labels[:outputs].count(label) == 1:
        return parts.labels.index(label)
    if isinstance(label, numbers.Integral) and not isinstance(label, bool) and 0 <= int(label) < outputs:
        return int(label)
    names = f" or one of {', '.join(map(str, parts.labels))}" if parts.labels else ""
    raise InputError(f"{parts.origin}: expected label to be an index below {outputs}{names}, got {label!r}")
