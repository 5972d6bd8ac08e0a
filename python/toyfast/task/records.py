"""Tables of text in JSONL or CSV, as people and spreadsheets save them."""

import csv
import io
import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from toyfast.engine.text import Text
from toyfast.errors import InputError
from toyfast.storage import MAX_TEXT_BYTES, PathLike, read_text

_DELIMITERS = ",;\t"
_SURROGATE = re.compile("[\ud800-\udfff]")
# Numbers keep the digits that they were written with.
_JSON = json.JSONDecoder(parse_int=str, parse_float=str, object_pairs_hook=lambda pairs: _by_name(pairs))


@dataclass(frozen=True, slots=True)
class Record:
    """One row. Its fields are named in lower case; those that were null or blank are absent."""

    path: PathLike
    line: int
    fields: dict[str, Any]
    delimiter: str | None = None  # of a CSV file

    def error(self, cause: str) -> InputError:
        return InputError(f"{self.path}, line {self.line}: {cause}")

    def text(self, name: str, default: str | None = None) -> str:
        """A field exactly as written. Without a default, the row must have it."""
        value = self.fields.get(name, default)
        if value is None:
            raise self.error(f"expected a value for {name!r}, got none")
        if isinstance(value, bool):
            return json.dumps(value)
        if not isinstance(value, str):
            raise self.error(f"expected {name!r} to be text or a number, got {value!r:.80}")
        if _SURROGATE.search(value):
            raise self.error(f"{name!r} holds half of a Unicode character")
        return value

    def text_or_messages(self, name: str) -> Text:
        """A field that is text, or a list of chat messages."""
        value = self.fields.get(name)
        if not isinstance(value, list):
            return self.text(name)
        if not is_chat(value):
            raise self.error(
                f"expected {name!r} to be text, or chat messages with a role and content, got {value!r:.80}"
            )
        return value


def is_chat(value: object) -> bool:
    """Whether `value` is a list of chat messages."""
    if not isinstance(value, list | tuple) or not value:
        return False
    return all(
        isinstance(message, dict) and all(isinstance(message.get(key), str) for key in ("role", "content"))
        for message in value
    )


def read_records(path: PathLike, required: Sequence[str]) -> list[Record]:
    """The rows of a .csv or .tsv file with a header, or of a JSONL file, which must name `required`."""
    text = read_text(path)
    is_table = Path(path).suffix.lower() in (".csv", ".tsv")
    records = list(_read_csv(path, text, required) if is_table else _read_jsonl(path, text, required))
    if not records:
        raise InputError(f"{path}: expected rows with {', '.join(required)}, got none")
    return records


def column(records: Sequence[Record], name: str) -> tuple[str, ...] | None:
    """An optional field of every row, or None if no row has it. Having it in only some is an error."""
    if not any(name in record.fields for record in records):
        return None
    return tuple(record.text(name) for record in records)


def _by_name(pairs: Sequence[tuple[str, Any]]) -> dict[str, Any]:
    fields = {name.strip().lower(): value for name, value in pairs}
    if len(fields) < len(pairs):
        names = [name.strip().lower() for name, _ in pairs]
        raise ValueError(f"{max(names, key=names.count)!r} is named twice")
    return fields


def _filled(fields: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if value is not None and value != ""}


def _read_jsonl(path: PathLike, text: str, required: Sequence[str]) -> Iterator[Record]:
    for number, line in enumerate(io.StringIO(text, newline=None), 1):
        if line.isspace():
            continue
        try:
            fields = _JSON.decode(line)
        except (ValueError, RecursionError) as error:
            cause = getattr(error, "msg", error)
            raise InputError(f"{path}, line {number}: expected one JSON object a line: {cause}") from None
        if not isinstance(fields, dict) or not all(name in fields for name in required):
            raise InputError(
                f"{path}, line {number}: expected the keys {', '.join(required)}, got {line.strip():.80}"
            )
        yield Record(path, number, _filled(fields))


def _read_csv(path: PathLike, text: str, required: Sequence[str]) -> Iterator[Record]:
    csv.field_size_limit(max(csv.field_size_limit(), MAX_TEXT_BYTES))
    delimiter = _find_delimiter(path, text, required)
    rows = _csv_rows(path, text, delimiter)
    header_line, header = next(rows)
    while not header[-1].strip():
        header.pop()
    try:
        _by_name([(name, None) for name in header if name.strip()])
    except ValueError as error:
        raise InputError(f"{path}, line {header_line}: the column {error}") from None
    names = [name.strip().lower() for name in header]
    for line, cells in rows:
        if any(cell.strip() for cell in cells[len(names) :]):
            raise InputError(
                f"{path}, line {line}: expected {len(names)} cells, got {len(cells)}; "
                f"put quotes around text that holds {delimiter!r}"
            )
        yield Record(path, line, _filled(dict(zip(names, cells, strict=False))), delimiter)


def _find_delimiter(path: PathLike, text: str, required: Sequence[str]) -> str:
    """The delimiter that splits the header into the required columns."""
    lines = enumerate(io.StringIO(text, newline=None), 1)
    number, header = next(((n, line) for n, line in lines if line.strip(_DELIMITERS + " \n")), (1, ""))
    for delimiter in _DELIMITERS:
        names = next(csv.reader([header], delimiter=delimiter), [])
        if set(required) <= {name.strip().lower() for name in names}:
            return delimiter
    raise InputError(
        f"{path}, line {number}: expected a header with {', '.join(required)}, got {header.strip()!r:.80}"
    )


def _csv_rows(path: PathLike, text: str, delimiter: str) -> Iterator[tuple[int, list[str]]]:
    """Each row that is not blank, with the line that it starts on."""
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, strict=True)
    line = 1
    try:
        for cells in reader:
            if any(cell.strip() for cell in cells):
                yield line, cells
            line = reader.line_num + 1
    except csv.Error as error:
        raise InputError(f"{path}, line {line}: a quote is unclosed or out of place ({error})") from None
