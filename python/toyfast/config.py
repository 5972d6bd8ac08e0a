"""The plain-data description of a transformer, and the tensors that it calls for."""

import math
from collections.abc import Mapping
from dataclasses import MISSING, dataclass, fields
from typing import Any, Literal, Self, get_args, get_origin

from toyfast.errors import InputError

Activation = Literal["relu", "gelu", "gelu_tanh", "silu", "tanh"]
Pooling = Literal["last", "first", "mean", "second_segment_mean"]
Shape = tuple[int, ...]

# The least and the most that each whole-number field may be.
LIMITS = {
    "vocab_size": (1, 2**20),
    "context": (1, 2**20),
    "width": (1, 2**14),
    "layers": (1, 256),
    "heads": (1, 256),
    "kv_heads": (1, 256),
    "head_dim": (1, 1024),
    "mlp_width": (1, 2**16),
    "outputs": (1, 2**20),
    "rotary_dim": (0, 1024),
    "position_rows": (0, 2**21),
    "separator": (0, 2**20),
    "second_segment_position": (0, 2**20),
}
MAX_HEAD_LAYERS = 8


@dataclass(frozen=True, kw_only=True)
class Config:
    """Everything that the forward pass needs to know, apart from the weights."""

    vocab_size: int
    context: int  # the most tokens in one row
    width: int
    layers: int
    heads: int
    kv_heads: int
    head_dim: int
    mlp_width: int
    outputs: int  # logits of a language model, labels of a judge

    # Embedding: token * embedding_scale + position + segment, then a norm if embedding_norm.
    embedding_scale: float = 1.0
    position_rows: int = 0  # rows of the learned or sinusoidal table; 0 for none
    segment_embedding: bool = False
    embedding_norm: bool = False

    # A row has two segments. The second starts at the response, or at or after the first `separator`.
    second_segment: Literal["response", "separator", "after_separator"] = "response"
    separator: int | None = None
    second_segment_position: int | None = None  # its first token's position; None counts on

    causal: bool = True
    attention_scale: float | None = None  # None is 1 / sqrt(head_dim)
    rotary_dim: int = 0  # a head's dimension i turns with i + rotary_dim / 2
    qk_norm: bool = False  # a norm over each head's query and key, before they turn

    norm: Literal["layer", "rms"] = "layer"
    norm_eps: float = 1e-5
    norm_eps_outside: bool = False  # divide by sqrt(variance) + eps in place of sqrt(variance + eps)
    # "parallel" is pre-norm with attention and MLP both reading the layer's input.
    norm_placement: Literal["pre", "post", "parallel"] = "pre"
    final_norm: bool = True

    activation: Activation = "gelu_tanh"
    gated: bool = False  # down(activation(gate(x)) * up(x)) in place of down(activation(up(x)))

    # Head: pooling (None for a language model), a norm if head_norm, hidden layers, the output.
    pooling: Pooling | None = None
    second_pooling: Pooling | None = None  # laid after the first, which doubles the head's input
    head_norm: bool = False
    head_widths: tuple[int, ...] = ()
    head_activation: Activation = "tanh"
    tied: bool = False  # the output's weight is the token embedding

    def __post_init__(self) -> None:
        for field in fields(self):
            _check_field(field.name, field.type, getattr(self, field.name))
        for holds, expectation in self._relations():
            if not holds:
                raise InputError(f"config: expected {expectation}")

    def _relations(self) -> list[tuple[bool, str]]:
        positions = self.context if self.second_segment_position is None else self.second_segment_position + 1
        has_separator = self.separator is not None and self.separator < self.vocab_size
        return [
            (
                self.heads % self.kv_heads == 0,
                f"heads ({self.heads}) to be a multiple of kv_heads ({self.kv_heads})",
            ),
            (
                self.rotary_dim % 2 == 0 and self.rotary_dim <= self.head_dim,
                f"rotary_dim ({self.rotary_dim}) to be even and at most head_dim ({self.head_dim})",
            ),
            (
                self.position_rows == 0 or self.position_rows >= positions,
                f"position_rows ({self.position_rows}) to be 0 or at least {positions}",
            ),
            (
                self.second_segment == "response" or has_separator,
                f"separator ({self.separator}) to be a token id below {self.vocab_size}",
            ),
            (
                self.is_judge or (self.causal and self.outputs == self.vocab_size),
                "a language model to be causal, with one output for each token",
            ),
            (
                not self.tied or (self.outputs == self.vocab_size and not self.head_widths),
                "a tied output to have one row for each token and no hidden layers",
            ),
            (
                self.second_pooling is None or (self.is_judge and not self.head_norm and not self.tied),
                "second_pooling only in a judge with no head_norm and no tied output",
            ),
            (self.norm_eps >= 0, f"norm_eps ({self.norm_eps}) not to be negative"),
        ]

    @property
    def is_judge(self) -> bool:
        return self.pooling is not None

    @property
    def pooled_width(self) -> int:
        return self.width if self.second_pooling is None else 2 * self.width

    @property
    def query_scale(self) -> float:
        """What a query's dot product with a key is multiplied by."""
        return self.head_dim**-0.5 if self.attention_scale is None else self.attention_scale

    @classmethod
    def from_json(cls, values: Mapping[str, Any]) -> Self:
        """The inverse of dataclasses.asdict, after a trip through JSON."""
        unknown = values.keys() - {field.name for field in fields(cls)}
        missing = {field.name for field in fields(cls) if field.default is MISSING} - values.keys()
        if unknown or missing:
            raise InputError(f"config: unknown fields {sorted(unknown)}, missing fields {sorted(missing)}")
        typed: dict[str, Any] = {
            name: tuple(value) if isinstance(value, list) else value for name, value in values.items()
        }
        return cls(**typed)


def _check_field(name: str, annotation: Any, value: object) -> None:
    options = get_args(annotation)
    if type(None) in options:
        if value is None:
            return
        annotation = options[0]
    if get_origin(annotation) is Literal:
        valid, expected = value in get_args(annotation), f"one of {', '.join(get_args(annotation))}"
    elif annotation is bool:
        valid, expected = isinstance(value, bool), "true or false"
    elif annotation is float:
        valid = isinstance(value, int | float) and abs(value) < 1e30 and not math.isnan(value)
        expected = "a finite number"
    elif annotation is int:
        least, most = LIMITS[name]
        valid = type(value) is int and least <= value <= most
        expected = f"a whole number from {least} to {most}"
    else:
        most = LIMITS["mlp_width"][1]
        valid = (
            isinstance(value, tuple)
            and len(value) <= MAX_HEAD_LAYERS
            and all(type(width) is int and 1 <= width <= most for width in value)
        )
        expected = f"at most {MAX_HEAD_LAYERS} widths from 1 to {most}"
    if not valid:
        raise InputError(f"config: expected {name} to be {expected}, got {value!r:.80}")


def tensor_shapes(config: Config) -> dict[str, Shape]:
    """The name and shape of every tensor of a model.

    A linear weight is [out, in]. Every linear map and norm has a bias: zeros where the source had none.
    """
    shapes: dict[str, Shape] = {"token_embedding.weight": (config.vocab_size, config.width)}

    def linear(name: str, outputs: int, inputs: int) -> None:
        shapes[f"{name}.weight"] = (outputs, inputs)
        shapes[f"{name}.bias"] = (outputs,)

    def norm(name: str, size: int = config.width) -> None:
        shapes[f"{name}.weight"] = (size,)
        shapes[f"{name}.bias"] = (size,)

    if config.position_rows:
        shapes["position_embedding.weight"] = (config.position_rows, config.width)
    if config.segment_embedding:
        shapes["segment_embedding.weight"] = (2, config.width)
    if config.embedding_norm:
        norm("embedding_norm")
    if config.rotary_dim:
        shapes["rotary_frequencies"] = (config.rotary_dim // 2,)  # radians per position

    for layer in (f"layers.{index}" for index in range(config.layers)):
        norm(f"{layer}.attention_norm")
        linear(f"{layer}.query", config.heads * config.head_dim, config.width)
        linear(f"{layer}.key", config.kv_heads * config.head_dim, config.width)
        linear(f"{layer}.value", config.kv_heads * config.head_dim, config.width)
        if config.qk_norm:
            norm(f"{layer}.query_norm", config.head_dim)
            norm(f"{layer}.key_norm", config.head_dim)
        linear(f"{layer}.attention_output", config.width, config.heads * config.head_dim)
        norm(f"{layer}.mlp_norm")
        if config.gated:
            linear(f"{layer}.gate", config.mlp_width, config.width)
        linear(f"{layer}.up", config.mlp_width, config.width)
        linear(f"{layer}.down", config.width, config.mlp_width)

    if config.final_norm:
        norm("final_norm")
    if config.head_norm:
        norm("head_norm")
    inputs = config.pooled_width
    for index, width in enumerate(config.head_widths):
        linear(f"head.{index}", width, inputs)
        inputs = width
    linear("output", config.outputs, inputs)
    if config.tied:
        del shapes["output.weight"]
    return shapes
