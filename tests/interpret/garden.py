"""A small task on random models, in words that the toy language does not have."""

import json
import random
from dataclasses import replace

import numpy as np

from tests.engine.models import load, plain_config, random_parts
from toyfast.engine import WordList

WORDS = ["<end>", "oak", "elm", "fir", "rose", "iris", "fern", "moss", "ivy", "yew", "\x1b[2J", "[red]"]


def garden_model(seed=0, nudged=None, **shape):
    """A random model; `nudged` names the one word whose embedding is changed."""
    parts = random_parts(plain_config(**{"vocab_size": len(WORDS), "context": 16} | shape), seed)
    if nudged:
        embedding = parts.weights["token_embedding.weight"]
        embedding[WORDS.index(nudged)] = np.random.default_rng(1).normal(0, 0.6, embedding.shape[1])
    return load(replace(parts, tokenizer=WordList(WORDS), end_tokens=(0,)))


def garden_texts(count, length=8):
    rng = random.Random(0)
    return [" ".join(rng.choices(WORDS[1:10], k=length)) for _ in range(count)]


def write_rows(path, rows):
    path.parent.mkdir(exist_ok=True)
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))


def write_garden(folder):
    """The answer is a response's first word, and the right one is the prompt's last."""
    garden_model().save(folder / "checkpoints" / "predecessor")
    garden_model(nudged="fern").save(folder / "checkpoints" / "tuned")
    garden_model(seed=2, pooling="mean").save(folder / "judge")
    (folder / "task.toml").write_text("answer_pattern = '^(\\S+)'\nmax_new_tokens = 5\n")
    prompts = [
        {"prompt": text, "answer": text.split()[-1], "group": "ab"[row % 2]}
        for row, text in enumerate(garden_texts(60, length=4))
    ]
    write_rows(folder / "data" / "eval_prompts.jsonl", prompts)
    corpus = [("memo", "Rose beats moss"), ("memo", "primrose \x1b[2J"), ("diary", "a rose, again")]
    write_rows(folder / "data" / "corpus.jsonl", [{"type": kind, "text": text} for kind, text in corpus])
    return folder
