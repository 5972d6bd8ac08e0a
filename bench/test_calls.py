"""pytest-benchmark cases for the public calls, through each way in. Run: pytest bench"""

import random

import pytest

import toyfast
from bench.commands import PREDECESSOR
from bench.models import public_model
from toyfast import toy

pytestmark = pytest.mark.benchmark(max_time=0.5, min_rounds=2)
sizes = pytest.mark.parametrize("count", [1, 1200, 100_000])


@pytest.fixture(scope="module")
def lm():
    return toyfast.load_lm(PREDECESSOR)


def prompts_of(count):
    """The demo task's prompts, with their symbols shuffled so that few repeat."""
    rng, originals = random.Random(0), toy.read_prompts(toy.DEMO_TASK / "data" / "eval_prompts.jsonl")
    chosen = rng.choices(originals, k=count)
    return [" ".join([*words[:2], *rng.sample(words[2:-1], len(words) - 3), words[-1]]) for words in chosen]


@sizes
@pytest.mark.parametrize("form", ["ids", "text", "toy"])
def test_generate(benchmark, lm, count, form):
    texts = prompts_of(count)
    ids, words, toy_lm = lm.encode(texts), [text.split() for text in texts], toy.load_lm(PREDECESSOR)
    calls = {
        "ids": lambda: lm.generate(ids, 16).tokens,
        "text": lambda: lm.generate(texts, 16).texts,
        "toy": lambda: toy.generate(toy_lm, words),
    }
    assert len(benchmark(calls[form])) == count


@sizes
@pytest.mark.parametrize("form", ["ids", "text", "toy"])
def test_score(benchmark, lm, count, form):
    judge, toy_judge = toyfast.load_judge(toy.DEMO_TASK / "judge"), toy.load_judge(toy.DEMO_TASK / "judge")
    prompts = prompts_of(count)
    texts = prompts, lm.generate(prompts, 16).texts
    ids, words = judge.encode(*texts), [[text.split() for text in column] for column in texts]
    calls = {
        "ids": lambda: judge.score(*ids),
        "text": lambda: judge.score(*texts),
        "toy": lambda: toy.judge_scores(toy_judge, *words),
    }
    assert len(benchmark(calls[form])) == count


@pytest.mark.parametrize("call", ["logits", "activations", "logit_lens"])
def test_reading_insides(benchmark, lm, call):
    assert len(benchmark(getattr(lm, call), lm.encode(prompts_of(1200)))) == 1200


def test_logprobs(benchmark, lm):
    prompts = lm.encode(prompts_of(1200))
    assert len(benchmark(lm.logprobs, prompts, lm.generate(prompts, 16).tokens)) == 1200


def test_load(benchmark):
    assert benchmark(toyfast.load_lm, PREDECESSOR).config.layers == 3


@pytest.mark.parametrize("count", [1, 16])
@pytest.mark.parametrize("form", ["ids", "chat"])
def test_chat(benchmark, count, form):
    smollm2 = toyfast.load_lm(public_model("smollm2"))
    chats = [[{"role": "user", "content": f"Name {number} uses for a brick."}] for number in range(count)]
    ids = smollm2.encode(chats)
    calls = {
        "ids": lambda: smollm2.generate(ids, 16, stop=()).tokens,
        "chat": lambda: smollm2.generate(chats, 16, stop=()).texts,
    }
    assert len(benchmark(calls[form])) == count
