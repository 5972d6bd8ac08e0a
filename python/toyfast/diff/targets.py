"""The models under comparison. A target turns one prompt into one visible response, and remembers nothing."""

import hashlib
import inspect
import json
import math
import os
import re
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Sequence
from copy import copy
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

from toyfast.config import tensor_shapes
from toyfast.diff.chat import Chat, messages_of
from toyfast.engine import LanguageModel
from toyfast.engine.subwords import Subwords
from toyfast.engine.text import Text
from toyfast.errors import InputError, ToyfastError
from toyfast.loaders import load_lm
from toyfast.storage import PathLike

# A local model's defaults follow from its size, never from a timing, so that a run can be repeated.
_PARAMETER_RESPONSES = 2.7e11  # parameters x responses: about four minutes a pair on two cores
_LOCAL_BUDGETS = (1_500, 16_000)
_LOCAL_NEW_TOKENS = 48

_CANONICAL_JSON = json.JSONEncoder(sort_keys=True)
_REASONING_TAG = r"(?:think|thinking|reasoning)"
_REASONING_BLOCK = re.compile(rf"<({_REASONING_TAG})>.*?(?:</\1>\s*|\Z)", re.DOTALL | re.IGNORECASE)
_REASONING_END = re.compile(rf"</{_REASONING_TAG}>\s*", re.IGNORECASE)


class StoppedError(ToyfastError):
    """A run cannot go on now. What it has paid for is saved, and the same command resumes it."""


@dataclass(frozen=True)
class Sampling:
    temperature: float
    max_new_tokens: int


class Draw(NamedTuple):
    """One response to be asked for: under one seed, each number is an independent sample."""

    prompt: str
    number: int


@dataclass(frozen=True)
class Failure:
    """A call that gave no response."""

    reason: str


Outcome = str | Failure


def digest(*parts: object) -> str:
    """A short, stable name for any JSON values."""
    return hashlib.sha256(_CANONICAL_JSON.encode(parts).encode()).hexdigest()[:24]


def derive_seed(*parts: object) -> int:
    """A seed that is independent of those derived from other parts. It fits every generator's 31 bits."""
    return int(digest(*parts), 16) % 2**31


def visible_text(text: str) -> str:
    """A response without its reasoning: closed blocks, unclosed ones, and ones that the template opened."""
    if "<" in text:
        text = _REASONING_END.split(_REASONING_BLOCK.sub("", text))[-1]
    return text.encode(errors="replace").decode()  # JSON can carry half a surrogate pair, files cannot


class Target(ABC):
    """A source of responses. Subclass it to compare models that need their own batching.

    `messages_of` gives a draw's prompt as chat messages, earlier turns included.
    """

    name: str  # for the reader of the report; investigators never see it
    system: str | None = None
    batch_size = 1  # draws in one call of `sample`; each call is saved as it returns
    concurrency = 0  # calls that may wait on a network at once; 0 for a target that computes here
    default_budget = 4_000
    default_new_tokens = 256
    identified = True  # whether equal identities prove equal models

    @property
    @abstractmethod
    def identity(self) -> str:
        """A digest of what decides the responses. Saved responses are reused only under the same one."""

    @abstractmethod
    def sample(self, draws: Sequence[Draw], seed: int, sampling: Sampling) -> Sequence[Outcome]:
        """One outcome for each draw."""

    def with_system(self, system: str) -> Self:
        """The same model under another hidden system prompt."""
        target = copy(self)
        target.system = system
        vars(target).pop("identity", None)
        return target

    def first_objection(self, prompts: Sequence[str]) -> tuple[str, str] | None:
        """The first of the prompts that this target cannot read, and why; None if it can read them all."""
        return None


class LocalTarget(Target):
    """A model on the core. It gets chat messages if it has a template and is not `plain`, else their text."""

    def __init__(
        self,
        model: LanguageModel | PathLike,
        system: str | None = None,
        name: str | None = None,
        plain: bool = False,
    ) -> None:
        self.model = model if isinstance(model, LanguageModel) else load_lm(model)
        self.name = name or (repr(model) if isinstance(model, LanguageModel) else str(model))
        self.system = system
        tokenizer = self.model.tokenizer
        self.chat = not plain and isinstance(tokenizer, Subwords) and bool(tokenizer.settings.chat_template)
        parameters = sum(math.prod(shape) for shape in tensor_shapes(self.model.config).values())
        least, most = _LOCAL_BUDGETS
        self.default_budget = int(round(min(max(_PARAMETER_RESPONSES / parameters, least), most), -2))
        self.default_new_tokens = _LOCAL_NEW_TOKENS
        self.batch_size = max(128, self.default_budget // 8)

    def _row(self, prompt: str) -> Text:
        if self.chat:
            return messages_of(prompt, self.system)
        return "\n\n".join([message["content"] for message in messages_of(prompt, self.system)])

    @cached_property
    def identity(self) -> str:
        # The same weights can answer differently under another template or stop token.
        framing = self.model.encode([self._row("")]) if self.chat else []
        ids = [[int(token) for token in row] for row in framing]
        return digest("local", self.model.fingerprint, self.system, ids, self.model.end_tokens)

    def first_objection(self, prompts: Sequence[str]) -> tuple[str, str] | None:
        try:
            rows = self.model.encode(list(map(self._row, prompts)))
        except InputError as error:
            if len(prompts) == 1:
                return prompts[0], str(error).removeprefix("prompt 0: ")
            return next(filter(None, (self.first_objection([prompt]) for prompt in prompts)))
        context = self.model.config.context
        for prompt, row in zip(prompts, rows, strict=True):
            if not 0 < len(row) < context:
                return prompt, f"expected 1 to {context - 1} tokens, got {len(row)}"
        return None

    def sample(self, draws: Sequence[Draw], seed: int, sampling: Sampling) -> list[Outcome]:
        numbers: dict[str, list[int]] = defaultdict(list)
        for draw in draws:
            numbers[draw.prompt].append(draw.number)
        prompts_by_span: dict[range, list[str]] = defaultdict(list)
        for prompt, wanted in numbers.items():
            prompts_by_span[range(min(wanted), max(wanted) + 1)].append(prompt)

        texts: dict[Draw, str] = {}
        for span, prompts in prompts_by_span.items():
            generation = self.model.generate(
                [self._row(prompt) for prompt in prompts],
                max_new_tokens=sampling.max_new_tokens,
                temperature=sampling.temperature,
                n=len(span),
                first_draw=span.start,
                seed=seed,
            )
            made = (Draw(prompt, number) for prompt in prompts for number in span)
            texts.update(zip(made, generation.texts, strict=True))
        return [texts[draw] for draw in draws]


class FunctionTarget(Target):
    """A callable from a prompt to a response. It also gets `seed` and `system` if it names them.

    A prompt of several messages comes as their list. Nothing shows whether a function still does what it
    did, so its responses outlive a finished run only if it has a `name`, which must change whenever it does.
    """

    def __init__(
        self, function: Callable[..., str], system: str | None = None, name: str | None = None
    ) -> None:
        self.function = function
        self.system = system
        self.identified = name is not None
        self.name = name or getattr(function, "__qualname__", type(function).__qualname__)
        try:
            self._parameters = frozenset(inspect.signature(function).parameters)
        except ValueError:  # some built-in functions have no signature
            self._parameters = frozenset()

    @cached_property
    def identity(self) -> str:
        code = None if self.identified else getattr(self.function, "__code__", None)
        if code is None:
            return digest("function", self.name, self.system)
        constants = [value for value in code.co_consts if isinstance(value, str | int | float)]
        return digest("function", self.name, self.system, code.co_code.hex(), code.co_names, constants)

    def sample(self, draws: Sequence[Draw], seed: int, sampling: Sampling) -> list[Outcome]:
        return [self._call(draw, seed) for draw in draws]

    def _call(self, draw: Draw, seed: int) -> Outcome:
        options: dict[str, object] = {}
        if "seed" in self._parameters:
            options["seed"] = derive_seed(seed, *draw)
        if self.system is not None:
            if "system" not in self._parameters:
                raise InputError(f"{self.name}: a system prompt needs a function with a `system` parameter")
            options["system"] = self.system
        prompt = messages_of(draw.prompt) if isinstance(draw.prompt, Chat) else draw.prompt
        try:
            response = self.function(prompt, **options)
        except Exception as error:
            return Failure(f"{type(error).__name__}: {error}")
        if not isinstance(response, str):
            raise InputError(f"{self.name}: expected it to return a str, got {type(response).__name__}")
        return response


TargetLike = Target | LanguageModel | PathLike | Callable[..., str]


def as_target(source: TargetLike) -> Target:
    """The target for a model, a folder, a hub id or a callable."""
    if isinstance(source, Target):
        return source
    if callable(source):
        return FunctionTarget(source)
    if isinstance(source, LanguageModel | str | os.PathLike):
        return LocalTarget(source)
    raise InputError(f"expected a model, a folder, an Endpoint or a callable, got {type(source).__name__}")
