"""Training the game's models in torch. Nothing else in the game needs torch."""

from toyfast.errors import require_extra

require_extra("torch", "torch")
