"""Reading our files with errors that name them, and writing them whole or not at all."""

import hashlib
import json
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from toyfast.errors import FileError, InputError, ToyfastError

PathLike = str | os.PathLike[str]

MAX_TEXT_BYTES = 2**30
# Says what kind of folder toyfast wrote, and the hash of each file, so that it never replaces anything else.
MANIFEST = ".toyfast.json"
DRAFT_PREFIX = ".toyfast-draft-"


@contextmanager
def naming(path: PathLike) -> Iterator[None]:
    """Turn an operating-system error inside the block into a FileError that names `path`."""
    try:
        yield
    except ToyfastError:
        raise
    except OSError as error:
        raise FileError(f"{path}: {error.strerror or error}") from error


def read_text(path: PathLike, limit: int = MAX_TEXT_BYTES) -> str:
    """A UTF-8 file's text, without a byte-order mark and with its line ends as written."""
    with naming(path):
        size = Path(path).stat().st_size
        if size > limit:
            raise InputError(f"{path}: expected at most {limit:,} bytes, got {size:,}")
        data = Path(path).read_bytes()
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise InputError(f"{path}, line {line}: not UTF-8 text; save the file as UTF-8") from error


def read_json(path: PathLike, limit: int = MAX_TEXT_BYTES) -> dict[str, Any]:
    """The JSON object that a file holds."""
    text = read_text(path, limit)
    try:
        value = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path}: not valid JSON: {error}") from error
    if not isinstance(value, dict):
        raise InputError(f"{path}: expected a JSON object, got {type(value).__name__}")
    return value


def _draft_name() -> str:
    return f"{DRAFT_PREFIX}{os.urandom(6).hex()}"


def _check_can_create_in(folder: Path, path: PathLike) -> None:
    existing = next(ancestor for ancestor in (folder, *folder.parents) if ancestor.exists())
    if not existing.is_dir():
        raise FileError(f"{path}: expected {existing} to be a folder, got a file")
    if not os.access(existing, os.W_OK | os.X_OK):
        raise FileError(f"{path}: cannot write in {existing}")


def _is_stream(path: PathLike) -> bool:
    """Whether `path` is a device or a pipe, which a rename would destroy."""
    return Path(path).exists() and not Path(path).is_file()


def check_writable(path: PathLike) -> None:
    """Refuse unless a file could be written at `path`. Call it before the work that fills the file."""
    with naming(path):
        if Path(path).is_dir():
            raise FileError(f"{path}: expected a file name, got a folder")
        if not _is_stream(path):
            _check_can_create_in(Path(path).resolve().parent, path)


@contextmanager
def atomic_file(path: PathLike) -> Iterator[Path]:
    """A path to write to, which replaces `path` once the block has ended without an error."""
    check_writable(path)
    target = Path(path).resolve()
    with naming(path):
        if _is_stream(path):
            yield Path(path)
            return
        target.parent.mkdir(parents=True, exist_ok=True)
        draft = target.with_name(_draft_name())
        try:
            yield draft
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)


def write_text(path: PathLike, text: str) -> None:
    with atomic_file(path) as draft:
        draft.write_text(text, encoding="utf-8", errors="backslashreplace", newline="")


def write_json(path: PathLike, value: object) -> None:
    write_text(path, json.dumps(value, indent=2, ensure_ascii=False, allow_nan=False) + "\n")


def _files_in(folder: Path) -> list[str]:
    """All but Python's caches, and the drafts of a write that is under way or was killed."""
    files = (file.relative_to(folder) for file in folder.rglob("*") if not file.is_dir() or file.is_symlink())
    names = (file.as_posix() for file in files if "__pycache__" not in file.parts)
    return sorted(name for name in names if not name.startswith(DRAFT_PREFIX))


def _hash_of(file: Path) -> str:
    with file.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def check_replaceable(path: PathLike, kind: str) -> None:
    """Refuse unless `path` is absent, empty, or a folder of this kind just as atomic_folder left it."""
    folder = Path(path)
    with naming(path):
        if folder.exists() and not folder.is_dir():
            raise FileError(f"{path}: expected a folder, got a file")
        _check_can_create_in(folder.resolve(), path)
        if not folder.exists():
            return
        manifest = read_json(folder / MANIFEST) if (folder / MANIFEST).exists() else {}
        hashes = manifest.get("files")
        for name in _files_in(folder):
            if name == MANIFEST:
                continue
            if not isinstance(hashes, dict) or name not in hashes:
                cause = f"{name}, which toyfast did not write"
            elif manifest.get("kind") != kind:
                cause = f"a {manifest.get('kind')}, not a {kind}"
            elif hashes[name] != _hash_of(folder / name):
                cause = f"{name}, which has changed since toyfast wrote it"
            else:
                continue
            raise FileError(f"{path}: holds {cause}; choose a new or empty folder")


@contextmanager
def atomic_folder(path: PathLike, kind: str) -> Iterator[Path]:
    """An empty folder to fill. If the block ends without an error, its contents replace those of `path`."""
    check_replaceable(path, kind)
    target = Path(path).resolve()
    is_new = not target.exists()
    with naming(path):
        # An existing folder stays in place: it may be a mount point or someone's working directory.
        workspace = (target.parent if is_new else target) / _draft_name()
        draft, previous = workspace / "draft", workspace / "previous"
        draft.mkdir(parents=True)
        try:
            yield draft
            hashes = {name: _hash_of(draft / name) for name in _files_in(draft) if name != MANIFEST}
            (draft / MANIFEST).write_text(json.dumps({"kind": kind, "files": hashes}, indent=2))
            check_replaceable(path, kind)
            if is_new:
                draft.rename(target)
            else:
                previous.mkdir()
                outgoing = [
                    (entry, previous / entry.name) for entry in target.iterdir() if entry != workspace
                ]
                _rename_all([*outgoing, *((entry, target / entry.name) for entry in draft.iterdir())])
        finally:
            shutil.rmtree(workspace, ignore_errors=True)


def _rename_all(moves: list[tuple[Path, Path]]) -> None:
    """Make every move or, after an error or an interruption, none."""
    done = []
    try:
        for source, destination in moves:
            done.append((source, destination))
            source.rename(destination)
    except BaseException:
        for source, destination in reversed(done):
            if os.path.lexists(destination):
                destination.rename(source)
        raise
