"""Putting other people's text into Markdown."""

import re
from collections.abc import Iterable, Sequence

from toyfast.report.controls import printable

# What could start markup, or a link that a renderer would make by itself.
_MARKUP = re.compile(r"[\\`*\[\]<>|&~$#@]|(?<![^\W_])_|_(?![^\W_])|:(?=//)|(?<=www)\.|^[-+=]")
_LIST_NUMBER = re.compile(r"^(\d+)([.)])")


def markdown_text(text: object) -> str:
    """`text` on one line, escaped so that Markdown shows it as written."""
    one_line = printable(str(text)).replace("\n", "\\n").replace("\t", "\\t")
    return _LIST_NUMBER.sub(r"\1\\\2", _MARKUP.sub(r"\\\g<0>", one_line))


def markdown_table(headers: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    def line(cells: Iterable[object]) -> str:
        # A cell's first character starts no block, so the leading space spares a number's sign its escape.
        return "|" + " |".join(markdown_text(f" {cell}") for cell in cells) + " |"

    return "\n".join([line(headers), "|" + "---|" * len(headers), *map(line, rows)])
