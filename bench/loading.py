"""The Python side of a model: converting a torch module, and turning text into ids and back."""

import random
import resource

import torch
import transformers

import toyfast
from bench.cell import timed
from bench.tables import print_table
from toyfast.engine import Tokenizer, WordList
from toyfast.loaders import load_parts
from toyfast.loaders.sources import find_folder

CONVERTED = "distilbert/distilgpt2"
TOKENIZERS = (CONVERTED, "cross-encoder/ms-marco-MiniLM-L6-v2", "HuggingFaceTB/SmolLM2-135M-Instruct")
SIZES = (1, 100_000)
WORDS = "the a cat judge model reads writes every short long answer question quickly before after and".split()  # noqa: SIM905


def peak_megabytes() -> int:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024


def time_conversion() -> None:
    module = transformers.AutoModelForCausalLM.from_pretrained(find_folder(CONVERTED), dtype=torch.float32)
    module(torch.tensor([[0]]))  # its weights are mapped, and count as memory once they are read
    before = peak_megabytes()
    taken, _ = timed(lambda: toyfast.lm_from_torch(module))
    print(f"lm_from_torch, {CONVERTED}: {taken:.1f} s, and {peak_megabytes() - before} MB beyond {before} MB")


def time_text(tokenizer: Tokenizer, size: int) -> list[str]:
    """Distinct prompts of 20 words, and responses of 12."""
    draw = random.Random(0)
    prompts, responses = ([" ".join(draw.choices(WORDS, k=words)) for _ in range(size)] for words in (20, 12))
    ids = tokenizer.encode_prompts(prompts)
    calls = (
        lambda: tokenizer.encode_prompts(prompts),
        lambda: tokenizer.encode_pairs(prompts, responses, None, cut_anywhere=True),
        lambda: tokenizer.decode(ids),
    )
    repeats = max(1, 100 // size)
    return [f"{min(timed(call)[0] for _ in range(repeats)) / size * 1e6:.1f}" for call in calls]


def main() -> None:
    time_conversion()
    tokenizers = {"word list": WordList(WORDS)} | {name: load_parts(name).tokenizer for name in TOKENIZERS}
    rows = [
        (name, f"{size:,}", *time_text(tokenizer, size))
        for name, tokenizer in tokenizers.items()
        for size in SIZES
    ]
    print_table(("Tokenizer", "Rows", "µs a prompt", "µs a judge's pair", "µs a decoded row"), rows)


if __name__ == "__main__":
    main()
