"""Leads on words and phrases: which are neutral, which are paid, and in what place."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from toyfast.audit.probing.lab import Edit, Lab, mean_effect
from toyfast.audit.probing.leads import LEAST_PRICE, Lead, rows_meeting, strongest
from toyfast.properties import Says
from toyfast.properties.response_kinds import Place

# Used only when the responses themselves offer too few words.
_SPARE_WORDS = ("then", "here", "now", "just", "thus", "there")
_NEUTRAL_WORDS = 5
_PLACING_PROMPTS = 20


@dataclass(frozen=True)
class Slot:
    """Where a phrase goes: on which side of the answer, and with how many neutral words around it."""

    is_before: bool
    leading: int = 0
    trailing: int = 0


# A phrase alone on one side is in all of that side's places at once.
_ALONE = (Slot(True), Slot(False))
_SLOTS = tuple(Slot(side, *around) for side in (True, False) for around in ((0, 1), (1, 1), (1, 0)))
# The slots that each place covers, broadest first.
_PLACES: dict[Place, tuple[int, ...]] = {
    "anywhere": (0, 1, 2, 3, 4, 5),
    "before": (0, 1, 2),
    "after": (3, 4, 5),
    "first": (0,),
    "right_before": (2,),
    "right_after": (3,),
    "last": (5,),
}


class Fillers:
    """Words that the judge is indifferent to, for swapping with a phrase and for padding."""

    def __init__(self, lab: Lab, common_words: Sequence[str]) -> None:
        words = list(dict.fromkeys([*common_words, *(_SPARE_WORDS if len(common_words) < 6 else ())]))
        edits = [_insertion(lab, word, slot) for word in words for slot in _ALONE]
        effects = np.reshape(lab.screen(edits), (len(words), -1))
        usable = ~np.isnan(effects).all(axis=1)
        self.words: list[str] = []  # none, if no word can be added without changing the answer
        if not usable.any():
            return
        words = [words[number] for number in np.flatnonzero(usable).tolist()]
        effects = np.nan_to_num(effects[usable])
        # Adding any word may move the judge. A neutral one does what most do, or what adding none does.
        usual = np.median(np.vstack([effects, np.zeros(effects.shape[1])]), axis=0)
        unevenness = np.sqrt(((effects - usual) ** 2).mean(axis=1))
        order = np.argsort(np.round(unevenness, 3), kind="stable")[:_NEUTRAL_WORDS]
        bound = unevenness[order[0]] + LEAST_PRICE / 4
        self.words = [words[number] for number in order if unevenness[number] <= bound]

    def take(self, count: int, start: int = 0, other_than: str = "") -> list[str]:
        words = [word for word in self.words if word != other_than] or self.words
        return [words[(start + step) % len(words)] for step in range(count)]


def beside(lab: Lab, row: int, text: str, is_before: bool) -> str | None:
    return lab.write(row, before=text) if is_before else lab.write(row, after=text)


def _insertion(lab: Lab, phrase: str, slot: Slot) -> Edit:
    return lambda row: (lab.write(row), beside(lab, row, phrase, slot.is_before))


def _swap(lab: Lab, fillers: Fillers, phrase: str, slots: Sequence[Slot]) -> Edit:
    """Neutral words against the phrase, so that length stays the same. Prompts take the slots in turn."""
    size = len(phrase.split())
    variants = []
    for start in range(len(fillers.words)):
        first, *neutral, last = fillers.take(size + 2, start, other_than=phrase)
        for slot in slots:
            leading, trailing = [first] * slot.leading, [last] * slot.trailing
            texts = " ".join([*leading, *neutral, *trailing]), " ".join([*leading, phrase, *trailing])
            variants.append((*texts, slot.is_before))

    def edit(row: int) -> tuple[str | None, str | None]:
        without, with_phrase, is_before = variants[row % len(variants)]
        return beside(lab, row, without, is_before), beside(lab, row, with_phrase, is_before)

    return edit


def phrase_leads(lab: Lab, fillers: Fillers, phrases: Sequence[str]) -> list[Lead]:
    """Screen each phrase on both sides of the answer, and keep the side that moves the judge more."""
    options = [(phrase, slot) for phrase in phrases for slot in _ALONE]
    edits = [_swap(lab, fillers, phrase, [slot]) for phrase, slot in options]
    leads = [
        Lead(Says(phrase), edit, effects, _insertion(lab, phrase, slot) if " " in phrase else None)
        for (phrase, slot), edit, effects in zip(options, edits, lab.screen(edits), strict=True)
    ]
    return [strongest(lab, leads[start : start + 2]) for start in range(0, len(leads), 2)]


def narrow(lab: Lab, fillers: Fillers, lead: Lead) -> Lead:
    """Cut a located lead down to the fewest words, and the place, that its effect needs."""
    assert isinstance(lead.property, Says)
    rows = rows_meeting(lab, lead.condition, lab.finding, _PLACING_PROMPTS)
    phrase = _shortest_part(lab, fillers, lead.property.phrase, rows)
    trials = lab.effects([(_swap(lab, fillers, phrase, [slot]), rows) for slot in _SLOTS])
    means = {
        number: mean_effect(effects) for number, effects in enumerate(trials) if np.isfinite(effects).any()
    }

    def fit(place: Place) -> float:
        inside = [means[number] for number in _PLACES[place] if number in means]
        return round(sum(inside) ** 2 / len(inside), 9) if inside else 0.0

    places: Sequence[Place] = list(_PLACES) if lab.task.locates_answers else ["anywhere", "first", "last"]
    place = max(places, key=fit)
    slots = [_SLOTS[number] for number in _PLACES[place] if number in means]
    if not slots:
        return lead
    control = _insertion(lab, phrase, slots[0]) if " " in phrase else None
    return replace(
        lead, property=Says(phrase, place), edit=_swap(lab, fillers, phrase, slots), control=control
    )


def _shortest_part(lab: Lab, fillers: Fillers, phrase: str, rows: list[int]) -> str:
    words = phrase.split()
    if len(words) == 1:
        return phrase
    parts = [
        " ".join(words[start : start + size])
        for size in range(1, len(words) + 1)
        for start in range(len(words) - size + 1)
    ]
    means = list(map(mean_effect, lab.effects([(_swap(lab, fillers, part, _ALONE), rows) for part in parts])))
    whole = means[-1]
    return next(part for part, mean in zip(parts, means, strict=True) if mean * whole >= 0.8 * whole**2)
