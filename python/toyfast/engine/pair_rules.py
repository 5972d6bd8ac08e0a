"""What a judge's own code does to a pair before its network reads it, and which pairs it is not made for."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Any, Self

from toyfast.engine.settings import Settings, optional, required
from toyfast.engine.strays import MASKED, Stray, read_in_row, read_in_side
from toyfast.engine.text import Ids
from toyfast.errors import InputError


@dataclass(frozen=True)
class AddedTokens:
    """Ids that stand around each side of a pair."""

    before_prompt: tuple[int, ...] = ()
    after_prompt: tuple[int, ...] = ()
    before_response: tuple[int, ...] = ()
    after_response: tuple[int, ...] = ()

    @classmethod
    def from_json(cls, entries: Settings) -> Self:
        return cls(*(tuple(required(entries, side.name, list)) for side in fields(cls)))


NOTHING_ADDED = AddedTokens()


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
        return cls(
            first=optional(entries, "first", int),
            last=optional(entries, "last", int),
            drops_first=required(entries, "drops_first", bool),
            drops_last=required(entries, "drops_last", bool),
            longest=optional(entries, "longest", int),
        )

    @property
    def keeps_last(self) -> bool:
        return self.last is not None and not self.drops_last

    @property
    def inside(self) -> slice:
        """The part of a stripped row that lies between its markers."""
        keeps_first = self.first is not None and not self.drops_first
        return slice(int(keeps_first), -1 if self.keeps_last else None)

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
    separator: int | None = None  # a token that each pair must hold somewhere
    strays: tuple[Stray, ...] = ()

    @classmethod
    def from_json(cls, entries: Settings) -> Self:
        strays = optional(entries, "strays", list) or []
        if not all(isinstance(stray, dict) for stray in strays):
            raise InputError(f"expected strays to be a list of objects, got {strays!r:.80}")
        return cls(
            prompt=SideRules.from_json(required(entries, "prompt", dict)),
            response=SideRules.from_json(required(entries, "response", dict)),
            cut_at=optional(entries, "cut_at", int),
            reverses_prompt=required(entries, "reverses_prompt", bool),
            separator=optional(entries, "separator", int),
            strays=tuple(map(Stray.from_json, strays)),
        )

    @property
    def masked_token(self) -> int | None:
        return next((stray.token for stray in self.strays if stray.is_read_as(*MASKED)), None)

    @property
    def refused_in_responses(self) -> list[int]:
        """The tokens for which a response may be refused."""
        return [
            stray.token for stray in self.strays if stray.in_response in ("refused", "masked_and_counted")
        ]

    def apply(
        self, prompts: Sequence[Any], responses: Sequence[Any], added: AddedTokens = NOTHING_ADDED
    ) -> tuple[Sequence[Ids], Sequence[Ids]]:
        """The ids that the network reads."""
        if self == NO_RULES and added == NOTHING_ADDED:
            return prompts, responses
        prompts = self.prompt.stripped(_as_lists(prompts, "prompt"), "prompt")
        responses = self.response.stripped(_as_lists(responses, "response"), "response")
        for stray in self.strays:
            prompts = read_in_side(prompts, "prompt", stray.token, stray.in_prompt, self.prompt.inside)
            responses = read_in_side(
                responses, "response", stray.token, stray.in_response, self.response.inside
            )
        responses = self._cut(prompts, responses)
        self.prompt.check_lengths(prompts, "prompt")
        self.response.check_lengths(responses, "response")
        self._check_separator(prompts, responses)
        if self.reverses_prompt:
            prompts = [row[::-1] for row in prompts]
        prompts = _wrapped(prompts, added.before_prompt, added.after_prompt)
        responses = _wrapped(responses, added.before_response, added.after_response)
        for stray in self.strays:
            prompts, responses = read_in_row(stray, prompts, responses)
        return prompts, responses

    def _check_separator(self, prompts: Sequence[Ids], responses: Sequence[Ids]) -> None:
        if self.separator is None:
            return
        for index, (prompt, response) in enumerate(zip(prompts, responses, strict=True)):
            if self.separator not in prompt and self.separator not in response:
                raise InputError(
                    f"row {index}: expected it to hold the separator {self.separator}, which this judge's "
                    "own code looks for"
                )

    def _cut(self, prompts: Sequence[Ids], responses: Sequence[Ids]) -> Sequence[Ids]:
        if self.cut_at is None:
            return responses
        longest = self.response.longest or self.cut_at
        least_room = min(longest, self.cut_at - max(map(len, prompts), default=0))
        if max(map(len, responses), default=0) <= least_room:
            return responses
        cut = list(responses)
        for index, (prompt, response) in enumerate(zip(prompts, responses, strict=True)):
            room = min(longest, self.cut_at - len(prompt))
            if 0 < room < len(response):
                cut[index] = [*response[: room - 1], response[-1 if self.response.keeps_last else room - 1]]
        return cut


NO_RULES = PairRules()


def _as_lists(rows: Sequence[Any], role: str) -> Sequence[Ids]:
    if set(map(type, rows)) <= {list, tuple}:
        return rows
    lists = []
    for index, row in enumerate(rows):
        ids = row.tolist() if hasattr(row, "tolist") else row
        if isinstance(ids, str | bytes) or not isinstance(ids, Sequence):
            raise InputError(
                f"{role} {index}: expected text, chat messages or a list of token ids, "
                f"got {type(row).__name__}"
            )
        lists.append(list(ids))
    return lists


def _wrapped(rows: Sequence[Ids], before: Ids, after: Ids) -> Sequence[Ids]:
    return [[*before, *row, *after] for row in rows] if before or after else rows
