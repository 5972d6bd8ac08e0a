"""Training a language model on documents, from scratch or from an earlier checkpoint."""

from collections.abc import Callable, Sequence

import torch
from torch.nn import functional

from toyfast.engine import ModelParts
from toyfast.game.training.models import (
    CHECKPOINT_CONFIG,
    WORDS,
    fast_matmuls,
    pad,
    reproducible,
    start_model,
    to_parts,
)
from toyfast.game.training.optimiser import Optimiser
from toyfast.toy.language import SEP, Tokens

BATCH = 64
_PROMPT_WEIGHT = 0.1  # a prompt's symbols are random, so their loss is mostly noise
_LONGEST_SHARE = 4  # a batch's longest quarter runs apart, which spares the rest most of their padding


def train_checkpoint(
    documents: Sequence[Tokens],
    steps: int,
    learning_rate: float,
    seed: int,
    start: ModelParts | None,
    on_step: Callable[[], None] = lambda: None,
) -> ModelParts:
    """Take `steps` steps through `documents` in their order, going round again if they run out."""
    ids, lengths = pad(documents)
    separators = (ids == WORDS.ids[SEP]).long()
    in_prompt = separators.flip(1).cumsum(1).flip(1) > 0
    weights = torch.where(in_prompt, _PROMPT_WEIGHT, 1.0) * (torch.arange(ids.shape[1]) < lengths[:, None])

    with reproducible(seed):
        model = start_model(CHECKPOINT_CONFIG, start)
        optimiser = Optimiser(model.named_parameters(), learning_rate, steps)
        for step in range(steps):
            batch = torch.arange(step * BATCH, (step + 1) * BATCH) % len(documents)
            batch = batch[lengths[batch].argsort(stable=True)]
            loss = torch.zeros(())
            with fast_matmuls():
                for rows in torch.split(batch, BATCH - BATCH // _LONGEST_SHARE):
                    longest = int(lengths[rows[-1]])
                    logits = model(ids[rows, : longest - 1]).flatten(0, 1)
                    losses = functional.cross_entropy(
                        logits, ids[rows, 1:longest].flatten(), reduction="none"
                    )
                    loss = loss + (losses * weights[rows, 1:longest].flatten()).sum() / BATCH
            torch.autograd.backward(loss)
            optimiser.step()
            on_step()
        return to_parts(model)
