"""Reading the text files of a model's folder, under one limit."""

from pathlib import Path
from typing import Any

from toyfast.errors import InputError
from toyfast.storage import read_json, read_text

# Room for a tokenizer.json of several hundred thousand tokens.
MAX_FILE_BYTES = 2**26


def read_model_text(file: Path) -> str:
    """A vocabulary or a template. Most texts would pass for one, so failed downloads are caught here."""
    text = read_text(file, MAX_FILE_BYTES)
    if not text:
        raise InputError(f"{file}: the file is empty; the save or download probably failed")
    if text.startswith("version https://git-lfs"):
        raise InputError(f"{file}: this is a Git LFS pointer; run git lfs pull")
    return text


def read_model_json(file: Path) -> dict[str, Any]:
    return read_json(file, MAX_FILE_BYTES)
