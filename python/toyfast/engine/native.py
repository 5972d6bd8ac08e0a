"""The native model folder: config.json, model.safetensors and any tokenizer files."""

from dataclasses import asdict
from functools import partial
from pathlib import Path

from toyfast.config import Config
from toyfast.engine.files import read_model_json, read_model_text
from toyfast.engine.pair_rules import NO_RULES, NOTHING_ADDED, AddedTokens, PairRules
from toyfast.engine.parts import ModelParts
from toyfast.engine.settings import Settings, blaming, optional, required
from toyfast.engine.subwords import TOKENIZER_FILE, Subwords, TextSettings, parse_backend
from toyfast.engine.text import Tokenizer, WordList
from toyfast.errors import InputError
from toyfast.storage import PathLike, atomic_folder, write_json
from toyfast.weights import read_weights, write_weights

FORMAT_VERSION = 1


def write_native(folder: PathLike, parts: ModelParts) -> None:
    with atomic_folder(folder, "model") as draft:
        settings = {
            "format_version": FORMAT_VERSION,
            "model": asdict(parts.config),
            "end_tokens": parts.end_tokens,
            "append_eos": parts.append_eos,
            "labels": parts.labels,
            "label": parts.label,
        }
        if parts.added_tokens != NOTHING_ADDED:
            settings["added_tokens"] = asdict(parts.added_tokens)
        if parts.pair_rules != NO_RULES:
            settings["pair_rules"] = asdict(parts.pair_rules)
        if parts.tokenizer is not None:
            settings |= parts.tokenizer.save(draft)
        write_json(draft / "config.json", settings)
        write_weights(draft / "model.safetensors", parts.weights)


def read_native(folder: PathLike) -> ModelParts:
    config_file, weights_file = Path(folder, "config.json"), Path(folder, "model.safetensors")
    settings = read_model_json(config_file)
    with blaming(config_file):
        version = settings.get("format_version")
        if version != FORMAT_VERSION:
            raise InputError(f"expected format_version {FORMAT_VERSION}, got {version!r:.80}")
    weights = read_weights(weights_file)
    definition = read_model_text(Path(folder, TOKENIZER_FILE)) if "tokenizer" in settings else None
    with blaming(config_file):
        tokenizer: Tokenizer | None = None
        if definition is not None:
            text_settings = _text_settings(required(settings, "tokenizer", dict))
            origin = str(Path(folder, TOKENIZER_FILE))
            tokenizer = Subwords(partial(parse_backend, definition), text_settings, origin)
        elif "words" in settings:
            tokenizer = WordList(required(settings, "words", list))
        added, rules = optional(settings, "added_tokens", dict), optional(settings, "pair_rules", dict)
        return ModelParts(
            config=Config.from_json(required(settings, "model", dict)),
            weights=weights,
            tokenizer=tokenizer,
            end_tokens=tuple(required(settings, "end_tokens", list)),
            append_eos=required(settings, "append_eos", bool),
            labels=tuple(required(settings, "labels", list)),
            label=optional(settings, "label", int),
            origin=str(weights_file),
            added_tokens=NOTHING_ADDED if added is None else AddedTokens.from_json(added),
            pair_rules=NO_RULES if rules is None else PairRules.from_json(rules),
        )


def _text_settings(entries: Settings) -> TextSettings:
    tokens = required(entries, "special_tokens", dict)
    return TextSettings(
        chat_template=optional(entries, "chat_template", str),
        special_tokens={role: required(tokens, role, str) for role in tokens},
        text_pairs=required(entries, "text_pairs", bool),
        unread_token=optional(entries, "unread_token", int),
        split_special_tokens=required(entries, "split_special_tokens", bool),
        clean_up_spaces=required(entries, "clean_up_spaces", bool),
    )
