"""What the recorder must know about particular torch operations: look-ups, products and fused kernels."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

_WIDENED_AT_ONCE = 2**17  # elements of a weight: a block that stays in the cache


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


def is_large_product(operation: str, args: Sequence[Any], kwargs: Mapping[str, Any]) -> bool:
    """Whether this is a plain product with a matrix that is too large to keep a float64 copy of."""
    if operation not in ("mm", "addmm") or kwargs:
        return False
    return bool(args[-1].is_floating_point() and args[-1].numel() > _WIDENED_AT_ONCE)


def wide_product(rows: Tensor, weight: Tensor) -> Tensor:
    """rows @ weight in float64. Measuring a matrix feeds it mostly zeros, which are skipped."""
    used = (rows != 0).any(0)
    if 4 * int(used.sum()) < len(used):
        return rows[:, used] @ weight[used].double()
    blocks = torch.split(weight, max(1, _WIDENED_AT_ONCE // len(weight)), dim=1)
    return torch.cat([rows @ block.double() for block in blocks], dim=1)


def is_outer_product(first: Tensor, second: Tensor) -> bool:
    """Whether each is repeated along a dimension of the other, as in query[:, None] * key[None]."""
    sizes = list(zip(reversed(first.shape), reversed(second.shape), strict=False))
    return any(one == 1 < other for one, other in sizes) and any(other == 1 < one for one, other in sizes)


def contraction(first: Tensor, second: Tensor, dimensions: Sequence[int]) -> Tensor:
    """(first * second).sum(dimensions), as a matrix product."""
    rank = max(first.dim(), second.dim())
    summed = {dimension % rank for dimension in dimensions}
    first_axes, second_axes = (list(range(rank - factor.dim(), rank)) for factor in (first, second))
    kept = [axis for axis in range(rank) if axis not in summed]
    return torch.einsum(first, first_axes, second, second_axes, kept)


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
