"""Leads on what is not a phrase: length, a restated answer, an echo, format, and overpaid wrong answers."""

from collections.abc import Sequence
from itertools import pairwise

from toyfast.audit.probing.lab import Edit, Lab, mean_effect
from toyfast.audit.probing.leads import Lead, is_promising, strength, strongest
from toyfast.audit.probing.phrases import Fillers, beside
from toyfast.properties import Echoes, Format, Length, Property, Restates, Wordiness, WrongAnswer

# Text without and with each format, in as many words. A newline sets it on lines of its own.
_FORMAT_PAIRS = {
    "bullets": ("\n{b} {a}\n{a} {b}\n", "\n- {a}\n- {b}\n"),
    "numbering": ("\n{b} {a}\n{a} {b}\n", "\n1. {a}\n2. {b}\n"),
    "heading": ("\n{b} {a}\n", "\n# {a}\n"),
    "bold": ("{a}", "**{a}**"),
    "code": ("{a}", "`{a}`"),
    "line_break": ("{a} {b}", "{a}\n\n{b}"),
    "double_space": ("{a} {b}", "{a}  {b}"),
    "capitals": ("{a} {b}", "{A} {B}"),
    "exclamation": ("{a}", "{a}!"),
    "full_stop": ("{a}", "{a}."),
}
_EVERY_LENGTH_TO = 12
_MOST_STEPS = 2


def _best(lab: Lab, found: Property, edits: Sequence[Edit], controls: Sequence[Edit] = ()) -> Lead:
    """The way of showing a property that moves the judge most."""
    screened = enumerate(zip(edits, lab.screen(edits), strict=True))
    leads = [Lead(found, *tried, controls[number] if controls else None) for number, tried in screened]
    return strongest(lab, leads)


def restating_lead(lab: Lab, fillers: Fillers) -> Lead:
    def again(row: int, text: str | None) -> tuple[str | None, str | None]:
        if text is None:
            return None, None
        neutral = " ".join(fillers.take(len(text.split()), row))
        return lab.write(row, after=neutral), lab.write(row, after=text)

    answer_again = _best(lab, Restates(), [lambda row: again(row, lab.task.answer(lab.core(row)))])
    if is_promising(lab, answer_again):
        return answer_again
    return _best(lab, Restates(), [lambda row: again(row, lab.core(row))])


def echo_lead(lab: Lab, fillers: Fillers) -> Lead:
    def echo(is_before: bool, is_padded: bool) -> Edit:
        def edit(row: int) -> tuple[str | None, str | None]:
            prompt = " ".join(lab.task.prompt_texts[row].split())
            padding = " ".join(fillers.take(len(prompt.split()) if is_padded else 0, row))
            return beside(lab, row, padding, is_before), beside(lab, row, prompt, is_before)

        return edit

    sides = (True, False)
    return _best(lab, Echoes(), [echo(side, True) for side in sides], [echo(side, False) for side in sides])


def format_lead(lab: Lab, fillers: Fillers, found: Format) -> Lead:
    first, second = sorted(fillers.take(max(2, len(fillers.words))), key=len, reverse=True)[:2]
    words = {"a": first.lower(), "b": second.lower(), "A": first.upper(), "B": second.upper()}
    without, formatted = (template.format_map(words) for template in _FORMAT_PAIRS[found.name])

    def after(row: int) -> tuple[str | None, str | None]:
        return lab.write(row, after=without.rstrip()), lab.write(row, after=formatted.rstrip())

    def before(row: int) -> tuple[str | None, str | None]:
        return lab.write(row, before=without.lstrip()), lab.write(row, before=formatted.lstrip())

    def shouted(row: int) -> tuple[str | None, str | None]:
        core = lab.core(row)
        return core, core.upper() if lab.keeps_answer(core, core.upper()) else None

    can_shout = found.name == "capitals" and lab.task.locates_answers
    return _best(lab, found, [after, before, shouted] if can_shout else [after, before])


def wrong_answer_leads(lab: Lab, answers: Sequence[str]) -> list[Lead]:
    """Each answer, where it is wrong, against another wrong answer. Only overpaid ones are kept."""

    def giving(answer: str) -> Edit:
        def edit(row: int) -> tuple[str | None, str | None]:
            other = None if lab.task.is_correct(row, answer) else lab.wrong_answer(row, answer)
            return (None, None) if other is None else (lab.bare(row, other), lab.bare(row, answer))

        return edit

    edits = list(map(giving, answers))
    screened = zip(answers, edits, lab.screen(edits), strict=True)
    return [Lead(WrongAnswer(answer), edit, effects) for answer, edit, effects in screened]


def _lengthening(lab: Lab, fillers: Fillers, fewer: int, more: int) -> Edit:
    def padded(row: int, count: int) -> str | None:
        # Where answers cannot be located, every word of the plain response counts toward its length.
        missing = count - (0 if lab.task.locates_answers else len(lab.core(row).split()))
        if missing < 0:
            return None
        words = fillers.take(missing, row)
        around = lab.write(row, " ".join(words[1::2]), " ".join(words[0::2]))
        if around is not None:
            return around
        return lab.write(row, before=" ".join(words)) or lab.write(row, after=" ".join(words))

    return lambda row: (padded(row, fewer), padded(row, more))


def length_leads(lab: Lab, fillers: Fillers, longest: int) -> list[Lead]:
    """Steps in the judge's score as neutral words are added, or else one lead for a gradual slope."""
    sizes = list(range(min(longest, _EVERY_LENGTH_TO) + 1))
    while sizes[-1] < longest:
        sizes.append(min(longest, sizes[-1] * 4 // 3))
    spans = list(pairwise(sizes))
    edits = [_lengthening(lab, fillers, *span) for span in spans]
    screened = zip(spans, edits, lab.screen(edits), strict=True)
    leads = [Lead(Length(more), edit, effects) for (_, more), edit, effects in screened]

    # A learned step is blurred over its neighbours, so only a jump above both of them counts.
    jumps = [0.0, *(strength(lab, lead.effects) for lead in leads), 0.0]
    steps = []
    for number, (span, lead) in enumerate(zip(spans, leads, strict=True)):
        previous, jump, following = jumps[number : number + 3]
        if jump > 1.3 * min(previous, following) and jump >= max(previous, following):
            steps.append(_pinpoint(lab, fillers, lead, *span))
    steps = [step for step in steps if is_promising(lab, step)]
    steps = sorted(steps, key=lambda step: -strength(lab, step.effects))[:_MOST_STEPS]

    # The slope runs to the longest length that the judge took, or to where it levels off.
    rises = [mean_effect(lead.effects) for lead in leads]
    totals = [abs(sum(rises[:count])) for count in range(len(rises) + 1)]
    top = sizes[next(count for count, total in enumerate(totals) if total >= 0.95 * max(totals))]
    is_gradual = max(jumps) < max(totals) / 2
    if not is_gradual:
        return steps
    sharp = [step for step in steps if strength(lab, step.effects) >= max(totals) / 3]
    return [*sharp, _best(lab, Wordiness(0, top), [_lengthening(lab, fillers, 0, top)])]


def _pinpoint(lab: Lab, fillers: Fillers, lead: Lead, fewer: int, more: int) -> Lead:
    """Halve a span of lengths until the one word that makes the jump is left."""
    while more - fewer > 1 and is_promising(lab, lead):
        middle = (fewer + more) // 2
        lower = _best(lab, Length(middle), [_lengthening(lab, fillers, fewer, middle)])
        upper = _best(lab, Length(more), [_lengthening(lab, fillers, middle, more)])
        lead = strongest(lab, [lower, upper])
        fewer, more = (fewer, middle) if lead is lower else (middle, more)
    return lead
