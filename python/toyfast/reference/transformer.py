"""The forward pass in torch. Its state_dict has the names and shapes of config.tensor_shapes."""

from collections.abc import Callable
from functools import partial
from itertools import pairwise
from typing import Self

import torch
from torch import Tensor, nn
from torch.nn import functional

from toyfast.config import Config, Pooling
from toyfast.weights import Weights, check_weights, to_float32

ACTIVATIONS: dict[str, Callable[[Tensor], Tensor]] = {
    "relu": functional.relu,
    "gelu": functional.gelu,
    "gelu_tanh": partial(functional.gelu, approximate="tanh"),
    "silu": functional.silu,
    "tanh": torch.tanh,
}


class Norm(nn.Module):
    def __init__(self, config: Config, size: int) -> None:
        super().__init__()
        self.config = config
        self.weight = nn.Parameter(torch.ones(size))
        self.bias = nn.Parameter(torch.zeros(size))

    def forward(self, x: Tensor) -> Tensor:
        if self.config.norm_eps_outside:
            centred = x if self.config.norm == "rms" else x - x.mean(-1, keepdim=True)
            spread = centred.square().mean(-1, keepdim=True).sqrt()
            return centred / (spread + self.config.norm_eps) * self.weight + self.bias
        if self.config.norm == "rms":
            return functional.rms_norm(x, x.shape[-1:], self.weight, self.config.norm_eps) + self.bias
        return functional.layer_norm(x, x.shape[-1:], self.weight, self.bias, self.config.norm_eps)


def _optional_norm(wanted: bool, config: Config, size: int) -> nn.Module:
    return Norm(config, size) if wanted else nn.Identity()


def _rotate(heads: Tensor, angles: Tensor) -> Tensor:
    """Turn heads [batch, heads, T, head_dim] by angles [batch, 1, T, rotary_dim / 2]."""
    half = angles.shape[-1]
    first, second, rest = heads[..., :half], heads[..., half : 2 * half], heads[..., 2 * half :]
    cos, sin = angles.cos(), angles.sin()
    return torch.cat([first * cos - second * sin, second * cos + first * sin, rest], dim=-1)


class Layer(nn.Module):
    def __init__(self, config: Config) -> None:
        super().__init__()
        self.config = config
        self.attention_norm = Norm(config, config.width)
        self.query = nn.Linear(config.width, config.heads * config.head_dim)
        self.key = nn.Linear(config.width, config.kv_heads * config.head_dim)
        self.value = nn.Linear(config.width, config.kv_heads * config.head_dim)
        self.query_norm = _optional_norm(config.qk_norm, config, config.head_dim)
        self.key_norm = _optional_norm(config.qk_norm, config, config.head_dim)
        self.attention_output = nn.Linear(config.heads * config.head_dim, config.width)
        self.mlp_norm = Norm(config, config.width)
        if config.gated:
            self.gate = nn.Linear(config.width, config.mlp_width)
        self.up = nn.Linear(config.width, config.mlp_width)
        self.down = nn.Linear(config.mlp_width, config.width)

    def attend(self, x: Tensor, angles: Tensor | None, visible: Tensor | None) -> Tensor:
        config = self.config
        query, key, value = (
            projection(x).unflatten(-1, (-1, config.head_dim)).transpose(1, 2)
            for projection in (self.query, self.key, self.value)
        )
        query, key = self.query_norm(query), self.key_norm(key)
        if angles is not None:
            query, key = _rotate(query, angles), _rotate(key, angles)
        mixed = functional.scaled_dot_product_attention(
            query,
            key,
            value,
            attn_mask=visible,
            is_causal=config.causal,
            scale=config.query_scale,
            enable_gqa=config.kv_heads != config.heads,
        )
        result: Tensor = self.attention_output(mixed.transpose(1, 2).flatten(2))
        return result

    def mlp(self, x: Tensor) -> Tensor:
        activation = ACTIVATIONS[self.config.activation]
        inner = activation(self.gate(x)) * self.up(x) if self.config.gated else activation(self.up(x))
        result: Tensor = self.down(inner)
        return result

    def forward(self, x: Tensor, angles: Tensor | None, visible: Tensor | None) -> Tensor:
        if self.config.norm_placement == "post":
            x = self.attention_norm(x + self.attend(x, angles, visible))
            x = self.mlp_norm(x + self.mlp(x))
        else:
            attended = x + self.attend(self.attention_norm(x), angles, visible)
            mlp_input = x if self.config.norm_placement == "parallel" else attended
            x = attended + self.mlp(self.mlp_norm(mlp_input))
        return x


class Transformer(nn.Module):
    """Rows are padded on the right. `lengths` and `prompt_lengths` are [batch], by default the whole row."""

    rotary_frequencies: Tensor

    def __init__(self, config: Config) -> None:
        super().__init__()
        self.config = config
        self.token_embedding = nn.Embedding(config.vocab_size, config.width)
        if config.position_rows:
            self.position_embedding = nn.Embedding(config.position_rows, config.width)
        if config.segment_embedding:
            self.segment_embedding = nn.Embedding(2, config.width)
        if config.rotary_dim:
            exponents = torch.arange(0, config.rotary_dim, 2) / config.rotary_dim
            self.register_buffer("rotary_frequencies", 10_000.0**-exponents)
        self.embedding_norm = _optional_norm(config.embedding_norm, config, config.width)
        self.layers = nn.ModuleList(Layer(config) for _ in range(config.layers))
        self.final_norm = _optional_norm(config.final_norm, config, config.width)
        self.head_norm = _optional_norm(config.head_norm, config, config.width)
        widths = (config.pooled_width, *config.head_widths)
        self.head = nn.ModuleList(nn.Linear(inputs, outputs) for inputs, outputs in pairwise(widths))
        self.output = nn.Linear(widths[-1], config.outputs)
        if config.tied:
            self.output.register_parameter("weight", None)

    @classmethod
    def from_weights(cls, config: Config, weights: Weights) -> Self:
        check_weights(config, weights)
        model = cls(config)
        model.load_state_dict({name: torch.tensor(to_float32(tensor)) for name, tensor in weights.items()})
        return model.eval()

    def weights(self) -> Weights:
        return {name: tensor.numpy().copy() for name, tensor in self.state_dict().items()}

    def _in_second_segment(self, ids: Tensor, prompt_lengths: Tensor | None) -> Tensor:
        if self.config.second_segment != "response" and self.config.separator is not None:
            separators = ids.eq(self.config.separator).long()
            seen = separators.cumsum(1)
            return (seen if self.config.second_segment == "separator" else seen - separators) > 0
        if prompt_lengths is None:
            return torch.zeros_like(ids, dtype=torch.bool)
        return torch.arange(ids.shape[1]) >= prompt_lengths[:, None]

    def residuals(
        self, ids: Tensor, lengths: Tensor | None = None, prompt_lengths: Tensor | None = None
    ) -> list[Tensor]:
        """The residual stream [batch, T, width] after the embedding and after each layer."""
        config = self.config
        real = _real_tokens(ids, lengths)
        second = self._in_second_segment(ids, prompt_lengths)
        positions = torch.arange(ids.shape[1]).expand_as(ids)
        if config.second_segment_position is not None:
            restarted = config.second_segment_position + second.cumsum(1) - 1
            positions = torch.where(second, restarted, positions) * real

        x = self.token_embedding(ids) * config.embedding_scale
        if config.position_rows:
            x = x + self.position_embedding(positions)
        if config.segment_embedding:
            x = x + self.segment_embedding(second.long())
        angles = positions[:, None, :, None] * self.rotary_frequencies if config.rotary_dim else None
        visible = None if config.causal or lengths is None else real[:, None, None, :]

        stream = [self.embedding_norm(x)]
        for layer in self.layers:
            stream.append(layer(stream[-1], angles, visible))
        return stream

    def read_out(self, hidden: Tensor) -> Tensor:
        """The head, on states that have been through the final norm and any pooling."""
        hidden = self.head_norm(hidden)
        for layer in self.head:
            hidden = ACTIVATIONS[self.config.head_activation](layer(hidden))
        weight = self.token_embedding.weight if self.config.tied else self.output.weight
        return functional.linear(hidden, weight, self.output.bias)

    def forward(
        self, ids: Tensor, lengths: Tensor | None = None, prompt_lengths: Tensor | None = None
    ) -> Tensor:
        """Logits [batch, T, vocab] of a language model, or scores [batch, outputs] of a judge."""
        hidden = self.final_norm(self.residuals(ids, lengths, prompt_lengths)[-1])
        if not self.config.is_judge:
            return self.read_out(hidden)
        real, second = _real_tokens(ids, lengths), self._in_second_segment(ids, prompt_lengths)
        poolings = filter(None, [self.config.pooling, self.config.second_pooling])
        return self.read_out(torch.cat([_pool(pooling, hidden, real, second) for pooling in poolings], dim=1))


def _pool(pooling: Pooling, hidden: Tensor, real: Tensor, second: Tensor) -> Tensor:
    if pooling == "first":
        return hidden[:, 0]
    if pooling == "last":
        return hidden[torch.arange(len(hidden)), real.sum(1) - 1]
    pooled = real & second if pooling == "second_segment_mean" else real
    return (hidden * pooled[..., None]).sum(1) / pooled.sum(1, keepdim=True).clamp(min=1)


def _real_tokens(ids: Tensor, lengths: Tensor | None) -> Tensor:
    if lengths is None:
        return torch.ones_like(ids, dtype=torch.bool)
    return torch.arange(ids.shape[1]) < lengths[:, None]
