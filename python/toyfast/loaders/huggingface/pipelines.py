"""The tokenizer that transformers builds from a folder's files.

For the classes below it takes only the vocabulary from the files, and the other steps from the class.
"""

import io
import json
from collections.abc import Mapping
from typing import Any

from tokenizers import AddedToken, Regex, Tokenizer, decoders, models, normalizers, pre_tokenizers, processors

from toyfast.engine.settings import Settings, blaming, required

_QWEN_WORDS = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n]*"
    r"|\s*[\r\n]+|\s+(?!\S)|\s+"
)
_BYTE_LEVEL = ("GPT2Tokenizer", "GPTNeoXTokenizer", "Qwen2Tokenizer", "RobertaTokenizer")
_WORD_PIECES = ("BertTokenizer", "DistilBertTokenizer")
_FLAGS = ("single_word", "lstrip", "rstrip", "normalized", "special")


def build(kind: str | None, files: Mapping[str, str], options: Settings, special: Mapping[str, str]) -> Any:
    """`files` holds each file's text by name, and `special` each special token by role."""
    from_vocabulary = "tokenizer.json" not in files
    backend = (
        _from_vocabulary(files, special) if from_vocabulary else Tokenizer.from_str(files["tokenizer.json"])
    )
    _add_tokens(backend, files, options, special)
    if from_vocabulary:
        backend.post_processor = _ends(backend, options, special)

    # A class is ignored where it contradicts the kind of vocabulary: its steps would give nonsense.
    merges = isinstance(backend.model, models.BPE)
    of_bytes = merges and (from_vocabulary or "ByteLevel" in f"{backend.pre_tokenizer}{backend.decoder}")
    if isinstance(backend.model, models.WordPiece) and (kind in _WORD_PIECES or from_vocabulary):
        _use_word_pieces(backend, options, special)
    elif of_bytes and (kind in _BYTE_LEVEL or from_vocabulary):
        _use_bytes(backend, kind, options, special)
    elif merges and not of_bytes and kind == "LlamaTokenizer":
        _use_sentence_pieces(backend, options)
    return backend


def _from_vocabulary(files: Mapping[str, str], special: Mapping[str, str]) -> Any:
    if "vocab.txt" in files:
        vocabulary = {token: index for index, token in enumerate(_lines(files["vocab.txt"]))}
        return Tokenizer(models.WordPiece(vocabulary, unk_token=special.get("unk_token", "[UNK]")))
    lines = [line for line in _lines(files["merges.txt"]) if line and not line.startswith("#version")]
    merges = [(left, right) for left, right in (line.split(" ") for line in lines)]
    ids = json.loads(files["vocab.json"])
    with blaming("vocab.json"):
        return Tokenizer(models.BPE({token: required(ids, token, int) for token in ids}, merges))


def _lines(text: str) -> list[str]:
    """Not str.splitlines, which also splits at characters that are tokens in some vocabularies."""
    return [line.rstrip(" \t\n") for line in io.StringIO(text, newline=None)]


def _add_tokens(
    backend: Any, files: Mapping[str, str], options: Settings, special: Mapping[str, str]
) -> None:
    extra = options.get("extra_special_tokens") or options.get("additional_special_tokens") or []
    entries = extra.values() if isinstance(extra, dict) else extra
    specials = [
        *special.values(),
        *(entry["content"] if isinstance(entry, dict) else entry for entry in entries),
    ]

    described = {int(index): entry for index, entry in options.get("added_tokens_decoder", {}).items()}
    if "added_tokens_decoder" not in options and "tokenizer.json" not in files:
        marked = set(specials)
        for content, index in json.loads(files.get("added_tokens.json", "{}")).items():
            described[index] = {"content": content, "special": content in marked}
    # Each call rebuilds the matcher of all added tokens, so they go in together.
    backend.add_tokens([_added_token(entry) for _, entry in sorted(described.items())])

    known = {token.content for token in backend.get_added_tokens_decoder().values()}
    saved = {entry.get("content"): entry for entry in options.values() if isinstance(entry, dict)}
    missing = [content for content in dict.fromkeys(specials) if content not in known]
    backend.add_tokens(
        [_added_token({"content": content, **saved.get(content, {}), "special": True}) for content in missing]
    )


def _added_token(entry: Settings) -> Any:
    return AddedToken(entry["content"], **{flag: entry[flag] for flag in _FLAGS if flag in entry})


def _with_id(backend: Any, token: str) -> tuple[str, int]:
    return token, backend.token_to_id(token)


def _ends(backend: Any, options: Settings, special: Mapping[str, str]) -> Any:
    start, end = (
        [special[role]] if options.get(f"add_{role}") and role in special else []
        for role in ("bos_token", "eos_token")
    )
    return processors.TemplateProcessing(
        single=[*start, "$A", *end],
        pair=[*start, "$A", *end, *(f"{piece}:1" for piece in (*start, "$B", *end))],
        special_tokens=[_with_id(backend, token) for token in (*start, *end)],
    )


def _use_word_pieces(backend: Any, options: Settings, special: Mapping[str, str]) -> None:
    backend.normalizer = normalizers.BertNormalizer(
        handle_chinese_chars=options.get("tokenize_chinese_chars", True),
        strip_accents=options.get("strip_accents"),
        lowercase=options.get("do_lower_case", True),
    )
    backend.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
    backend.decoder = decoders.WordPiece()
    backend.post_processor = processors.BertProcessing(
        _with_id(backend, special["sep_token"]), _with_id(backend, special["cls_token"])
    )


def _use_bytes(backend: Any, kind: str | None, options: Settings, special: Mapping[str, str]) -> None:
    prefix_space = bool(options.get("add_prefix_space"))
    backend.normalizer = normalizers.NFC() if kind in ("GPTNeoXTokenizer", "Qwen2Tokenizer") else None
    backend.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=prefix_space)
    backend.decoder = decoders.ByteLevel()
    if kind == "Qwen2Tokenizer":
        words = pre_tokenizers.Split(Regex(_QWEN_WORDS), behavior="isolated")
        to_bytes = pre_tokenizers.ByteLevel(add_prefix_space=prefix_space, use_regex=False)
        backend.pre_tokenizer = pre_tokenizers.Sequence([words, to_bytes])
    elif kind == "RobertaTokenizer":
        backend.post_processor = processors.RobertaProcessing(
            _with_id(backend, special["sep_token"]), _with_id(backend, special["cls_token"])
        )


def _use_sentence_pieces(backend: Any, options: Settings) -> None:
    steps = [decoders.Replace("▁", " "), decoders.ByteFallback(), decoders.Fuse()]
    scheme = "never"
    if options.get("add_prefix_space") is not False:
        scheme = "always" if options.get("legacy") else "first"
        steps.append(decoders.Strip(content=" ", left=1))
    backend.normalizer = None
    backend.pre_tokenizer = pre_tokenizers.Metaspace(prepend_scheme=scheme, split=False)
    backend.decoder = decoders.Sequence(steps)
