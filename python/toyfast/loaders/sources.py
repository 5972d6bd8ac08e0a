"""Finding the folder that a source names: on this machine, or in the hub's cache."""

import os
import re
from pathlib import Path
from typing import Any

from toyfast.errors import FileError, InputError
from toyfast.storage import PathLike, naming

_HUB_ID = re.compile(r"\w[\w.-]*/\w[\w.-]*", re.ASCII)
# Repositories also hold pickles, code and exports, which are never fetched.
_MODEL_FILES = [
    "config.json",
    "generation_config.json",
    "model.safetensors",
    "model.safetensors.index.json",
    "model*-of-*.safetensors",
    "adapter_config.json",
    "adapter_model.safetensors",
    "tokenizer.json",
    "tokenizer_config.json",
    "special_tokens_map.json",
    "added_tokens.json",
    "chat_template.jinja",
    "vocab.json",
    "merges.txt",
    "vocab.txt",
]


def is_hub_id(source: object) -> bool:
    """Only a str `owner/name` with no local `owner`, so that a mistyped folder never reaches the network."""
    return (
        isinstance(source, str)
        and bool(_HUB_ID.fullmatch(source))
        and not os.path.lexists(Path(source).parent)
    )


def find_folder(source: PathLike, revision: str | None = None) -> Path:
    if not isinstance(source, str | os.PathLike) or source == "" or "\0" in str(source):
        raise InputError(f"expected a model's folder or hub id, got {source!r:.80}")
    if is_hub_id(source):
        return _download(str(source), revision)
    folder = Path(os.path.expanduser(source))  # noqa: PTH111 (Path.expanduser raises on an unknown user)
    with naming(source):
        if folder.is_file():
            raise FileError(f"{source}: expected a model's folder, got a file; pass the folder that holds it")
        if not folder.is_dir():
            raise FileError(f"{source}: no such folder (a hub id is a str of the form owner/name)")
    return folder


def _download(hub_id: str, revision: str | None) -> Path:
    from huggingface_hub import snapshot_download
    from huggingface_hub.utils.tqdm import tqdm

    class PatientBar(tqdm):
        """Shows nothing for a model that is in the cache already."""

        def __init__(self, *args: Any, **options: Any) -> None:
            super().__init__(*args, **options, delay=1)  # type: ignore[no-untyped-call]

    try:
        folder = snapshot_download(
            hub_id, revision=revision, allow_patterns=_MODEL_FILES, tqdm_class=PatientBar
        )
    except Exception as error:  # the hub client's errors share no base class
        cause = " ".join(str(error).split())
        raise FileError(f"{hub_id}: no such folder, and the hub did not supply it: {cause:.300}") from error
    return Path(folder)
