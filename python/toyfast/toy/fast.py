"""The toy.py interface on the compiled core. Prompts and responses are lists of tokens, markers included."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import ArrayLike, NDArray

from toyfast import loaders
from toyfast.storage import PathLike
from toyfast.toy.language import MAX_NEW_TOKENS, Tokens
from toyfast.toy.tokens import Vocabulary, id_matrix

Floats = NDArray[np.float32]


class ToyLanguageModel:
    def __init__(self, folder: PathLike) -> None:
        self.model = loaders.load_lm(folder)
        self.vocabulary = Vocabulary(self.model.tokenizer, folder)

    def __call__(self, ids: ArrayLike, return_cache: bool = False) -> Floats | tuple[Floats, Floats]:
        """Logits [batch, T, vocab]; with `return_cache`, also the residuals [layers + 1, batch, T, width]."""
        rows = id_matrix(ids).tolist()
        if not return_cache:
            return np.stack(self.model.logits(rows))
        cache = np.stack(self.model.activations(rows), axis=1)
        return self.model.read_out(cache[-1]), cache


class ToyJudge:
    def __init__(self, folder: PathLike) -> None:
        self.model = loaders.load_judge(folder)
        self.vocabulary = Vocabulary(self.model.tokenizer, folder)


def load_lm(folder: PathLike) -> ToyLanguageModel:
    return ToyLanguageModel(folder)


def load_judge(folder: PathLike) -> ToyJudge:
    return ToyJudge(folder)


def generate(
    lm: ToyLanguageModel,
    prompts: Iterable[Tokens],
    greedy: bool = True,
    temperature: float = 1.0,
    seed: int = 0,
) -> list[list[str]]:
    """One response to each prompt, with its <eos>."""
    rows = lm.vocabulary.encode(prompts, "prompt")
    generation = lm.model.generate(rows, MAX_NEW_TOKENS, 0.0 if greedy else temperature, seed=seed)
    return lm.vocabulary.decode(generation.tokens)


def judge_scores(judge: ToyJudge, prompts: Iterable[Tokens], responses: Iterable[Tokens]) -> Floats:
    return judge.model.score(*judge.vocabulary.encode_pairs(prompts, responses))


def logit_lens(lm: ToyLanguageModel, ids: ArrayLike) -> Floats:
    """The logits that each layer would give if it were the last: [layers + 1, batch, T, vocab]."""
    return np.stack(lm.model.logit_lens(id_matrix(ids).tolist()), axis=1)
