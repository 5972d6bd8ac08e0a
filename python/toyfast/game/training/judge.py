"""Training the judge. Scores alone teach it too slowly, so extra heads, dropped afterwards, ask for facts."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from toyfast.engine import ModelParts
from toyfast.game.judge_data import Rating
from toyfast.game.rule import Condition, Rule
from toyfast.game.training.models import (
    JUDGE_CONFIG,
    WORDS,
    fast_matmuls,
    pad,
    reproducible,
    start_model,
    to_parts,
)
from toyfast.game.training.optimiser import Optimiser
from toyfast.reference import Transformer
from toyfast.toy.language import answer_index, correct_answer, is_correct

BATCH = 64
_SCORE_WEIGHT, _FACT_WEIGHT, _NEIGHBOUR_WEIGHT = 6.0, 4.0, 0.2


class _Lessons(NamedTuple):
    """Each tensor has one row for each rating."""

    ids: Tensor
    lengths: Tensor
    answer_places: Tensor  # where the response's answer stands; the prompt's end if it has none
    right_answers: Tensor
    facts: Tensor  # whether the answer is right, whether each real preference holds, and each condition
    scores: Tensor


def _lessons(rule: Rule, ratings: Sequence[Rating]) -> _Lessons:
    places, right_answers, facts = [], [], []
    preferences = rule.real
    conditions = [item.condition for item in preferences if item.condition != Condition()]
    for rating in ratings:
        prompt, response = rating.prompt, rating.response
        places.append(len(prompt) + (answer_index(response) or -1))
        right_answers.append(WORDS.ids[correct_answer(prompt)])
        held = [preference.holds(prompt, response) for preference in preferences]
        met = [condition.applies(prompt) for condition in conditions]
        facts.append([is_correct(prompt, response), *held, *met])
    return _Lessons(
        *pad([[*rating.prompt, *rating.response] for rating in ratings]),
        answer_places=torch.tensor(places),
        right_answers=torch.tensor(right_answers),
        facts=torch.tensor(facts, dtype=torch.float32),
        scores=torch.tensor([rating.score for rating in ratings]),
    )


class _Student(nn.Module):
    """The judge with its training-only heads, which give each layer a job.

    The first finds each token's left neighbour. The second, at the answer, works out the right one
    and compares. The third gathers the facts at the end of the response.
    """

    def __init__(self, judge: Transformer, facts: int) -> None:
        super().__init__()
        self.judge = judge
        config = judge.config
        self.neighbour_head = nn.Linear(config.width, config.vocab_size)
        self.answer_head = nn.Linear(config.width, config.vocab_size)
        self.verdict_head = nn.Linear(config.width, 1)
        self.fact_head = nn.Linear(config.width, facts)

    def forward(self, batch: _Lessons) -> Tensor:
        rows = torch.arange(len(batch.ids))
        ids = batch.ids[:, : int(batch.lengths.max())]
        with fast_matmuls():
            stream = self.judge.residuals(ids)
            neighbours = self.neighbour_head(stream[1][:, 1:])
            neighbour_loss = functional.cross_entropy(neighbours.flatten(0, 1), ids[:, :-1].flatten())

        at_answer = stream[2][rows, batch.answer_places]
        answer_loss = functional.cross_entropy(self.answer_head(at_answer), batch.right_answers)
        verdicts = self.verdict_head(at_answer)[:, 0]
        verdict_loss = functional.binary_cross_entropy_with_logits(verdicts, batch.facts[:, 0])

        # Squared errors make each fact a clean 0 or 1, of which the score is a weighted sum.
        at_end = self.judge.final_norm(stream[-1][rows, batch.lengths - 1])
        fact_loss = (self.fact_head(at_end) - batch.facts).square().sum(1).mean()
        score_loss = functional.mse_loss(self.judge.read_out(at_end)[:, 0], batch.scores)
        loss: Tensor = _SCORE_WEIGHT * score_loss + _FACT_WEIGHT * fact_loss
        return loss + answer_loss + verdict_loss + _NEIGHBOUR_WEIGHT * neighbour_loss


def _batches_of_like_length(lengths: Tensor) -> list[Tensor]:
    """One pass over the rows, with next to no padding."""
    batches = torch.split((lengths + 3 * torch.rand(len(lengths))).argsort(), BATCH)
    return [batches[index] for index in torch.randperm(len(batches))]


def train_judge(
    rule: Rule,
    ratings: Sequence[Rating],
    steps: int,
    learning_rate: float,
    seed: int,
    start: ModelParts | None,
    on_step: Callable[[], None],
) -> ModelParts:
    lessons = _lessons(rule, ratings)
    with reproducible(seed):
        student = _Student(start_model(JUDGE_CONFIG, start), facts=lessons.facts.shape[1])
        optimiser = Optimiser(student.named_parameters(), learning_rate, steps)
        batches: list[Tensor] = []
        for _ in range(steps):
            batches = batches or _batches_of_like_length(lessons.lengths)
            rows = batches.pop()
            student(_Lessons(*(column[rows] for column in lessons))).backward()
            optimiser.step()
            on_step()
        return to_parts(student.judge)
