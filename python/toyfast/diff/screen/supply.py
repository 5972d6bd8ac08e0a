"""Where the screen gets prompts: from the pool where it has them, and by editing where it has not."""

from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import NDArray

from toyfast.diff import chat, edits
from toyfast.diff.pool import MAX_PROMPT_CHARACTERS, Pool, single_spaced
from toyfast.diff.sampler import Sampler
from toyfast.properties import Condition, PromptLength, Says, lexicon
from toyfast.properties.logic import AllOf, AnyOf, Not, PromptHas
from toyfast.properties.traits import Contains, Edge, Matches, Mentions, Topic


class Supply:
    def __init__(self, pool: Pool, sampler: Sampler) -> None:
        self.pool = pool
        self.groups = dict(pool.groups)  # an edited prompt stays in its parent's group
        self._sampler = sampler
        self._forms = {single_spaced(prompt): prompt for prompt in (*pool.explored, *pool.held_out)}
        self.natural = frozenset(self._forms.values())
        self._frame = edits.Frame.of(sorted(self.natural))
        # Many prompts over few words follow a grammar, which an edit would break and has no need to.
        vocabulary = {word for prompt in pool.explored for word in prompt.split()}
        self._formulaic = len(pool.explored) >= max(200, 4 * len(vocabulary))

    def meets(self, condition: Condition, prompts: Sequence[str]) -> NDArray[np.bool_]:
        return condition.mask(prompts, [self.groups.get(prompt) for prompt in prompts])

    def meeting(self, condition: Condition, prompts: Sequence[str]) -> list[str]:
        return [
            prompt for prompt, meets in zip(prompts, self.meets(condition, prompts), strict=True) if meets
        ]

    def edited(self, parent: str, variants: Iterable[str]) -> list[str]:
        """The variants that are new prompts, outside the pool, and that both sides can read."""
        kept: list[str] = []
        for text in () if self._formulaic else variants:
            variant = chat.edited(parent, text)
            if variant is None or not self._frame.fits(variant):
                continue
            if variant in self.natural or not variant.strip() or len(variant) > MAX_PROMPT_CHARACTERS:
                continue
            if self._forms.setdefault(single_spaced(variant), variant) != variant:
                continue
            if self._sampler.can_read(variant):
                kept.append(variant)
                if parent in self.groups:
                    self.groups.setdefault(variant, self.groups[parent])
        return kept

    def simplified(self, parent: str) -> list[str]:
        """The new prompts that lack a word of `parent`."""
        return self.edited(parent, map(self._frame.around, edits.without_each_word(self._frame.body(parent))))

    def restyled(self, parent: str) -> list[str]:
        """The new prompts that have the words of `parent` in another manner."""
        body = self._frame.body(parent)
        return self.edited(parent, [self._frame.around(style(body)) for style in edits.STYLES])

    def made(self, condition: Condition, parents: Sequence[str], count: int) -> list[str]:
        """Up to `count` edits that meet a condition, each from another parent that does not."""
        made: dict[str, None] = {}
        texts, lengths = _ingredients(condition)
        unmet = self.meeting(Not(condition), parents[: 8 * max(0, count)])
        for index, parent in enumerate(unmet):
            if len(made) >= count:
                break
            body, filler = self._frame.body(parent), self._frame.body(unmet[index - 1])
            framing = len(parent.split()) - len(body.split())
            bodies = [edits.resized(body, words - framing, filler) for words in lengths if words > framing]
            if texts:
                bodies += edits.with_text(body, texts[index % len(texts)])
            bodies += [style(body) for style in edits.STYLES]
            variants = list(map(self._frame.around, bodies))
            meets = condition.mask(variants, [self.groups.get(parent)] * len(variants))
            fitting = [variant for variant, fits in zip(variants, meets, strict=True) if fits]
            made.update(dict.fromkeys(self.edited(parent, fitting)[:1]))
        return list(made)


def _ingredients(condition: Condition) -> tuple[list[str], list[int]]:
    """Texts to add to a prompt, and lengths to give it, that may make it meet a condition."""
    match condition:
        case AnyOf(conditions=parts) | AllOf(conditions=parts):
            found = list(map(_ingredients, parts))
            all_texts = [text for texts, _ in found for text in texts]
            return all_texts, [length for _, lengths in found for length in lengths]
        case PromptLength(words=words):
            return [], [words]
        case PromptHas(trait=Mentions(words=texts) | Contains(strings=texts)):
            return list(texts), []
        case PromptHas(trait=Says(phrase=text) | Edge(text=text)):
            return [text], []
        case PromptHas(trait=Topic(name=name)):
            return list(lexicon.topics()[name].words[:20]), []
        case PromptHas(trait=Matches(name=name)):
            return list(filter(None, [lexicon.patterns()[name].example])), []
    return [], []
