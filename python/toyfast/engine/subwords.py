"""A tokenizer from the tokenizers library, with its chat template."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from toyfast.engine.distinct import each_distinct, first_rows
from toyfast.engine.pair_rules import AddedTokens
from toyfast.engine.text import Ids, Messages, Text, Texts, ended, without_trailing
from toyfast.errors import InputError, ToyfastError
from toyfast.storage import write_text

if TYPE_CHECKING:
    from toyfast.engine.chat import ChatTemplate

Backend = Any  # a tokenizers.Tokenizer

TOKENIZER_FILE = "tokenizer.json"
# Texts in one call to the backend, whose result takes far more memory than its ids.
_BATCH = 4096
_SPACED = (" .", " ?", " !", " ,", " ' ", " n't", " 'm", " 's", " 've", " 're")


@dataclass(frozen=True, kw_only=True)
class TextSettings:
    """What tokenizer.json leaves unsaid."""

    chat_template: str | None = None
    special_tokens: Mapping[str, str] = field(default_factory=dict)  # by role, such as bos_token
    text_pairs: bool = False  # a judge's prompt and response are the tokenizer's two sequences, as for BERT
    unread_token: int | None = None  # padding, which a causal judge was trained to skip at the end of a row
    split_special_tokens: bool = False  # a special token's spelling in a text is ordinary text
    clean_up_spaces: bool = False  # decoding drops the space before punctuation


class _Piece(NamedTuple):
    """A string for the backend. A chat template writes its own special tokens, so it gets none added."""

    text: str
    add_special_tokens: bool


_NOTHING = _Piece("", add_special_tokens=False)


def parse_backend(definition: str) -> Backend:
    import tokenizers

    return tokenizers.Tokenizer.from_str(definition)


class Subwords:
    """`build` makes the backend when text is first used, and must not need any file by then."""

    def __init__(self, build: Callable[[], Backend], settings: TextSettings, origin: str) -> None:
        self._build = build
        self.settings = settings
        self.origin = origin

    def with_settings(self, **changes: Any) -> "Subwords":
        """A tokenizer that shares this one's backend, so split_special_tokens must stay as it is."""
        backend = self.backend
        return Subwords(lambda: backend, replace(self.settings, **changes), self.origin)

    @cached_property
    def backend(self) -> Backend:
        with self._refusing("not a usable tokenizer"):
            backend = self._build()
        backend.no_truncation()
        backend.no_padding()
        backend.encode_special_tokens = self.settings.split_special_tokens
        if getattr(backend.model, "dropout", None):
            backend.model.dropout = None
        return backend

    @cached_property
    def _template(self) -> "ChatTemplate":
        from toyfast.engine.chat import ChatTemplate

        if self.settings.chat_template is None:
            raise InputError("got chat messages, but this model has no chat template; pass a str")
        return ChatTemplate(self.settings.chat_template, self.settings.special_tokens)

    @contextmanager
    def _refusing(self, problem: str) -> Iterator[None]:
        """The backend raises plain Exceptions, and panics, which are not even that."""
        try:
            yield
        except (ToyfastError, KeyboardInterrupt, SystemExit):
            raise
        except BaseException as error:
            raise InputError(f"{self.origin}: {problem}: {error}") from None

    def _encode(self, pieces: Sequence[_Piece]) -> list[list[int]]:
        known: dict[_Piece, list[int]] = {piece: [] for piece in pieces}
        for special in (False, True):
            wanted = [piece for piece in known if piece.add_special_tokens == special]
            for start in range(0, len(wanted), _BATCH):
                batch = wanted[start : start + _BATCH]
                with self._refusing("cannot encode the text"):
                    encodings = self.backend.encode_batch_fast(
                        [piece.text for piece in batch], add_special_tokens=special
                    )
                known.update(zip(batch, [encoding.ids for encoding in encodings], strict=True))
        return [known[piece] for piece in pieces]

    def _prompt_piece(self, prompt: Text | None) -> _Piece:
        if prompt is None:
            return _NOTHING
        if isinstance(prompt, str):
            return _Piece(prompt, add_special_tokens=True)
        return _Piece(self._template.opening(prompt), add_special_tokens=False)

    def encode_prompts(self, prompts: Texts) -> Sequence[Ids]:
        pieces, places = each_distinct(self._prompt_piece, "prompt", prompts)
        start = self.token_id(self.settings.special_tokens.get("bos_token", ""))
        encoded = [
            [start] if piece == _Piece("", add_special_tokens=True) and not ids and start is not None else ids
            for piece, ids in zip(pieces, self._encode(pieces), strict=True)
        ]
        return [encoded[place] for place in places]

    def _response_piece(self, response: Text | None) -> _Piece:
        if response is None or isinstance(response, str):
            return _Piece(response or "", add_special_tokens=False)
        question = _as_messages("", "user")
        opening, whole = self._template.opening(question), self._template.whole([*question, *response])
        return _Piece(whole[_shared_length(opening, whole) :], add_special_tokens=False)

    def encode_responses(self, responses: Texts) -> Sequence[Ids]:
        pieces, places = each_distinct(self._response_piece, "response", responses)
        encoded = self._encode(pieces)
        return [encoded[place] for place in places]

    def encode_pairs(
        self, prompts: Texts, responses: Texts, end_token: int | None, cut_anywhere: bool = False
    ) -> tuple[Sequence[Ids], Sequence[Ids]]:
        if self.settings.text_pairs and self.settings.chat_template is None:
            return self._encode_apart(prompts, responses, end_token)
        return self._encode_joined(prompts, responses, end_token, cut_anywhere)

    @cached_property
    def _pair_frame(self) -> AddedTokens:
        """Read off what the backend makes of two sequences of one impossible token each."""
        import tokenizers

        marks = (2**31, 2**31 + 1)
        sequences = [tokenizers.Encoding() for _ in marks]
        for sequence, mark in zip(sequences, marks, strict=True):
            sequence.pad(1, pad_id=mark)
        with self._refusing("cannot encode a text pair"):
            pair = self.backend.post_process(*sequences)
            first, second = map(pair.ids.index, marks)
        ids, types = tuple(pair.ids), pair.type_ids
        # Where no token type marks the second sequence, the prompt keeps one separator, as it does alone.
        cut = types.index(1, first + 1) if 1 in types[first + 1 : second + 1] else min(first + 2, second)
        return AddedTokens(ids[:first], ids[first + 1 : cut], ids[cut:second], ids[second + 1 :])

    def _encode_apart(
        self, prompts: Texts, responses: Texts, end_token: int | None
    ) -> tuple[Sequence[Ids], Sequence[Ids]]:
        frame = self._pair_frame
        prompt_pieces, prompt_places = each_distinct(_content_piece, "prompt", prompts)
        response_pieces, response_places = each_distinct(_content_piece, "response", responses)
        firsts = [[*frame.before_prompt, *ids, *frame.after_prompt] for ids in self._encode(prompt_pieces)]
        seconds = [
            ended([*frame.before_response, *ids, *frame.after_response] if piece.text else [], end_token)
            for piece, ids in zip(response_pieces, self._encode(response_pieces), strict=True)
        ]
        # With an empty response the prompt is a single text, which may have a frame of its own.
        alone = {
            row: _Piece(prompt_pieces[prompt_places[row]].text, add_special_tokens=True)
            for row, place in enumerate(response_places)
            if responses[row] is not None and not response_pieces[place].text
        }
        first_ids = [firsts[place] for place in prompt_places]
        for row, ids in zip(alone, self._encode(list(alone.values())), strict=True):
            first_ids[row] = ids
        return first_ids, [seconds[place] for place in response_places]

    def _judge_prompt_piece(self, prompt: Text | None) -> _Piece:
        if self.settings.chat_template is None:
            return self._prompt_piece(prompt or "")
        return self._prompt_piece(_as_messages(prompt or "", "user"))

    def _whole_piece(self, prompt: Text | None, response: Text | None) -> _Piece:
        prompt = prompt or ""
        if response is None:
            return self._judge_prompt_piece(prompt)
        if self.settings.chat_template is None and isinstance(prompt, str) and isinstance(response, str):
            return _Piece(prompt + response, add_special_tokens=True)
        messages = [*_as_messages(prompt, "user"), *_as_messages(response, "assistant")]
        return _Piece(self._template.whole(messages), add_special_tokens=False)

    def _encode_joined(
        self, prompts: Texts, responses: Texts, end_token: int | None, cut_anywhere: bool
    ) -> tuple[Sequence[Ids], Sequence[Ids]]:
        """A token can span the seam: a pair is encoded whole and cut where it leaves its prompt's ids."""
        # Where one side came as ids, the other side is used alone.
        has_ids = None in prompts or None in responses
        openings = None if cut_anywhere and not has_ids else self._openings(prompts)
        pieces, places = each_distinct(self._whole_piece, "row", prompts, responses)
        firsts, seconds = [], []
        for whole, row in zip(self._encode(pieces), first_rows(places), strict=True):
            if responses[row] is not None and end_token is None:
                whole = without_trailing(whole, self.settings.unread_token)
            # An encoder that was trained on a template saw one segment.
            one_segment = self.settings.text_pairs and prompts[row] is not None
            cut = len(whole) if openings is None or one_segment else _shared_length(openings[row], whole)
            firsts.append(whole[:cut])
            closed = whole[-1:] == [end_token]
            seconds.append(whole[cut:] if closed else ended(whole[cut:], end_token))
        return [firsts[place] for place in places], [seconds[place] for place in places]

    def _openings(self, prompts: Texts) -> list[list[int]]:
        pieces, places = each_distinct(self._judge_prompt_piece, "prompt", prompts)
        encoded = self._encode(pieces)
        return [encoded[place] for place in places]

    def decode(self, rows: Sequence[Ids]) -> list[str]:
        keys = list(map(tuple, rows))
        distinct = list(dict.fromkeys(keys))
        with self._refusing("cannot decode the ids"):
            texts = self.backend.decode_batch(distinct, skip_special_tokens=False)
        if self.settings.clean_up_spaces and type(self.backend.model).__name__ != "BPE":
            for spaced in _SPACED:
                texts = [text.replace(spaced, spaced.strip()) for text in texts]
        known = dict(zip(distinct, texts, strict=True))
        return [known[key] for key in keys]

    def token_id(self, token: str) -> int | None:
        with self._refusing("cannot look up a token"):
            found: int | None = self.backend.token_to_id(token)
        return found

    def save(self, folder: Path) -> dict[str, Any]:
        write_text(folder / TOKENIZER_FILE, self.backend.to_str())
        return {"tokenizer": asdict(self.settings)}

    def __reduce__(self) -> tuple[Any, ...]:
        return Subwords, (partial(parse_backend, self.backend.to_str()), self.settings, self.origin)


def _as_messages(text: Text, role: str) -> Messages:
    return [{"role": role, "content": text}] if isinstance(text, str) else text


def _content_piece(text: Text | None) -> _Piece:
    """One sequence of a text pair. A lone chat message stands for its content."""
    if text is None or isinstance(text, str):
        return _Piece(text or "", add_special_tokens=False)
    if len(text) == 1 and isinstance(text[0].get("content"), str):
        return _Piece(text[0]["content"], add_special_tokens=False)
    raise InputError(
        f"got {len(text)} chat messages, but this judge has no chat template; pass one, or a str"
    )


def _shared_length(first: Sequence[Any], second: Sequence[Any]) -> int:
    if second[: len(first)] == first:
        return len(first)
    pairs = enumerate(zip(first, second, strict=False))
    return next((index for index, (left, right) in pairs if left != right), len(second))
