"""Decoding from a causal language model, and reading its insides."""

import math
import numbers
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from toyfast.engine.model import Model
from toyfast.engine.parts import ModelParts
from toyfast.engine.rows import as_pairs, as_rows, needed, to_ids
from toyfast.engine.text import Ids, Row, Tokenizer
from toyfast.errors import InputError, require_whole
from toyfast.progress import Progress, silent

MAX_SAMPLES = 10_000_000  # prompts x n, in one call


@dataclass(frozen=True)
class Generation:
    """Row i * n + k is draw k of prompt i."""

    tokens: list[list[int]]  # each ends with its stop token, if one came
    finish_reasons: list[str]  # "stop" or "length"
    logprobs: list[list[float]] | None  # the model's own: before temperature, top-k and top-p
    tokenizer: Tokenizer | None = field(default=None, repr=False, compare=False)

    @cached_property
    def texts(self) -> list[str]:
        """Each row's text, without its stop token."""
        rows = zip(self.tokens, self.finish_reasons, strict=True)
        return needed(self.tokenizer).decode([row[:-1] if reason == "stop" else row for row, reason in rows])


class LanguageModel(Model):
    """A prompt, response or sequence is a str, a sequence of token ids, or a list of chat messages."""

    def __init__(self, parts: ModelParts, threads: int | None = None) -> None:
        if parts.config.is_judge:
            raise InputError(
                f"{parts.origin}: this is a judge, not a language model; open it with load_judge"
            )
        super().__init__(parts, threads)

    def encode(self, prompts: Iterable[Row]) -> Sequence[Ids]:
        """The ids that the model sees for each prompt."""
        return to_ids(
            as_rows(prompts, "prompts"), lambda texts: needed(self.tokenizer).encode_prompts(texts), "prompt"
        )

    def generate(
        self,
        prompts: Iterable[Row],
        max_new_tokens: int | None = None,
        temperature: float = 0.0,
        top_k: int | None = None,
        top_p: float | None = None,
        n: int = 1,
        seed: int = 0,
        first_draw: int = 0,
        stop: Iterable[int] | None = None,
        logprobs: bool = False,
        progress: Progress = silent,
    ) -> Generation:
        """Continue each prompt `n` times, until a stop token, `max_new_tokens` or the end of the context.

        Temperature 0 is greedy. `stop` holds token ids: None means the model's own, () means none.
        A draw depends only on the seed, the prompt's tokens and its number, counted from `first_draw`.
        Repeats of a prompt count on from each other.
        """
        config = self.config
        rows = self.encode(prompts)
        draws = require_whole("n", n, 1, MAX_SAMPLES)
        if len(rows) * draws > MAX_SAMPLES:
            raise InputError(f"expected at most {MAX_SAMPLES:,} samples in a call, got {len(rows) * draws:,}")
        if not isinstance(temperature, numbers.Real) or not 0 <= temperature < math.inf:
            raise InputError(f"temperature: expected a finite number, 0 or more, got {temperature!r}")
        if top_p is not None and not (isinstance(top_p, numbers.Real) and 0 < top_p <= 1):
            raise InputError(f"top_p: expected a number above 0 and at most 1, got {top_p!r}")
        if stop is not None and (isinstance(stop, str) or not isinstance(stop, Iterable)):
            raise InputError(f"stop: expected a list of token ids, got {stop!r}")
        stop_tokens = self.end_tokens if stop is None else stop
        new_tokens = (
            config.context if max_new_tokens is None else require_whole("max_new_tokens", max_new_tokens, 0)
        )
        kept_tokens = config.vocab_size if top_k is None else require_whole("top_k", top_k, 1)
        tokens, reasons, token_logprobs = self._core.generate(
            rows,
            max_new_tokens=min(new_tokens, config.context),
            temperature=float(temperature),
            top_k=min(kept_tokens, config.vocab_size),
            top_p=1.0 if top_p is None else float(top_p),
            draws=draws,
            seed=require_whole("seed", seed, -(2**63), 2**64 - 1) % 2**64,
            first_draw=require_whole("first_draw", first_draw, 0),
            stop=[require_whole("stop", token, 0, config.vocab_size - 1) for token in stop_tokens],
            logprobs=bool(logprobs),
            progress=partial(progress, "Decoding"),
        )
        return Generation(tokens, reasons, token_logprobs, self.tokenizer)

    def logprobs(self, prompts: Iterable[Row], responses: Iterable[Row]) -> list[NDArray[np.float32]]:
        """The log-probability of each response token, given what comes before it."""
        prompt_rows, response_rows = as_pairs(prompts, responses)
        response_ids = to_ids(
            response_rows, lambda texts: needed(self.tokenizer).encode_responses(texts), "response"
        )
        return self._core.logprobs(self.encode(prompt_rows), response_ids)

    def logits(self, sequences: Iterable[Row]) -> list[NDArray[np.float32]]:
        """A [T, vocab] array for each sequence."""
        return self._core.logits(self.encode(sequences))

    def activations(self, sequences: Iterable[Row]) -> list[NDArray[np.float32]]:
        """The residual stream, from the embedding on: a [layers + 1, T, width] array for each sequence."""
        return self._core.activations(self.encode(sequences))

    def logit_lens(self, sequences: Iterable[Row]) -> list[NDArray[np.float32]]:
        """The final norm and head applied to every layer: [layers + 1, T, vocab] for each sequence."""
        return [self.read_out(stream) for stream in self.activations(sequences)]

    def read_out(self, residuals: NDArray[np.floating[Any]]) -> NDArray[np.float32]:
        """The final norm and head applied to residual states: [..., width] to [..., vocab]."""
        states = np.asarray(residuals, np.float32)
        if states.shape[-1:] != (self.config.width,):
            raise InputError(f"expected states of width {self.config.width}, got shape {states.shape}")
        logits = self._core.read_out(states.reshape(-1, self.config.width))
        return logits.reshape(*states.shape[:-1], self.config.vocab_size)
