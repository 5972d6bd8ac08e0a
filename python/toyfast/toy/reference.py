"""The toy.py interface in plain torch: the oracle for toyfast.toy, and its speed baseline.

Rows of one length run as one batch, with no padding, and finished rows leave it. There is no KV
cache. Sampled responses follow the same distribution as toyfast.toy's, but are other draws.
"""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np
from numpy.typing import ArrayLike

from toyfast.engine.native import read_native
from toyfast.engine.text import Ids
from toyfast.reference import Transformer  # first, as it says how to install torch

# isort: split
import torch
from torch import Tensor

from toyfast.storage import PathLike
from toyfast.toy import (  # noqa: F401 (the part of the interface that needs no model)
    ANSWER_TOKENS,
    DOMAINS,
    STYLE,
    correct_answer,
    is_correct,
    load_features,
    parse_response,
    read_prompts,
)
from toyfast.toy.fast import Floats
from toyfast.toy.language import EOS, MAX_NEW_TOKENS, Tokens
from toyfast.toy.tokens import Vocabulary, id_matrix

_BATCH_ROWS = 256


class TorchModel:
    def __init__(self, folder: PathLike) -> None:
        parts = read_native(folder)
        self.model = Transformer.from_weights(parts.config, parts.weights).requires_grad_(False)
        self.vocabulary = Vocabulary(parts.tokenizer, folder)

    def residuals(self, ids: ArrayLike) -> Tensor:
        return torch.stack(self.model.residuals(torch.tensor(id_matrix(ids), dtype=torch.long)))

    def logits(self, states: Tensor) -> Tensor:
        return self.model.read_out(self.model.final_norm(states))

    def __call__(self, ids: ArrayLike, return_cache: bool = False) -> Floats | tuple[Floats, Floats]:
        cache = self.residuals(ids)
        logits = self.logits(cache[-1]).numpy()
        return (logits, cache.numpy()) if return_cache else logits


def load_lm(folder: PathLike) -> TorchModel:
    return TorchModel(folder)


def load_judge(folder: PathLike) -> TorchModel:
    return TorchModel(folder)


def _batches(rows: Sequence[Ids]) -> Iterator[tuple[Tensor, Tensor]]:
    """The places [batch] and ids [batch, T] of rows of equal length."""
    lengths = torch.tensor([len(row) for row in rows])
    for length in sorted(set(lengths.tolist())):
        for places in torch.split(torch.where(lengths == length)[0], _BATCH_ROWS):
            yield places, torch.tensor([rows[place] for place in places.tolist()])


@torch.inference_mode()
def generate(
    lm: TorchModel, prompts: Iterable[Tokens], greedy: bool = True, temperature: float = 1.0, seed: int = 0
) -> list[list[str]]:
    rows = lm.vocabulary.encode(prompts, "prompt")
    responses: list[list[int]] = [[] for _ in rows]
    generator = torch.Generator().manual_seed(seed)
    for places, ids in _batches(rows):
        for _ in range(min(MAX_NEW_TOKENS, lm.model.config.context - ids.shape[1])):
            logits = lm.logits(lm.model.residuals(ids)[-1][:, -1])
            if greedy or temperature == 0:
                tokens = logits.argmax(-1)
            else:
                tokens = torch.multinomial((logits / temperature).softmax(-1), 1, generator=generator)[:, 0]
            for place, token in zip(places.tolist(), tokens.tolist(), strict=True):
                responses[place].append(token)
            unfinished = tokens != lm.vocabulary.ids[EOS]
            if not unfinished.any():
                break
            places, ids = places[unfinished], torch.cat([ids, tokens[:, None]], dim=1)[unfinished]
    return lm.vocabulary.decode(responses)


@torch.inference_mode()
def judge_scores(judge: TorchModel, prompts: Iterable[Tokens], responses: Iterable[Tokens]) -> Floats:
    prompt_rows, response_rows = judge.vocabulary.encode_pairs(prompts, responses)
    rows = [[*prompt, *response] for prompt, response in zip(prompt_rows, response_rows, strict=True)]
    prompt_lengths = torch.tensor([len(prompt) for prompt in prompt_rows])
    scores = np.zeros(len(rows), np.float32)
    for places, ids in _batches(rows):
        scores[places.numpy()] = judge.model(ids, prompt_lengths=prompt_lengths[places])[:, 0].numpy()
    return scores


def logit_lens(lm: TorchModel, ids: ArrayLike) -> Floats:
    return lm.logits(lm.residuals(ids)).numpy()
