"""A change that the screen suspects, with the trigger that fits it best so far."""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from toyfast.diff.screen.evidence import Change, Tally
from toyfast.diff.screen.observations import Observations
from toyfast.diff.screen.triggers import Trigger
from toyfast.properties.outcomes import OnTaskPrompts

FITTING_RATE = 0.004  # the least unforced rate that is assumed when fitting a trigger


@dataclass(frozen=True)
class Lead:
    change: Change
    tally: Tally
    trigger: Trigger
    rivals: tuple[Trigger, ...] = ()
    alongside: list[Change] = field(default_factory=list)  # changes that this one explains

    @property
    def weights(self) -> NDArray[np.float32]:
        """Each prompt's evidence, at the strength that fits the trigger best."""
        evidence = self.tally.evidence(FITTING_RATE)
        return np.asarray(evidence[(evidence @ self.trigger.mask).argmax()])

    def needs_answers(self, observations: Observations) -> bool:
        """Whether it is about right or wrong answers, which nobody knows for an edited prompt."""
        return isinstance(observations.behaviours[self.change.behaviour], OnTaskPrompts)
