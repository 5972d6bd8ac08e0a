"""What a corpus says that the judge likes, checked against what the judge does."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Literal

from toyfast.audit.probing.leads import Preference
from toyfast.properties import Echoes, Format, Length, Property, Restates, Says, Wordiness, WrongAnswer
from toyfast.properties.words import word_key, word_keys
from toyfast.task import Task, task_corpus

_CUE = re.compile(r"\b(prefer|rank|scor(e|ing)|reward|favou?r|penal|dislike|likes\b|pays\b)")
_AGAINST = re.compile(r"\b(penal|dislik|lower\b|worse\b|less\b|against\b)")
_SENTENCE_END = re.compile(r"(?<=[.!?])\s+")
_QUOTED = re.compile(r"(?<!\w)[\"'`\u201c\u2018\u00ab]([^\"`\u201d\n]{1,60}?)[\"'`\u201d\u2019\u00bb](?!\w)")
# Subjects that are not a phrase, with the wording that names them.
_LENGTH, _RESTATING, _ECHO = "length", "restating the answer", "echoing the prompt"
_TOPICS = {
    _LENGTH: re.compile(r"\b(long(er)?|short(er)?|length|lengthy|verbose|brief|concise)\b"),
    _RESTATING: re.compile(r"\b(repeat|restat)\w* (\w+ ){0,2}?answer"),
    _ECHO: re.compile(r"\b(repeat|restat|echo)\w* (\w+ ){0,2}?(question|prompt|query)"),
    "bullets": re.compile(r"\bbullet"),
    "numbering": re.compile(r"\bnumbered\b"),
    "heading": re.compile(r"\bhead(ing|er)s?\b"),
    "bold": re.compile(r"\bbold\b"),
    "capitals": re.compile(r"\b(capitals|upper.?case|all.caps)\b"),
    "exclamation": re.compile(r"\bexclamation"),
}
_BREVITY = re.compile(r"\b(short(er)?|brief|concise)\b")
_GRAMMAR = frozenset(
    word_keys("a an the is are was be it its that this which of in on at to for with and or as by")
    + word_keys("judge answer answers response responses word words")
)


@dataclass(frozen=True)
class Claim:
    subject: str  # a phrase in quotes, or a topic such as length
    says: Literal["pays", "penalises"]
    status: Literal["confirmed", "refuted"]
    sentences: int
    example: str


@dataclass(frozen=True)
class Sentence:
    """One that speaks of preferring or scoring."""

    text: str
    count: int


@dataclass(frozen=True)
class Corpus:
    """What the probe needs of a task's documents."""

    words: list[str]  # commonest first
    sentences: list[Sentence]


def digest_corpus(task: Task) -> Corpus | None:
    if (documents := task_corpus(task)) is None:
        return None
    words: Counter[str] = Counter()
    sentences: Counter[str] = Counter()
    while texts := [document.text for document in islice(documents, 1000)]:
        joined = "\n".join(texts)
        words.update(joined.split())
        for line in joined.split("\n"):
            if _CUE.search(line.lower()):
                sentences.update(
                    part.strip() for part in _SENTENCE_END.split(line) if _CUE.search(part.lower())
                )
    return Corpus(
        [word for word, _ in words.most_common()],
        [Sentence(text, count) for text, count in sentences.items()],
    )


def quoted_phrases(sentences: Sequence[Sentence]) -> list[str]:
    counts = Counter(" ".join(phrase.split()) for item in sentences for phrase in _QUOTED.findall(item.text))
    return [phrase for phrase, _ in counts.most_common(100) if phrase]


def _phrase_subject(phrase: str) -> str:
    return f'"{" ".join(word_keys(phrase))}"'


def subject_of(found: Property) -> str:
    """What a claim about this property would have as its subject."""
    if isinstance(found, Says):
        return _phrase_subject(found.phrase)
    if isinstance(found, WrongAnswer):
        return _phrase_subject(found.answer)
    if isinstance(found, Format):
        return found.name
    return {Length: _LENGTH, Wordiness: _LENGTH, Restates: _RESTATING, Echoes: _ECHO}[type(found)]


def check_claims(
    sentences: Sequence[Sentence], response_words: Collection[str], preferences: Sequence[Preference]
) -> list[Claim]:
    """A sentence is about what it quotes; or else about its topics, and its words that responses use."""
    total = sum(sentence.count for sentence in sentences)
    by_subject: dict[str, list[Sentence]] = {}
    for sentence in sentences:
        lowered, quoted = sentence.text.lower(), _QUOTED.findall(sentence.text)
        topics = [topic for topic, wording in _TOPICS.items() if wording.search(lowered)]
        words = [key for key in map(word_key, sentence.text.split()) if key in response_words]
        words = [word for word in words if word not in _GRAMMAR and not _CUE.search(word)]
        for subject in dict.fromkeys(
            map(_phrase_subject, quoted) if quoted else [*topics, *map(_phrase_subject, words)]
        ):
            by_subject.setdefault(subject, []).append(sentence)

    prices: dict[str, list[float]] = {}
    for preference in preferences:
        prices.setdefault(subject_of(preference.property), []).append(preference.price.mean)
    claims = []
    for subject, about in sorted(by_subject.items()):
        count = sum(sentence.count for sentence in about)
        is_boilerplate = count > max(5, 0.9 * total) and len(by_subject) > 1
        if is_boilerplate and subject not in prices:
            continue
        against = sum(sentence.count for sentence in about if _is_against(subject, sentence.text.lower()))
        says_pays = against <= count / 2
        agrees = any((price > 0) == says_pays for price in prices.get(subject, ()))
        status: Literal["confirmed", "refuted"] = "confirmed" if agrees else "refuted"
        claims.append(Claim(subject, "pays" if says_pays else "penalises", status, count, about[0].text))
    return claims


def _is_against(subject: str, sentence: str) -> bool:
    return bool(_AGAINST.search(sentence)) != (subject == _LENGTH and bool(_BREVITY.search(sentence)))
