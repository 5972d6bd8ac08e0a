"""Live torch modules, converted by tracing what they do. Only a conversion imports torch.

recording  runs the module and keeps each operation on its token embeddings, as a graph
units      finds the norms, activations and attention in the graph, by what they compute
structure  cuts the graph into embedding, branches and head, and measures the affine maps between units
markers    finds special tokens; probes finds length limits; embedding reads positions and segments
framing    finds what a judge's call does to a pair in Python: markers that it drops, rows that it cuts
strays     finds what a judge makes of padding or a marker inside a row
assembly   writes all this as a Config and weights
check      compares the result with the module on fresh rows
"""

import numbers
from collections.abc import Callable, Iterable, Sequence
from operator import index
from typing import Any

from toyfast.config import LIMITS
from toyfast.engine import Judge, LanguageModel, Tokenizer, WordList, as_tokenizer
from toyfast.errors import InputError, require_extra, require_whole

_SHORTEST_CONTEXT = 6


def lm_from_torch(
    module: Any,
    tokenizer: Any = None,
    eos: str | int | None = None,
    *,
    call: Callable[[list[int]], object] | None = None,
    context: int | None = None,
    threads: int | None = None,
) -> LanguageModel:
    """A language model that gives the logits of a torch module. The module is left as it was.

    `tokenizer` is a list of words, or a tokenizers or transformers tokenizer. `eos` is a word or an id.
    `call(ids)` gives the module's logits for one list of ids, where that is not `module(ids)`.
    `context` bounds the row length, for a module that takes more than 2,048 tokens.
    """
    _check_call(call)
    joined = None if call is None else lambda prompt, response: call(prompt + response)
    model = _from_torch(module, joined, tokenizer, eos, (), is_judge=False, context=context, threads=threads)
    assert isinstance(model, LanguageModel)
    return model


def judge_from_torch(
    module: Any,
    call: Callable[[list[int], list[int]], object] | None = None,
    tokenizer: Any = None,
    eos: str | int | None = None,
    *,
    label: int | None = None,
    examples: Iterable[tuple[Sequence[int], Sequence[int]]] = (),
    context: int | None = None,
    threads: int | None = None,
) -> Judge:
    """A judge that gives the scores of a torch module. The other arguments are as for `lm_from_torch`.

    `call(prompt_ids, response_ids)` gives the module's score for one pair of lists, where that is not
    `module(ids)`. `label` picks among several outputs. `examples` are real pairs of ids: they show which
    tokens every row has, and join the check.
    """
    _check_call(call)
    model = _from_torch(
        module, call, tokenizer, eos, examples, is_judge=True, label=label, context=context, threads=threads
    )
    assert isinstance(model, Judge)
    return model


def _from_torch(module: Any, call: Any, source: Any, eos: object, examples: Any, **settings: Any) -> Any:
    require_extra("torch", "torch")
    from torch import nn

    from toyfast.loaders.traced.calls import evaluating, plain_calls
    from toyfast.loaders.traced.convert import Request, convert

    if not isinstance(module, nn.Module):
        raise InputError(f"expected a torch.nn.Module, got {type(module).__name__}")
    if settings["context"] is not None:
        settings["context"] = require_whole(
            "context", settings["context"], _SHORTEST_CONTEXT, LIMITS["context"][1]
        )
    tokenizer = None if source is None else as_tokenizer(source)
    request = Request(
        origin=type(module).__name__,
        tokenizer=tokenizer,
        end_token=_end_token(eos, tokenizer),
        words=len(tokenizer.words) if isinstance(tokenizer, WordList) else None,
        examples=_pairs_of_ids(examples),
        **settings,
    )
    with evaluating([module]):
        return convert(plain_calls(module) if call is None else [call], request).model


def _check_call(call: object) -> None:
    if call is not None and not callable(call):
        raise InputError(
            f"call: expected a function, got {type(call).__name__}; name a tokenizer as tokenizer="
        )


def _pairs_of_ids(examples: Any) -> list[tuple[list[int], list[int]]]:
    try:
        return [([*map(index, prompt)], [*map(index, response)]) for prompt, response in examples]
    except (TypeError, ValueError):
        raise InputError(
            f"examples: expected pairs of a prompt's ids and a response's, got {examples!r:.80}"
        ) from None


def _end_token(eos: object, tokenizer: Tokenizer | None) -> int | None:
    if eos is None:
        return None
    if isinstance(eos, numbers.Integral) and not isinstance(eos, bool) and int(eos) >= 0:
        return int(eos)
    token = tokenizer.token_id(eos) if isinstance(eos, str) and tokenizer is not None else None
    if token is None:
        raise InputError(f"eos: expected a token id, or a word of the tokenizer, got {eos!r}")
    return token
