"""The core computes what the torch reference does, on every instruction set."""

import numpy as np
import pytest
from scipy.stats import chisquare

from tests.engine.models import (
    ACTIVATIONS,
    FOLDED,
    large_parts,
    load,
    plain_config,
    random_config,
    random_parts,
    random_rows,
    random_weights,
)
from tests.engine.oracle import Oracle, assert_close
from toyfast.engine import ModelParts
from toyfast.weights import BFLOAT16

DTYPES = [np.float32, np.float16, BFLOAT16]


def check_language_model(parts, rows):
    lm, oracle = load(parts), Oracle(parts)
    for row, logits in zip(rows, lm.logits(rows), strict=True):
        assert_close(logits, oracle.run(row))
    responses = lm.generate(rows, max_new_tokens=6, stop=()).tokens
    for row, response, logprobs in zip(rows, responses, lm.logprobs(rows, responses), strict=True):
        assert len(response) == 6
        oracle.assert_greedy(row, response)
        assert_close(logprobs, oracle.response_logprobs(row, response)[np.arange(6), response])
    assert_close(lm.activations(rows)[-1], oracle.residuals(rows[-1]))
    assert_close(lm.logit_lens(rows)[-1], oracle.lens(rows[-1]))


def check_judge(parts, prompts, responses):
    oracle = Oracle(parts)
    expected = [oracle.run(prompt, response)[0] for prompt, response in zip(prompts, responses, strict=True)]
    assert_close(load(parts).score(prompts, responses), expected)


@pytest.mark.parametrize("seed", range(40))
def test_random_language_models_match(isa, seed):
    config = random_config(seed)
    check_language_model(random_parts(config, seed, DTYPES[seed % 3]), random_rows(config, 6, seed))


@pytest.mark.parametrize("seed", range(40))
def test_random_judges_match(isa, seed):
    config = random_config(seed, judge=True)
    prompts, responses = random_rows(config, 10, seed), random_rows(config, 9, seed + 1)
    check_judge(random_parts(config, seed, DTYPES[seed % 3]), prompts, [*responses, []])


@pytest.mark.parametrize("seed", range(12))
def test_judges_whose_last_attention_is_folded_match(isa, seed):
    config = random_config(
        seed, judge=True, **FOLDED, second_pooling=None, pooling=["first", "last"][seed % 2]
    )
    check_judge(random_parts(config, seed), random_rows(config, 10, seed), random_rows(config, 10, seed + 1))


@pytest.mark.parametrize("dtype", DTYPES)
def test_large_weights_match(isa, dtype):
    parts = large_parts(dtype)
    check_language_model(parts, random_rows(parts.config, 3, longest=40))


@pytest.mark.parametrize("pooling", [None, "mean"])
def test_long_contexts_match(isa, pooling):
    config = plain_config(context=2100, heads=4, rotary_dim=16, pooling=pooling, causal=pooling is None)
    parts, row = random_parts(config), np.random.default_rng(0).integers(23, size=2051).tolist()
    if pooling:
        check_judge(parts, [row[:1000]], [row[1000:]])
    else:
        assert_close(load(parts).logits([row])[0], Oracle(parts).run(row))


@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_activations_are_accurate_over_their_whole_range(isa, activation):
    inputs = np.concatenate([np.linspace(-12, 12, 994), [-1e4, -200, -88, 88, 200, 1e4]]).astype(np.float32)
    config = plain_config(vocab_size=1000, head_widths=(1000,), head_activation=activation)
    weights = random_weights(config)
    weights["head.0.weight"] *= 0
    weights["output.bias"] *= 0
    weights |= {"head.0.bias": inputs, "output.weight": np.eye(1000, dtype=np.float32)}
    parts = ModelParts(config, weights)
    np.testing.assert_allclose(load(parts).logits([[0]])[0], Oracle(parts).run([0]), rtol=3e-7, atol=3e-7)


@pytest.mark.parametrize(
    ("temperature", "top_k", "top_p"), [(1, None, None), (0.6, None, None), (1.5, 9, None), (1, 20, 0.8)]
)
def test_sampled_frequencies_follow_the_reference(isa, temperature, top_k, top_p):
    parts, prompt, draws = random_parts(plain_config(vocab_size=41)), [3, 1, 4], 40_000
    oracle = Oracle(parts)

    def distribution(row):
        weights = np.exp(oracle.run(row)[-1] / temperature)
        order = np.argsort(-weights)
        weights[order[top_k or len(order) :]] = 0
        mass_before = (weights[order].cumsum() - weights[order]) / weights.sum()
        weights[order[mass_before >= (top_p or 2)]] = 0
        return weights / weights.sum()

    joint = [first * distribution([*prompt, token]) for token, first in enumerate(distribution(prompt))]
    expected = draws * np.concatenate(joint)
    tokens = np.array(load(parts).generate([prompt], 2, temperature, top_k, top_p, n=draws).tokens)
    counts = np.bincount(tokens[:, 0] * 41 + tokens[:, 1], minlength=41 * 41)
    assert counts[expected == 0].sum() == 0
    bins = np.unique(
        np.where(expected >= 5, np.arange(len(expected)), expected.argmax()), return_inverse=True
    )[1]
    assert chisquare(np.bincount(bins, counts), np.bincount(bins, expected)).pvalue > 1e-3
