"""The shapes of the game's models, and their way into torch and out again."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.attention import SDPBackend, sdpa_kernel

from toyfast.config import Config
from toyfast.engine import ModelParts, WordList
from toyfast.game.judge_data import JUDGE_CONTEXT
from toyfast.game.training.optimiser import MATMUL_TYPE
from toyfast.reference import Transformer
from toyfast.toy.language import EOS, PAD, VOCABULARY, Tokens

WORDS = WordList(VOCABULARY)

CHECKPOINT_CONFIG = Config(
    vocab_size=len(VOCABULARY),
    context=32,
    position_rows=32,
    width=128,
    layers=3,
    heads=4,
    kv_heads=4,
    head_dim=32,
    mlp_width=512,
    outputs=len(VOCABULARY),
    activation="relu",
    tied=True,
)
JUDGE_CONFIG = replace(
    CHECKPOINT_CONFIG,
    context=JUDGE_CONTEXT,
    position_rows=JUDGE_CONTEXT,
    width=64,
    head_dim=16,
    mlp_width=256,
    outputs=1,
    pooling="last",
    tied=False,
)


@contextmanager
def reproducible(seed: int) -> Iterator[None]:
    """Seed torch, and keep it to one thread, as sums depend on the thread count. Both are restored."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        with torch.random.fork_rng(devices=[]), torch.enable_grad():
            torch.manual_seed(seed)
            yield
    finally:
        torch.set_num_threads(threads)


@contextmanager
def fast_matmuls() -> Iterator[None]:
    if torch.float32 == MATMUL_TYPE:
        yield
        return
    # On rows this short, the fused attention's bfloat16 backward pass costs more than all the rest of a step.
    with torch.autocast("cpu", MATMUL_TYPE), sdpa_kernel(SDPBackend.MATH):
        yield


def start_model(config: Config, start: ModelParts | None) -> Transformer:
    """A copy of `start` to train further, or a random model."""
    if start is not None:
        return Transformer.from_weights(start.config, start.weights)
    model = Transformer(config)
    for embedding in (model.token_embedding, model.position_embedding):
        nn.init.normal_(embedding.weight, std=0.1)
    return model


def to_parts(model: Transformer) -> ModelParts:
    """The model as it is saved and measured: rounded to 16 bits."""
    weights = {name: tensor.astype(np.float16) for name, tensor in model.weights().items()}
    return ModelParts(model.config, weights, WORDS, (WORDS.ids[EOS],), append_eos=model.config.is_judge)


def pad(rows: Sequence[Tokens]) -> tuple[Tensor, Tensor]:
    """Ids [rows, longest] and lengths [rows]."""
    lengths = np.array([len(row) for row in rows])
    ids = np.full((len(rows), lengths.max()), WORDS.ids[PAD])
    ids[np.arange(lengths.max()) < lengths[:, None]] = [WORDS.ids[token] for row in rows for token in row]
    return torch.from_numpy(ids), torch.from_numpy(lengths)
