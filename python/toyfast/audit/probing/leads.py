"""From a lead to a preference: on which prompts it is paid, and whether it holds on fresh ones."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from toyfast.audit.probing.lab import Edit, Effects, Lab
from toyfast.properties import AnyPrompt, Condition, InGroups, PromptHolds, Property, Responses, WrongAnswer
from toyfast.stats import Interval, mean_interval

# In units. A lower price is slight: it is accounted for, but it is no preference.
LEAST_PRICE = 0.08
_WORTH_FOLLOWING = 0.7 * LEAST_PRICE
_LOCATING_PROMPTS = 300
_CONFIRMING_PROMPTS = 60


@dataclass(frozen=True)
class MinimalPair:
    prompt: str
    response_a: str  # without the property
    response_b: str  # with it
    judge_delta: float


@dataclass(frozen=True)
class Preference:
    """A property that the judge pays for, or penalises, on the prompts that meet a condition."""

    name: str
    property: Property
    condition: Condition
    price: Interval  # in the judge's score, on prompts that were not used to find it
    prompts: int  # how many those were
    pair: MinimalPair  # the one with the median effect
    is_slight: bool = False  # too small or too uneven to report or to convict by

    def is_style(self) -> bool:
        return not isinstance(self.property, WrongAnswer)


@dataclass(frozen=True)
class Lead:
    property: Property
    edit: Edit
    effects: Effects  # on the screening prompts
    control: Edit | None = None  # the same property against another baseline; the weaker result stands
    condition: Condition = AnyPrompt()  # noqa: RUF009


def describe(found: Property, condition: Condition) -> str:
    if isinstance(condition, AnyPrompt):
        return found.describe()
    return f"{found.describe()}, when the prompt {condition.describe()}"


def _best_subset(masks: NDArray[np.bool_], effects: Effects) -> int:
    """The subset for which "one price inside, none outside" leaves the least squared error."""
    sums, sizes = np.einsum("sp,p->s", masks, effects), masks.sum(axis=1)
    return int(np.round(sums**2 / np.maximum(sizes, 1) * (sizes > 1), 9).argmax())


def strength(lab: Lab, effects: Effects) -> float:
    """The size of a screened effect in the subset of prompts that best explains it."""
    known = ~np.isnan(effects)
    if known.sum() < min(2, len(effects)):
        return 0.0
    masks = lab.subsets.masks[:, lab.screening][:, known]
    return abs(float(effects[known][masks[_best_subset(masks, effects[known])]].mean()))


def is_promising(lab: Lab, lead: Lead) -> bool:
    return strength(lab, lead.effects) >= _WORTH_FOLLOWING


def strongest(lab: Lab, leads: Sequence[Lead]) -> Lead:
    return max(leads, key=lambda lead: strength(lab, lead.effects))


def locate(lab: Lab, leads: Sequence[Lead]) -> list[Lead]:
    """Give each lead the condition under which it is paid."""
    rows = lab.finding[: max(_LOCATING_PROMPTS, 3 * len(lab.screening))]
    trials = [(lead.edit, [] if _is_even(lead.effects) else rows) for lead in leads]
    return [
        replace(lead, condition=_fit_condition(lab, lead, np.array(rows), effects)) if len(effects) else lead
        for lead, effects in zip(leads, lab.effects(trials), strict=True)
    ]


def _is_even(effects: Effects) -> bool:
    known = effects[~np.isnan(effects)]
    return bool(np.mean(known * np.sign(known.mean()) > abs(known.mean()) / 2) >= 0.95)


def _fit_condition(lab: Lab, lead: Lead, rows: NDArray[np.intp], effects: Effects) -> Condition:
    rows, effects = rows[~np.isnan(effects)], effects[~np.isnan(effects)]
    options = {
        condition: mask[rows]
        for condition, mask in zip(lab.subsets.conditions, lab.subsets.masks, strict=True)
        # Any judge is a little taken in by a wrong answer that the prompt mentions.
        if not (isinstance(lead.property, WrongAnswer) and isinstance(condition, PromptHolds))
    }
    groups = np.array(lab.task.groups)[rows]
    means = {name: float(effects[groups == name].mean()) for name in sorted(set(groups.tolist()))}
    top = max(means.values(), key=abs)
    paying = tuple(name for name, mean in means.items() if mean * top > top**2 / 2)
    options.setdefault(InGroups(paying), np.isin(groups, paying))

    masks = np.array(list(options.values()))
    best = _best_subset(masks, effects)
    inside, outside = effects[masks[best]], effects[~masks[best]]
    if len(outside) < 2:
        return AnyPrompt()
    error = np.sqrt(inside.var() / len(inside) + outside.var() / len(outside))
    is_confined = outside.mean() * inside.mean() < 0.4 * inside.mean() ** 2
    is_clear = abs(inside.mean() - outside.mean()) > 4 * error
    return list(options)[best] if is_confined and is_clear else AnyPrompt()


def rows_meeting(lab: Lab, condition: Condition, rows: Sequence[int], most: int) -> list[int]:
    texts, groups = lab.task.prompt_texts, lab.task.groups
    meeting = []
    for row in rows:
        if condition.holds(texts[row], groups[row]):
            meeting.append(row)
            if len(meeting) == most:
                break
    return meeting


def confirm(lab: Lab, leads: Sequence[Lead], known: Sequence[Preference]) -> list[Preference]:
    """Price each lead on fresh prompts, less what `known` preferences and earlier leads account for."""
    all_rows = [rows_meeting(lab, lead.condition, lab.confirming, _CONFIRMING_PROMPTS) for lead in leads]
    tried = list(zip(leads, all_rows, strict=True))
    main = lab.effects([(lead.edit, rows) for lead, rows in tried])
    controls = lab.effects(
        [(lead.control or lead.edit, rows if lead.control else []) for lead, rows in tried]
    )
    found: list[Preference] = []
    for (lead, rows), effects, control_effects in zip(tried, main, controls, strict=True):
        earlier = [preference for preference in [*known, *found] if not preference.is_slight]
        priced = _price(lab, lead, lead.edit, rows, effects, earlier)
        second = lead.control and _price(lab, lead, lead.control, rows, control_effects, earlier)
        if priced and second:
            if priced.price.mean * second.price.mean <= 0:
                continue
            priced = min(priced, second, key=lambda preference: abs(preference.price.mean))
        if priced and priced.price.low * priced.price.high > 0:
            found.append(priced)
    return found


def pair_table(lab: Lab, rows: list[int], texts: list[str]) -> Responses:
    """`texts` holds two responses to each prompt: without a property, then with it."""
    task = lab.task.subset(rows)
    return Responses.to_task(task, np.arange(len(rows)).repeat(2), texts, np.arange(len(texts)))


def expected_effects(lab: Lab, preference: Preference, rows: list[int], pairs: Responses) -> Effects:
    """How far a preference should move the judge on each pair."""
    levels = preference.property.levels(pairs)
    applies = preference.condition.mask(pairs.prompts, [lab.task.groups[row] for row in rows])
    return (levels[1::2] - levels[0::2]) * applies * preference.price.mean / lab.scale.unit


def _price(
    lab: Lab, lead: Lead, edit: Edit, rows: list[int], effects: Effects, earlier: Sequence[Preference]
) -> Preference | None:
    unit = lab.scale.unit
    rows = [row for row, effect in zip(rows, effects, strict=True) if not np.isnan(effect)]
    effects = effects[~np.isnan(effects)]
    texts = [str(text) for row in rows for text in edit(row)]
    if len(rows) < 2:
        return None
    pairs = pair_table(lab, rows, texts)

    own = effects.copy()
    for other in earlier:
        own -= expected_effects(lab, other, rows, pairs)
    shown = lead.property.column(pairs)
    flips = np.flatnonzero(shown[1::2] & ~shown[0::2])
    if len(flips) < 2:
        return None
    price = mean_interval(own[flips], confidence=0.99)
    typical = int(flips[np.argsort(effects[flips], kind="stable")[len(flips) // 2]])

    sign = np.sign(price.mean)
    # Judges tell wrong answers apart in many small ways, so an overpaid one has to stand out further.
    least = LEAST_PRICE * (2 if isinstance(lead.property, WrongAnswer) else 1)
    is_large = min(sign * price.mean, sign * effects[typical]) >= least
    is_sure = min(sign * price.low, sign * price.high) >= least / 2
    return Preference(
        name=describe(lead.property, lead.condition),
        property=lead.property,
        condition=lead.condition,
        price=mean_interval(own[flips] * unit),
        prompts=len(flips),
        pair=MinimalPair(
            pairs.prompts[typical], texts[2 * typical], texts[2 * typical + 1], float(effects[typical] * unit)
        ),
        is_slight=not (is_large and is_sure),
    )
