"""Putting a Hugging Face folder's config, tensors, adapter and tokenizer together."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from toyfast.config import Config
from toyfast.engine import ModelParts
from toyfast.engine.files import read_model_json
from toyfast.engine.pair_rules import PairRules
from toyfast.engine.settings import Settings, blaming, optional
from toyfast.engine.strays import Stray
from toyfast.errors import FileError, InputError
from toyfast.loaders.huggingface.architecture import read_architecture, read_family, says_judge
from toyfast.loaders.huggingface.checkpoint import read_checkpoint
from toyfast.loaders.huggingface.families import Family
from toyfast.loaders.huggingface.lora import ADAPTER_FILE, merge, read_adapter
from toyfast.loaders.huggingface.tensors import checked, map_tensors
from toyfast.loaders.huggingface.tokenizer import SavedTokenizer, read_tokenizer
from toyfast.storage import naming
from toyfast.weights import Tensor, Weights

_CONFIG_FILE = "config.json"


def is_huggingface(folder: Path) -> bool:
    with naming(folder):
        if (folder / ADAPTER_FILE).exists():
            return True
        if not (folder / _CONFIG_FILE).exists():
            raise FileError(f"{folder}: expected a model's folder, but it has no {_CONFIG_FILE}")
    settings = read_model_json(folder / _CONFIG_FILE)
    if not settings.keys() & {"model_type", "format_version"}:
        raise InputError(
            f"{folder / _CONFIG_FILE}: expected a model_type (transformers) or a format_version (toyfast); "
            "convert a torch module of your own with lm_from_torch or judge_from_torch"
        )
    return "model_type" in settings


def read_huggingface(folder: Path) -> ModelParts:
    adapter = read_adapter(folder) if (folder / ADAPTER_FILE).exists() else None
    base = folder if adapter is None else adapter.base
    config_file = base / _CONFIG_FILE
    saved_settings = read_model_json(config_file)
    with blaming(config_file):
        family, settings = read_family(saved_settings)
        may_tie = bool(optional(settings, "tie_word_embeddings", bool))

    checkpoint = read_checkpoint(base, family)
    if adapter is not None:
        checkpoint = merge(adapter, checkpoint, family, may_tie)
    tensors, origin = checkpoint.tensors, checkpoint.origin
    embedding = f"{family.body['token_embedding'].name}.weight"
    score = f"{family.judge_head['output'].name}.weight"
    with blaming(config_file):
        adds_score = adapter is not None and (adapter.is_judge or score in tensors)
        is_judge = adds_score or says_judge(family, settings, score in tensors)

    with blaming(origin):
        if is_judge:
            labels, tied = len(checked(tensors, score)), False
            tensors = {
                name: value for name, value in tensors.items() if not name.startswith(family.other_heads)
            }
        else:
            tensors = _without_tied_output(tensors, embedding, family) if may_tie else tensors
            labels, tied = None, may_tie and f"{family.lm_head}.weight" not in tensors
        if adapter is not None:  # its embedding may have been resized for new tokens
            settings = {**settings, "vocab_size": len(checked(tensors, embedding))}
    with blaming(config_file):
        architecture = read_architecture(family, settings, labels, tied)
    config = architecture.config

    saved = read_tokenizer(folder, settings, family.tokenizer_class)
    if saved is None and base != folder:
        saved = read_tokenizer(base, settings, family.tokenizer_class)
    token_types = family.token_types if saved is None else saved.token_types
    with blaming(origin):
        weights = map_tensors(architecture, tensors, token_types)
    parts = ModelParts(
        config=config,
        weights=weights,
        tokenizer=None if saved is None else saved.open(),
        end_tokens=_end_tokens([folder, base], settings, config),
        origin=str(origin),
    )
    if not is_judge:
        return parts
    with blaming(config_file):
        padding = optional(settings, "pad_token_id", int)
        parts = replace(parts, labels=_labels(settings, config))
    if family.positions_follow_padding and padding is not None:
        # transformers attends to padding inside a text, but from a position before the first.
        parts = replace(parts, pair_rules=PairRules(strays=(Stray(padding, "refused", "refused"),)))
    return parts if saved is None else _with_judge_text(parts, saved, padding, adapter is not None)


def _without_tied_output(tensors: Weights, embedding: str, family: Family) -> dict[str, Tensor]:
    """A tied matrix may be saved under either name or both. Two that differ stay two, as in transformers."""
    kept = dict(tensors)
    output = kept.get(f"{family.lm_head}.weight")
    if output is not None:
        shared = kept.setdefault(embedding, output)
        if shared is output or (shared.dtype == output.dtype and np.array_equal(shared, output)):
            del kept[f"{family.lm_head}.weight"]
    return kept


def _end_tokens(folders: list[Path], settings: Settings, config: Config) -> tuple[int, ...]:
    """Only the end tokens are read from generation_config.json: the call's arguments decide the rest."""
    origin, named = folders[-1] / _CONFIG_FILE, settings.get("eos_token_id")
    for file in (folder / "generation_config.json" for folder in folders):
        if file.exists() and (listed := read_model_json(file).get("eos_token_id")) is not None:
            origin, named = file, listed
            break
    if named is None:
        return ()
    tokens = named if isinstance(named, list) else [named]
    if not all(type(token) is int for token in tokens):
        raise InputError(f"{origin}: expected eos_token_id to be an id or a list of ids, got {named!r:.80}")
    # A small model often keeps its family's default, which is beyond its vocabulary and can never come.
    return tuple(token for token in tokens if 0 <= token < config.vocab_size)


def _labels(settings: Settings, config: Config) -> tuple[str, ...]:
    names = optional(settings, "id2label", dict)
    if names is None:  # transformers leaves its default names out of the file
        return ("LABEL_0", "LABEL_1") if config.outputs == 2 else ()
    indices = [str(index) for index in range(config.outputs)]
    return tuple(str(names[index]) for index in indices) if names.keys() == set(indices) else ()


def _with_judge_text(
    parts: ModelParts, saved: SavedTokenizer, padding: int | None, adapted: bool
) -> ModelParts:
    """Trainers take the end token from the tokenizer, and the padding, which no adapter records."""
    plain = saved.open()
    end, pad = (
        plain.token_id(saved.special_tokens[role]) if role in saved.special_tokens else None
        for role in ("eos_token", "pad_token")
    )
    causal = parts.config.causal
    unread = pad if adapted and pad is not None else padding
    tokenizer = plain.with_settings(text_pairs=not causal, unread_token=unread if causal else None)
    end_tokens = (end,) if end is not None and end < parts.config.vocab_size else parts.end_tokens
    return replace(parts, tokenizer=tokenizer, end_tokens=end_tokens)
