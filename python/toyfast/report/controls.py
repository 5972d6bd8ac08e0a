"""Characters that a terminal or a browser would obey, and not show."""

import re

# Control characters other than tab and line feed, those that reorder text, and halves of characters.
_CONTROLS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    """`text` with those characters written as escapes."""
    return _CONTROLS.sub(lambda match: ascii(match[0])[1:-1], text)
