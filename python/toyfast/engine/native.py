"""The native model folder: config.json, model.safetensors and any tokenizer files."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

from toyfast.config import Config
from toyfast.engine.parts import ModelParts
from toyfast.engine.text import Tokenizer, WordList
from toyfast.errors import InputError
from toyfast.storage import PathLike, atomic_folder, read_json, write_json
from toyfast.weights import read_weights, write_weights

FORMAT_VERSION = 1


def write_native(folder: PathLike, parts: ModelParts) -> None:
    with atomic_folder(folder) as draft:
        settings = {
            "format_version": FORMAT_VERSION,
            "model": asdict(parts.config),
            "end_tokens": parts.end_tokens,
            "append_eos": parts.append_eos,
            "labels": parts.labels,
            "label": parts.label,
        }
        if parts.tokenizer is not None:
            settings |= parts.tokenizer.save(draft)
        write_json(draft / "config.json", settings)
        write_weights(draft / "model.safetensors", parts.weights)


def read_native(folder: PathLike) -> ModelParts:
    config_file, weights_file = Path(folder, "config.json"), Path(folder, "model.safetensors")
    settings = read_json(config_file)
    weights = read_weights(weights_file)
    try:
        if settings.get("format_version") != FORMAT_VERSION:
            raise InputError(
                f"expected format_version {FORMAT_VERSION}, got {settings.get('format_version')!r}"
            )
        return ModelParts(
            config=Config.from_json(_entry(settings, "model", dict)),
            weights=weights,
            tokenizer=_read_tokenizer(Path(folder), settings),
            end_tokens=tuple(_entry(settings, "end_tokens", list)),
            append_eos=_entry(settings, "append_eos", bool),
            labels=tuple(_entry(settings, "labels", list)),
            label=settings.get("label"),
            origin=str(weights_file),
        )
    except InputError as error:
        raise type(error)(f"{config_file}: {error}") from None


def _read_tokenizer(folder: Path, settings: dict[str, Any]) -> Tokenizer | None:
    if "words" in settings:
        return WordList(_entry(settings, "words", list))
    return None


def _entry(settings: dict[str, Any], name: str, kind: type) -> Any:
    if not isinstance(settings.get(name), kind):
        raise InputError(f"expected {name} to be a {kind.__name__}, got {settings.get(name)!r:.80}")
    return settings[name]
