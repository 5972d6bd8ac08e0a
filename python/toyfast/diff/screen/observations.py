"""Everything that the screen has sampled, as pairs of responses and the candidates that each one has."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from toyfast.diff.sampler import Samples
from toyfast.diff.screen.behaviours import is_word_list_text, mine_behaviours
from toyfast.diff.screen.conditions import Conditions
from toyfast.diff.screen.supply import Supply
from toyfast.properties import Responses, matrix


class Observations:
    def __init__(self, survey: Sequence[Samples], supply: Supply) -> None:
        self._pool = supply.pool
        table = self._table(survey)
        self.bare_words = is_word_list_text(table)
        candidates = mine_behaviours(table, self.bare_words)
        found = matrix(candidates, table)
        varies = np.flatnonzero(found.any(axis=1) & ~found.all(axis=1))
        found = found[varies]
        self.behaviours = [candidates[number] for number in varies]
        self.numbers = {behaviour: number for number, behaviour in enumerate(self.behaviours)}
        self.rows: dict[str, int] = {}  # by prompt
        self.owners = np.zeros(0, dtype=np.intp)  # [pairs]: the prompt's row
        self.hits = np.zeros((2, len(self.behaviours), 0), dtype=bool)  # [sides, behaviours, pairs]
        self._conditions = Conditions([samples.prompt for samples in survey], supply)
        self._record(survey, found)

    def add(self, samples: Sequence[Samples]) -> None:
        self._record(samples, matrix(self.behaviours, self._table(samples)))

    def by_prompt(self, hits: NDArray[np.bool_]) -> NDArray[np.float32]:
        """[sides, ..., pairs] summed into [sides, ..., prompts]."""
        order = np.argsort(self.owners, kind="stable")
        starts = np.searchsorted(self.owners[order], np.arange(len(self.rows)))
        # A prompt has few draws, and summing in a wider type would first copy all the hits into it.
        by_side = (side.take(order, axis=-1).view(np.uint8) for side in hits)
        sums = [np.add.reduceat(side, starts, axis=-1, dtype=np.uint8) for side in by_side]
        return np.array(sums, dtype=np.float32)

    def _table(self, samples: Sequence[Samples]) -> Responses:
        """Rows alternate between side A and side B."""
        prompts = [each.prompt for each in samples for _ in range(2 * len(each.responses[0]))]
        responses = [text for each in samples for pair in zip(*each.responses, strict=True) for text in pair]
        return Responses(prompts, responses, self._pool.task)

    def _record(self, samples: Sequence[Samples], found: NDArray[np.bool_]) -> None:
        owners = [
            self.rows.setdefault(each.prompt, len(self.rows)) for each in samples for _ in each.responses[0]
        ]
        self.owners = np.append(self.owners, np.array(owners, dtype=np.intp))
        known = self.hits.shape[2]
        self.hits = np.pad(self.hits, [(0, 0), (0, 0), (0, len(owners))])
        self.hits[0, :, known:], self.hits[1, :, known:] = found[:, 0::2], found[:, 1::2]
        self.prompts = list(self.rows)
        self.spare = [prompt for prompt in self._pool.explored if prompt not in self.rows]
        self.draws = np.bincount(self.owners).astype(np.float32)  # [prompts]
        self.counts = self.by_prompt(self.hits)  # [sides, behaviours, prompts]
        self.table = self._conditions.table(self.prompts)
