"""Seeded random models and rows."""

import random

import numpy as np

from toyfast import Config, Judge, LanguageModel
from toyfast.config import tensor_shapes
from toyfast.engine import ModelParts
from toyfast.weights import BFLOAT16, from_float32

ACTIVATIONS = ["relu", "gelu", "gelu_tanh", "silu", "tanh"]
# A shape for which a judge that reads one token folds its last attention.
FOLDED = {"width": 48, "heads": 3, "kv_heads": 3, "head_dim": 16, "rotary_dim": 0, "qk_norm": False}


def plain_config(**changes):
    fields = {"vocab_size": 23, "context": 40, "width": 32, "layers": 2, "heads": 2, "kv_heads": 2}
    fields |= {"head_dim": 16, "mlp_width": 48} | changes
    fields.setdefault("position_rows", fields["context"])
    fields.setdefault("outputs", 1 if fields.get("pooling") else fields["vocab_size"])
    return Config(**fields)


def random_config(seed, judge=False, **changes):
    """Every option of Config, with sizes that are mostly no multiple of a vector's width."""
    rng = random.Random(seed)

    def chance(probability=0.5):
        return rng.random() < probability

    kv_heads, head_dim = rng.randint(1, 3), rng.choice([3, 8, 12, 16, 24, 32, 40, 64, 80])
    vocab_size, context = rng.choice([7, 33, 96, 201]), rng.choice([24, 150])
    fields = {
        "vocab_size": vocab_size,
        "context": context,
        "width": rng.choice([9, 24, 32, 50, 67, 128]),
        "layers": rng.randint(1, 3),
        "heads": kv_heads * rng.randint(1, 4),
        "kv_heads": kv_heads,
        "head_dim": head_dim,
        "mlp_width": rng.choice([5, 48, 100, 801]),
        "embedding_scale": rng.choice([1.0, 1.7]),
        "position_rows": rng.choice([0, 2 * context]),
        "segment_embedding": chance(0.3),
        "embedding_norm": chance(0.3),
        "second_segment": rng.choice(["response", "response", "separator", "after_separator"]),
        "separator": 2,
        "second_segment_position": rng.choice([None, None, 0, 5]),
        "attention_scale": rng.choice([None, 0.2]),
        "rotary_dim": rng.choice([0, 2, head_dim - head_dim % 2]),
        "qk_norm": chance(0.3),
        "norm": rng.choice(["layer", "rms"]),
        "norm_eps": rng.choice([1e-5, 1e-2]),
        "norm_eps_outside": chance(0.2),
        "norm_placement": rng.choice(["pre", "post", "parallel"]),
        "final_norm": chance(0.8),
        "activation": rng.choice(ACTIVATIONS),
        "gated": chance(),
        "head_norm": chance(0.2),
        "head_widths": rng.choice([(), (), (19,), (32, 7)]),
        "head_activation": rng.choice(ACTIVATIONS),
    }
    if judge:
        pooling, other = rng.sample(["last", "first", "mean", "second_segment_mean"], 2)
        fields["second_pooling"] = other if not fields["head_norm"] and chance(0.25) else None
        fields |= {"pooling": pooling, "causal": chance(), "outputs": rng.choice([1, 3])}
    else:
        fields |= {"outputs": vocab_size, "tied": not fields["head_widths"] and chance()}
    return Config(**fields | changes)


def random_weights(config, seed=0, dtype=np.float32):
    rng = np.random.default_rng(seed)
    weights = {}
    for name, shape in tensor_shapes(config).items():
        values = rng.standard_normal(shape, np.float32)
        if name == "rotary_frequencies":
            weights[name] = 1000 ** -np.linspace(0, 1, shape[0], dtype=np.float32)
            continue
        if name.endswith("norm.weight"):
            values = 1 + 0.1 * values
        else:
            values *= 0.1 if name.endswith("bias") else 0.3 if "embedding." in name else shape[1] ** -0.5
        weights[name] = from_float32(values, np.dtype(dtype))
    return weights


def random_parts(config, seed=0, dtype=np.float32):
    return ModelParts(config, random_weights(config, seed, dtype), label=0 if config.is_judge else None)


def load(parts, threads=None):
    return (Judge if parts.config.is_judge else LanguageModel)(parts, threads)


def large_parts(dtype=BFLOAT16, **changes):
    """Too large to stay in cache, so 16-bit weights stay 16-bit and threads share matmuls."""
    shape = {"vocab_size": 1000, "context": 200, "width": 264, "heads": 6, "head_dim": 64, "mlp_width": 1640}
    config = plain_config(**shape | {"gated": True, "activation": "silu", "rotary_dim": 64} | changes)
    return random_parts(config, dtype=dtype)


def fixed_distribution(probabilities, context=8):
    """A language model whose next token always has these probabilities."""
    config = plain_config(vocab_size=len(probabilities), context=context)
    weights = random_weights(config)
    weights["output.weight"] *= 0
    weights["output.bias"] = np.log(np.array(probabilities, np.float32))
    return LanguageModel(ModelParts(config, weights))


def random_rows(config, count, seed=0, longest=None):
    """Rows of which many repeat, extend or cut short an earlier one."""
    rng = random.Random(seed)
    longest = longest or config.context // 2
    rows = []
    for _ in range(count):
        start = rng.choice(rows) if rows and rng.random() < 0.6 else []
        start = start if rng.random() < 0.3 else start[: rng.randint(0, len(start))]
        length = len(start) if start and rng.random() < 0.2 else rng.randint(max(len(start), 1), longest)
        rows.append(start + rng.choices(range(config.vocab_size), k=length - len(start)))
    return rows
