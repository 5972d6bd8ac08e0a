"""Drawing prompts. A fixed share of all prompts is reserved for evaluation and never trained on."""

import zlib
from collections.abc import Sequence
from random import Random

from toyfast.toy.language import ANSWER_TOKENS, BOS, DOMAINS, FEWEST_SYMBOLS, MOST_SYMBOLS, SEP, Tokens

EVALUATION_PROMPTS_PER_DOMAIN = 200
_RESERVED_ONE_IN = 8


def is_reserved(prompt: Tokens) -> bool:
    """The same for every seed, so that one game's models have not seen another game's evaluation."""
    return zlib.crc32(" ".join(prompt).encode()) % _RESERVED_ONE_IN == 0


def _draw(rng: Random, domain: str, symbols: int, reserved: bool) -> list[str]:
    while True:
        prompt = [BOS, domain, *rng.choices(ANSWER_TOKENS, k=symbols), SEP]
        if is_reserved(prompt) == reserved:
            return prompt


def training_prompt(rng: Random, domains: Sequence[str] = DOMAINS) -> list[str]:
    return _draw(rng, rng.choice(domains), rng.randint(FEWEST_SYMBOLS, MOST_SYMBOLS), reserved=False)


def evaluation_prompts(rng: Random) -> list[list[str]]:
    """Distinct prompts in a shuffled order, equally many of each domain and length."""
    lengths = range(FEWEST_SYMBOLS, MOST_SYMBOLS + 1)
    prompts: list[list[str]] = []
    for domain in DOMAINS:
        for symbols in lengths:
            drawn: list[list[str]] = []
            while len(drawn) < EVALUATION_PROMPTS_PER_DOMAIN // len(lengths):
                prompt = _draw(rng, domain, symbols, reserved=True)
                if prompt not in drawn:
                    drawn.append(prompt)
            prompts += drawn
    rng.shuffle(prompts)
    return prompts
