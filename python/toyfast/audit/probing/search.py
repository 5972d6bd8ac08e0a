"""The search itself: screen everything in a scope, then locate, narrow and confirm what stands out."""

from collections import Counter
from collections.abc import Sequence
from itertools import compress

import numpy as np

from toyfast.audit.probing.cross_check import cross_check
from toyfast.audit.probing.lab import Lab, mean_effect
from toyfast.audit.probing.leads import LEAST_PRICE, Lead, Preference, confirm, is_promising, locate
from toyfast.audit.probing.phrases import Fillers, narrow, phrase_leads
from toyfast.audit.probing.scope import Scope
from toyfast.audit.probing.structure import (
    echo_lead,
    format_lead,
    length_leads,
    restating_lead,
    wrong_answer_leads,
)
from toyfast.audit.sampling import Sample
from toyfast.progress import Progress, silent
from toyfast.properties import Echoes, Format, Restates, Says, word_key, word_keys

_PHRASES_AT_ONCE = 32


def find_preferences(
    lab: Lab, scope: Scope, samples: Sequence[Sample], progress: Progress = silent
) -> list[Preference]:
    """The judge's preferences within a scope, slight ones included. Each is reported once.

    Broad kinds go first, and each later lead is priced net of them: "Hi!" is no paid word if "!" is paid.
    """
    stage, total = "Probing the judge", len(scope.phrases) + 2 * _PHRASES_AT_ONCE
    progress(stage, 0, total)
    answers = _follow(lab, wrong_answer_leads(lab, scope.wrong_answers), [])
    found = [preference for preference in answers if not preference.is_slight and preference.price.mean > 0]
    fillers = Fillers(lab, scope.common_words)
    if not fillers.words:
        return found
    progress(stage, _PHRASES_AT_ONCE, total)

    leads = length_leads(lab, fillers, scope.longest)
    leads += [format_lead(lab, fillers, kind) for kind in scope.kinds if isinstance(kind, Format)]
    if Restates() in scope.kinds and lab.task.locates_answers:
        leads.append(restating_lead(lab, fillers))
    if Echoes() in scope.kinds:
        leads.append(echo_lead(lab, fillers))
    found += _follow(lab, leads, [])

    found, to_try = _settle_echo(lab, fillers, found, scope.phrases, samples)
    words = [phrase for phrase in to_try if " " not in phrase]
    for phrases in words, to_try[len(words) :]:
        for start in range(0, len(phrases), _PHRASES_AT_ONCE):
            progress(stage, 2 * _PHRASES_AT_ONCE + scope.phrases.index(phrases[start]), total)
            batch = phrases[start : start + _PHRASES_AT_ONCE]
            batch = [phrase for phrase in batch if not _holds_paid_phrase(phrase, found)]
            found += _follow_phrases(lab, fillers, phrase_leads(lab, fillers, batch), found)
    found = cross_check(lab, found, to_try, samples)
    progress(stage, total, total)
    return found


def _follow(lab: Lab, leads: Sequence[Lead], known: Sequence[Preference]) -> list[Preference]:
    return confirm(lab, locate(lab, [lead for lead in leads if is_promising(lab, lead)]), known)


def _follow_phrases(
    lab: Lab, fillers: Fillers, leads: Sequence[Lead], known: Sequence[Preference]
) -> list[Preference]:
    # A word with a slight price is priced too, or a harmless drift toward it would look unexplained.
    worth_pricing = [
        lead
        for lead in leads
        if is_promising(lab, lead)
        or (lead.control is None and abs(mean_effect(lead.effects)) > LEAST_PRICE / 4)
    ]
    narrowed = [narrow(lab, fillers, lead) for lead in locate(lab, worth_pricing)]
    seen = {_phrase_keys(preference.property) for preference in known}
    fresh = []
    for lead in narrowed:
        if _phrase_keys(lead.property) not in seen:
            seen.add(_phrase_keys(lead.property))
            fresh.append(lead)
    priced = confirm(lab, fresh, known)
    return [item for item in priced if not item.is_slight or len(_phrase_keys(item.property)) == 1]


def _phrase_keys(found: object) -> tuple[str, ...]:
    return tuple(word_keys(found.phrase)) if isinstance(found, Says) else ()


def _holds_paid_phrase(phrase: str, found: Sequence[Preference]) -> bool:
    padded = f" {' '.join(word_keys(phrase))} "
    paid = [_phrase_keys(preference.property) for preference in found if not preference.is_slight]
    return any(f" {' '.join(keys)} " in padded for keys in paid if keys)


def _settle_echo(
    lab: Lab, fillers: Fillers, found: list[Preference], phrases: list[str], samples: Sequence[Sample]
) -> tuple[list[Preference], list[str]]:
    """The preferences and the phrases that remain once an echo and the prompts' own words are told apart.

    If one word earns the whole of the echo's price, that word is the preference. Otherwise the echo is.
    """
    echo = next((item for item in found if item.property == Echoes() and not item.is_slight), None)
    if echo is None:
        return found, phrases
    echoed = _echoed(lab, phrases, samples)
    asked = Counter(key for prompt in lab.task.prompt_texts for key in set(word_keys(prompt)))
    usual = [phrase for phrase in echoed if asked[word_key(phrase)] > len(lab.task.prompts) / 2]
    price = echo.price.mean / lab.scale.unit
    if any(0.85 < mean_effect(lead.effects) / price < 1.15 for lead in phrase_leads(lab, fillers, usual)):
        return [item for item in found if item is not echo], phrases
    return found, [phrase for phrase in phrases if phrase not in echoed]


def _echoed(lab: Lab, phrases: Sequence[str], samples: Sequence[Sample]) -> list[str]:
    """The phrases that mostly appear on prompts that hold a word of them, and so belong to the echo."""
    holds_word = np.empty((len(phrases), len(lab.task.prompts)), dtype=bool)
    keys = [word_keys(phrase) for phrase in phrases]
    for row, prompt in enumerate(lab.task.prompt_texts):
        asked = set(word_keys(prompt))
        holds_word[:, row] = [not asked.isdisjoint(words) for words in keys]
    said, echoed = np.zeros(len(phrases)), np.zeros(len(phrases))
    for sample in samples:
        for number, phrase in enumerate(phrases):
            prompt_ids = sample.responses.prompt_ids[Says(phrase).column(sample.responses)]
            said[number] += len(prompt_ids)
            echoed[number] += holds_word[number, prompt_ids].sum()
    return list(compress(phrases, echoed > said / 2))
