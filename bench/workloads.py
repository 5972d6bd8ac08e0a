"""The workloads: the headline ones, and a sweep of other shapes and sizes."""

import random
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

from bench.job import Job, Rows
from bench.models import BOS, SEP, public_model, random_model

DOMAINS, SYMBOLS, WORDS = range(4, 10), range(10, 34), range(10, 96)
COMMON_TOKENS = range(2000, 20_000)
BERT_CLS, BERT_SEP = 101, 102


@dataclass(frozen=True)
class Workload:
    description: str
    job: Callable[[], Job]
    batches: tuple[int, ...]  # sizes to tune the peers over, likeliest first
    target: float = 1.0  # the speed-up over the fastest peer to aim for
    threads: int = 2
    avx2: bool = False


def toy_prompts(count: int, rng: random.Random) -> Rows:
    return [
        [BOS, rng.choice(DOMAINS), *rng.choices(SYMBOLS, k=rng.randint(4, 10)), SEP] for _ in range(count)
    ]


def toy_decoding(prompts: int = 1200, samples: int = 1, top_p: float | None = None, **shape: int) -> Job:
    rows = toy_prompts(prompts, random.Random(0))
    temperature = 1.0 if samples > 1 else 0.0
    return Job(
        random_model(**shape), rows, new_tokens=6, samples=samples, temperature=temperature, top_p=top_p
    )


def minimal_pairs(kind: str = "judge", pairs: int = 13_000, prompt_count: int = 180) -> Job:
    """For each prompt, distinct responses that are one inserted word away from a common one."""
    rng = random.Random(0)
    prompts, responses = [], []
    for index, prompt in enumerate(toy_prompts(prompt_count, rng)):
        base = rng.choices(SYMBOLS, k=rng.randint(4, 7))
        edits = sorted({(*base[:at], word, *base[at:]) for at in range(len(base) + 1) for word in WORDS})
        count = len(range(index, pairs, prompt_count))
        prompts += [prompt] * count
        responses += map(list, rng.sample(edits, count))
    return Job(random_model(kind), prompts, responses)


def public_decoding(name: str, one_by_one: bool = False) -> Job:
    rng = random.Random(0)
    prompts = [rng.choices(COMMON_TOKENS, k=rng.randint(16, 48)) for _ in range(4 if one_by_one else 64)]
    return Job(public_model(name), prompts, new_tokens=32, one_by_one=one_by_one)


def passage_ranking() -> Job:
    rng = random.Random(0)
    queries = [[BERT_CLS, *rng.choices(COMMON_TOKENS, k=rng.randint(4, 10)), BERT_SEP] for _ in range(256)]
    passages = [[*rng.choices(COMMON_TOKENS, k=rng.randint(20, 100) - len(q) - 1), BERT_SEP] for q in queries]
    return Job(public_model("minilm"), queries, passages)


def random_rows(count: int, length: int, shared: int = 0, seed: int = 0) -> Rows:
    rng = random.Random(seed)
    prefix = rng.choices(WORDS, k=shared)
    return [prefix + rng.choices(WORDS, k=length - shared) for _ in range(count)]


def plain_decoding(count: int, length: int, shared: int = 0, new_tokens: int = 6) -> Job:
    context = 32 if length + new_tokens <= 32 else 2048
    return Job(random_model(context=context), random_rows(count, length, shared), new_tokens=new_tokens)


def plain_scoring(kind: str, count: int, length: int) -> Job:
    model = random_model(kind, context=32 if length <= 32 else 2048)
    return Job(model, random_rows(count, length // 2), random_rows(count, length // 2, seed=1))


def long_chat_prompt() -> Job:
    return Job(public_model("smollm2"), [random.Random(0).choices(COMMON_TOKENS, k=2000)], new_tokens=32)


GREEDY, SAMPLED, SCORED, LARGE = (256, 96, 48, 32), (256, 512, 128, 1024), (128, 64, 40, 256), (32, 64, 16)

HEADLINE = {
    "A1": Workload("toy model, 1,200 prompts, 6 greedy tokens", toy_decoding, GREEDY, 3),
    "A2": Workload(
        "toy model, 1,200 prompts, 16 samples each", partial(toy_decoding, samples=16), SAMPLED, 3
    ),
    "B": Workload("toy judge, 13,000 minimal pairs", minimal_pairs, SCORED, 4),
    "distilgpt2": Workload(
        "distilgpt2, 64 prompts, 32 tokens", partial(public_decoding, "distilgpt2"), LARGE, 2
    ),
    "smollm2": Workload("SmolLM2-135M, 64 prompts, 32 tokens", partial(public_decoding, "smollm2"), LARGE, 2),
    "distilgpt2-single": Workload(
        "distilgpt2, 4 prompts one by one", partial(public_decoding, "distilgpt2", True), (1,), 1.25
    ),
    "smollm2-single": Workload(
        "SmolLM2-135M, 4 prompts one by one", partial(public_decoding, "smollm2", True), (1,), 2.5
    ),
    "minilm": Workload("MiniLM-L6 judge, 256 query and passage pairs", passage_ranking, (4, 8, 16, 2), 1.3),
}

SHAPES = {
    "1-prompt": Workload("A1 with one prompt", partial(toy_decoding, 1), (1,)),
    "100k-prompts": Workload("A1 with 100,000 prompts", partial(toy_decoding, 100_000), (256,)),
    "width-32": Workload("A1 at width 32", partial(toy_decoding, width=32), GREEDY),
    "width-75": Workload("A1 at width 75, 3 heads", partial(toy_decoding, width=75, heads=3), GREEDY),
    "width-328": Workload("A1 at width 328", partial(toy_decoding, width=328), GREEDY),
    "width-1024": Workload(
        "200 prompts at width 1,024", partial(toy_decoding, 200, width=1024, heads=16), (100, 200)
    ),
    "vocab-50": Workload("A1 with 50 tokens", partial(toy_decoding, vocab=50), GREEDY),
    "vocab-150k": Workload(
        "200 prompts, 150,000 tokens", partial(toy_decoding, 200, vocab=150_000), (100, 48)
    ),
    "top-p": Workload("A2 with 4 samples, top-p 0.9", partial(toy_decoding, samples=4, top_p=0.9), SAMPLED),
    "top-p-50k": Workload(
        "20 prompts x 4 samples, top-p 0.9 of 50,000", partial(toy_decoding, 20, 4, 0.9, vocab=50_000), (40,)
    ),
    "5-tokens": Workload("1,200 prompts of 5 tokens", partial(plain_decoding, 1200, 5), GREEDY),
    "2000-tokens": Workload("8 prompts of 2,000 tokens", partial(plain_decoding, 8, 2000), (1, 4)),
    "500-new": Workload("32 prompts, 500 new tokens", partial(plain_decoding, 32, 8, 0, 500), (16, 32)),
    "all-shared": Workload(
        "64 prompts that share 296 of 300 tokens", partial(plain_decoding, 64, 300, 296), (8, 32)
    ),
    "none-shared": Workload(
        "toy judge, 2,000 unrelated pairs", partial(plain_scoring, "judge", 2000, 20), SCORED
    ),
    "encoder": Workload(
        "bidirectional toy judge, 3,000 minimal pairs", partial(minimal_pairs, "encoder", 3000), SCORED
    ),
    "encoder-2000": Workload(
        "bidirectional toy judge, 4 pairs of 2,000 tokens", partial(plain_scoring, "encoder", 4, 2000), (1, 2)
    ),
    "smollm2-2000": Workload("SmolLM2-135M, one prompt of 2,000 tokens, 32 new", long_chat_prompt, (1,)),
    "A1-1-thread": replace(HEADLINE["A1"], description="A1 on one thread", threads=1, target=1),
    "A1-avx2": replace(HEADLINE["A1"], description="A1 with AVX2 forced", avx2=True, target=1),
    "B-avx2": replace(HEADLINE["B"], description="B with AVX2 forced", avx2=True, target=1),
}

WORKLOADS = HEADLINE | SHAPES
