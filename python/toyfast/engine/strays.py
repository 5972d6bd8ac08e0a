"""Padding or a marker where rows do not usually have it, and what a judge's own code makes of that."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, Self, get_args

from toyfast.engine.settings import Settings, required, unsupported
from toyfast.engine.text import Ids, without_trailing
from toyfast.errors import InputError

Reading = Literal[
    "word",  # nothing special
    "dropped",  # taken out, and the tokens after it move up
    "trimmed",  # taken off the end of the row, and a word elsewhere
    "masked",  # unseen, but it keeps its position
    "counted",  # the row is read up to its number of other tokens, as if this one stood at the end
    "masked_and_counted",
    "ends_after",  # the first one ends the prompt or response
    "ends_before",  # and is itself left out
    "splits_after",  # the second segment starts after the row's last one
    "splits_before",  # or at it
    "refused",  # anything else
]
MASKED: tuple[Reading, ...] = ("masked", "masked_and_counted")
SPLITTING: tuple[Reading, ...] = ("splits_after", "splits_before")
_REARRANGING: tuple[Reading, ...] = (*SPLITTING, "trimmed", "counted", "masked_and_counted")
# These hold for the whole row, whichever side names them.
ROW_WIDE: tuple[Reading, ...] = ("masked", *_REARRANGING)


@dataclass(frozen=True)
class Stray:
    token: int
    in_prompt: Reading
    in_response: Reading

    @classmethod
    def from_json(cls, entries: Settings) -> Self:
        for side in ("in_prompt", "in_response"):
            if entries.get(side) not in get_args(Reading):
                raise unsupported(side, entries.get(side), f"one of {', '.join(get_args(Reading))}")
        return cls(required(entries, "token", int), entries["in_prompt"], entries["in_response"])

    def is_read_as(self, *readings: Reading) -> bool:
        return self.in_prompt in readings or self.in_response in readings


def read_in_side(
    rows: Sequence[Ids], role: str, token: int, reading: Reading, inside: slice
) -> Sequence[Ids]:
    """All prompts or all responses, after a reading that stays within them. `inside` leaves out markers."""
    if reading not in ("dropped", "ends_after", "ends_before", "refused"):
        return rows
    changed = list(rows)
    for index in [index for index, row in enumerate(rows) if token in row[inside]]:
        row = rows[index]
        start, stop, _ = inside.indices(len(row))
        if reading == "refused":
            raise _refusal(f"{role} {index}", token)
        if reading == "dropped":
            changed[index] = [*row[:start], *(other for other in row[inside] if other != token), *row[stop:]]
        else:
            changed[index] = row[: row.index(token, start) + (reading == "ends_after")]
    return changed


def read_in_row(
    stray: Stray, prompts: Sequence[Ids], responses: Sequence[Ids]
) -> tuple[Sequence[Ids], Sequence[Ids]]:
    """The pairs after a reading that spans the whole row, with the tokens that the judge adds."""
    if not stray.is_read_as(*_REARRANGING):
        return prompts, responses
    splits = stray.is_read_as(*SPLITTING)
    token, firsts, seconds = stray.token, list(prompts), list(responses)
    for index, (prompt, response) in enumerate(zip(prompts, responses, strict=True)):
        if not splits and token not in prompt and token not in response:
            continue
        row, cut = [*prompt, *response], len(prompt)
        if splits:
            after_last = len(row) - row[::-1].index(token) if token in row else None
            cut = len(row) if after_last is None else after_last - stray.is_read_as("splits_before")
        elif stray.is_read_as("trimmed"):
            row = without_trailing(row, token)
        else:
            del row[len(row) - row.count(token) :]
            if row[-1:] == [token] and stray.is_read_as(*MASKED):  # the core computes nothing for it
                raise _refusal(f"row {index}", token)
        firsts[index], seconds[index] = row[:cut], row[cut:]
    return firsts, seconds


def _refusal(where: str, token: int) -> InputError:
    return InputError(
        f"{where} holds a stray token {token}, which this judge's own code treats in a way that toyfast "
        "cannot reproduce; take it out"
    )
