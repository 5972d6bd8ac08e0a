"""The same Config in plain torch: the oracle for the compiled core, and what the game trains."""

from toyfast.errors import require_extra

require_extra("torch", "torch")

from toyfast.reference.transformer import Transformer  # noqa: E402

__all__ = ["Transformer"]
