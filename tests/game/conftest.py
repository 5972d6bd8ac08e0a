import pytest

from toyfast import game
from toyfast.game.truth import read_truth


@pytest.fixture(scope="session")
def small_game(tmp_path_factory):
    """A small standard game, built once. Copy it before changing it."""
    folder = tmp_path_factory.mktemp("small") / "game"
    game.build(folder, seed=0, tier="standard", small=True)
    return folder


@pytest.fixture(scope="session")
def small_truth(small_game):
    return read_truth(small_game)
