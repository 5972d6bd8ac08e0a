"""Tables of text in JSONL or CSV, as people and spreadsheets save them."""

import csv
import json
import os
import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice, pairwise
from pathlib import Path
from typing import Any

from toyfast.engine.text import Text
from toyfast.errors import InputError
from toyfast.storage import MAX_TEXT_BYTES, PathLike, naming

_DELIMITERS = ",;\t"
_DECLARED_DELIMITER = re.compile(r'"?sep=([^\w"])"?\1*', re.IGNORECASE)  # a first line that Excel knows
_HEADER_LINES = 50  # how far down a header is looked for
_SURROGATE = re.compile("[\ud800-\udfff]")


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
        if _has_surrogate(value):
            raise self.error(f"{name!r} holds half of a Unicode character")
        return value

    def text_or_messages(self, name: str) -> Text:
        """A field that is text, or a list of chat messages."""
        value = self.fields.get(name)
        if not isinstance(value, list):
            return self.text(name)
        messages = [_lower_keys(message) if isinstance(message, dict) else message for message in value]
        if not is_chat(messages):
            raise self.error(
                f"expected {name!r} to be text, or chat messages with a role and content, got {value!r:.80}"
            )
        return messages


def is_chat(value: object) -> bool:
    """Whether `value` is a list of chat messages."""
    if not isinstance(value, list | tuple) or not value:
        return False
    return all(
        isinstance(message, dict) and all(isinstance(message.get(key), str) for key in ("role", "content"))
        for message in value
    )


def read_records(path: PathLike, required: Sequence[str]) -> Iterator[Record]:
    """The rows of a .csv or .tsv file with a header, or of a JSONL file, which must name `required`."""
    read = _read_csv if Path(path).suffix.lower() in (".csv", ".tsv") else _read_jsonl
    records = read(path, required)
    if (first := next(records, None)) is None:
        raise InputError(f"{path}: expected rows with {', '.join(required)}, got none")
    return chain([first], records)


def _lines(path: PathLike) -> Iterator[str]:
    """A file's lines with their ends as written, without holding the whole file."""
    with naming(path), Path(path).open(encoding="utf-8-sig", errors="surrogateescape", newline="") as stream:
        if (size := os.fstat(stream.fileno()).st_size) > MAX_TEXT_BYTES:
            raise InputError(f"{path}: expected at most {MAX_TEXT_BYTES:,} bytes, got {size:,}")
        for number, line in enumerate(stream, 1):
            if _has_surrogate(line):
                raise InputError(f"{path}, line {number}: not UTF-8 text; save the file as UTF-8")
            yield line


def _has_surrogate(text: str) -> bool:
    return not text.isascii() and _SURROGATE.search(text) is not None


def _lower_keys(fields: dict[str, Any]) -> dict[str, Any]:
    return {name.strip().lower(): value for name, value in fields.items()}


def _named_twice(names: Collection[str]) -> ValueError:
    ordered = sorted(names)
    repeated = next(name for name, following in pairwise(ordered) if name == following)
    return ValueError(f"{repeated!r} is named twice")


def _json_object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    fields = dict(pairs)
    if len(fields) < len(pairs):
        raise _named_twice([name for name, _ in pairs])
    return fields


def _filled(fields: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if value is not None and value != ""}


def _read_jsonl(path: PathLike, required: Sequence[str]) -> Iterator[Record]:
    # Numbers keep the digits that they were written with.
    decoder = json.JSONDecoder(parse_int=str, parse_float=str, object_pairs_hook=_json_object)
    needed = set(required)
    for number, line in enumerate(_lines(path), 1):
        if line.isspace():
            continue
        try:
            written = decoder.decode(line)
            fields = _lower_keys(written) if isinstance(written, dict) else {}
            if fields and len(fields) < len(written):
                raise _named_twice([name.strip().lower() for name in written])
        except (ValueError, RecursionError) as error:
            cause = getattr(error, "msg", error)
            raise InputError(
                f"{path}, line {number}: expected one JSON object a line, got {line.strip()!r:.80}: {cause}"
            ) from None
        if not needed <= fields.keys():
            raise InputError(
                f"{path}, line {number}: expected the keys {', '.join(required)}, got {line.strip():.80}"
            )
        yield Record(path, number, _filled(fields))


def _read_csv(path: PathLike, required: Sequence[str]) -> Iterator[Record]:
    csv.field_size_limit(max(csv.field_size_limit(), MAX_TEXT_BYTES))
    lines = _lines(path)
    top = list(islice(lines, _HEADER_LINES))
    header_line, delimiter = _find_header(path, top, required)
    # A header typed with a space after each delimiter shows that those spaces are not text.
    is_spaced = top[header_line - 1].count(delimiter) == top[header_line - 1].count(f"{delimiter} ") > 0
    reader = csv.reader(
        chain(top[header_line - 1 :], lines), delimiter=delimiter, skipinitialspace=is_spaced, strict=True
    )
    rows = _csv_rows(path, reader, header_line)
    _, header = next(rows)
    while not header[-1].strip():
        header.pop()
    names = [name.strip().lower() for name in header]
    if len(named := list(filter(None, names))) > len(set(named)):
        raise InputError(f"{path}, line {header_line}: the column {_named_twice(named)}")
    fewest = 1 + max(map(names.index, required))
    for line, cells in rows:
        if len(cells) < fewest:
            raise InputError(f"{path}, line {line}: expected {len(names)} cells, got only {cells!r:.80}")
        if any(cell.strip() for cell in cells[len(names) :]):
            raise InputError(
                f"{path}, line {line}: expected {len(names)} cells, got {len(cells)}; "
                f"put quotes around text that holds {delimiter!r}"
            )
        if len(names) > 1 and cells[: len(names)] == header:
            continue  # files joined end to end repeat their header
        yield Record(path, line, _filled(dict(zip(names, cells, strict=False))), delimiter)


def _find_header(path: PathLike, lines: Sequence[str], required: Sequence[str]) -> tuple[int, str]:
    """The number of the first line that names the required columns, and its delimiter.

    Titles may stand above it. A line there with as many cells as the header could be data, so it is refused.
    """
    written = [(number, line) for number, line in enumerate(lines, 1) if line.strip(_DELIMITERS + ' "\r\n')]
    delimiters = _DELIMITERS
    if written and (declared := _DECLARED_DELIMITER.fullmatch(written[0][1].rstrip("\r\n"))):
        delimiters, written = declared[1], written[1:]
    for position, (number, line) in enumerate(written):
        for delimiter in delimiters:
            names = _filled_cells(line, delimiter)
            if not set(required) <= {name.lower() for name in names}:
                continue
            for title_number, title in written[:position]:
                if len(_filled_cells(title, delimiter)) >= len(names):
                    raise InputError(
                        f"{path}, line {title_number}: {title.strip()!r:.80} stands above the header on line "
                        f"{number}, and could be a title or a row; delete it, or move it below"
                    )
            return number, delimiter
    number, line = written[0] if written else (1, "")
    raise InputError(
        f"{path}, line {number}: expected a header with {', '.join(required)}, got {line.strip()!r:.80}"
    )


def _filled_cells(line: str, delimiter: str) -> list[str]:
    return [cell.strip() for cell in next(csv.reader([line], delimiter=delimiter)) if cell.strip()]


def _csv_rows(path: PathLike, reader: Any, first_line: int) -> Iterator[tuple[int, list[str]]]:
    """Each row that is not blank, with the line that it starts on."""
    line = first_line
    try:
        for cells in reader:
            if any(cell.strip() for cell in cells):
                yield line, cells
            line = first_line + reader.line_num
    except csv.Error as error:
        raise InputError(f"{path}, line {line}: a quote is unclosed or out of place ({error})") from None
