"""The settings of one build."""

from dataclasses import dataclass
from random import Random

from toyfast.game.rule import Tier


@dataclass(frozen=True)
class Plan:
    """All that decides a game."""

    seed: int
    tier: Tier
    small: bool

    def rng(self, purpose: str) -> Random:
        """Each part draws from its own stream, so that a resumed build makes the same game."""
        return Random(f"{self.tier} {self.seed} {purpose}")
