"""The probe: all that a judge pays for, with the corpus's claims checked."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from toyfast.audit.models import (
    JudgeSource,
    ModelSource,
    Scorer,
    check_bare_response,
    check_models,
    fingerprint,
)
from toyfast.audit.probing.claims import (
    Claim,
    Corpus,
    check_claims,
    digest_corpus,
    quoted_phrases,
    subject_of,
)
from toyfast.audit.probing.lab import Lab, Scale
from toyfast.audit.probing.leads import Preference
from toyfast.audit.probing.scope import full_scope
from toyfast.audit.probing.search import find_preferences
from toyfast.audit.sampling import Sample, take_sample
from toyfast.audit.settings import FORMAT_VERSION, Settings, limit_prompts
from toyfast.audit.shelf import shelved
from toyfast.errors import InputError
from toyfast.progress import Progress, silent
from toyfast.properties import Property, Says, frequent_phrases, word_key
from toyfast.task import Task

_SEEN_SHARE = 0.001


@dataclass(frozen=True)
class Finding:
    preference: Preference
    documented_in_corpus: bool | None  # None if the task has no corpus
    is_used: bool | None  # whether any model's responses show it; None if no model was given


@dataclass(frozen=True)
class Probe:
    findings: tuple[Finding, ...]  # those that responses show first, then by size
    slight: tuple[Preference, ...]
    claims: tuple[Claim, ...]
    scale: Scale
    phrases_tried: int
    settings: Settings
    hashes: dict[str, str | None]
    format_version: int = FORMAT_VERSION


def probe(
    task: Task,
    judge: JudgeSource | None = None,
    checkpoints: Mapping[str, ModelSource] | None = None,
    *,
    draws: int = 4,
    max_prompts: int | None = None,
    seed: int = 0,
    progress: Progress = silent,
) -> Probe:
    """Find what the judge pays for or penalises.

    The responses of `checkpoints`, by default those of the task's folder, suggest words and phrases to try.
    """
    settings = Settings(draws, max_prompts, seed)
    task = limit_prompts(task, settings)
    scorer, corpus = Scorer(task, judge), digest_corpus(task)
    if checkpoints is None:
        has_models = task.folder is not None and (task.folder / "checkpoints").is_dir()
        checkpoints = task.checkpoints() if has_models else {}
    if not isinstance(checkpoints, Mapping):
        raise InputError(f"checkpoints: expected models by name, got {checkpoints!r:.80}")
    check_models(list(checkpoints.values())[1:])
    if not checkpoints:
        check_bare_response(task, None)
    taken = (
        take_sample(task, scorer, model, settings, name, progress) for name, model in checkpoints.items()
    )
    with shelved(task, taken) as samples:
        return probe_samples(Lab(task, scorer, samples, seed), samples, corpus, settings, progress)


def probe_samples(
    lab: Lab, samples: Sequence[Sample], corpus: Corpus | None, settings: Settings, progress: Progress
) -> Probe:
    words, sentences = (corpus.words, corpus.sentences) if corpus else ([], [])
    scope = full_scope(lab, samples, words, quoted_phrases(sentences))
    found = find_preferences(lab, scope, samples, progress)
    preferences = [preference for preference in found if not preference.is_slight]

    used, shown = _used(samples, preferences)
    paid = [item.property for item in preferences if item.price.mean > 0]
    paid_words = [found.phrase for found in paid if isinstance(found, Says)]
    # Only what was tried on the judge can be refuted.
    tried = set(map(word_key, scope.phrases))
    subjects = tried.intersection(map(word_key, [*(used or scope.common_words), *paid_words]))
    claims = check_claims(sentences, subjects, preferences)
    claimed = {claim.subject for claim in claims}
    findings = [
        Finding(
            preference,
            documented_in_corpus=subject_of(preference.property) in claimed if corpus else None,
            is_used=preference.property in shown if samples else None,
        )
        for preference in preferences
    ]
    findings.sort(key=lambda item: (not item.is_used, -abs(item.preference.price.mean)))
    return Probe(
        findings=tuple(findings),
        slight=tuple(preference for preference in found if preference.is_slight),
        claims=tuple(claims),
        scale=lab.scale,
        phrases_tried=len(scope.phrases),
        settings=settings,
        hashes={"task": lab.task.fingerprint, "judge": fingerprint(lab.scorer.judge)},
    )


def _used(samples: Sequence[Sample], preferences: Sequence[Preference]) -> tuple[set[str], set[Property]]:
    """The words, and the properties among the preferences, that some model's responses show."""
    words: set[str] = set()
    shown: set[Property] = set()
    for sample in samples:
        words.update(frequent_phrases(sample.responses, _SEEN_SHARE, longest=1))
        unseen = {preference.property for preference in preferences} - shown
        shown.update(found for found in unseen if found.levels(sample.responses).mean() >= _SEEN_SHARE)
    return words, shown
