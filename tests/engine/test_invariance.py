"""A row's result is the same to the bit, whatever else is going on."""

import random
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.engine.models import (
    FOLDED,
    large_parts,
    load,
    plain_config,
    random_config,
    random_parts,
    random_rows,
)
from toyfast import _core

SAMPLING = {"max_new_tokens": 7, "temperature": 0.9, "top_p": 0.95, "n": 3, "stop": [1], "logprobs": True}
seeds = st.integers(0, 10_000)


def results(model, rows):
    """Everything that a model can say about each row, as bytes. The last third of a row is its response."""
    prompts = [row[: len(row) - len(row) // 3] for row in rows]
    responses = [row[len(prompt) :] for row, prompt in zip(rows, prompts, strict=True)]
    if model.config.is_judge:
        return [score.tobytes() for score in model.score(prompts, responses)]
    sampled, greedy = model.generate(rows, **SAMPLING), model.generate(rows, 5).tokens
    draws = [(sampled.tokens[i : i + 3], sampled.logprobs[i : i + 3]) for i in range(0, 3 * len(rows), 3)]
    arrays = zip(model.logits(rows), model.activations(rows), model.logprobs(prompts, responses), strict=True)
    return list(zip(draws, greedy, ([array.tobytes() for array in row] for row in arrays), strict=True))


def distinct_rows(config, count, seed=0, longest=None):
    return [list(row) for row in dict.fromkeys(map(tuple, random_rows(config, count, seed, longest)))]


@settings(max_examples=60)
@given(seeds, st.booleans(), st.integers(1, 60), st.integers(1, 5), st.randoms(use_true_random=False))
def test_batch_order_and_threads_change_no_bit(seed, judge, count, threads, rng):
    parts = random_parts(random_config(seed, judge), seed)
    rows = distinct_rows(parts.config, count, seed, longest=min(parts.config.context, 70))
    rng.shuffle(rows)
    alone = load(parts, threads=1)
    assert results(load(parts, threads), rows) == [results(alone, [row])[0] for row in rows]


@pytest.mark.parametrize("others", [2, 17, 1000])
@pytest.mark.parametrize("threads", [1, 2])
def test_one_prompt_among_others(others, threads):
    parts = random_parts(plain_config())
    rows = distinct_rows(parts.config, 2 * others + 5)[: others + 1]
    assert len(rows) == others + 1
    assert results(load(parts, threads), rows)[1] == results(load(parts, 1), rows[1:2])[0]


@pytest.mark.parametrize(
    "changes", [{}, {"pooling": "first", "causal": False}, FOLDED | {"pooling": "last", "mlp_width": 11_000}]
)
def test_threads_that_share_a_matmul_change_no_bit(changes):
    parts = large_parts(**changes)
    rows, alone = distinct_rows(parts.config, 12, longest=30), load(parts, 1)
    expected = [results(alone, [row])[0] for row in rows]
    assert results(load(parts, 2), rows) == expected
    assert results(load(parts, 3), rows[::-1]) == expected[::-1]


@pytest.mark.parametrize("seed", range(25))
def test_instruction_sets_with_fused_multiply_add_give_the_same_bits(monkeypatch, seed):
    isas = [isa for isa in _core.available_isas() if isa != "generic"]
    if len(isas) < 2:
        pytest.skip("this CPU has only one such instruction set")
    parts = random_parts(random_config(seed, judge=seed % 2), seed) if seed else large_parts()
    rows = distinct_rows(parts.config, 8, seed)
    outcomes = []
    for isa in isas:
        monkeypatch.setenv("TOYFAST_ISA", isa)
        outcomes.append(results(load(parts), rows))
    assert outcomes[0] == outcomes[1]


def test_decoding_equals_rescoring_past_one_block_of_keys():
    lm = load(random_parts(plain_config(context=300, heads=6, rotary_dim=8)))
    prompts = distinct_rows(lm.config, 5, longest=100)
    out = lm.generate(prompts, 190, temperature=0.6, logprobs=True)
    assert [row.tolist() for row in lm.logprobs(prompts, out.tokens)] == out.logprobs


def test_samples_that_wait_for_memory_lose_nothing():
    # At 256 KB of keys and values a token, these samples cannot all be live at once.
    shape = {"layers": 32, "heads": 1, "kv_heads": 1, "head_dim": 1024, "width": 4, "mlp_width": 4}
    lm = load(random_parts(plain_config(context=300, **shape)), threads=1)
    prompts = [[token] for token in range(5)]
    together = lm.generate(prompts, 230, temperature=1, stop=()).tokens
    assert [len(row) for row in together] == [230] * 5
    assert together[-1:] == lm.generate(prompts[-1:], 230, temperature=1, stop=()).tokens


def test_calls_from_several_python_threads_do_not_mix():
    lm = load(random_parts(plain_config()), threads=2)
    batches = [distinct_rows(lm.config, random.Random(seed).randint(1, 80), seed) for seed in range(24)]
    with ThreadPoolExecutor(4) as pool:
        concurrent = list(pool.map(lambda rows: results(lm, rows), batches))
    assert concurrent == [results(lm, rows) for rows in batches]


def test_a_call_leaves_the_callers_floating_point_mode_alone():
    load(random_parts(plain_config())).logits([[1, 2, 3]])
    assert (np.float32(1e-40) * np.float32(2)).tobytes() != bytes(4)
