"""A structure, with its positions, as a Config and named weights."""

from dataclasses import replace
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from toyfast.config import Config
from toyfast.engine import AddedTokens, ModelParts
from toyfast.engine.pair_rules import PairRules
from toyfast.loaders.traced.embedding import LEARNED, MOVING_POSITIONS, Positions
from toyfast.loaders.traced.graph import close, unsupported
from toyfast.loaders.traced.head import Head
from toyfast.loaders.traced.layers import write_layers
from toyfast.loaders.traced.probes import Limits, Probes
from toyfast.loaders.traced.sheet import Sheet
from toyfast.loaders.traced.structure import Structure
from toyfast.loaders.traced.subject import Pair, Subject

_COMPARED_ROWS = 1024


def assemble(
    subject: Subject, structure: Structure, positions: Positions, probes: Probes, limits: Limits, pair: Pair
) -> ModelParts:
    """`pair` is the probe that `structure` and `positions` were read from."""
    assert subject.table is not None
    entrance, head = structure.entrance, structure.head
    sheet = Sheet(entrance.rows.index.shape[1])
    write_layers(sheet, structure.body)
    _write_head(sheet, head)
    if subject.is_judge:
        if head.pooling is None:
            raise unsupported(
                entrance.rows.node, "the result has a score for each token; pass a call that picks one"
            )
        sheet.fields |= dict(zip(("pooling", "second_pooling"), head.pooling.kinds, strict=False))
    elif not sheet.fields["causal"] or (head.pooling and head.pooling.kinds != ("last",)):
        raise unsupported(
            structure.output, "expected a language model, with causal attention and logits for the next token"
        )

    # A learned vector is a token with an embedding of zeros: the position table holds its value.
    template = entrance.template
    learned = LEARNED in template.row(([], []))
    vocab_size = len(subject.table) + learned if subject.is_judge else sheet.fields["outputs"]
    _write_tokens(sheet, subject.table.detach(), entrance.projection, vocab_size)
    if positions.table.any() or positions.restart is not None:
        sheet.fields |= {"position_rows": len(positions.table), "second_segment_position": positions.restart}
        sheet.write("position_embedding.weight", positions.table)
    if positions.segment is not None:
        sheet.fields["segment_embedding"] = True
        sheet.write("segment_embedding.weight", torch.stack([0 * positions.segment, positions.segment]))

    if not subject.is_judge:  # a language model is told of no response, so only a token can mark one
        probes = replace(probes, separator=probes.prompt_end)
    if positions.reverses_prompt:
        if sheet.fields["causal"] or sheet.fields["rotary_dim"]:
            raise unsupported(entrance.rows.node, MOVING_POSITIONS)
        probes = replace(probes, separator=None)  # it no longer ends the prompt
    segments, cut = _segments(structure, positions, probes, pair)
    sides = (template.before, template.between[:cut], template.between[cut:], template.after)
    added = [tuple(vocab_size - 1 if token == LEARNED else token for token in side) for side in sides]
    context = limits.total + sum(map(len, added))
    return ModelParts(
        Config(width=sheet.width, context=context, **sheet.fields, **segments),
        {name: tensor.numpy() for name, tensor in sheet.weights.items()},
        added_tokens=AddedTokens(*added),
        pair_rules=PairRules(reverses_prompt=positions.reverses_prompt),
    )


def _write_head(sheet: Sheet, head: Head) -> None:
    for name, norm in (("final_norm", head.final_norm), ("head_norm", head.head_norm)):
        sheet.fields[name] = norm is not None
        if norm is not None:
            sheet.norm(name, norm, norm.output)
    *hidden, output = head.layers
    for index, linear in enumerate(hidden):
        sheet.linear(f"head.{index}", linear)
    sheet.linear("output", output)
    sheet.fields |= {
        "head_widths": tuple(len(linear.bias) for linear in hidden),
        "head_activation": head.activation,
        "outputs": len(output.bias),
    }


def _write_tokens(sheet: Sheet, table: Tensor, projection: Tensor, vocab_size: int) -> None:
    scale = float(projection[0, 0])
    if scale and close(projection / scale, torch.eye(sheet.width).double()):
        sheet.fields["embedding_scale"] = float(f"{scale:.12g}")
    else:
        table = table.double() @ projection.T
    if vocab_size != len(table):
        table = functional.pad(table, (0, 0, 0, vocab_size - len(table)))
    sheet.fields["vocab_size"] = vocab_size
    sheet.write("token_embedding.weight", table)
    tokens, output = sheet.weights["token_embedding.weight"], sheet.weights["output.weight"]
    if not sheet.fields["head_widths"] and _same_rows(output, tokens):
        sheet.fields["tied"] = True
        del sheet.weights["output.weight"]


def _same_rows(first: Tensor, second: Tensor) -> bool:
    blocks = zip(torch.split(first, _COMPARED_ROWS), torch.split(second, _COMPARED_ROWS), strict=False)
    return first.shape == second.shape and all(close(one, other, 1e-9) for one, other in blocks)


def _segments(
    structure: Structure, positions: Positions, probes: Probes, pair: Pair
) -> tuple[dict[str, Any], int]:
    """Where the second segment starts, and how many of the tokens added before the response precede it."""
    template, pooling = structure.entrance.template, structure.head.pooling
    starts = {positions.start, pooling.start if pooling else None} - {None}
    if not starts:
        return {}, len(template.between)
    start = starts.pop()
    assert start is not None
    cut = start - len(template.before) - len(pair[0])
    if not starts:
        if cut == -1 and probes.prompt_end is not None:
            return {"second_segment": "separator", "separator": probes.prompt_end}, 0
        if cut == 0 and probes.separator is not None:
            return {"second_segment": "after_separator", "separator": probes.separator}, 0
        if 0 <= cut <= len(template.between):
            return {}, cut
    raise unsupported(
        pooling.node if pooling and pooling.start else structure.entrance.rows.node,
        "expected segments and pooling to share one boundary, at the response or at a separator",
    )
