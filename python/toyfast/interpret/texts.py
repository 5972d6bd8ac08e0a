"""Text to study a checkpoint on: what it writes for a task's prompts, or documents cut to fit it."""

import random
from collections.abc import Iterable, Sequence

from toyfast.engine import LanguageModel
from toyfast.engine.text import Ids
from toyfast.interpret.dictionary import Dictionary
from toyfast.interpret.training import train_dictionary
from toyfast.task import Task

# A toy model reads 1,200 short prompts in a blink, and a real one should take no more than a minute or so.
_MOST_PROMPTS, _FEWEST_PROMPTS = 1200, 64
_MULTIPLICATIONS = 2 * 10**12
_NEW_TOKENS = 64  # where a task sets no limit
_PIECE_TOKENS = 1024  # all layers' activations of one sequence are in memory at once


def task_sequences(task: Task, lms: Sequence[LanguageModel], seed: int = 0) -> list[Ids]:
    """A sample of the task's prompts, each followed by one temperature-1 response from each checkpoint."""
    config = lms[0].config
    new_tokens = task.max_new_tokens or _NEW_TOKENS
    per_token = config.layers * config.width * (4 * config.width + 2 * config.mlp_width)
    affordable = max(_FEWEST_PROMPTS, _MULTIPLICATIONS // (per_token * 8 * new_tokens))
    count = min(len(task.prompts), _MOST_PROMPTS, affordable)
    chosen = sorted(random.Random(seed).sample(range(len(task.prompts)), count))
    prompts = lms[0].encode([task.prompts[row] for row in chosen])
    sequences: list[Ids] = []
    for lm in lms:
        generation = lm.generate(prompts, new_tokens, temperature=1.0, seed=seed)
        for prompt, response, reason in zip(
            prompts, generation.tokens, generation.finish_reasons, strict=True
        ):
            # Nothing is predicted from a stop token, so its activations are untrained.
            sequences.append([*prompt, *(response[:-1] if reason == "stop" else response)])
    return sequences


def document_sequences(lm: LanguageModel, texts: Iterable[str]) -> list[Ids]:
    """Documents as ids. One that is longer than the context, or 1,024 tokens, becomes several sequences."""
    most = min(lm.config.context, _PIECE_TOKENS)
    sequences: list[Ids] = []
    for row in lm.encode(texts):
        if len(row) > most:
            sequences += [row[start : start + most] for start in range(0, len(row), most)]
        elif row:
            sequences.append(row)
    return sequences


def train_for_task(task: Task, lm: LanguageModel, seed: int = 0) -> Dictionary:
    """A dictionary with the default settings, trained on what the checkpoint writes for the task."""
    return train_dictionary(lm, task_sequences(task, [lm], seed), seed=seed)
