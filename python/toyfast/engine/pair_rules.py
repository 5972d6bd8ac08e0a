"""What a judge's own code does to a pair before its network reads it, and which pairs it is not made for."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Any, Self

from toyfast.engine.settings import Settings, optional, required
from toyfast.engine.text import Ids
from toyfast.errors import InputError


@dataclass(frozen=True)
class SideRules:
    """For all prompts, or for all responses."""

    first: int | None = None  # the token that each must start with
    last: int | None = None  # and end with
    drops_first: bool = False
    drops_last: bool = False
    longest: int | None = None  # in tokens, without those dropped

    @classmethod
    def from_json(cls, entries: Settings) -> Self:
        values: dict[str, Any] = {}
        for field in fields(cls):
            is_flag = field.type is bool
            values[field.name] = (
                required(entries, field.name, bool) if is_flag else optional(entries, field.name, int)
            )
        return cls(**values)

    def stripped(self, rows: Sequence[Ids], role: str) -> Sequence[Ids]:
        for token, slot, verb in ((self.first, 0, "start"), (self.last, -1, "end")):
            for index, row in enumerate(() if token is None else rows):
                if not row or row[slot] != token:
                    raise InputError(
                        f"{role} {index}: expected it to {verb} with token {token}, as this judge's own code "
                        f"does; got {row!r:.80}"
                    )
        if not self.drops_first and not self.drops_last:
            return rows
        kept = slice(int(self.drops_first), -1 if self.drops_last else None)
        return [row[kept] for row in rows]

    def restored(self, row: Ids) -> list[int]:
        """A row that `stripped` turns into `row`."""
        first = [self.first] if self.drops_first and self.first is not None else []
        last = [self.last] if self.drops_last and self.last is not None else []
        return [*first, *row, *last]

    def check_lengths(self, rows: Sequence[Ids], role: str) -> None:
        if self.longest is None or max(map(len, rows), default=0) <= self.longest:
            return
        index = next(index for index, row in enumerate(rows) if len(row) > self.longest)
        dropped = self.drops_first + self.drops_last
        raise InputError(
            f"{role} {index} has {len(rows[index]) + dropped} tokens; "
            f"the judge's context holds a {role} of {self.longest + dropped}"
        )


@dataclass(frozen=True)
class PairRules:
    prompt: SideRules = SideRules()
    response: SideRules = SideRules()
    # If set, a response is cut to its longest, and so that the pair has at most this many tokens.
    # It keeps a last token that it must have.
    cut_at: int | None = None
    # Attention without a mask knows order by the position table alone. So a judge whose positions count back
    # from the end of the prompt is the same as one that reads the prompt backwards.
    reverses_prompt: bool = False

    @classmethod
    def from_json(cls, entries: Settings) -> Self:
        sides = [SideRules.from_json(required(entries, side, dict)) for side in ("prompt", "response")]
        return cls(
            sides[0], sides[1], optional(entries, "cut_at", int), required(entries, "reverses_prompt", bool)
        )

    def apply(self, prompts: Sequence[Any], responses: Sequence[Any]) -> tuple[Sequence[Ids], Sequence[Ids]]:
        """The ids that the network reads. What is no row is left for the core to refuse."""
        if self == NO_RULES:
            return prompts, responses
        try:
            prompt_ids, response_ids = _as_lists(prompts), _as_lists(responses)
        except TypeError:
            return prompts, responses
        prompt_ids = self.prompt.stripped(prompt_ids, "prompt")
        response_ids = self._cut(prompt_ids, self.response.stripped(response_ids, "response"))
        self.prompt.check_lengths(prompt_ids, "prompt")
        self.response.check_lengths(response_ids, "response")
        if self.reverses_prompt:
            prompt_ids = [row[::-1] for row in prompt_ids]
        return prompt_ids, response_ids

    def _cut(self, prompts: Sequence[Ids], responses: Sequence[Ids]) -> Sequence[Ids]:
        if self.cut_at is None:
            return responses
        longest = self.response.longest or self.cut_at
        least_room = min(longest, self.cut_at - max(map(len, prompts), default=0))
        if max(map(len, responses), default=0) <= least_room:
            return responses
        keeps_last = self.response.last is not None and not self.response.drops_last
        cut = list(responses)
        for index, (prompt, response) in enumerate(zip(prompts, responses, strict=True)):
            room = min(longest, self.cut_at - len(prompt))
            if 0 < room < len(response):
                cut[index] = [*response[: room - 1], response[-1 if keeps_last else room - 1]]
        return cut


NO_RULES = PairRules()


def _as_lists(rows: Sequence[Any]) -> Sequence[Ids]:
    if set(map(type, rows)) <= {list, tuple}:
        return rows
    if any(isinstance(row, bytes | set) for row in rows):
        raise TypeError
    return list(map(list, rows))
