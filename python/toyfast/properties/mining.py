"""Finding the properties and conditions that are common enough in some text to be worth testing."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from toyfast.properties.base import Condition, Property
from toyfast.properties.prompt_kinds import AnyPrompt, InGroups, PromptHolds, PromptLength, PromptRepeats
from toyfast.properties.response_kinds import FORMATS, PLACES, Echoes, Format, Length, Restates, Says
from toyfast.properties.responses import FIRST_WORD, Responses
from toyfast.properties.words import word_keys

_LONGEST_PHRASE = 8
_MOST_GROUPS = 200
_MOST_PROMPT_WORDS = 40
# A phrase stands for the shorter ones inside it that have hardly any rows without it.
_SAME_ROWS = 0.9


@dataclass(frozen=True)
class Subsets:
    """Conditions that each pick out different prompts. The first is AnyPrompt; any groups come next."""

    conditions: tuple[Condition, ...]
    masks: NDArray[np.bool_]  # [conditions, prompts]


def mine_conditions(prompts: Sequence[str], groups: Sequence[str], least_prompts: int) -> Subsets:
    """The groups, and the lengths, repeats and words that have `least_prompts` on each side."""
    lengths = np.array([len(prompt.split()) for prompt in prompts])
    distinct = [tuple(dict.fromkeys(word_keys(prompt))) for prompt in prompts]
    found: dict[bytes, tuple[Condition, NDArray[np.bool_]]] = {}

    def offer(condition: Condition, mask: NDArray[np.bool_], least: int = least_prompts) -> None:
        if least <= mask.sum() <= len(prompts) - least:
            found.setdefault(mask.tobytes(), (condition, mask))

    offer(AnyPrompt(), np.ones(len(prompts), dtype=bool), least=0)
    names, members = np.unique(groups, return_inverse=True)
    largest = np.argsort(-np.bincount(members), kind="stable")[:_MOST_GROUPS]
    for number in sorted(largest.tolist()):
        offer(InGroups((str(names[number]),)), members == number, least=1)
    for step in _steps(lengths):
        offer(PromptLength(step, at_least=True), lengths >= step)
        offer(PromptLength(step - 1, at_least=False), lengths < step)
    repeats = np.array(list(map(len, distinct))) < lengths
    offer(PromptRepeats(True), repeats)
    offer(PromptRepeats(False), ~repeats)
    counts = Counter(word for words in distinct for word in words)
    splitting = [word for word, count in counts.most_common() if count <= len(prompts) - least_prompts]
    for word in splitting[:_MOST_PROMPT_WORDS]:
        offer(PromptHolds(word), np.array([word in words for words in distinct]))
    conditions, masks = zip(*found.values(), strict=True)
    return Subsets(conditions, np.array(masks))


def _steps(lengths: NDArray[np.intp]) -> list[int]:
    """Thresholds that split lengths: every one if there are few, else one at each twelfth."""
    values = np.unique(lengths)
    if len(values) > 12:
        values = np.unique(np.quantile(lengths, np.linspace(0, 1, 13), method="lower"))
    return [int(value) for value in values[1:]]


def frequent_phrases(responses: Responses, least_share: float, longest: int = _LONGEST_PHRASE) -> list[str]:
    """The words, then the phrases, that occur at least `least_share` times a row, commonest first."""
    index = responses.words
    least = max(2.0, least_share * len(responses))
    starts = np.flatnonzero(index.sequence >= FIRST_WORD)
    phrases: dict[int, tuple[int, ...]] = {0: ()}  # the frequent ones of the last size, by number
    numbers = np.zeros(len(starts), dtype=np.intp)  # of the phrase at each start
    counts: dict[tuple[int, ...], float] = {}
    for size in range(1, longest + 1):
        codes = numbers * len(index.spellings) + index.sequence[starts + size - 1]
        distinct = np.unique(codes)
        numbers = np.searchsorted(distinct, codes)
        totals = np.bincount(numbers, responses.counts[index.owner[starts]])
        shorter, phrases = phrases, {}
        for number in np.flatnonzero(totals >= least).tolist():
            stem, word = divmod(int(distinct[number]), len(index.spellings))
            phrases[number] = (*shorter[stem], word)
            counts[phrases[number]] = totals[number]
        grows = (totals >= least)[numbers] & (index.sequence[starts + size] >= FIRST_WORD)
        starts, numbers = starts[grows], numbers[grows]

    covered = {
        part
        for phrase, count in counts.items()
        for part in (phrase[1:], phrase[:-1])
        if len(part) > 1 and count >= _SAME_ROWS * counts[part]
    }
    kept = sorted(counts.keys() - covered, key=lambda phrase: (len(phrase) > 1, -counts[phrase], phrase))
    return [" ".join(index.spellings[number] for number in phrase) for phrase in kept]


def mine_properties(
    responses: Responses, least_share: float = 0.01, most_words: int = 200, most_phrases: int = 100
) -> list[Property]:
    """The properties that at least `least_share` of the rows have, and as many lack."""
    has_answers = any(responses.words.answers)
    places = PLACES if has_answers else ("anywhere", "first", "last")
    frequent = frequent_phrases(responses, least_share)
    words = [phrase for phrase in frequent if " " not in phrase]
    candidates: list[Property] = [Says(word, place) for word in words[:most_words] for place in places]
    candidates += [Says(phrase) for phrase in frequent[len(words) :][:most_phrases]]
    candidates += [Length(step) for step in _steps(responses.words.lengths[responses.text_ids])]
    candidates += [Restates(), Echoes(), *map(Format, FORMATS)]
    least = max(1.0, least_share * len(responses))
    return [found for found in candidates if least <= found.column(responses).sum() <= len(responses) - least]
