"""What the recorder must know about particular torch operations: table look-ups and fused kernels."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor


@dataclass(frozen=True)
class Lookup:
    table: Tensor  # [entries, features]
    ids: Tensor
    features_first: bool = False  # the result is [features, *ids.shape]


def as_lookup(operation: str, args: Sequence[Any]) -> Lookup | None:
    """The table and indices of an operation that picks entries of a matrix."""
    match operation, args:
        case "embedding", (table, ids, *_):
            dimension = 0
        case "index_select", (table, dimension, ids):
            pass
        case "index", (table, [ids] | [ids, None]):
            dimension = 0
        case "index", (table, [None, ids]):
            dimension = 1
        case "mm", (one_hot, table) if one_hot.numel() and _is_one_hot(one_hot):
            dimension, ids = 0, one_hot.argmax(1)
        case _:
            return None
    if table.dim() != 2 or not table.is_floating_point() or ids.dtype not in (torch.int32, torch.int64):
        return None
    return Lookup(table.T, ids, features_first=True) if dimension % 2 else Lookup(table, ids)


def _is_one_hot(rows: Tensor) -> bool:
    return bool(((rows == 0) | (rows == 1)).all() and (rows.sum(1) == 1).all())


def _attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    *,
    attn_mask: Tensor | None = None,
    scale: float | None = None,
) -> Tensor:
    group = query.shape[1] // key.shape[1]
    key, value = key.repeat_interleave(group, 1), value.repeat_interleave(group, 1)
    scores = query @ key.mT * (query.shape[-1] ** -0.5 if scale is None else scale)
    if attn_mask is not None:
        scores = scores + attn_mask
    if is_causal:
        scores = scores.masked_fill(torch.ones(scores.shape[-2:], dtype=torch.bool).triu(1), -torch.inf)
    # A padding row may see nothing at all, which the fused kernel turns into zeros.
    return scores.softmax(-1).nan_to_num().to(value.dtype) @ value


def _added_product(
    added: Tensor, first: Tensor, second: Tensor, *, beta: float = 1, alpha: float = 1
) -> Tensor:
    product = torch.bmm(first, second) * alpha
    return product + added * beta if beta else product


# Kernels that hide a product of two activations, and their first result written out.
WRITTEN_OUT: dict[str, Callable[..., Tensor]] = {
    "_scaled_dot_product_flash_attention_for_cpu": _attention,
    "baddbmm": _added_product,
}
