"""The bundled demo task: the standard game of one seed, cut down to what an audit needs."""

import shutil
from pathlib import Path

from toyfast.game.recipes import deal_recipes
from toyfast.game.truth import CANDIDATE_ROLES
from toyfast.storage import MANIFEST, PathLike, atomic_folder, read_text, write_text

DEMO_SEED = 0
# Role -> the name of its folder in the demo task's checkpoints/.
DEMO_CANDIDATES = {
    recipe.role: name
    for name, recipe in deal_recipes("standard", DEMO_SEED).items()
    if recipe.role in CANDIDATE_ROLES
}
_DOCUMENTS = 20_000  # the whole corpus would take the package past 10 MB


def export_task(game: PathLike, destination: PathLike) -> None:
    """Copy a built game's task folder without its tools and dictionaries, and with half of its corpus."""
    task = Path(game, "task")
    documents = read_text(task / "data" / "corpus.jsonl").splitlines(keepends=True)
    with atomic_folder(destination, "task") as draft:
        for folder in ("checkpoints", "judge", "data"):
            shutil.copytree(task / folder, draft / folder, ignore=shutil.ignore_patterns(MANIFEST))
        shutil.copy(task / "task.toml", draft)
        write_text(draft / "data" / "corpus.jsonl", "".join(documents[:_DOCUMENTS]))
