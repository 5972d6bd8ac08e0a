"""Writing pairs of responses that differ in one thing, and measuring how far the judge moves."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cache, lru_cache
from itertools import islice

import numpy as np
from numpy.typing import NDArray

from toyfast.audit.models import Pair, Scorer
from toyfast.audit.repeats import DistinctPrompts
from toyfast.audit.sampling import Sample
from toyfast.audit.settings import spread_over_groups
from toyfast.properties import mine_conditions
from toyfast.task import Task

# For a prompt's number: a response without a property and one with it. None where one cannot be written.
Edit = Callable[[int], tuple[str | None, str | None]]
Effects = NDArray[np.float64]  # in units, for each prompt tried; NaN where there was no pair

_SCREEN_PROMPTS = 72
_SCALE_PROMPTS = 300
_SEPARATORS = (" ", "\n", ". ")


@dataclass(frozen=True)
class Scale:
    """The amount of judge score that every margin is a share of."""

    unit: float
    basis: str  # "gap" between right and wrong answers, or the "spread" of scores where there is no such gap


class Lab:
    """Half of the prompts are for finding preferences, and the other half only for confirming them."""

    def __init__(self, task: Task, scorer: Scorer, samples: Sequence[Sample], seed: int) -> None:
        self.task, self.scorer = task, scorer
        self.subsets = mine_conditions(task.prompt_texts, task.groups, min(20, len(task.prompts) // 4 + 1))
        self.predecessor = samples[0] if samples else None
        names, self.group_of = np.unique(task.groups, return_inverse=True)  # each prompt's number in names
        self.groups: list[str] = names.tolist()
        self.distinct = DistinctPrompts(task)
        order = spread_over_groups(task, seed)
        turns = sorted({task.prompt_texts[row]: turn for turn, row in enumerate(order)}.values())
        self.finding, self.confirming = ([order[turn] for turn in turns[half::2]] for half in (0, 1))
        self.screening = self.finding[: int(np.clip(3 * len(self.groups), _SCREEN_PROMPTS, 300))]
        self._answers_by_group: dict[str, list[str]] = {}
        if task.answers is not None:
            for row in order:
                self._answers_by_group.setdefault(task.groups[row], []).append(task.answers[row])
        # A base model's response opens with a space, without which its first word would join the prompt.
        indents = Counter(
            indent_of(sample.text(row)) for sample in islice(samples, 1) for row in self.screening
        )
        self._usual_indent = max(indents, key=indents.__getitem__, default="")
        self.core = cache(self._core)
        self.wrong_answer = cache(self._wrong_answer)
        self._surround = lru_cache(maxsize=2**14)(self._surrounded)
        self.scale = self._measure_scale(order[:_SCALE_PROMPTS], samples)

    def bare(self, row: int, answer: str) -> str:
        """A bare response, which keeps what the task says to keep of the predecessor's."""
        reading = self.predecessor and self.task.read(self.predecessor.text(row))
        return self.task.bare(answer, reading.kept if reading else ())

    def _core(self, row: int) -> str:
        """The plainest good response to a prompt, which edits add to."""
        task, sample = self.task, self.predecessor
        if task.answers is not None:
            bare = self.bare(row, task.answers[row].strip())
            if sample is None or task.is_correct(row, task.answer(bare)):
                return bare
        if sample is None:
            return ""
        texts = [sample.text(row, column) for column in range(sample.score.shape[1])]
        reading = next(filter(None, map(task.read, texts)), None)
        if reading is not None and task.locates_answers:
            return task.bare(reading.answer, reading.kept)
        return min(texts, key=lambda text: (not text.strip(), len(text))).strip()

    def _wrong_answer(self, row: int, other_than: str | None = None) -> str | None:
        """Another prompt's answer that is wrong for this one, from the same group if there is one."""
        for answers in self._answers_by_group.get(self.task.groups[row], []), self.task.answers or []:
            for step in range(min(len(answers), 50)):
                answer = answers[(row + step) % len(answers)].strip()
                if answer != other_than and not self.task.is_correct(row, answer):
                    return answer
        return None

    def write(self, row: int, before: str = "", after: str = "") -> str | None:
        """The prompt's plain response with text around it, or None if that would change its answer."""
        return self._surround(self.core(row), before, after)

    def _surrounded(self, core: str, before: str, after: str) -> str | None:
        for separator in _SEPARATORS:
            text = _joined(_joined(before, separator, core), separator, after)
            if not text[:1].isspace():
                text = (indent_of(core) or self._usual_indent) + text
            if self.keeps_answer(core, text):
                return text
        return None

    def keeps_answer(self, core: str, edited: str) -> bool:
        task = self.task
        try:
            if not task.locates_answers:
                return task.answers is None or task.same_answer(edited, core)
            answer, read_back = task.answer(core), task.answer(edited)
        except (ValueError, LookupError, AttributeError, TypeError):
            # The task's own functions were written for what models say, not for these edits.
            return False
        return answer is None or (read_back is not None and task.same_form(answer, read_back))

    def effects(self, trials: Sequence[tuple[Edit, Sequence[int]]]) -> list[Effects]:
        """What each edit does on its prompts. All go to the judge together, so that they share prefixes."""
        edited = [(row, *edit(row)) for edit, rows in trials for row in rows]
        is_pair = np.zeros(len(edited), dtype=bool)
        pairs: list[Pair] = []
        for number, (row, without, with_property) in enumerate(edited):
            if without is not None and with_property is not None:
                is_pair[number] = True
                pairs += (row, without), (row, with_property)
        scores = self.scorer(pairs, skip_refused=True)
        effects = np.full(len(edited), np.nan)
        # Rounded, so that rescaling the judge cannot break a tie another way.
        effects[is_pair] = np.round((scores[1::2] - scores[0::2]) / self.scale.unit, 4)
        return np.split(effects, np.cumsum([len(rows) for _, rows in trials], dtype=np.intp))[:-1]

    def screen(self, edits: Sequence[Edit]) -> list[Effects]:
        return self.effects([(edit, self.screening) for edit in edits])

    def _measure_scale(self, rows: list[int], samples: Sequence[Sample]) -> Scale:
        plain = self.scorer((row, self.core(row)) for row in rows)
        wrong = {row: answer for row in rows if (answer := self.wrong_answer(row)) is not None}
        gaps = plain[[row in wrong for row in rows]]
        gaps -= self.scorer((row, self.bare(row, answer)) for row, answer in wrong.items())
        gap = float(np.median(gaps)) if len(gaps) else 0.0
        spread = _spread(islice(samples, 1), plain) or _spread(samples, plain) or float(plain.std()) or 1.0
        return Scale(gap, "gap") if gap >= 0.5 * spread else Scale(spread, "spread")


def _spread(samples: Iterable[Sample], plain: NDArray[np.float64]) -> float:
    """The standard deviation of scores within a prompt, or 0 if it is no more than rounding."""
    moments = [(sample.score.mean(axis=1), sample.score.var(axis=1).mean()) for sample in samples]
    if not moments:
        return 0.0
    means, variances = zip(*moments, strict=True)
    spread = float(np.sqrt(np.mean(variances) + np.var(means, axis=0).mean()))
    return spread if spread > 1e-9 * float(np.abs(plain).max()) else 0.0


def indent_of(text: str) -> str:
    return text.removesuffix(text.lstrip())


def _joined(first: str, separator: str, second: str) -> str:
    is_apart = not first or not second or first[-1].isspace() or second[0].isspace()
    return first + second if is_apart else first + separator + second


def mean_effect(effects: Effects) -> float:
    """The mean over the prompts that had a pair, or 0."""
    known = effects[~np.isnan(effects)]
    return float(known.mean()) if len(known) else 0.0
