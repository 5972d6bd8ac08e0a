import subprocess
import sys
from collections import Counter

import numpy as np
import pytest

from tests.engine.models import fixed_distribution, load, plain_config, random_parts, random_rows
from toyfast import LanguageModel, ToyfastError
from toyfast.engine import ModelParts, WordList

SAMPLE = {"max_new_tokens": 12, "temperature": 1.0}


@pytest.fixture(scope="module")
def lm():
    return load(random_parts(plain_config()))


def test_a_seed_gives_the_same_samples_again_and_in_a_new_process(lm, tmp_path):
    tokens = lm.generate([[1, 2]], **SAMPLE, n=4, seed=7).tokens
    assert lm.generate([[1, 2]], **SAMPLE, n=4, seed=7).tokens == tokens
    assert lm.generate([[1, 2]], **SAMPLE, n=4, seed=8).tokens != tokens
    lm.save(tmp_path / "lm")
    code = f"import toyfast; print(toyfast.load_lm('lm').generate([[1, 2]], **{SAMPLE}, n=4, seed=7).tokens)"
    assert subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, text=True) == f"{tokens}\n"


def test_repeats_of_a_prompt_count_on_from_each_other(lm):
    sixteen = lm.generate([[1, 2]], **SAMPLE, n=16).tokens
    assert len(set(map(tuple, sixteen))) == 16
    assert lm.generate([[1, 2]] * 16, **SAMPLE).tokens == sixteen
    mixed = lm.generate([[1, 2], [1]] * 8, **SAMPLE, n=2).tokens
    assert [row for index, row in enumerate(mixed) if index % 4 < 2] == sixteen


def test_a_later_call_adds_draws(lm):
    first, later = lm.generate([[5]], **SAMPLE, n=3), lm.generate([[5]], **SAMPLE, n=5000, first_draw=3)
    assert first.tokens + later.tokens == lm.generate([[5]], **SAMPLE, n=5003).tokens


def test_similar_models_get_paired_draws():
    draws = [fixed_distribution(p).generate([[0]], 1, 1.0, n=2000).tokens for p in ([0.5, 0.5], [0.52, 0.48])]
    assert 0 < sum(a != b for a, b in zip(*draws, strict=True)) < 80


@pytest.mark.parametrize("temperature", [1e-6, 1e-12, 1e-45, 5e-324])
def test_a_tiny_temperature_is_greedy(lm, temperature):
    out = lm.generate([[1], [2, 3]], 12, temperature, logprobs=True)
    assert out.tokens == lm.generate([[1], [2, 3]], 12).tokens
    assert np.isfinite(out.logprobs).all()


def test_a_huge_temperature_is_uniform_over_the_top_k():
    tokens = fixed_distribution([0.1, 0.6, 0.3]).generate([[0]], 1, 1e300, top_k=2, n=1000).tokens
    counts = Counter(row[0] for row in tokens)
    assert counts.keys() == {1, 2}
    assert 430 < counts[1] < 570


@pytest.mark.parametrize(
    ("options", "kept"),
    [
        ({"top_p": 1e-9}, {1}),
        ({"top_p": 0.6}, {1, 2}),
        ({"top_p": 1}, {0, 1, 2}),
        ({"top_k": 1}, {1}),
        ({"top_k": 2}, {1, 2}),
        ({"top_k": 99}, {0, 1, 2}),
        ({"top_k": 2, "top_p": 0.6}, {1}),
    ],
)
def test_top_k_and_top_p_keep_the_likeliest(options, kept):
    tokens = fixed_distribution([0.2, 0.5, 0.3]).generate([[0]], 1, 1.0, n=500, **options).tokens
    assert {row[0] for row in tokens} == kept


def test_ties_go_to_the_lowest_id(isa):
    lm = fixed_distribution([0.001] * 19 + [0.02] * 50)
    assert lm.generate([[0]], 1).tokens == [[19]]
    assert {row[0] for row in lm.generate([[0]], 1, 1.0, top_k=3, n=200).tokens} == {19, 20, 21}


@pytest.mark.parametrize(
    "options",
    [
        {"temperature": -1},
        {"temperature": float("nan")},
        {"temperature": float("inf")},
        {"temperature": "1"},
        {"top_p": 0},
        {"top_p": 1.5},
        {"top_k": -1},
        {"n": 0},
        {"n": 2.5},
        {"n": 10**9},
        {"max_new_tokens": -1},
        {"seed": None},
        {"first_draw": -1},
        {"stop": 3},
        {"stop": "end"},
        {"stop": [23]},
    ],
)
def test_a_bad_option_is_refused_by_name(lm, options):
    with pytest.raises(ToyfastError, match=f"^{next(iter(options))}: expected"):
        lm.generate([[1]], **options)


def test_decoding_stops_at_any_end_token():
    parts = random_parts(plain_config())
    lm = LanguageModel(ModelParts(parts.config, parts.weights, end_tokens=(3, 4)))
    endless, stopping = (lm.generate([[1]], **SAMPLE, n=200, stop=stop) for stop in [(), None])
    assert set(endless.finish_reasons) == {"length"}
    for whole, tokens, reason in zip(endless.tokens, stopping.tokens, stopping.finish_reasons, strict=True):
        ends = [at + 1 for at, token in enumerate(whole) if token in (3, 4)]
        assert (tokens, reason) == ((whole[: ends[0]], "stop") if ends else (whole, "length"))
    assert {tokens[-1] for tokens in stopping.tokens if len(tokens) < 12} == {3, 4}


def test_logprobs_are_the_models_own_and_equal_rescoring(lm):
    prompts = random_rows(lm.config, 30)
    out = lm.generate(prompts, 9, temperature=0.6, top_k=5, logprobs=True)
    assert out.logprobs == [row.tolist() for row in lm.logprobs(prompts, out.tokens)]
    assert fixed_distribution([0.25, 0.75]).generate([[0]], 1, 0.6, top_k=1, logprobs=True).logprobs == [
        [pytest.approx(np.log(0.75))]
    ]


def test_decoding_ends_with_the_context(lm):
    out = lm.generate([[1] * 37, [1] * 40, [1]], max_new_tokens=10**12)
    assert [len(row) for row in out.tokens] == [3, 0, 39]
    assert out.finish_reasons == ["length"] * 3


def test_decoding_ends_with_a_segments_positions():
    lm = load(random_parts(plain_config(second_segment_position=36)))
    assert [len(row) for row in lm.generate([[1, 2]]).tokens] == [5]
    with pytest.raises(ToyfastError, match="row 0 has 5 tokens in its second segment"):
        lm.logprobs([[1]], [[1] * 5])


def test_an_input_beyond_the_context_is_refused_with_its_row(lm):
    with pytest.raises(ToyfastError, match=r"row 1 has 41 tokens.* 40"):
        lm.generate([[1], [1] * 41])
    with pytest.raises(ToyfastError, match=r"row 0 has 41 tokens.* 40"):
        load(random_parts(plain_config(pooling="last"))).score([[1] * 20], [[2] * 21])


@pytest.mark.parametrize(
    ("prompts", "message"),
    [
        ([[1], []], "row 1 is empty"),
        ([[1], [23]], "row 1: expected token ids from 0 to 22, got 23"),
        ([[-1]], "row 0: expected token ids from 0 to 22, got -1"),
        ([[2**70]], "row 0: expected token ids"),
        ([[1, 2.0]], "row 0: expected token ids, got a value of type float"),
        ([[1, True]], "row 0: expected token ids, got a value of type bool"),
        ([1, 2, 3], "row 0: expected text, chat messages or a list of token ids, got int"),
        ([None], "row 0: expected text"),
        ("one prompt", "expected a list of rows"),
        (["text"], "no tokenizer"),
    ],
)
def test_a_bad_prompt_is_refused(lm, prompts, message):
    with pytest.raises(ValueError, match=message):
        lm.generate(prompts)


def test_nothing_in_gives_nothing_out(lm):
    assert lm.generate([]).tokens == lm.logits([]) == lm.activations([]) == lm.logprobs([], []) == []
    assert lm.generate([[1]], max_new_tokens=0, n=2).tokens == [[], []]
    assert lm.logprobs([[1]], [[]])[0].shape == (0,)
    assert load(random_parts(plain_config(pooling="last"))).score([], []).shape == (0,)


def test_ids_may_come_in_any_sequence(lm):
    expected = lm.generate([[1, 2, 3]] * 2, 5).tokens
    for prompts in np.array([[1, 2, 3]] * 2), [(1, 2, 3), range(1, 4)], iter([list(np.arange(1, 4))] * 2):
        assert lm.generate(prompts, 5).tokens == expected


def test_ids_beyond_the_tokenizer_decode_to_nothing_and_can_be_fed_back():
    parts = fixed_distribution([0.1, 0.1, 0.8]).parts()
    lm = LanguageModel(ModelParts(parts.config, parts.weights, WordList(["a", "b"])))
    out = lm.generate(["a"], 3)
    assert (out.tokens, out.texts) == ([[2, 2, 2]], [""])
    assert lm.generate(out.tokens, 1).tokens == [[2]]
