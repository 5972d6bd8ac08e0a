"""Residual branches and norms as the Config's layers, which must all be alike."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import torch
from torch import Tensor
from torch.nn import functional

from toyfast.loaders.traced.affine import Linear
from toyfast.loaders.traced.attention import Heads
from toyfast.loaders.traced.branches import Attention, Branch, Mlp
from toyfast.loaders.traced.graph import Node, unsupported
from toyfast.loaders.traced.sheet import Sheet
from toyfast.loaders.traced.units import Norm

Part = TypeVar("Part", Heads, Mlp)
Value = TypeVar("Value")


@dataclass
class _Layer:
    node: Node
    attention: Attention | None = None
    mlp: Mlp | None = None
    attention_bias: Tensor | None = None
    mlp_bias: Tensor | None = None


def write_layers(sheet: Sheet, body: Sequence[Branch | Norm]) -> None:
    if isinstance(body[0], Norm):
        sheet.fields["embedding_norm"] = True
        sheet.norm("embedding_norm", body[0], body[0].output)
        body = body[1:]
    placement, layers = _arrange(body)
    sheet.fields |= {"norm_placement": placement, "layers": len(layers)}
    shape = _attention_shape([layer.attention for layer in layers if layer.attention])
    mlps = [layer.mlp for layer in layers if layer.mlp]
    mlp_width = max((len(mlp.up.bias) for mlp in mlps), default=1)
    gated = bool(mlps) and _alike(mlps, "MLPs all gated or all plain", lambda mlp: mlp.gate is not None)
    sheet.fields |= shape.fields() | {"mlp_width": mlp_width, "gated": gated}
    if mlps:
        sheet.fields["activation"] = _alike(mlps, "one activation in all layers", lambda mlp: mlp.curve.name)
    if len(shape.first.query.rotation.frequencies):
        sheet.write("rotary_frequencies", shape.first.query.rotation.frequencies)

    for index, layer in enumerate(layers):
        name = f"layers.{index}"
        # A missing half of a layer has zero weights, so any of the model's norms will do for it.
        parts = [part for part in (layer.attention, layer.mlp) if part is not None]
        for half, part in (("attention", parts[0]), ("mlp", parts[-1])):
            sheet.norm(f"{name}.{half}_norm", part.norm, part.norm.output if part.norm else layer.node)
        _write_attention(sheet, name, layer, shape)
        _write_mlp(sheet, name, layer, mlp_width, gated)


def _arrange(body: Sequence[Branch | Norm]) -> tuple[str, list[_Layer]]:
    branches = [step for step in body if isinstance(step, Branch)]
    placement = "parallel" if any(branch.attention and branch.mlp for branch in branches) else "pre"
    if len(branches) < len(body):
        placement, branches = "post", _with_norms_after(body)
    layers: list[_Layer] = []
    for branch in branches:
        if branch.attention or placement == "parallel" or not layers or layers[-1].mlp:
            layers.append(_Layer(branch.node))
        if branch.attention:
            layers[-1].attention, layers[-1].attention_bias = branch.attention, branch.bias
        if branch.mlp:
            layers[-1].mlp, layers[-1].mlp_bias = branch.mlp, None if branch.attention else branch.bias
    for layer in layers:
        if placement == "post" and not (layer.attention and layer.mlp):
            raise unsupported(layer.node, "expected attention, then an MLP, in each post-norm layer")
    return placement, layers


def _with_norms_after(body: Sequence[Branch | Norm]) -> list[Branch]:
    """Each branch of a post-norm model, holding the norm that follows it."""
    branches = []
    for index in range(0, len(body), 2):
        branch, norm = body[index], body[index + 1] if index + 1 < len(body) else None
        if isinstance(branch, Norm):
            raise unsupported(branch.output, "expected attention or an MLP between two norms")
        parts = [part for part in (branch.attention, branch.mlp) if part is not None]
        if not isinstance(norm, Norm) or len(parts) != 1 or parts[0].norm is not None:
            raise unsupported(branch.node, "expected a norm before every branch or one after every branch")
        attention = branch.attention and replace(branch.attention, norm=norm)
        branches.append(
            replace(branch, attention=attention, mlp=branch.mlp and replace(branch.mlp, norm=norm))
        )
    return branches


def _alike(parts: Sequence[Part], expectation: str, read: Callable[[Part], Value]) -> Value:
    for part in parts:
        if read(part) != read(parts[0]):
            raise unsupported(part.node, f"expected {expectation}, got {read(part)} after {read(parts[0])}")
    return read(parts[0])


@dataclass(frozen=True)
class _AttentionShape:
    first: Heads
    heads: int
    head_dim: int
    group: int  # query heads to each key and value head

    def fields(self) -> dict[str, Any]:
        return {
            "heads": self.heads,
            "kv_heads": self.heads // self.group,
            "head_dim": self.head_dim,
            "causal": self.first.causal,
            "rotary_dim": 2 * len(self.first.query.rotation.frequencies),
            "qk_norm": self.first.query.norm is not None,
        }

    def stack(self, groups: Sequence[Heads], linears: Sequence[Linear]) -> Tensor:
        """[heads, head_dim, inputs + 1], the bias last. Zeros fill up what is smaller than the largest."""
        blocks = []
        for group, linear in zip(groups, linears, strict=True):
            block = torch.cat([linear.weight, linear.bias[:, None]], dim=1)
            block = block.reshape(group.count, -1, block.shape[1])
            blocks.append(functional.pad(block, (0, 0, 0, self.head_dim - block.shape[1])))
        joined = torch.cat(blocks)
        return functional.pad(joined, (0, 0, 0, 0, 0, self.heads - len(joined)))


def _attention_shape(attentions: list[Attention]) -> _AttentionShape:
    groups = [group for attention in attentions for group in attention.heads]
    first = groups[0]
    _alike(groups, "attention all causal or all not", lambda group: group.causal)
    for group in groups:
        for side in (group.query, group.key):
            if not side.rotation.matches(first.query.rotation):
                raise unsupported(group.node, "expected the same rotary positions in all queries and keys")
            if (side.norm is None) != (first.query.norm is None):
                raise unsupported(group.node, "expected a norm on all queries and keys or on none")
    sizes = (
        len(linear.bias) // group.count for group in groups for linear in (group.query.linear, group.value)
    )
    heads = max(sum(group.count for group in attention.heads) for attention in attentions)
    shape = _AttentionShape(first, heads, max(sizes), 1)

    shared = []
    for attention in attentions:
        shared.append(shape.stack(attention.heads, [group.key.linear for group in attention.heads]))
        shared.append(shape.stack(attention.heads, [group.value for group in attention.heads]))

    def repeats(size: int) -> bool:
        return all(
            torch.allclose(each, each[::size].repeat_interleave(size, 0), 1e-9, 1e-12) for each in shared
        )

    return replace(
        shape, group=max(size for size in range(1, heads + 1) if heads % size == 0 and repeats(size))
    )


def _write_attention(sheet: Sheet, name: str, layer: _Layer, shape: _AttentionShape) -> None:
    if layer.attention is None:
        projections = [torch.zeros(shape.heads, shape.head_dim, sheet.width + 1).double()] * 4
        groups = [shape.first]
    else:
        groups = layer.attention.heads
        # The Config's own scale stays the usual one, and the queries take the difference.
        queries = [
            group.query.linear.scaled(1 if group.query.norm else group.scale * shape.head_dim**0.5)
            for group in groups
        ]
        outputs = [Linear(output.T, 0 * output[0]) for output in layer.attention.outputs]
        keys, values = [group.key.linear for group in groups], [group.value for group in groups]
        projections = [shape.stack(groups, linears) for linears in (queries, keys, values, outputs)]

    query, key, value, output = projections
    for role, stacked in (("query", query), ("key", key[:: shape.group]), ("value", value[:: shape.group])):
        rows = stacked.flatten(0, 1)
        sheet.linear(f"{name}.{role}", Linear(rows[:, :-1], rows[:, -1]))
    bias = torch.zeros(sheet.width).double() if layer.attention_bias is None else layer.attention_bias
    sheet.linear(f"{name}.attention_output", Linear(output.flatten(0, 1)[:, :-1].T, bias))
    query_norm, key_norm = groups[0].query.norm, groups[0].key.norm
    if query_norm and key_norm:
        factor = groups[0].scale * shape.head_dim**0.5
        scaled = replace(query_norm, gain=query_norm.gain * factor, bias=query_norm.bias * factor)
        sheet.norm(f"{name}.query_norm", scaled, groups[0].node)
        sheet.norm(f"{name}.key_norm", key_norm, groups[0].node)


def _write_mlp(sheet: Sheet, name: str, layer: _Layer, mlp_width: int, gated: bool) -> None:
    mlp, nothing = layer.mlp, Linear.zeros(0, sheet.width)
    inward = {"up": mlp.up if mlp else nothing}
    if gated:
        inward["gate"] = mlp.gate if mlp and mlp.gate else nothing
    spare = mlp_width - len(inward["up"].bias)

    def padded(tensor: Tensor, *before: int) -> Tensor:
        return functional.pad(tensor, (*before, 0, spare)) if spare else tensor

    for role, linear in inward.items():
        sheet.linear(f"{name}.{role}", Linear(padded(linear.weight, 0, 0), padded(linear.bias)))
    down = padded(mlp.down if mlp else nothing.weight.T)
    bias = torch.zeros(sheet.width).double() if layer.mlp_bias is None else layer.mlp_bias
    sheet.linear(f"{name}.down", Linear(down, bias))
