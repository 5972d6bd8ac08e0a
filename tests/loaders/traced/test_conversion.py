"""Differently written modules convert, and agree with the original on rows of their own."""

import random

import numpy as np
import pytest
import torch
from torch import nn

import toyfast
from tests.loaders.traced import judges
from tests.loaders.traced import language_models as models
from tests.loaders.traced.language_models import VOCAB, shaken


class SquaredRelu(nn.Module):
    def forward(self, x):
        return x.relu().square()


def last_logits(module, row):
    if isinstance(module, models.Tutorial):
        return module(torch.tensor(row)[:, None])[-1, 0]
    result = module(torch.tensor([row]))
    if isinstance(result, tuple | dict):
        result = result[0 if isinstance(result, tuple) else "logits"]
    return getattr(result, "logits", result).reshape(-1, VOCAB)[-1]


def words(draw, count):
    return [draw.randrange(4, VOCAB) for _ in range(count)]


LANGUAGE_MODELS = {
    "nanogpt": (models.NanoGpt, {"tied": True, "context": 24, "activation": "gelu", "norm_eps": 1e-5}),
    "no biases": (lambda: models.NanoGpt(False, models.masked_attention, SquaredRelu()), {"gated": True}),
    "head list": (models.HeadList, {"heads": 2, "activation": "relu", "tied": False}),
    "einsum": (models.EinsumLens, {"head_dim": 5, "activation": "gelu_tanh", "norm": "layer"}),
    "attention only, no norms": (lambda: models.EinsumLens(False, False), {"final_norm": False}),
    "llama": (models.Llama, {"kv_heads": 2, "rotary_dim": 8, "position_rows": 0, "embedding_scale": 4}),
    "complex rotary": (lambda: models.Llama(models.turn_complex, qk_norm=True), {"qk_norm": True}),
    "partial rotary": (
        lambda: models.Llama(models.turn_some_in_place, parallel=True),
        {"rotary_dim": 4, "norm_placement": "parallel", "context": 60},
    ),
    "tutorial": (models.Tutorial, {"norm_placement": "post", "context": 50}),
    "multihead": (models.Multihead, {"norm_eps_outside": True, "context": 24}),
}


@pytest.mark.parametrize("style", LANGUAGE_MODELS)
def test_a_language_model_gives_its_modules_probabilities(style):
    make, expected = LANGUAGE_MODELS[style]
    module = shaken(make())
    lm = toyfast.lm_from_torch(module)
    assert {name: getattr(lm.config, name) for name in expected} == expected
    draw = random.Random(7)
    for length in (1, 2, 11, 24):
        row = words(draw, length)
        with torch.no_grad():
            theirs = last_logits(module.eval(), row).log_softmax(-1)[1:]
        ours = torch.from_numpy(lm.logits([row])[0][-1]).log_softmax(-1)[1:]
        np.testing.assert_allclose(ours, theirs, atol=1e-4, rtol=0)


JUDGES = {
    judges.LastToken: (False, {"pooling": "last", "causal": True}),
    judges.FirstEnd: (False, {"pooling": "last"}),
    judges.MaskedMean: (False, {"pooling": "mean", "causal": False, "head_norm": True, "head_widths": (9,)}),
    judges.Bert: (True, {"pooling": "first", "segment_embedding": True, "embedding_norm": True}),
    judges.PerSegment: (False, {"pooling": "second_segment_mean", "second_segment": "after_separator"}),
    judges.TwoBlocks: (True, {"pooling": "first", "context": 21}),
}


@pytest.mark.parametrize("style", JUDGES)
def test_a_judge_gives_its_modules_scores(style):
    needs_call, expected = JUDGES[style]
    module = shaken(style())
    judge = toyfast.judge_from_torch(module, module.call if needs_call else None)
    assert {name: getattr(judge.config, name) for name in expected} == expected
    draw = random.Random(7)
    prompts = [[*words(draw, length), judges.SEP] for length in (0, 3, 9, 6)]
    responses = [[*words(draw, length), judges.EOS] for length in (5, 0, 9, 2)]
    with torch.no_grad():
        theirs = [float(module.eval().call(*pair)) for pair in zip(prompts, responses, strict=True)]
    assert np.ptp(theirs) > 1e-2
    np.testing.assert_allclose(judge.score(prompts, responses), theirs, atol=1e-4, rtol=0)
