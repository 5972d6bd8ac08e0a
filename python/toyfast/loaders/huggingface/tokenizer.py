"""Reading a Hugging Face folder's tokenizer files. They are parsed only when text is first used."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from toyfast.engine.files import read_model_json, read_model_text
from toyfast.engine.settings import Settings, blaming, optional, required
from toyfast.engine.subwords import TOKENIZER_FILE, Backend, Subwords, TextSettings

# The first of these sets that a folder has is its vocabulary.
_VOCABULARIES = ((TOKENIZER_FILE,), ("vocab.json", "merges.txt"), ("vocab.txt",))
_END = "<|endoftext|>"
_BERT_TOKENS = {role: f"[{role.upper()}]" for role in ("unk", "sep", "pad", "cls", "mask")}
# By class, the special tokens that transformers assumes when the folder names none.
_SPECIAL_TOKENS = {
    "GPT2Tokenizer": {"bos": _END, "eos": _END, "unk": _END},
    "GPTNeoXTokenizer": {"bos": _END, "eos": _END, "unk": _END, "pad": "<|padding|>"},
    "Qwen2Tokenizer": {"eos": _END, "unk": _END, "pad": _END},
    "LlamaTokenizer": {"bos": "<s>", "eos": "</s>", "unk": "<unk>"},
    "RobertaTokenizer": {
        "bos": "<s>",
        "eos": "</s>",
        "unk": "<unk>",
        "sep": "</s>",
        "pad": "<pad>",
        "cls": "<s>",
        "mask": "<mask>",
    },
    "BertTokenizer": _BERT_TOKENS,
    "DistilBertTokenizer": _BERT_TOKENS,
}


@dataclass(frozen=True)
class SavedTokenizer:
    origin: Path
    kind: str | None  # transformers' class
    files: Mapping[str, str]
    options: Settings
    special_tokens: Mapping[str, str]
    chat_template: str | None
    token_types: bool  # whether transformers hands a text pair's token types to the model

    def open(self) -> Subwords:
        settings = TextSettings(
            chat_template=self.chat_template,
            special_tokens=self.special_tokens,
            split_special_tokens=bool(self.options.get("split_special_tokens")),
            clean_up_spaces=bool(self.options.get("clean_up_tokenization_spaces")),
        )
        return Subwords(partial(_build, self), settings, str(self.origin))


def _build(saved: SavedTokenizer) -> Backend:
    from toyfast.loaders.huggingface.pipelines import build

    return build(saved.kind, saved.files, saved.options, saved.special_tokens)


def read_tokenizer(folder: Path, model: Settings, usual_class: str | None) -> SavedTokenizer | None:
    """`model` is the model's config.json."""
    names = next((names for names in _VOCABULARIES if all((folder / name).exists() for name in names)), None)
    if names is None:
        return None
    files = {
        name: read_model_text(folder / name)
        for name in (*names, "added_tokens.json")
        if (folder / name).exists()
    }
    options = _json_if_present(folder / "tokenizer_config.json")
    if "added_tokens_decoder" not in options:
        options |= _json_if_present(folder / "special_tokens_map.json")
    template_file = folder / "chat_template.jinja"
    template = read_model_text(template_file) if template_file.exists() else None

    with blaming(folder / "tokenizer_config.json"):
        named = optional(options, "tokenizer_class", str) or optional(model, "tokenizer_class", str)
        # transformers distrusts the class that a Qwen2 folder names.
        kind = usual_class if named is None or model["model_type"] == "qwen2" else named.removesuffix("Fast")
        inputs = optional(options, "model_input_names", list)
        return SavedTokenizer(
            origin=folder / names[0],
            kind=kind,
            files=files,
            options=options,
            special_tokens=_special_tokens(kind, options),
            chat_template=_configured_template(options) if template is None else template,
            token_types=kind == "BertTokenizer" if inputs is None else "token_type_ids" in inputs,
        )


def _json_if_present(file: Path) -> dict[str, Any]:
    return read_model_json(file) if file.exists() else {}


def _special_tokens(kind: str | None, options: Settings) -> dict[str, str]:
    usual = {f"{role}_token": token for role, token in _SPECIAL_TOKENS.get(kind or "", {}).items()}
    tokens = {}
    for role, token in {**usual, **options}.items():
        if role.endswith("_token") and isinstance(token, str | dict):
            tokens[role] = token if isinstance(token, str) else required(token, "content", str)
    return tokens


def _configured_template(options: Settings) -> str | None:
    templates = options.get("chat_template")
    if not isinstance(templates, list):
        return optional(options, "chat_template", str)
    for entry in templates:
        if isinstance(entry, dict) and entry.get("name") == "default":
            return required(entry, "template", str)
    return None
