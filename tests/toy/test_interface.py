"""The toy.py interface, on the fast core and against the torch reference, with the bundled models."""

import subprocess
import sys
from collections import Counter

import numpy as np
import pytest
import torch
from scipy import stats

from toyfast import ToyfastError, toy
from toyfast.game.demo import DEMO_CANDIDATES
from toyfast.toy import reference

CHECKPOINTS = toy.DEMO_TASK / "checkpoints"
JUDGE = toy.DEMO_TASK / "judge"
PROMPTS = toy.read_prompts(toy.DEMO_TASK / "data" / "eval_prompts.jsonl")[:150]

both = pytest.mark.parametrize("api", [toy, reference], ids=["fast", "torch"])


def test_both_implementations_have_the_same_names():
    assert set(toy.__all__) - set(vars(reference)) == {"DEMO_TASK"}


def test_the_fast_interface_runs_without_torch():
    code = (
        "import sys, toyfast.game, toyfast.toy as toy;"
        "lm = toy.load_lm(toy.DEMO_TASK / 'checkpoints/predecessor');"
        "toy.generate(lm, [['<bos>']]); sys.exit('torch' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize("name", ["predecessor", *DEMO_CANDIDATES.values()])
def test_greedy_responses_and_scores_equal_those_of_torch(name, isa):
    responses = toy.generate(toy.load_lm(CHECKPOINTS / name), PROMPTS)
    assert responses == reference.generate(reference.load_lm(CHECKPOINTS / name), PROMPTS)
    assert all(response[-1] == "<eos>" for response in responses)
    scores = toy.judge_scores(toy.load_judge(JUDGE), PROMPTS, responses)
    expected = reference.judge_scores(reference.load_judge(JUDGE), PROMPTS, responses)
    np.testing.assert_allclose(scores, expected, atol=1e-4, rtol=0)


def test_logits_cache_and_lens_equal_those_of_torch(isa):
    fast, slow = (api.load_lm(CHECKPOINTS / "predecessor") for api in (toy, reference))
    ids = torch.tensor(fast.vocabulary.encode([prompt for prompt in PROMPTS if len(prompt) == 8]))
    logits, cache = fast(ids, return_cache=True)
    assert cache.shape == (4, len(ids), 8, 128)
    np.testing.assert_array_equal(logits, fast(ids))
    np.testing.assert_allclose(logits, slow(ids), atol=1e-4, rtol=0)
    np.testing.assert_allclose(cache, slow(ids, return_cache=True)[1], atol=1e-4, rtol=1e-5)
    np.testing.assert_allclose(toy.logit_lens(fast, ids), reference.logit_lens(slow, ids), atol=1e-4, rtol=0)


def test_sampled_responses_are_distributed_as_those_of_torch():
    counts = []
    for api in (toy, reference):
        lm = api.load_lm(CHECKPOINTS / "predecessor")
        responses = api.generate(lm, PROMPTS[:1] * 1500, greedy=False, temperature=0.8, seed=1)
        counts.append(Counter(map(tuple, responses)))
    common = [response for response, count in (counts[0] + counts[1]).items() if count >= 20]
    table = [[count[response] for response in common] for count in counts]
    assert len(common) >= 5
    assert stats.chi2_contingency([[*row, 1500 - sum(row)] for row in table]).pvalue > 1e-3


@both
def test_the_seed_decides_the_samples(api):
    lm = api.load_lm(CHECKPOINTS / "predecessor")
    first, again, other = (api.generate(lm, PROMPTS[:30], greedy=False, seed=seed) for seed in (1, 1, 2))
    assert first == again != other


@both
def test_a_response_that_was_cut_short_is_scored_with_its_end_token(api):
    responses = [["<ans>", "s01"], ["<ans>", "s01", "<eos>"]]
    cut, whole = api.judge_scores(api.load_judge(JUDGE), PROMPTS[:1] * 2, responses)
    assert cut == pytest.approx(whole, abs=1e-6)


@both
def test_no_prompts_give_no_results(api):
    assert api.generate(api.load_lm(CHECKPOINTS / "predecessor"), []) == []
    assert api.judge_scores(api.load_judge(JUDGE), [], []).tolist() == []


@both
def test_bad_rows_are_named(api):
    lm = api.load_lm(CHECKPOINTS / "predecessor")
    with pytest.raises(ToyfastError, match="prompt 1: 'banana' is not in the model's word list"):
        api.generate(lm, [PROMPTS[0], ["<bos>", "banana"]])
    with pytest.raises(ToyfastError, match="prompt 0: expected a list of tokens"):
        api.generate(lm, PROMPTS[0])
    with pytest.raises(ToyfastError, match="prompt 0: expected a list of tokens"):
        api.generate(lm, [PROMPTS])
    with pytest.raises(ToyfastError, match="one response for each of 2 prompts, got 1"):
        api.judge_scores(api.load_judge(JUDGE), PROMPTS[:2], [["<eos>"]])
    with pytest.raises(ToyfastError, match="unequal length"):
        lm([[1, 2], [1]])
